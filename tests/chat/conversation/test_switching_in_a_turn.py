import pytest

from standins.kiro import HAIKU, OPUS, REFUSAL
from standins.waiting import until


async def test_an_unknown_model_and_the_one_in_use_disturb_no_turn(bot, discord, kiro):
    bot.aliases.write_text('[aliases]\nfast = "*-flash"\n')
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await discord.ask(thread, "!model claude-opus-46", f"46 is not supported.*Did you mean {OPUS}")
    await discord.ask(thread, "!model fast", "is an alias, but it matches none")
    assert "next turn" not in await discord.ask(thread, "!model auto", "already in use")
    kiro.release()
    await discord.see(thread, "answer 1 from auto done")
    assert not kiro.switches()
    assert not kiro.journal("session/cancel")


@pytest.mark.usefixtures("each_engine")
async def test_a_switch_supersedes_the_turn_and_tells_the_agent_of_its_tools(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("a hard one [[tool make]] [[hold-on auto]]")
    await discord.see(thread, "✓ make")
    await discord.ask(thread, "!model opus", f"restarts.*answer 1 from {OPUS} done")
    assert "interrupted" in kiro.prompts()[1]
    assert "these tools: make" in kiro.prompts()[1]
    assert "a hard one" in kiro.prompts()[1]
    await discord.model_of(thread)
    assert "interrupted" not in kiro.prompts()[2]


async def test_a_superseded_turn_runs_on_the_old_model_if_the_switch_fails(bot, discord, kiro):
    kiro.set(fail_on=REFUSAL)
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await discord.ask(thread, "!model opus", "could not switch.*not on this plan.*stays auto")
    kiro.release()
    await discord.see(thread, "answer 1 from auto done")


async def test_a_turn_that_finishes_before_the_cancel_stands(bot, discord, kiro):
    kiro.set(hang_on=["session/cancel"])
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await discord.say(thread, "!model opus")
    await until(lambda: kiro.journal("session/cancel"))
    kiro.release()
    assert "restarts" not in await discord.see(thread, "answer 1 from auto done.*model updated")
    await discord.ask(thread, "next", f"answer 2 from {OPUS} done")


async def test_switches_during_a_turn_take_effect_in_the_order_sent(bot, discord, kiro):
    kiro.set(hang_on=["session/cancel"])
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    for alias in ("opus", "haiku", "auto"):
        await discord.say(thread, f"!model {alias}")
    said = await discord.say(thread, "next")
    await until(lambda: said["id"] in discord.reactions)
    kiro.release()
    await discord.see(thread, "answer 2 from auto done")
    assert kiro.switches() == [OPUS, HAIKU, "auto"]


async def test_effort_and_mode_wait_for_the_next_turn(bot, discord, kiro):
    await bot.start(models={"default": "opus"})
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    for text in ("!effort max", "!mode kiro_planner"):
        await discord.ask(thread, text, "updated.*from the next turn")
    assert not kiro.journal("session/cancel")


async def test_a_switch_lets_a_compaction_finish(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    kiro.set(hang_on=["session/prompt"])
    await discord.say(thread, "!compact")
    await kiro.prompted(2)
    await discord.ask(thread, "!model opus", "model updated.*from the next turn")
    kiro.set(hang_on=[])
    await discord.see(thread, "is compacted")


async def test_picking_the_fallback_in_use_or_the_threads_own_disturbs_no_turn(bot, discord, kiro):
    kiro.set(overloaded=["auto"])
    await bot.start(models={"fallback": ["haiku"]})
    thread = await discord.mention("[[hold]]")
    await kiro.prompted(2)
    for alias in ("auto", "haiku"):
        assert "restarts" not in await discord.ask(thread, f"!model {alias}", "model updated")
    assert not kiro.journal("session/cancel")


async def test_next_turn_sends_nothing_meanwhile_and_reports_a_refusal_later(bot, discord, kiro):
    kiro.set(fail_on=REFUSAL)
    await bot.start(models={"while_busy": "next_turn"})
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await discord.ask(thread, "!model opus", "model updated.*from the next turn")
    assert not kiro.switches()
    kiro.release()
    await discord.ask(thread, "next", "could not switch.*stays auto.*answer 2 from auto done")
    await discord.ask(thread, "!model", "model: auto")


async def test_a_switch_while_the_turn_is_being_set_up_applies_to_it(bot, discord, kiro):
    kiro.set(hang_on=["session/set_model"])
    await bot.start(models={"default": "haiku"})
    thread = await discord.mention("hello")
    await until(kiro.switches)
    assert "next turn" not in await discord.ask(thread, "!model opus", "model updated")
    kiro.set(hang_on=[])
    await discord.see(thread, f"answer 1 from {OPUS} done")
    assert len(kiro.prompts()) == 1


async def test_a_cancelled_turns_switch_is_answered_before_another_is_sent(bot, discord, kiro):
    kiro.set(hang_on=["session/set_model"])
    await bot.start(models={"default": "haiku"})
    thread = await discord.mention("unwanted")
    await until(kiro.switches)
    await discord.ask(thread, "!cancel", "cancelled")
    await discord.ask(thread, "!cancel", "nothing to cancel")
    await discord.ask(thread, "!model opus", "model updated")
    await discord.say(thread, "wanted")
    await discord.ask(thread, "!status", "busy.*1 queued")
    assert kiro.switches() == [HAIKU]
    kiro.set(hang_on=[])
    await discord.see(thread, f"answer 1 from {OPUS} done")
    assert "unwanted" not in str(kiro.prompts())
