"""Random orders of messages, commands, evictions, failures and shutdowns, with the real pool."""

import asyncio
import os
import random
import re
import sqlite3
import sys
from collections import Counter, defaultdict
from contextlib import closing
from math import inf

import pytest

from kirocord.chat.outcomes import Effect, Switched, SwitchRequest
from kirocord.chat.ports import Mark, Meter, Outlet
from kirocord.chat.router import Invocation, Router
from kirocord.cli import machine, wiring
from kirocord.concurrency import Tasks
from kirocord.config.live import LiveConfig
from kirocord.entities import Intent, Message, Person, Place, TurnOptions
from kirocord.masking import Secrets
from kirocord.models.pins import TemporarySwitch
from kirocord_acp import pool
from kirocord_acp.catalog import Setting
from standins.bot import config_in
from standins.instant_agent import MODELS, InstantAgents, dawdle
from standins.instant_sqlite import InstantSqlite

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "24"))
PERSON = Person("1", "someone", is_owner=True)
PLACES = [Place("test", "channel", str(number)) for number in range(3)]


class Witness(Outlet):
    """The outlet, and the agents' listener. It notes each promise that is broken."""

    has_threads = True

    def __init__(self, while_busy):
        self.winners = {}
        self.while_busy, self.pool, self.router = while_busy, None, None
        self.broken, self.done = [], Counter()
        # By message.
        self.marks, self.prompted, self.stopped = {}, set(), set()
        self.steered, self.once_on, self.last_chance = set(), {}, {}
        # By conversation.
        self.prompts, self.last_prompt, self.agent_of = Counter(), defaultdict(list), {}
        self.may_run_on = defaultdict(lambda: {MODELS[0]})
        self.switching, self.retries = defaultdict(list), defaultdict(list)
        self.may_repeat = defaultdict(bool)
        self.parent_of, self.escalated = {}, set()
        # By comparison: how many forks have yet to get its prompt, and its last summary.
        self.contests, self.summaries = {}, {}

    def mark(self, message, mark):
        if not message.is_posted or (number := int(message.id)) in self.contests:
            return
        self.marks[number] = message.origin, mark
        if mark is Mark.DROPPED:
            self.stopped.add(number)
        if mark is Mark.DONE and number not in self.prompted:
            self.broken.append(("done only if prompted", message))

    def say(self, place, reply, about=None):
        models = self.may_run_on[place.conversation]
        if stays := re.search(r"could not switch.*stays (`(\w+)`|as it is)", reply.text):
            models |= {stays[2]} if stays[2] and "exited" not in reply.text else set(MODELS)
        if back := re.search(r"back on `(\w+)`", reply.text):
            models.add(back[1])
        if "escalating" in reply.text:
            self.done["escalation"] += 1
            if place.conversation in self.escalated:
                self.broken.append(("one escalation for each request", place))
            self.escalated.add(place.conversation)
        if "Comparing" in reply.text:
            self.summaries[reply.key] = reply
        return asyncio.ensure_future(asyncio.sleep(0))

    def stream(self, place, key, look, about):
        pass

    def link(self, place):
        return place.conversation

    async def open_thread(self, place, title, on=None):
        fork = place.within(f"fork{len(self.parent_of)}")
        self.parent_of[fork] = place
        return fork

    def unfinished(self, name=None):
        """The messages that were taken, and of which people were told nothing final."""
        return [
            number
            for number, (where, mark) in self.marks.items()
            if name in (None, where)
            and mark in (Mark.QUEUED, Mark.RUNNING)
            and number not in self.last_chance
        ]

    def on_prompt(self, text, model, running):
        if re.search(r"(?m)^Review the", text):
            if not running.folder.startswith("copy ") or "Recap" in text:
                self.broken.append(("a review has a copy, and no recap", text))
            return
        if re.search(r"(?m)^The project's check fails", text):
            return
        if contest := re.search(r"(?m)^contest (\d+)", text):
            self.contests[number := int(contest[1])] -= 1
            if self.contests[number] < 0:
                self.broken.append(("once in each of its forks", text))
            return
        found = re.findall(r"(?m)^message (\d+) in (\w+)", text)
        numbers, name = [int(number) for number, _ in found], found[0][1]
        self.prompts[name] += 1
        self.escalated.discard(name)
        if getattr(self.agent_of.get(name), "is_prompted", False):
            self.broken.append(("one prompt at a time", text))
        broken = [each for each, is_kept in self._promises(name, numbers, model) if not is_kept]
        if broken and model in self.retries[name]:
            self.retries[name].remove(model)
        else:
            self.broken += [(each, text, model) for each in broken]
        self.prompted.update(numbers)
        self.last_prompt[name], self.agent_of[name] = numbers, running
        self.may_repeat[name] = bool(self.switching[name])

    def _promises(self, name, numbers, model):
        """What holds for every prompt but that of a retry."""
        repeated, queued = (
            self.prompted & set(numbers),
            [n for n in numbers if n not in self.steered],
        )
        once = [self.once_on[each] for each in numbers if each in self.once_on]
        return {
            "in order": queued == sorted(set(queued)),
            "the confirmed model": model
            in (once or {*self.may_run_on[name], *self.switching[name]}),
            "once shares no turn": not once or len(numbers) == 1,
            "twice only for a switch": not repeated or self.may_repeat[name],
            "never after a cancel": self.stopped.isdisjoint(numbers),
            "only the last turn again": repeated <= set(self.last_prompt[name]),
            "never once withdrawn": all(
                self.prompts[name] <= self.last_chance.get(each, inf) for each in numbers
            ),
        }.items()


def model_for(number):
    return MODELS[number % len(MODELS)]


def message(place, number, **fields):
    name = place.conversation
    return Message(str(number), PERSON, f"message {number} in {name}", name, **fields)


async def run(witness, place, name, number=0, **options):
    """Run a command, and return its reply's text."""
    invocation = Invocation(witness.router.commands[name], options)
    reply = await witness.router.call(place, Message(str(number), PERSON, ""), invocation)
    return reply.text


async def send(hub, witness, place, number):
    await hub.submit(place, message(place, number))


async def steer(hub, witness, place, number):
    witness.steered.add(number)
    await hub.submit(place, message(place, number), steers=True)


async def once(hub, witness, place, number):
    witness.once_on[number] = model = model_for(number)
    turn_options = TurnOptions(Intent.ONCE, model)
    await hub.submit(place, message(place, number, turn_options=turn_options))


async def switch(hub, witness, place, number, temporary_switch=None):
    name, model = place.conversation, model_for(number)
    witness.switching[name].append(model)
    witness.may_repeat[name] = witness.while_busy == "supersede"
    request = SwitchRequest(place, PERSON, Setting.MODEL, model, temporary=temporary_switch)
    outcome = await (await hub.start_switch(request))
    witness.switching[name].remove(model)
    if isinstance(outcome, Switched):
        # A turn that had begun before this switch may not have sent its prompt yet.
        spares_a_turn = outcome.effect is Effect.NEXT_TURN or outcome.before == model
        witness.may_run_on[name] = {model, *(witness.may_run_on[name] if spares_a_turn else ())}


async def switch_for_a_turn(hub, witness, place, number):
    await switch(hub, witness, place, number, TemporarySwitch(float(number), turns=1))


async def retry(hub, witness, place, number):
    asked, model = witness.retries[place.conversation], model_for(number)
    asked.append(model)
    if "retrying" in await run(witness, place, "retry", model=model):
        witness.done["retry"] += 1
        witness.escalated.discard(place.conversation)
    else:
        asked.remove(model)


async def fork(hub, witness, place, number):
    reply = await run(witness, place, "fork", model=model_for(number))
    if link := re.search(r"forked by .*: (fork\d+)", reply):
        witness.done["fork"] += 1
        witness.may_run_on[link[1]] = {model_for(number)}
        await send(hub, witness, place.within(link[1]), number)


async def compare(hub, witness, place, number):
    witness.contests[number] = 2
    models = {"first": model_for(number), "second": model_for(number + 1)}
    reply = await run(witness, place, "compare", number, prompt=f"contest {number}", **models)
    if "cannot" not in reply:
        witness.done["compare"] += 1


async def keep(hub, witness, place, number):
    for opened in [each for each, parent in witness.parent_of.items() if parent == place][-2:]:
        is_kept = "🏆" in await run(witness, opened, "keep")
        if is_kept and (comparison := hub.preferences(opened).comparison):
            winner = witness.winners.setdefault(comparison, opened)
            assert winner == opened, "a comparison has one winner"


async def check(hub, witness, place, number):
    await run(witness, place, "check")


async def review(hub, witness, place, number):
    witness.done["review"] += "reviewing" in await run(witness, place, "review")


async def cancel(hub, witness, place, number):
    latest = witness.last_prompt[place.conversation]
    await hub.cancel(place)
    witness.stopped.update(latest)


async def rotate(hub, witness, place, number):
    latest = witness.last_prompt[place.conversation]
    await run(witness, place, "rotate")
    witness.stopped.update(latest)


async def compact(hub, witness, place, number):
    await run(witness, place, "compact")


async def withdraw(hub, witness, place, number):
    name = place.conversation
    for regretted in witness.unfinished(name)[-1:]:
        await hub.withdraw(place, str(regretted))
        # Only a turn that has begun with it may still send it.
        is_in_hand = witness.marks[regretted][1] is Mark.RUNNING or regretted in witness.steered
        witness.last_chance[regretted] = witness.prompts[name] + is_in_hand


async def evict(hub, witness, place, number):
    witness.pool.discard(place.key)


async def crash(hub, witness, place, number):
    if running := witness.agent_of.get(place.conversation):
        running.crash()


EVENTS = {send: 20, switch: 10, cancel: 3, rotate: 1, compact: 2, withdraw: 2, evict: 2, crash: 2}
EVENTS |= {steer: 2, once: 3, switch_for_a_turn: 2, retry: 1, fork: 1, compare: 1, keep: 2}
EVENTS |= {check: 1, review: 2}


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
        "models": {"while_busy": witness.while_busy, "on_failed_check": MODELS[-1]},
    }
    config = config_in(tmp_path, **sections)

    async def live(numbers, *, ends_idle):
        opened = wiring.open_chat(LiveConfig(config), None, Secrets(), Meter())
        async with asyncio.TaskGroup() as events, opened as chat:
            hub, store = chat.hub, chat.store
            witness.router = Router(hub, chat.table, witness, Tasks())
            hub.attach("test", witness)
            await hub.until_ready()
            await hub.start("test")
            started = []
            for number in numbers:
                await dawdle(chance)
                (event,) = chance.choices(list(EVENTS), list(EVENTS.values()))
                place = chance.choice(PLACES)
                # These are refused while a turn runs, which is nearly always.
                if event in (retry, fork, compare, keep, check, review) and chance.random() < 0.8:
                    await hub.until_idle(place)
                started.append(events.create_task(event(hub, witness, place, number)))
            await asyncio.sleep(0)
            if ends_idle:
                await asyncio.gather(*started)
                for place in [*PLACES, *witness.parent_of]:
                    await hub.until_idle(place)
                assert hub.load().busy_sessions == 0
                assert not await store.conversations.unfinished("test")
        assert not agents.running
        assert all(each.done() for each in agents.workspace.checks.values())

    with closing(database):
        for life in range(3):
            await live(range(60 * life, 60 * life + 60), ends_idle=life == 2)
    print(witness.done)
    assert not witness.broken
    assert not witness.unfinished(), "neither run, cancelled nor reported as failed"
    assert not any(each.is_interim for each in witness.summaries.values())
    assert witness.done["retry"] + witness.done["fork"] + witness.done["compare"]
    assert len(witness.prompted) > 10
    assert agents.most_at_once <= 2
    assert not [each for each in caplog.records if each.exc_info]
