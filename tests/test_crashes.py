"""Kills the real process at random moments under traffic. See `scripts/crash-test`."""

import asyncio
import json
import os
import random
import time

import pytest

from crashes import checks
from crashes.edits import CHECK, SETUP, Edits
from crashes.scene import PATIENCE_SECONDS, Scene, eventually
from crashes.ships import Origin
from crashes.talk import Talk
from crashes.work import REWRITES, Worker, is_finished
from standins.discord.payloads import GENERAL

KILLS = int(os.environ.get("KILLS", "3"))
SEEDS = int(os.environ.get("SEEDS", "1"))
FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))


@pytest.fixture(autouse=True)
def _keep_the_threads(discord, tmp_path):
    """A failure can't be understood without them."""
    yield
    said = sorted(discord.messages.values(), key=lambda e: (e["channel_id"], e["id"]))
    fields = ("channel_id", "id", "timestamp", "content", "components")
    lines = (json.dumps([each[name] for name in fields]) for each in said)
    (tmp_path / "threads.jsonl").write_text("\n".join(lines))


async def a_bad_moment(scene, worker):
    """Blind chance would seldom hit the few milliseconds in which files are rewritten."""
    chance = scene.chance

    async def watch(is_time, pause):
        deadline = time.monotonic() + 6
        while not is_time() and time.monotonic() < deadline:
            await asyncio.sleep(pause)

    moments = "any", "any", "command", "command", "rewrite", "outage", "worktree", "push"
    # A kill at any other moment would seldom let a ship get as far as its push.
    is_for_the_ship = worker.awaits == "ship" and chance.random() < 0.7
    match "push" if is_for_the_ship else chance.choice(moments):
        case "push":
            worker.origin.forget_a_cut_off_push()
            await watch(worker.origin.is_receiving, 0.01)
            await asyncio.sleep(chance.uniform(0, 0.3))
        case "any":
            await asyncio.sleep(chance.uniform(0, 1.5))
        case "command":
            await watch(lambda: worker.awaits, 0.01)
            await asyncio.sleep(chance.expovariate(4))
        case "rewrite":
            await watch(lambda: worker.awaits in REWRITES and scene.is_rewriting(), 0.001)
        case "outage":
            ended = len(scene.kiro.journal("ended"))
            await watch(lambda: len(scene.kiro.journal("ended")) > ended, 0.005)
            scene.discord.is_down = True
            await asyncio.sleep(chance.expovariate(4))
        case "worktree":
            await watch(scene.is_making_a_worktree, 0.02)
            await asyncio.sleep(chance.expovariate(10))


@pytest.mark.timeout(2 * PATIENCE_SECONDS + 60 * KILLS)
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
async def test_no_kill_loses_work_repeats_it_or_leaves_it_half_done(command, discord, kiro, seed):
    scene, edits = Scene(command, discord, kiro, random.Random(seed)), Edits(command.folder)
    worker = Worker(scene, talk := Talk(scene), edits, origin := Origin(command))
    command.use_defaults()
    writable = {"sandbox_writable": [kiro.folder, edits.witnesses]}
    command.configure(agent=writable, projects={"default": {"setup": SETUP, "check": CHECK}})
    command.configure(models={"on_failed_check": "opus"})
    often = {"cron": "*/10 * * * * *", "channel": GENERAL, "prompt": "[[echo on schedule]]"}
    command.configure(schedules={"often": often})
    await scene.start(pool={"max_sessions": 4})
    await discord.until_offered(GENERAL, "opus")

    async with asyncio.TaskGroup() as people:
        work, approving = map(people.create_task, (worker.work(), talk.answer_approvals()))
        troubles = talk.chat(), scene.disturb_discord(), scene.edit_the_configuration()
        noise = list(map(people.create_task, troubles))
        for _ in range(KILLS):
            await a_bad_moment(scene, worker)
            await scene.kill()
            await scene.start()
        worker.is_wanted = False
        for each in noise:
            each.cancel()
        command.configure(schedules=None)
        await work
        for request in talk.sent:
            fate = await eventually(lambda it=request: talk.fate_of(it), f"lost: {request}")
            scene.tally[fate] += 1
        await eventually(lambda: not checks.stale_buttons(discord), "a Stop or a Yes is left")
        approving.cancel()

    await eventually(lambda: all(map(is_finished, worker.summaries)), "a summary is unfinished")
    await eventually(lambda: checks.comparisons_are_settled(scene), "a comparison is unfinished")
    await eventually(lambda: checks.ships_are_settled(scene), "a ship is unsettled")
    await eventually(lambda: checks.queues_are_empty(scene), "a message is still queued")
    assert await command.stop() == 0
    assert not kiro.running()
    checks.nothing_ran_twice_unasked(kiro, talk)
    checks.each_finished_turn_was_delivered_once(scene, talk)
    checks.confirmed_models_ran(scene, talk)
    checks.only_a_yes_allowed(discord, talk)
    checks.no_schedule_ran_twice(scene)
    checks.nothing_is_left_to_do(scene)
    origin.check_each_push_was_whole_and_told_once(discord)
    edits.check_no_agent_found_half_of_anything()
    print(
        "RESULT",
        json.dumps({"seed": seed, "kills": scene.kills} | dict(sorted(scene.tally.items()))),
    )
    assert scene.tally["answered"]
