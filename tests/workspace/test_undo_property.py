"""After any turns and edits by hand, `undo` restores the earlier files or changes nothing."""

import os
import random
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pytest

from kirocord.workspace.base import ConflictError
from kirocord.workspace.remote import HostWorkspaces
from kirocord.workspace.sandbox import system_obstacle
from kirocord_acp.transports.base import Site
from standins.remote import TOKEN
from standins.repository import files_in, git, make_repository, shell, state_of_git
from standins.waiting import free_port, is_listening, until

SITE = Site()
PATHS = ("cart.py", "a", "a/b", "a/b/c", "a/local.cfg", "local.cfg", "-n", "caf\udce9 \n*", "out/x")
CONTENTS = (b"", b"1\n", b"2\n", b"1\r\n", b"\0\xff", b"$Id$\n")
RULES = {
    ".gitignore": ("local.cfg\n", "", "local.cfg\nout/\n", "a/\ncart.py\n"),
    ".gitattributes": ("", "* text=auto eol=crlf ident\n"),
}
GIT_COMMANDS = ("add -A", "commit -qam More", "stash -q", "rm -rq --cached a", "gc -q --prune=now")
LIST_IGNORED = "git --no-optional-locks status -z -uall --ignored=matching"
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.target) for seed in range(2, 16))]


@dataclass(frozen=True)
class Moment:
    checkpoint: str
    files: dict
    ignored: set
    head: str


def clear(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_way(work, name):
    """A path with nothing at it, and folders above it."""
    for parent in reversed((work / name).relative_to(work).parents[:-1]):
        if (folder := work / parent).is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            folder.mkdir()
    clear(work / name)
    return work / name


def edit(dice, work):
    name, plain = dice.choice(PATHS), [k for k, v in files_in(work).items() if type(v) is tuple]
    existing = work / dice.choice(sorted(set(plain) - set(RULES)) or ["missing"])
    kinds = {"write": 5, "overwrite": 4, "delete": 2, "link": 1, "chmod": 1, "move": 2}
    kinds |= {"rules": 2, "git": 2}
    with suppress(FileNotFoundError, NotADirectoryError, subprocess.CalledProcessError):
        match dice.choices(list(kinds), list(kinds.values()))[0]:
            case "write":
                make_way(work, name).write_bytes(dice.choice(CONTENTS))
            case "overwrite":
                existing.write_bytes(dice.choice(CONTENTS))
            case "delete":
                existing.unlink()
            case "link":
                make_way(work, name).symlink_to(dice.choice(("cart.py", "/nowhere")))
            case "chmod":
                existing.chmod(existing.stat().st_mode ^ 0o111)
            case "move":
                aside = existing.rename(work.with_name("aside"))
                aside.rename(make_way(work, name))
            case "rules":
                (work / (name := dice.choice(list(RULES)))).write_text(dice.choice(RULES[name]))
            case "git":
                shell(work, f"git {dice.choice(GIT_COMMANDS)} &>/dev/null")


async def moment(workspace, work):
    untouched = state_of_git(work)
    checkpoint = await workspace.checkpoint(SITE, "thread")
    assert state_of_git(work) == untouched
    listing = os.fsdecode(subprocess.check_output(LIST_IGNORED.split(), cwd=work)).split("\0")
    ignored = {line[3:] for line in listing if line.startswith("!!")}
    # That goes for a file that is not there yet too, if its folder is ignored.
    folders = tuple(each for each in ignored if each.endswith("/"))
    ignored |= {path for path in PATHS if path.startswith(folders)}
    return Moment(checkpoint, files_in(work), ignored, git(work, "rev-parse", "HEAD"))


async def check_undo(workspace, work, before, after):
    present, untouched = files_in(work), state_of_git(work)
    differing = {path for path, _ in before.files.items() ^ after.files.items()}
    changed = differing - before.ignored - after.ignored
    # The turn had git ignore these. They come back if they are gone, and are never overwritten.
    hidden = after.ignored & before.files.keys() - before.ignored
    try:
        await workspace.undo(SITE, before.checkpoint, after.checkpoint)
    except ConflictError:
        assert (files_in(work), state_of_git(work)) == (present, untouched)
        assert present != after.files or before.head != after.head or differing != changed
        return "refused"
    now = files_in(work)
    assert before.head == after.head and state_of_git(work) == untouched
    for path in {*now, *present, *changed}:
        was, became, found = before.files.get(path), after.files.get(path), present.get(path)
        assert now.get(path) == (was if path in changed | hidden else found), path
        allowed = (was, None) if path in hidden else (was, became) if path in changed else (found,)
        assert found in allowed, f"{path}: work was destroyed"
    return "restored" if now != present else "nothing"


async def play(workspace, work, seed, steps):
    dice, turns, outcomes = random.Random(seed), [], Counter()
    for _ in range(steps):
        if turns and dice.random() < 0.45:
            outcomes[await check_undo(workspace, work, *turns.pop())] += 1
        elif dice.random() < 0.3:
            edit(dice, work)
        else:
            before = await moment(workspace, work)
            for _ in range(dice.randint(1, 4)):
                edit(dice, work)
            turns.append((before, await moment(workspace, work)))
    assert outcomes["restored"] and outcomes["refused"], outcomes


@pytest.mark.parametrize("seed", SEEDS)
async def test_here(workspace, work, seed):
    await play(workspace, work, seed, 60 if seed == 1 else 300)


@pytest.mark.parametrize("seed", SEEDS[:4])
async def test_on_a_real_host_in_its_sandbox(command, seed):
    work, port = make_repository(command.work), free_port()
    host = {"listen": f"127.0.0.1:{port}", "token": TOKEN}
    command.launch("host", discord=None, host=host, agent={"sandbox": not system_obstacle()})
    await until(lambda: is_listening(port), seconds=60)
    workspace = HostWorkspaces(TOKEN, {}).on(f"ws://127.0.0.1:{port}/acp")
    await play(workspace, work, -100 - seed, 30 if seed == 1 else 300)
