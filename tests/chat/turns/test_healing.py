import pytest

from kirocord_acp import opener
from standins.remote import pointing_at
from standins.waiting import until


def break_session(kiro, cause):
    kiro.set(broken={kiro.last_prompt()["params"]["sessionId"]: cause})


@pytest.mark.parametrize(
    "cause", ["Input content length exceeds threshold", "Session not found", "bad image 7"]
)
async def test_a_broken_session_is_replaced_with_a_recap(bot, discord, kiro, cause):
    await bot.start()
    thread = await discord.converse("the ticket is CART-77")
    break_session(kiro, cause)
    await discord.ask(thread, "go on", f"{cause}.*fresh session")
    await discord.ask(thread, "again", "fresh session, with a recap.*answer 1")
    assert "CART-77" in kiro.prompts()[-1]


async def test_a_session_that_ends_its_agent_twice_is_replaced(bot, discord):
    await bot.start()
    thread = await discord.converse()
    assert "fresh session" not in await discord.ask(thread, "[[crash]]", "exited")
    await discord.ask(thread, "[[crash]]", "exited.*fresh session")


async def test_an_unknown_error_never_blames_the_session(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    assert "rotate" not in await discord.ask(thread, "[[fail the moon is full]]", "moon")
    await discord.ask(thread, "[[fail the moon is full]]", "If this goes on, !rotate")
    await discord.ask(thread, "again", "answer 2")


@pytest.mark.parametrize("switch", ["", "!model haiku for 1 turn"])
async def test_a_passing_models_small_context_costs_no_session(bot, discord, switch):
    await bot.start()
    thread = await discord.converse()
    if switch:
        await discord.ask(thread, switch, "model updated")
    lead = "" if switch else "!once haiku "
    await discord.ask(thread, f"{lead}[[fail prompt is too long]]", "too long")
    await discord.ask(thread, "again", "answer 2 from auto")


async def test_the_model_the_account_and_the_network_break_no_session(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    for cause in ("throttled", "overloaded", "usage limit", "dispatch failure"):
        break_session(kiro, cause)
        for _ in range(2):
            await discord.ask(thread, "go on", cause)
    kiro.set(broken={})
    await discord.ask(thread, "again", "answer 2")


async def test_stale_credentials_are_dropped_in_every_thread(bot, discord, kiro):
    await bot.start()
    first, second = await discord.converse(), await discord.converse()
    await until(lambda: len(kiro.journal("session/new")) == 3)
    kiro.set(account="new")
    await discord.ask(first, "go on", "not signed in")
    for thread in (first, second):
        await discord.ask(thread, "again", "answer 2")
    await discord.converse()


async def test_a_load_that_meets_a_lock_is_tried_again(bot, discord, kiro, monkeypatch):
    monkeypatch.setattr(opener, "_LOAD_PAUSES", [0.05] * 100)
    await bot.start()
    thread = await discord.converse()
    kiro.set(fail_on={"session/load": [-32603, "Session is active in another process"]})
    await bot.restart()
    await discord.say(thread, "again")
    await until(lambda: len(kiro.journal("session/load")) > 1)
    kiro.set(fail_on={})
    await discord.see(thread, "answer 2")


async def test_a_cause_that_is_only_on_stderr_is_shown_through_a_host(start_host, bot, discord):
    await bot.start(agent=pointing_at(await start_host()))
    await discord.ask(
        await discord.converse(), "[[stderr the disk is on fire]]", "failed.*disk is on fire"
    )
