import pytest

from standins.discord.payloads import GENERAL
from standins.kiro import HAIKU, OPUS, REFUSAL
from standins.waiting import until


@pytest.mark.parametrize("engine", ["v2", "v3", "both"])
async def test_a_switch_keeps_the_session_and_leaves_other_threads_alone(
    bot, discord, kiro, engine
):
    kiro.set(engine=engine)
    await bot.start()
    mine, other = await discord.converse(), await discord.converse()
    await discord.ask(mine, "!model opus", f"model updated to {OPUS} .was auto. by user22")
    assert kiro.switches()[-1] == OPUS, "it was confirmed before the agent agreed"
    await discord.ask(mine, "again", f"answer 2 from {OPUS} done")
    assert await discord.model_of(other) == "auto"


async def test_the_dialect_that_worked_is_remembered(bot, discord, kiro):
    kiro.set(engine="both")
    await bot.start()
    thread = await discord.converse()
    for alias in ("opus", "haiku"):
        await discord.ask(thread, f"!model {alias}", "model updated")
    assert len(kiro.journal("session/set_config_option")) == 1


async def test_a_message_right_behind_a_slow_switch_runs_on_the_new_model(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    kiro.set(hang_on=["session/set_model"])
    await discord.say(thread, "!model opus")
    said = await discord.say(thread, "next")
    await until(lambda: said["id"] in discord.reactions)
    assert "model updated" not in await discord.ask(thread, "!status", "busy.*1 queued")
    kiro.set(hang_on=[])
    await discord.see(thread, f"answer 2 from {OPUS} done")


@pytest.mark.parametrize(
    ("fault", "reply"),
    [
        ({"fail_on": REFUSAL}, "could not switch.*not on this plan"),
        ({"hang_on": ["session/set_model"]}, "could not switch.*timed out"),
        ({"exit_on": ["session/set_model"]}, "could not switch.*exited"),
        ({"engine": "list-only"}, "backend does not support model switching"),
    ],
)
async def test_a_failed_switch_is_never_confirmed(bot, discord, kiro, fault, reply):
    await bot.start(agent={"request_timeout_seconds": 3})
    thread = await discord.converse()
    kiro.set(**fault)
    assert "updated" not in await discord.slash(thread, "model", f"{reply}.*auto", name="opus")
    await discord.ask(thread, "next", "answer 2 from auto done")


async def test_an_agent_that_dies_of_a_stored_choice_does_not_kill_the_thread(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "model updated")
    kiro.set(exit_on=["session/set_model"])
    await bot.restart()
    await discord.ask(thread, "next", "could not switch.*answer 2 from auto done")
    kiro.set(exit_on=[])
    assert await discord.model_of(thread) == OPUS


async def test_if_the_earlier_choice_is_refused_too_the_confirmed_one_stands(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "model updated")
    await bot.restart()
    await discord.ask(thread, "!model haiku", "model updated")
    kiro.set(fail_on=REFUSAL)
    await discord.ask(thread, "next", "could not switch.*stays auto.*answer 2 from auto done")
    kiro.set(fail_on={})
    assert await discord.model_of(thread) == HAIKU


@pytest.mark.usefixtures("each_engine")
async def test_the_choice_survives_eviction_restart_and_rotate(bot, discord):
    await bot.start(pool={"max_sessions": 1})
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "model updated")
    await discord.converse()
    await discord.ask(thread, "evicted", f"answer 2 from {OPUS} done")
    await bot.restart()
    await discord.ask(thread, "restarted", f"answer 3 from {OPUS} done")
    await discord.ask(thread, "!rotate", f"fresh session on {OPUS}")
    await discord.ask(thread, "rotated", f"answer 1 from {OPUS} done")
    assert "replayed history" not in discord.text_in(thread)
    assert "could not be loaded" not in discord.text_in(thread)


@pytest.mark.usefixtures("each_engine")
async def test_a_change_by_the_agent_is_announced_and_undone(bot, discord):
    await bot.start()
    thread = await discord.converse(f"[[become {HAIKU}]]")
    await discord.see(thread, f"changed the model from auto to {HAIKU}")
    assert await discord.model_of(thread) == "auto"


@pytest.mark.usefixtures("each_engine")
async def test_effort_and_mode_are_listed_set_and_applied_again(bot, discord, kiro):
    await bot.start(models={"default": "opus"})
    thread = await discord.converse()
    await discord.ask(thread, "!effort", "available:.*low.*high.*max")
    await discord.ask(thread, "!effort huge", "huge is not supported — send '!effort'")
    await discord.ask(thread, "!effort max", "effort updated to max")
    await discord.slash(thread, "mode", "mode updated to kiro_planner", name="kiro_planner")
    await bot.restart()
    await discord.ask(thread, "!status", f"model: {OPUS}\neffort: max · mode: kiro_planner")
    await discord.model_of(thread)
    chosen = kiro.journal("session/prompt")[-1]["chosen"]
    assert (chosen["effortLevel"], chosen["mode"]) == ("max", "kiro_planner")
    await discord.ask(thread, "!mode reset", "mode updated to kiro_default")
    await discord.ask(thread, "!effort reset", "effort updated")
    await discord.model_of(thread)
    assert kiro.journal("session/prompt")[-1]["chosen"]["effortLevel"], "a blank level was sent"
    await discord.ask(thread, "!model haiku", "model updated")
    await discord.ask(thread, "!effort", "no effort levels reported")
    await discord.ask(GENERAL, "!effort max", "in a thread")


async def test_the_listing_follows_a_pick_from_its_menu(bot, discord):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model", "model: auto")
    listing, menu = await discord.menu(thread)
    await discord.use(listing, menu, OPUS)
    await discord.see(thread, f"model: {OPUS}.*✅ {OPUS}.*model updated to {OPUS}")
