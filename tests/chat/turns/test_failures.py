import os
import signal

import psutil
import pytest

from kirocord_acp import exchange
from standins.discord.payloads import MEMBER
from standins.kiro import HAIKU, OPUS, SONNET, is_running
from standins.waiting import until


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(exchange, "CANCEL_SECONDS", 0.5)


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("[[child]] [[crash]]", "exited with status 3"),
        ("[[fail The monthly limit is reached]]", "The monthly limit is reached"),
        ("[[stop end_turn]]", "answer was empty"),
        ("[[stop refusal]]", "refused"),
        ("[[echo half]] [[stop max_tokens]]", "half.*token limit"),
        ("[[tool-output 34000000]] [[hold]]", "too large: over 32 MiB"),
        ("[[flood 9]] [[hold]]", "too large: over 8 MiB"),
    ],
)
async def test_a_bad_turn_is_explained_and_the_next_works(bot, discord, kiro, trouble, cause):
    await bot.start(models={"default": "opus"})
    thread = await discord.converse()
    await discord.say(thread, trouble)
    await until(lambda: discord.pinged_in(thread) == {MEMBER})
    await discord.see(thread, cause)
    await discord.ask(thread, "go on", f"answer 2 from {OPUS} done")
    assert not any(is_running(each["child"]) for each in kiro.journal("child"))


async def test_the_agent_hears_of_a_failed_turn_only_if_it_had_started_a_tool(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "[[fail early]]", "failed.*early")
    await discord.ask(thread, "[[tool deploy]] [[fail late]]", "failed.*late")
    await discord.model_of(thread)
    assert "interrupted" not in kiro.prompts()[2]
    assert "these tools: deploy" in kiro.prompts()[3]


async def test_a_silent_agent_is_killed_and_holds_up_no_other_thread(bot, discord, kiro):
    await bot.start(agent={"silence_timeout_seconds": 2})
    thread = await discord.mention("[[freeze]]")
    (frozen,) = await until(lambda: kiro.journal("frozen"))
    await discord.converse()
    await discord.see(thread, "timed out")
    assert not is_running(frozen["pid"])
    assert await discord.model_of(thread) == "auto"


async def test_an_agent_that_ignores_cancel_is_killed_and_loaded_again(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    kiro.set(hang_on=["session/cancel"])
    await discord.say(thread, "[[hold-on auto]]")
    await kiro.prompted(2)
    await discord.ask(thread, "!model opus", f"answer 2 from {OPUS} done")
    assert not is_running(kiro.journal("session/prompt")[1]["pid"])


async def test_an_agent_that_exits_while_idle_is_replaced_unnoticed(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    os.kill(pid := kiro.journal("session/prompt")[0]["pid"], signal.SIGKILL)
    await until(lambda: not psutil.pid_exists(pid))
    await discord.ask(thread, "!status", "idle")
    assert "failed" not in await discord.ask(thread, "go on", "answer 2 from auto done")


async def test_noise_and_long_lines_break_nothing(bot, discord):
    await bot.start()
    thread = await discord.converse("[[noise]] [[tool-output 5000000]]")
    assert not discord.pinged_in(thread)


@pytest.mark.parametrize(
    "fault",
    [{"hang_on": ["session/load"]}, {"fail_on": {"session/load": [-32603, "in another process"]}}],
)
async def test_a_session_that_will_not_load_is_replaced_openly(bot, discord, kiro, fault):
    await bot.start(agent={"request_timeout_seconds": 3}, models={"default": "opus"})
    thread = await discord.converse()
    kiro.set(**fault)
    await bot.restart()
    await discord.ask(thread, "again", f"fresh session.*answer 1 from {OPUS} done")


async def test_signing_in_needs_no_restart(bot, discord, kiro):
    kiro.set(signed_out=True)
    await bot.start()
    thread = await discord.mention("hello")
    await discord.see(thread, "not signed in.*kiro-cli login")
    kiro.set(signed_out=False)
    assert await discord.model_of(thread) == "auto"


async def test_another_protocol_version_is_named(bot, discord, kiro):
    kiro.set(version=2)
    await bot.start()
    await discord.see(await discord.mention("hello"), "speaks ACP version 2")


async def test_no_prompt_is_sent_while_the_agent_approves_its_own_tools(bot, discord, kiro):
    kiro.set(engine="v3", fail_on={"session/set_config_option": [-32602, "no"]})
    await bot.start()
    await discord.see(await discord.mention("hello"), "auto-approval could not be switched off")
    assert not kiro.prompts()


@pytest.mark.usefixtures("each_engine")
async def test_an_outage_falls_back_in_order_for_that_turn_only(bot, discord, kiro):
    await bot.start(models={"default": "opus", "fallback": ["gone", "opus", "sonnet", "haiku"]})
    thread = await discord.converse()
    kiro.set(overloaded=[OPUS, SONNET])
    assert await discord.model_of(thread) == HAIKU
    await discord.see(thread, f"falling back to {SONNET}.*falling back to {HAIKU}")
    kiro.set(overloaded=[])
    assert await discord.model_of(thread) == OPUS


async def test_no_fallback_is_restricted_or_follows_a_tool(bot, discord, kiro):
    await bot.start(models={"fallback": ["opus", "haiku"], "restrict": {OPUS: []}})
    thread = await discord.converse()
    await discord.ask(thread, "[[tool deploy]] [[fail overloaded]]", "failed.*overloaded")
    assert not kiro.switches()
    kiro.set(overloaded=["auto"])
    assert await discord.model_of(thread) == HAIKU


async def test_a_turn_past_its_time_is_cancelled(bot, discord):
    await bot.start(budget={"turn_minutes": 0.005})
    thread = await discord.mention("[[hold]]")
    await discord.see(thread, "cancelled: it ran past the limit")
    assert discord.pinged_in(thread) == {MEMBER}
