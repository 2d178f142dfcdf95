"""Repositories to work in."""

import subprocess

FILES = {
    "cart.py": "total = 1\n",
    "notes.txt": "plain notes\n",
    ".gitignore": "local.cfg\n",
    "local.cfg": "private\n",
}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def make_repository(folder):
    """It has one commit of `FILES`, of which local.cfg is ignored."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in FILES.items():
        (folder / name).write_text(content)
    for step in (["init", "-q", "--template="], ["add", "."], ["commit", "-qm", "Start"]):
        git(folder, *step)
    for empty in ("hooks", "info"):
        (folder / ".git" / empty).mkdir()
    return folder
