"""Repositories to work in."""

import os
import subprocess

_IDENTITY = ("NAME", "EMAIL")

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


def shell(folder, script):
    """Do what an agent or a person might, with a git that knows who they are."""
    known = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in _IDENTITY}
    subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | known, check=True)


def files_in(folder):
    """Each file's bytes and whether it is executable, and each symlink's target."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if ".git" in name.parts:
            continue
        if path.is_symlink():
            found[str(name)] = path.readlink()
        elif path.is_file():
            found[str(name)] = path.read_bytes(), bool(path.stat().st_mode & 0o100)
    return found


def state_of_git(folder):
    """The index, `HEAD`, the branches and the stash, byte for byte."""
    own = folder / ".git"
    paths = [own / "index", own / "HEAD", own / "refs/stash", *own.glob("refs/heads/**/*")]
    return {path: path.read_bytes() for path in [*paths, *own.glob("logs/**/*")] if path.is_file()}
