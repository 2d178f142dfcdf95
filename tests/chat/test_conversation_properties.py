"""Random orders of messages, switches, cancels, evictions and failures, with the real pool."""

import asyncio
import random
import re
from collections import defaultdict
from unittest.mock import Mock

import pytest

from kirocord.chat.meter import Meter
from kirocord.chat.outcomes import Switched
from kirocord.cli import agent
from kirocord.cli.wiring import open_hub
from kirocord.config.schema import Config
from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord_acp import pool
from kirocord_acp.catalog import Setting
from standins.instant_agent import MODELS, InstantAgents, dawdle
from standins.instant_sqlite import InstantSqlite

PERSON = Person("1", "someone", is_owner=True)
PLACES = [Place("test", "channel", str(number)) for number in range(3)]


class Witness:
    """The outlet, and the agents' listener. It notes each promise that is broken."""

    prefix = "!"

    def __init__(self):
        self.broken = []
        self.unaccounted = defaultdict(list)
        self.prompted = set()
        self.cancelled = set()
        self.last_prompt = defaultdict(list)
        self.may_run_on = defaultdict(lambda: {MODELS[0]})
        self.switching = defaultdict(list)
        self.may_repeat = defaultdict(bool)
        self.agent_of = {}

    def acknowledge(self, message, *, is_queued):
        self.unaccounted[message.origin].append(int(message.id))

    def say(self, place, reply, about=None):
        if stays := re.search(r"could not switch.*stays (`(\w+)`|as it is)", reply.text):
            self.may_run_on[place.conversation] |= {stays[2]} if stays[2] else set(MODELS)
            self.may_run_on[place.conversation] |= set(MODELS) if "exited" in reply.text else set()
        if "turn failed" in reply.text:
            self.excuse(place.conversation, int(about.id))
        return asyncio.ensure_future(asyncio.sleep(0))

    def open_answer(self, place, turn_id, about):
        return Mock(finish=lambda _closing: asyncio.ensure_future(asyncio.sleep(0)))

    def excuse(self, name, up_to):
        self.unaccounted[name] = [each for each in self.unaccounted[name] if each > up_to]

    def on_prompt(self, text, model, running):
        found = re.findall(r"message (\d+) in (\d)", text)
        numbers, name = [int(number) for number, _ in found], found[0][1]
        repeated = self.prompted.intersection(numbers)
        promises = {
            "one prompt at a time": not getattr(self.agent_of.get(name), "is_prompted", False),
            "in order": numbers == sorted(set(numbers)),
            "the confirmed model": model in self.may_run_on[name] | set(self.switching[name]),
            "twice only for a switch": not repeated or self.may_repeat[name],
            "never after a cancel": self.cancelled.isdisjoint(numbers),
            "only the last turn again": repeated <= set(self.last_prompt[name]),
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
    witness.may_repeat[name] = hub.services.config.models.while_busy == "supersede"
    outcome = await hub.switch(place, PERSON, Setting.MODEL, model)
    witness.switching[name].remove(model)
    if isinstance(outcome, Switched):
        witness.may_run_on[name] = {model}
        # A turn that had begun before this switch may not have sent its prompt yet.
        if (awake := hub.awake(place)) and awake.turn and awake.turn.is_begun:
            witness.may_run_on[name].add(awake.turn.reporter.tally.model or outcome.before)


async def cancel(hub, witness, place, number):
    latest = witness.last_prompt[place.conversation]
    outcome = await hub.cancel(place, PERSON)
    witness.cancelled.update(latest)
    if outcome.had_turn:
        taken = [each for each in witness.unaccounted[place.conversation] if each < number]
        dropped = taken[: max(len(taken) - outcome.still_queued, 0)]
        witness.excuse(place.conversation, max(dropped, default=-1))


async def evict(hub, witness, place, number):
    hub.services.pool.discard(place.key)


async def crash(hub, witness, place, number):
    if running := witness.agent_of.get(place.conversation):
        running.crash()


@pytest.mark.parametrize("seed", range(24))
async def test_no_order_of_events_breaks_a_promise(seed, tmp_path, monkeypatch, caplog):
    chance, witness = random.Random(seed), Witness()
    agents = InstantAgents(chance, witness.on_prompt)
    monkeypatch.setattr(agent, "launcher", lambda *_: agents)
    monkeypatch.setattr("aiosqlite.connect", lambda path, **_: InstantSqlite(chance, path))
    monkeypatch.setattr(pool, "_LONGEST_WAIT_SECONDS", 0)
    monkeypatch.setattr(pool, "_SPARE_DELAY_SECONDS", 0)
    sections = {
        "pool": {"max_sessions": 2},
        "models": {"while_busy": "supersede" if seed % 3 else "next_turn"},
    }
    config = Config(folder=tmp_path, transports=(), secrets=(), **sections)
    async with open_hub(config, None, Secrets(), Meter()) as hub, asyncio.TaskGroup() as events:
        hub.attach("test", witness)
        await hub.services.chooser.known.wait()
        started = []
        for number in range(150):
            (event,) = chance.choices([send, switch, cancel, evict, crash], [10, 5, 2, 1, 1])
            started.append(events.create_task(event(hub, witness, chance.choice(PLACES), number)))
            await dawdle(chance)
        await asyncio.gather(*started)
        for place in PLACES:
            await hub.until_idle(place)
        assert hub.services.pool.leased == 0
        assert not await hub.services.store.conversations.with_messages("test")
    assert not witness.broken
    assert not any(witness.unaccounted.values()), "neither run, cancelled nor reported as failed"
    assert len(witness.prompted) > 10
    assert agents.most_at_once <= 2
    assert not agents.running
    assert not [each for each in caplog.records if each.exc_info]
