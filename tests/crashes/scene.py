"""The real process between the stand-ins, and the troubles that befall it."""

import asyncio
import shutil
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress

import psutil

from kirocord.store.database import FILE_NAME
from standins.discord.payloads import MEMBER
from standins.discord.server import Fault
from standins.kiro import is_running

PATIENCE_SECONDS = 90


async def eventually(look, what):
    """Like `until`, but light on a machine that runs many of these at once."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, what
        await asyncio.sleep(0.03)
    return found


class Scene:
    """`tally` counts what happened, and above all what the kills broke off."""

    def __init__(self, command, discord, kiro, chance):
        self.command, self.discord, self.kiro, self.chance = command, discord, kiro, chance
        self.is_up, self.kills, self.tally = False, 0, Counter()
        # As the store had them at a kill.
        self.started_messages, self.comparisons = set(), Counter()
        self._left_behind = []

    async def start(self, **sections):
        await self.command.start(**sections)
        orphans = [each for each in self._left_behind if each.is_running() and is_running(each.pid)]
        assert not orphans, f"these outlived the next start: {orphans}"
        self.is_up = True

    async def kill(self):
        self.is_up = False
        # Stopped, it starts no process while they are listed.
        self.command.process.send_signal(signal.SIGSTOP)
        self._left_behind = psutil.Process(self.command.process.pid).children(recursive=True)
        for pid in self.kiro.running():
            with suppress(psutil.NoSuchProcess):
                self._left_behind.append(psutil.Process(pid))
        await self.command.stop(signal.SIGKILL)
        self._note_what_was_broken_off()
        self.kills += 1
        self.discord.is_down = False

    async def disturb_discord(self):
        """Outages, posts that fail after taking effect, and lost connections, until cancelled."""
        discord, chance = self.discord, self.chance
        while True:
            await asyncio.sleep(chance.expovariate(1 / 3))
            if not self.is_up:
                continue
            self.tally["outages"] += 1
            if (draw := chance.random()) < 0.3:
                discord.faults.append(
                    Fault(r"(POST|PATCH) .*/messages(/\d+)?$", 502, 2, None, True)
                )
            elif draw < 0.4:
                await discord.gateway.drop(resumable=True)
            else:
                discord.is_down = True
                try:
                    await asyncio.sleep(chance.uniform(0.1, 1))
                finally:
                    discord.is_down = False

    async def edit_the_configuration(self):
        """Change who is served, so that each queue is checked again, or break the file."""
        while True:
            await asyncio.sleep(self.chance.expovariate(1 / 4))
            if not self.is_up:
                continue
            self.tally["changes to the configuration"] += 1
            if self.chance.random() < 0.2:
                self.command.file.write_text(self.chance.choice(["", "[discord"]))
            else:
                guest = str(self.chance.randrange(1, 1000))
                self.command.configure(discord={"allowed_users": [MEMBER, guest]})

    def is_rewriting(self):
        return any(self._data.glob("checkpoints/*/*/journal"))

    def is_making_a_worktree(self):
        return any(self._data.glob("worktrees/*/*.unfinished"))

    @contextmanager
    def store(self):
        """A copy, as opening the store would recover it in the bot's place."""
        shutil.rmtree(copy := self.command.folder / "copy", ignore_errors=True)
        copy.mkdir()
        for file in self.command.state.glob(f"{FILE_NAME}*"):
            shutil.copy(file, copy)
        with closing(sqlite3.connect(copy / FILE_NAME)) as store:
            yield lambda query: [row[0] for row in store.execute(query)]

    @property
    def _data(self):
        return self.command.folder / ".local/share/kirocord-work"

    def _note_what_was_broken_off(self):
        with self.store() as read:
            started = read("SELECT id FROM messages WHERE is_started")
            self.started_messages.update(started)
            self.comparisons = Counter(read("SELECT conversation FROM comparisons"))
            stages = set(read("SELECT phase FROM comparisons")) - {"ready", "closed"}
            found = {
                "a turn": started,
                "a delivery": read("SELECT turn FROM outbox"),
                "a rewrite of files": self.is_rewriting(),
                "a push": any(self._data.glob("worktrees/*/*.pushing")),
                "a check": any(self._data.glob("checkpoints/*/*/pins/before-check")),
                "a worktree's making": self.is_making_a_worktree(),
            } | {f"a comparison, {stage}": True for stage in stages}
        self.tally.update(f"kills in {what}" for what, is_so in found.items() if is_so)
