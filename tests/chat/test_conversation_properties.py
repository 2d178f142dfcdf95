"""Random orders of messages, commands, evictions, failures and shutdowns, with the real pool."""

import asyncio
import os
import random
import re
import sqlite3
import sys
from collections import Counter, defaultdict
from contextlib import closing

import pytest

from kirocord.chat.outcomes import Effect, Switched
from kirocord.chat.ports import Meter, Outlet
from kirocord.cli import machine, wiring
from kirocord.config.schema import Config
from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord_acp import pool
from kirocord_acp.catalog import Setting
from standins.instant_agent import MODELS, InstantAgents, dawdle
from standins.instant_sqlite import InstantSqlite

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "24"))
PERSON = Person("1", "someone", is_owner=True)
PLACES = [Place("test", "channel", str(number)) for number in range(3)]


class Witness(Outlet):
    """The outlet, and the agents' listener. It notes each promise that is broken."""

    def __init__(self, while_busy):
        self.while_busy, self.pool = while_busy, None
        self.broken = []
        self.unaccounted = defaultdict(list)
        self.prompted = set()
        self.cancelled = set()
        self.last_chance = {}
        self.prompts = Counter()
        self.last_prompt = defaultdict(list)
        self.in_hand = defaultdict(lambda: -1)
        self.may_run_on = defaultdict(lambda: {MODELS[0]})
        self.switching = defaultdict(list)
        self.may_repeat = defaultdict(bool)
        self.agent_of = {}

    def mark(self, message, mark):
        if int(message.id) in self.last_chance:
            return
        self.last_chance[int(message.id)] = float("inf")
        self.unaccounted[message.origin].append(int(message.id))

    def say(self, place, reply, about=None):
        if stays := re.search(r"could not switch.*stays (`(\w+)`|as it is)", reply.text):
            self.may_run_on[place.conversation] |= {stays[2]} if stays[2] else set(MODELS)
            self.may_run_on[place.conversation] |= set(MODELS) if "exited" in reply.text else set()
        if about and re.search("turn failed|was interrupted", reply.text):
            self.excuse(place.conversation, int(about.id))
        return asyncio.ensure_future(asyncio.sleep(0))

    def stream(self, place, key, look, about):
        if about:
            self.in_hand[place.conversation] = int(about.id)

    def excuse(self, name, up_to):
        self.unaccounted[name] = [each for each in self.unaccounted[name] if each > up_to]

    def on_prompt(self, text, model, running):
        found = re.findall(r"(?m)^message (\d+) in (\d)", text)
        numbers, name = [int(number) for number, _ in found], found[0][1]
        repeated = self.prompted.intersection(numbers)
        self.prompts[name] += 1
        promises = {
            "one prompt at a time": not getattr(self.agent_of.get(name), "is_prompted", False),
            "in order": numbers == sorted(set(numbers)),
            "the confirmed model": model in self.may_run_on[name] | set(self.switching[name]),
            "twice only for a switch": not repeated or self.may_repeat[name],
            "never after a cancel": self.cancelled.isdisjoint(numbers),
            "only the last turn again": repeated <= set(self.last_prompt[name]),
            "never once withdrawn": all(self.prompts[name] <= self.last_chance[n] for n in numbers),
        }
        self.broken += [(each, text, model) for each, is_kept in promises.items() if not is_kept]
        self.prompted.update(numbers)
        self.last_prompt[name], self.agent_of[name] = numbers, running
        self.may_repeat[name] = bool(self.switching[name])
        self.unaccounted[name] = [each for each in self.unaccounted[name] if each not in numbers]


async def send(hub, witness, place, number):
    text = f"message {number} in {place.conversation}"
    await hub.submit(place, Message(str(number), PERSON, text, place.conversation))


async def switch(hub, witness, place, number):
    name, model = place.conversation, MODELS[number % len(MODELS)]
    witness.switching[name].append(model)
    witness.may_repeat[name] = witness.while_busy == "supersede"
    outcome = await hub.switch(place, PERSON, Setting.MODEL, model)
    witness.switching[name].remove(model)
    if isinstance(outcome, Switched):
        # A turn that had begun before this switch may not have sent its prompt yet.
        spares_a_turn = outcome.effect is Effect.NEXT_TURN or outcome.before == model
        witness.may_run_on[name] = {model, *(witness.may_run_on[name] if spares_a_turn else ())}


async def cancel(hub, witness, place, number):
    latest = witness.last_prompt[place.conversation]
    outcome = await hub.cancel(place, PERSON)
    witness.cancelled.update(latest)
    if outcome.had_turn:
        taken = [each for each in witness.unaccounted[place.conversation] if each < number]
        dropped = taken[: max(len(taken) - outcome.still_queued, 0)]
        witness.excuse(place.conversation, max(dropped, default=-1))


async def rotate(hub, witness, place, number):
    latest = witness.last_prompt[place.conversation]
    await hub.rotate(place)
    witness.cancelled.update(latest)
    witness.excuse(place.conversation, witness.in_hand[place.conversation])


async def compact(hub, witness, place, number):
    await hub.compact(place, PERSON)


async def withdraw(hub, witness, place, number):
    name = place.conversation
    for regretted in witness.unaccounted[name][-1:]:
        await hub.withdraw(place, str(regretted))
        witness.unaccounted[name] = [n for n in witness.unaccounted[name] if n != regretted]
        # Only a turn that has begun with it may still send it.
        is_in_hand = regretted <= witness.in_hand[name]
        witness.last_chance[regretted] = witness.prompts[name] + is_in_hand


async def evict(hub, witness, place, number):
    witness.pool.discard(place.key)


async def crash(hub, witness, place, number):
    if running := witness.agent_of.get(place.conversation):
        running.crash()


EVENTS = {send: 20, switch: 10, cancel: 3, rotate: 1, compact: 2, withdraw: 2, evict: 2, crash: 2}


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_no_order_of_events_breaks_a_promise(seed, tmp_path, monkeypatch, caplog):
    chance, witness = random.Random(seed), Witness("supersede" if seed % 3 else "next_turn")
    agents, database = InstantAgents(chance, witness.on_prompt), sqlite3.connect(":memory:")

    def watched_pool(*arguments):
        witness.pool = pool.Pool(*arguments)
        return witness.pool

    monkeypatch.setattr(machine.Machine, "launcher", lambda *_: agents)
    monkeypatch.setattr(wiring, "Pool", watched_pool)
    monkeypatch.setattr("aiosqlite.connect", lambda *_, **__: InstantSqlite(chance, database))
    monkeypatch.setattr(pool, "_LONGEST_WAIT_SECONDS", 0)
    monkeypatch.setattr(pool, "_SPARE_DELAY_SECONDS", 0)
    sections = {
        "agent": {"command": sys.executable},
        "pool": {"max_sessions": 2},
        "models": {"while_busy": witness.while_busy},
    }
    config = Config(folder=tmp_path, transports=(), secrets=(), **sections)

    async def live(numbers, *, ends_idle):
        opened = wiring.open_hub(config, None, Secrets(), Meter())
        async with asyncio.TaskGroup() as events, opened as (hub, store):
            hub.attach("test", witness)
            await hub.until_ready()
            await hub.start("test")
            started = []
            for number in numbers:
                await dawdle(chance)
                (event,) = chance.choices(list(EVENTS), list(EVENTS.values()))
                started.append(
                    events.create_task(event(hub, witness, chance.choice(PLACES), number))
                )
            await asyncio.sleep(0)
            if ends_idle:
                await asyncio.gather(*started)
                for place in PLACES:
                    await hub.until_idle(place)
                assert hub.load().busy_sessions == 0
                assert not await store.conversations.unfinished("test")
        assert not agents.running

    with closing(database):
        for life in range(3):
            await live(range(60 * life, 60 * life + 60), ends_idle=life == 2)
    assert not witness.broken
    assert not any(witness.unaccounted.values()), "neither run, cancelled nor reported as failed"
    assert len(witness.prompted) > 10
    assert agents.most_at_once <= 2
    assert not [each for each in caplog.records if each.exc_info]
