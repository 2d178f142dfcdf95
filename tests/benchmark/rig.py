"""Starts the bots to be measured, each with a loopback Discord of its own, and reads their cost."""

import asyncio
import re
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from standins.bot import Command
from standins.discord.payloads import MEMBER, TOKEN
from standins.discord.people import AUTOCOMPLETE, COMMAND, Discord
from standins.kiro import Kiro
from standins.repository import git, make_repository
from standins.waiting import until

MIB = 1 << 20


@dataclass
class Row:
    measure: str
    figure: float
    unit: str
    detail: str
    must: float | None = None
    goal: str = ""


class Subject(Command):
    """Reads /proc, so the benchmark is for Linux."""

    def __init__(self, folder, discord):
        self.kiro = Kiro(folder / "kiro")
        super().__init__(folder / "bot", discord, self.kiro)
        self.use_defaults()

    async def start_bare(self):
        script = Path(__file__).with_name("bare_bot.py")
        self.process = subprocess.Popen(
            [sys.executable, script, f"{self.discord.origin}/api/v10", TOKEN],
            env=self.env,
        )
        self.processes.append(self.process)
        await self.until_connected(0, lambda: None)

    def memory(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024

    def cpu(self):
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    async def settle(self):
        """Until it and its agents have done all that they were about to."""
        before = None
        while (
            now := (round(self.cpu(), 2), len(self.kiro.journal("start", "session/new")))
        ) != before:
            before = now
            await asyncio.sleep(0.4)

    async def answer_time(self, channel, name=None, *, is_typing=False):
        data = self.discord.command_data("model", {} if name is None else {"name": name})
        if is_typing:
            data["options"][0]["focused"] = True
        kind = AUTOCOMPLETE if is_typing else COMMAND
        sent = await self.discord.interact(kind, data, channel, MEMBER)
        return sent.answered_at - sent.sent_at

    def written(self, words, channel, since=0):
        """When the bot first wrote these words there, if it has."""
        writes = self.discord.written_at.get(channel, ())
        return next((at for at, text in writes if at > since and words in text), None)

    async def archived_threads(self, count):
        threads = [await self.discord.own_thread() for _ in range(count)]
        for thread in threads:
            self.discord.channels[thread]["thread_metadata"]["archived"] = True
        return threads

    async def turn(self, thread, text, ending="credits|⚠", **fields):
        """Send a message, and wait for the turn's last post."""
        written = self.discord.written_at[thread]
        before = len(written)
        await self.discord.say(thread, text, **fields)
        await until(
            lambda: any(re.search(ending, each) for _, each in written[before:]), seconds=90
        )


@asynccontextmanager
async def subject():
    discord = Discord()
    await discord.start()
    with TemporaryDirectory() as folder:
        measured = Subject(Path(folder), discord)
        try:
            yield measured
        except AssertionError as error:
            for log in measured.folder.glob("output.log"):
                error.add_note(log.read_text()[-2000:])
            raise
        finally:
            measured.kill_all()
            measured.kiro.kill_all()
            await discord.stop()
            await asyncio.sleep(0.1)
    assert not discord.violations, discord.violations


def grow(work, files):
    """Make a repository with so many small files, in folders of a hundred."""
    make_repository(work)
    for number in range(files):
        (folder := work / f"package{number // 100}").mkdir(exist_ok=True)
        (folder / f"module{number}.py").write_text(f"number = {number}\n")
    git(work, "add", ".")
    git(work, "-c", "gc.auto=0", "commit", "-qm", "Grow")
    git(work, "gc", "-q")


async def interleaved(rounds, *samplers, pause=0.005):
    """The median of each sampler, which is given the round's number."""
    samples = [[] for _ in samplers]
    for number in range(rounds):
        for taken, sampler in zip(samples, samplers, strict=True):
            taken.append(await sampler(number))
            await asyncio.sleep(pause)
    return [statistics.median(each) for each in samples]


async def timed(work):
    start = time.monotonic()
    await work
    return time.monotonic() - start


def milliseconds(first, second):
    return f"{first * 1000:.2f} ms against {second * 1000:.2f} ms"
