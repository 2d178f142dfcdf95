"""After any turns and edits by hand, `undo` restores the earlier files or changes nothing.

And no series of `undo`, `redo`, `keep` and removed worktrees loses a byte for good.
"""

import os
import random
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from kirocord.workspace.base import ConflictError, KeepRequest, Span, fork_site, printable_name
from kirocord.workspace.sandbox import system_obstacle
from kirocord_acp.transports.base import Site
from standins.remote import TOKEN, workspace_at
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
    # `git status` is silent where an ignored file and a tracked one need the same name.
    for path in files_in(work).keys() & {"a/b", "a/b/c", "a/local.cfg"}:
        if subprocess.call(["git", "check-ignore", "-q", path], cwd=work) == 0:
            ignored.add(path)
    return Moment(checkpoint, files_in(work), ignored, git(work, "rev-parse", "HEAD"))


async def check_undo(workspace, work, before, after):
    present, untouched = files_in(work), state_of_git(work)
    differing = {path for path, _ in before.files.items() ^ after.files.items()}
    changed = differing - before.ignored - after.ignored
    # The turn had git ignore these. They come back if they are gone, and are never overwritten.
    hidden = after.ignored & before.files.keys() - before.ignored
    span = Span(before.checkpoint, after.checkpoint)
    try:
        rewound = await workspace.rewind(SITE, [span])
    except ConflictError:
        assert (files_in(work), state_of_git(work)) == (present, untouched)
        assert present != after.files or before.head != after.head or differing != changed
        return "refused"
    now = files_in(work)
    changed -= {path for path in changed if printable_name(path) in rewound.left}
    assert before.head == after.head and state_of_git(work) == untouched
    for path in {*now, *present, *changed}:
        was, became, found = before.files.get(path), after.files.get(path), present.get(path)
        assert now.get(path) == (was if path in changed | hidden else found), path
        allowed = (was, None) if path in hidden else (was, became) if path in changed else (found,)
        assert found in allowed, f"{path}: work was destroyed"
    if now != present and present == after.files and not hidden:
        await workspace.rewind(SITE, [], [span])
        assert files_in(work) == present, "redo does not bring back what undo took"
        await workspace.rewind(SITE, [span])
        assert files_in(work) == now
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
    workspace = workspace_at(f"ws://127.0.0.1:{port}/acp")
    await play(workspace, work, -100 - seed, 30 if seed == 1 else 300)


def write_plainly(dice, folder, own):
    """Edit one of a side's own files, or now and then one that both sides edit."""
    file = folder / dice.choice([f"{own}1", f"{own}2", f"sub/{own}", "cart.py"])
    file.parent.mkdir(exist_ok=True)
    if file.exists() and dice.random() < 0.3:
        file.unlink()
    else:
        file.write_bytes(dice.randbytes(4).hex().encode())


class Pair:
    """A thread's worktree and its fork's. Each step checks that it changes only what it should."""

    HOME, FORK = Site(worktree="home"), fork_site("default", "fork")

    def __init__(self, workspace, work, dice):
        self.workspace, self.work, self.dice = workspace, work, dice
        # Those that stand, each with whether it can still be undone.
        self.keeps = []
        self.done = Counter()

    async def start(self):
        self.home = Path((await self.workspace.prepare(self.HOME, "home")).path)
        write_plainly(self.dice, self.home, "home")
        snapshot = await self.workspace.checkpoint(self.HOME, "home")
        self.base = await self.workspace.fork(self.HOME, snapshot, self.FORK, "fork")
        self.fork = Path((await self.workspace.prepare(self.FORK, "fork")).path)

    def state(self):
        return [(files_in(each), git(each, "rev-parse", "HEAD")) for each in (self.home, self.fork)]

    async def turn(self):
        site, folder = self.dice.choice([(self.HOME, self.home), *[(self.FORK, self.fork)] * 2])
        write_plainly(self.dice, folder, "home" if site == self.HOME else "fork")
        if self.dice.random() < 0.2:
            shell(folder, "git add -A; git commit -q --allow-empty -m Work")
        await self.workspace.finish_turn(site, "thread")
        await self.workspace.checkpoint(site, "thread")

    async def keep(self):
        before, last = self.state(), self.keeps[-1][0].kept if self.keeps else ""
        request = KeepRequest(str(self.dice.random()), self.FORK, self.base, last)
        try:
            merge = await self.workspace.keep(self.HOME, request, "home")
        except ConflictError:
            assert self.state() == before
            for folder in (self.home, self.fork):
                (folder / "cart.py").write_text("agreed\n")
            return
        (at_home, _), (in_the_fork, _) = before
        after = self.state()
        for path in {*after[0][0], *at_home, *in_the_fork} - {"cart.py"}:
            source = in_the_fork if "fork" in path else at_home
            assert after[0][0].get(path) == source.get(path), path
        await self.workspace.rewind(self.HOME, [merge.span])
        assert self.state() == before
        await self.workspace.rewind(self.HOME, [], [merge.span])
        assert self.state() == after
        self.keeps.append((merge, True))
        self.done["keep"] += 1

    async def undo(self):
        if self.keeps and self.keeps[-1][1]:
            before = self.state()
            try:
                await self.workspace.rewind(self.HOME, [self.keeps[-1][0].span])
                self.keeps.pop()
            except ConflictError:
                assert self.state() == before

    async def expire(self):
        await self.workspace.expire(0, 3600)
        self.keeps = [(merge, False) for merge, _ in self.keeps]

    async def remove(self):
        before = self.state()
        await self.workspace.expire(3600, 0)
        assert not (self.home.exists() or self.fork.exists())
        shell(self.work, "git reflog expire --expire=now --all; git gc -q --prune=now")
        for site in (self.HOME, self.FORK):
            await self.workspace.restore(site)
        assert self.state() == before
        self.done["remove"] += 1


@pytest.mark.parametrize("seed", SEEDS[:8])
async def test_no_series_of_keeps_undos_and_removals_loses_a_byte(open_isolated, work, seed):
    dice = random.Random(seed)
    pair = Pair(open_isolated(), work, dice)
    await pair.start()
    steps = {pair.turn: 6, pair.keep: 4, pair.undo: 2, pair.remove: 2, pair.expire: 1}
    for step in dice.choices(list(steps), list(steps.values()), k=30 if seed == 1 else 120):
        await step()
    assert pair.done["keep"] > 1 and pair.done["remove"], pair.done
