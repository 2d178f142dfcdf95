"""`kirocord init`."""

import json
import os
import re
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from kirocord.cli.check_command import find_test_command
from kirocord.config import aliases, env_file, files, loading, tokens
from kirocord.config.values import expanded
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.git import Git, lines


async def main(arguments: Namespace) -> int:
    """Write the files that are missing. On a terminal, ask what goes in them, and check it."""
    file = loading.location(arguments.config)
    has_flags = arguments.agent or arguments.working_dir
    if has_flags or not (sys.stdin.isatty() and sys.stdout.isatty()):
        folder = arguments.working_dir and str(expanded(arguments.working_dir).absolute())
        if check := find_test_command(folder):
            sys.stdout.write(f"To test each change with `{check}`, uncomment check in the file.\n")
        keys = {"preset": arguments.agent, "working_dir": folder}
        await _write_files(file, keys, _check_table(check, is_active=False))
        sys.stdout.write(f"Put {tokens.VARIABLE} in {env_file.FILE_NAME}, and check the set-up:\n")
        sys.stdout.write(f"{_command('doctor', arguments)}\n")
        return 0
    from kirocord.cli import doctor, interview

    keys = {}
    table = ""
    if not files.is_present(file):
        keys |= await interview.ask_for_agent()
        keys["working_dir"] = await interview.ask_for_repository()
        if check := find_test_command(keys["working_dir"]):
            table = _check_table(check, is_active=await interview.ask_for_check(check))
    await _write_files(file, keys, table)
    config = loading.load(file, os.environ, ())
    is_needed = "discord" in config.transports and not config.is_for_host_alone
    is_lacking = is_needed and not config.environment.get(tokens.VARIABLE)
    if is_lacking and (token := await interview.ask_for_token()):
        env_file.append(config.env_file, tokens.VARIABLE, token)
        sys.stdout.write(f"Wrote the token to {config.env_file}, which only you can read.\n")
    sys.stdout.write("\nChecking the set-up, as `kirocord doctor` does.\n")
    status = doctor.report(await doctor.examine(file))
    start = "Mend what failed. Then start" if status else "Start"
    sys.stdout.write(
        "\nThe bot serves only the application's owner, until you list allowed_users or "
        f"allowed_roles in {file.name}.\n"
        f"{start} it, and mention it in a channel:\n"
        f"{_command('run', arguments)}\n"
    )
    return status


def _command(subcommand: str, arguments: Namespace) -> str:
    """A command that works where this one was run. `.venv` is not on most people's PATH."""
    program = Path(sys.executable).with_name("kirocord")
    on_the_path = shutil.which("kirocord")
    is_on_the_path = on_the_path and Path(on_the_path).resolve() == program.resolve()
    words = ["kirocord"] if is_on_the_path else [sys.executable, "-m", "kirocord"]
    if program.exists() and not is_on_the_path:
        words = [str(program)]
    words.append(subcommand)
    if arguments.config:
        words += ["--config", str(loading.location(arguments.config))]
    return shlex.join(words)


def _check_table(check: str, *, is_active: bool) -> str:
    if not check:
        return ""
    comment = "" if is_active else "# "
    return f"\n[projects.default]\n{comment}check = {json.dumps(check)}\n"


async def _write_files(file: Path, keys: Mapping[str, object], last_table: str) -> None:
    template = files.read_text(Path(loading.__file__).with_name(loading.FILE_NAME))
    _write(file, _filled(template, keys) + last_table)
    _write(file.with_name(aliases.FILE_NAME), files.read_text(aliases.shipped_file()))
    try:
        await _have_git_ignore(file.with_name(env_file.FILE_NAME))
    except (WorkspaceError, OSError) as error:
        sys.stdout.write(f"Have git ignore {env_file.FILE_NAME} yourself. That failed: {error}\n")


async def _have_git_ignore(file: Path) -> None:
    """Keep a file out of the repository that it is in, if any, and change no tracked file."""
    git = Git(file.parent, os.environ)
    asked = ("check-ignore", "--no-index", file.name)
    if not git.is_in_a_repository() or await git.run(*asked, accept=(0, 1)):
        return
    rules = file.parent / await git.text("rev-parse", "--git-path", "info/exclude")
    prefix = re.sub(r"[\\*?[]", r"\\\g<0>", await git.text("rev-parse", "--show-prefix"))
    rules.parent.mkdir(exist_ok=True)
    with rules.open("ab") as opened:
        opened.write(lines(["", f"/{prefix}{file.name}"]))
    sys.stdout.write(f"Git now ignores {file}, by a line in {rules}.\n")


def _filled(template: str, keys: Mapping[str, object]) -> str:
    """Put each value in the place of its commented default. `[agent]`'s keys come first."""
    for key, value in keys.items():
        if value and (found := re.search(rf"(?m)^# {key} = \S+ *", template)):
            line = f"{key} = {json.dumps(value, ensure_ascii=False)} ".ljust(len(found[0]))
            template = template[: found.start()] + line + template[found.end() :]
    return template


def _write(target: Path, text: str) -> None:
    """Write a new file, unless there is one."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        sys.stdout.write(f"{target} exists, and is left as it is.\n")
    else:
        sys.stdout.write(f"Wrote {target}.\n")
