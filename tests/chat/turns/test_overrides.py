"""A model for one turn, or for a while: `once`, `by_mode`, `retry` and stepping down."""

import re
from datetime import timedelta

import pytest

from kirocord.chat.features import choosing
from kirocord.chat.turns import runner
from kirocord.models.pins import TemporarySwitch
from kirocord.store.ledger import today
from standins.discord.payloads import GENERAL, TRUSTED
from standins.discord.people import MENTION
from standins.kiro import HAIKU, OPUS, REFUSAL, SONNET
from standins.repository import git
from standins.waiting import until

CLOSED = "done.*credits"


def models_prompted(kiro):
    return [each["model"] for each in kiro.journal("session/prompt")]


@pytest.mark.usefixtures("each_engine")
async def test_once_keeps_its_place_shares_no_turn_and_is_not_written_back(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    for text in ("before", "!once opus between", "after"):
        said = await discord.say(thread, text)
        await until(lambda it=said: it["id"] in discord.reactions)
    await bot.restart()
    await discord.see(thread, f"answer 3 from auto {CLOSED}")
    assert [each.split()[-1] for each in kiro.prompts()[1:]] == ["before", "between", "after"]
    assert models_prompted(kiro)[1:] == ["auto", OPUS, "auto"]


async def test_once_opens_a_thread_and_runs_on_no_other_model(bot, discord, kiro):
    await bot.start(models={"restrict": {SONNET: []}})
    await discord.until_offered(GENERAL, "opus")
    await discord.ask(GENERAL, "!once sonnet hello", "not allowed")
    await discord.ask(GENERAL, "!once nothing hello", "not supported")
    thread = (await discord.say(GENERAL, "!once opus hello"))["id"]
    await discord.see(thread, f"answer 1 from {OPUS} {CLOSED}")
    assert await discord.model_of(thread) == "auto"
    kiro.set(fail_on=REFUSAL)
    await discord.ask(thread, "!once haiku hello", f"failed.*could not switch to {HAIKU}")
    assert len(kiro.prompts()) == 2


async def test_once_on_another_agent_is_quoted_to_the_threads_own(bot, discord, kiro, other):
    await bot.start(agents={"gpt": other.as_agent()})
    thread = await discord.converse("the key is wrong")
    await discord.until_offered(thread, "gpt-5.4")
    await discord.ask(thread, "!once gpt-5.4-mini@gpt [[echo elsewhere]]", "-# gpt-5.4-mini@gpt")
    assert "> user22: the key is wrong" in other.prompts()[0]
    assert "fresh" not in await discord.ask(thread, "go on", f"answer 2 from auto {CLOSED}")
    assert "elsewhere answer 1" in kiro.prompts()[1]
    assert "the key is wrong" not in kiro.prompts()[1]


async def test_a_temporary_switch_counts_ordinary_turns_across_a_restart(bot, discord):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model sonnet", "model updated")
    await discord.slash(thread, "model", "updated.*2 more turns", name="opus", **{"for": "2 turns"})
    assert await discord.model_of(thread) == OPUS
    await discord.ask(thread, "!once haiku aside", f"from {HAIKU} {CLOSED}")
    await discord.ask(thread, "!retry", f"from {HAIKU} {CLOSED}")
    await bot.restart()
    for command in ("!model", "!status"):
        await discord.ask(thread, command, f"{OPUS}.*for 1 more turn")
    await discord.ask(thread, "last", f"from {OPUS} done.*back on {SONNET}")
    assert await discord.model_of(thread) == SONNET


async def test_another_switch_ends_a_temporary_one_and_a_bad_duration_changes_nothing(bot, discord):
    await bot.start()
    thread = await discord.converse()
    for term in ("0 turns", "1.5 turns", "-1 minutes", "2 weeks"):
        assert "updated" not in await discord.ask(thread, f"!model opus for {term}", "turns")
    await discord.ask(thread, "!model opus for 1 turn", "model updated")
    await discord.ask(thread, "!model haiku", "model updated")
    assert [await discord.model_of(thread) for _ in range(2)] == [HAIKU, HAIKU]
    assert "back on" not in discord.text_in(thread)


async def test_a_switch_for_minutes_ends_with_nobody_writing(bot, discord, monkeypatch):
    monkeypatch.setattr(
        choosing, "TemporarySwitch", lambda now, until: TemporarySwitch(now, until=until - 59)
    )
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model opus for 1 minute", r"updated.*until \d\d:\d\d UTC")
    await bot.restart()
    await discord.see(thread, "back on auto")
    assert await discord.model_of(thread) == "auto"


async def test_retry_takes_back_that_turn_alone_and_runs_it_again(bot, discord, kiro, repository):
    await bot.start()
    thread = await discord.converse("[[sh echo first > first.txt]]")
    await discord.ask(thread, "[[sh echo new > $MODEL.txt]]", "1 file changed")
    await discord.ask(thread, "!retry opus", f"retrying.*from {OPUS} done.*1 file changed")
    assert git(repository, "status", "--short").split()[1::2] == [f"{OPUS}.txt", "first.txt"]
    assert re.search("discarded.*auto.txt", kiro.prompts()[2], re.DOTALL)

    (repository / f"{OPUS}.txt").write_text("by hand\n")
    await discord.ask(thread, "!retry", f"cannot retry.*{OPUS}.txt")
    assert await discord.model_of(thread) == "auto"
    await discord.ask(thread, "!retry", f"retrying.*from auto {CLOSED}")
    assert (repository / f"{OPUS}.txt").read_text() == "by hand\n"


async def test_the_retry_button_offers_models_and_runs_once_for_two_picks(bot, discord, kiro):
    await bot.start(models={"restrict": {SONNET: []}})
    await discord.ask(await discord.own_thread(), f"{MENTION} !retry", "nothing to retry")
    thread = await discord.mention("[[hold-on claude-opus-4.6]] [[fail no luck]]")
    await discord.click(thread, "Retry")
    post, menu = await discord.menu(thread)
    assert [each["value"] for each in menu["options"]] == ["auto", OPUS, HAIKU]
    for _ in range(2):
        await discord.use(post, menu, OPUS)
    await discord.see(thread, "cannot retry")
    kiro.release()
    await discord.see(thread, "no luck.*no luck")
    assert models_prompted(kiro) == ["auto", OPUS]
    await until(lambda: discord.buttons_in(thread) == ["Retry"])


async def test_a_retry_runs_on_the_budget_of_who_asks_for_it(bot, discord):
    await bot.start(budget={"user_daily_credits": 0.4})
    thread = await discord.converse()
    await discord.ask(thread, "!retry", "budget reached for user22")
    await discord.ask(thread, "hello", CLOSED, by=TRUSTED)
    await discord.ask(thread, "!retry", "budget reached for user22")


async def test_turns_step_down_near_a_limit_and_say_so_once_a_day(bot, discord, kiro, monkeypatch):
    budget = {"user_daily_credits": 4, "step_down": "sonnet", "step_down_at": 0.1}
    await bot.start(budget=budget, models={"default": "opus"})
    thread = await discord.converse()
    await discord.model_of(thread)
    await discord.ask(thread, "!once opus dear", CLOSED)
    await discord.ask(thread, "!once haiku cheap", CLOSED)
    await discord.model_of(thread, by=TRUSTED)
    assert models_prompted(kiro) == [OPUS, SONNET, SONNET, HAIKU, OPUS]
    assert discord.text_in(thread).count("stepping down") == 1
    monkeypatch.setattr(runner, "today", lambda: today() + timedelta(days=1))
    await discord.ask(thread, "tomorrow", f"stepping down to {SONNET}")


async def test_a_mode_brings_its_model_unless_a_person_chose_one(bot, discord):
    await bot.start(models={"default": "haiku", "by_mode": {"*plan*": "opus"}})
    thread = await discord.converse()
    await discord.ask(thread, "!mode kiro_planner", "mode updated")
    await discord.ask(thread, "!model", f"model: {OPUS} .the configured model for this mode")
    await discord.ask(thread, "!status", f"model: {OPUS} · for this mode")
    assert await discord.model_of(thread) == OPUS
    await discord.ask(thread, "!once sonnet go", f"from {SONNET} done.*-# ")
    await discord.ask(thread, "!model haiku", f"updated to {HAIKU} .was {OPUS}")
    assert await discord.model_of(thread) == HAIKU
    await discord.ask(thread, "!model reset", "model updated")
    assert await discord.model_of(thread) == OPUS
    await discord.ask(thread, "!mode reset", "mode updated")
    assert await discord.model_of(thread) == HAIKU
