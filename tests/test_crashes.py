"""Kills the real process at random moments under traffic. See `scripts/crash-test`."""

import asyncio
import os
import random
import re
import shutil
import signal
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial

import pytest

from kirocord.store.database import FILE_NAME
from standins.discord.payloads import GENERAL
from standins.discord.people import MENTION
from standins.kiro import HAIKU, OPUS, SONNET
from standins.waiting import plain, until

KILLS = int(os.environ.get("KILLS", "3"))
SEEDS = int(os.environ.get("SEEDS", "1"))


class Traffic:
    """A notice excuses only the messages whose turn had started at a kill."""

    def __init__(self, discord, chance):
        self.discord, self.chance = discord, chance
        self.sent = {}
        self.threads = []
        self.started_at_a_kill = set()

    async def step(self):
        if len(self.threads) < 2:
            said = await self._say(GENERAL, MENTION)
            self.threads.append(said["id"])
        elif (thread := self.chance.choice(self.threads)) not in self.discord.channels:
            return
        elif self.chance.random() < 0.25:
            await self.discord.say(thread, f"!model {self.chance.choice((OPUS, SONNET, HAIKU))}")
        else:
            await self._say(thread)

    async def flow(self, seconds):
        deadline = asyncio.get_running_loop().time() + seconds
        while asyncio.get_running_loop().time() < deadline:
            await self.step()
            await asyncio.sleep(self.chance.expovariate(12))

    async def _say(self, channel, lead=""):
        marker, child = f"mark{len(self.sent)}x", "[[child]]" * (self.chance.random() < 0.1)
        text = f"{lead} {child} [[sleep {self.chance.random() / 10:.3f}]] [[echo {marker}]]"
        said = await self.discord.say(channel, text)
        self.sent[marker] = said["id"] if channel == GENERAL else channel, said["id"]
        return said

    def fate_of(self, marker):
        thread, message = self.sent[marker]
        posts = [each["content"] for each in self.discord.posts_in(thread, message)]
        if any(re.search(rf"{marker}.*done", each, re.DOTALL) for each in posts):
            return "answered"
        is_reported = any("was interrupted" in each for each in posts)
        return "interrupted" if is_reported and message in self.started_at_a_kill else None


def started_messages(state, scratch):
    """From a copy, as opening the store would recover it in the bot's place."""
    shutil.rmtree(scratch, ignore_errors=True)
    with closing(sqlite3.connect(shutil.copytree(state, scratch) / FILE_NAME)) as store:
        return {row[0] for row in store.execute("SELECT id FROM messages WHERE is_started")}


def check_nothing_ran_twice_unasked(kiro):
    """Only a superseding switch repeats a message: after a cancel, in the same run of the bot."""
    last_prompt, cancelled = {}, {}
    for entry in kiro.journal("session/prompt", "session/cancel"):
        session = entry["params"]["sessionId"]
        if entry["event"] == "session/cancel":
            cancelled[session] = entry
            continue
        for marker in re.findall(r"mark\d+x", str(entry["params"])):
            if earlier := last_prompt.get(marker):
                assert earlier["at"] < cancelled[session]["at"], marker
                assert earlier["bot"] == entry["bot"], marker
            last_prompt[marker] = entry


def check_confirmed_models_ran(discord, traffic):
    """A message sent after a confirmation runs on that model, unless a later switch is asked."""
    checked = 0
    for marker, (thread, message) in traffic.sent.items():
        ran = re.search(rf"{marker}[^\n]*?from (\S+) done", discord.text_in(thread))
        said = [each for each in discord.messages.values() if each["channel_id"] == thread]
        asked = [each for each in said if each["content"].startswith("!model")]
        confirmed = [
            found[1]
            for each in said
            if int(each["id"]) < int(message)
            and (found := re.match(r"model updated to (\S+)", plain(each["content"])))
        ]
        if ran and confirmed:
            unconfirmed = [each["content"].split()[1] for each in asked[len(confirmed) :]]
            assert ran[1] in (confirmed[-1], *unconfirmed), marker
            checked += 1
    return checked


@pytest.mark.timeout(120 + 20 * KILLS)
@pytest.mark.parametrize("seed", range(SEEDS))
async def test_no_kill_loses_a_message_repeats_one_or_leaves_a_process(
    command, discord, kiro, seed
):
    chance = random.Random(seed)
    traffic = Traffic(discord, chance)
    await command.start(pool={"max_sessions": 3})
    for _ in range(KILLS):
        await traffic.flow(chance.uniform(0, 1.5))
        await command.stop(signal.SIGKILL)
        traffic.started_at_a_kill |= started_messages(command.state, command.folder / "copy")
        left_behind = set(kiro.running())
        await traffic.flow(0.2)
        traffic.threads = []
        await command.start()
        assert left_behind.isdisjoint(kiro.running())

    for marker in traffic.sent:
        await until(partial(traffic.fate_of, marker), f"{marker} was lost", seconds=100)
    assert await command.stop() == 0
    assert not kiro.running()
    check_nothing_ran_twice_unasked(kiro)
    models = check_confirmed_models_ran(discord, traffic)
    for marker, (thread, _) in traffic.sent.items():
        assert len(re.findall(rf"{marker}[^\n]*? done", discord.text_in(thread))) <= 1, marker
    fates = Counter(map(traffic.fate_of, traffic.sent))
    print(f"RESULT seed {seed}: {KILLS} kills, {dict(fates)}, {models} models checked")
    assert fates["answered"]
