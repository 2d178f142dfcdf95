"""The habits of real agents, played by the stand-in. `tests/real_agents` has the real ones."""

import pytest

from kirocord_acp import pool
from standins import frames
from standins.discord.payloads import GENERAL, OWNER, TRUSTED
from standins.kiro import HAIKU, OPUS
from standins.waiting import until

CAPACITY = "Selected model is at capacity. Please try a different model."
END = "[[stop end_turn]]"


def codex_status(kind):
    return frames.update("session_info_update", _meta={"codex": {"threadStatus": {"type": kind}}})


def tokens(total, *models):
    used = [{"model": name, "token_count": {"output_tokens": n}} for name, n in models]
    return {"usage": {"totalTokens": total}, "_meta": {"quota": {"model_usage": used}}}


@pytest.mark.parametrize(
    ("name", "failure"),
    [
        ("Codex", [codex_status("systemError"), frames.say(CAPACITY)]),
        ("Copilot", [frames.say("Info: Retrying..."), frames.say(f"Error: {CAPACITY}")]),
    ],
)
async def test_a_turn_that_is_marked_as_failed_fails_or_falls_back(
    bot, discord, kiro, other, name, failure
):
    kiro.set(name=name)
    await bot.start(agents={"gpt": other.as_agent()})
    thread = await discord.converse()
    shown = await discord.ask(thread, kiro.play(*failure) + END, "The turn failed.*at capacity")
    assert shown.count("at capacity") == 1
    assert "Retrying" not in shown
    await bot.restart(models={"fallback": ["gpt-5.4@gpt"]})
    script = kiro.play(*failure)
    (other.folder / script.strip("[]").split()[1]).write_text("[]")
    await discord.ask(thread, script + END, "falling back to gpt-5.4@gpt")


async def test_an_error_that_the_model_only_quotes_is_part_of_copilots_answer(bot, discord, kiro):
    kiro.set(name="Copilot")
    await bot.start()
    pieces = map(frames.say, ["Error: no such file", ", it says. ", "Info: more. "])
    thread = await discord.converse(kiro.play(*pieces))
    assert "Error: no such file, it says. Info: more. answer 1" in discord.text_in(thread)


@pytest.mark.parametrize("reason", ["end_turn", "cancelled"])
async def test_a_turn_that_ends_at_a_refusal_has_finished(bot, discord, kiro, reason):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, f"[[run rm -r build]] [[stop {reason}]]", "approval needed")
    await discord.click(thread, "No")
    await discord.ask(thread, "next", "answer 2")
    assert "empty" not in discord.text_in(thread)
    assert "interrupted" not in kiro.prompts()[-1]


async def test_routine_words_are_neither_warnings_nor_answers(bot, discord, kiro):
    await bot.start()
    routine = kiro.play(
        frames.notify("qwen/notify/session/mode-update"),
        frames.say("[MODE_UPDATE] plan"),
        frames.update("notice", title="This session was recorded with model `a`"),
    )
    assert discord.text_in(await discord.converse(routine)).startswith("answer 1 from auto done")
    assert "⚠️" not in discord.text_in(await discord.converse(routine))


async def test_tokens_are_shown_scored_and_limited(bot, discord, kiro):
    kiro.set(is_metered=False, result=tokens(470, ("router", 1), (HAIKU, 60)))
    await bot.start(budget={"user_daily_tokens": 1500})
    thread = await discord.converse()
    await discord.see(thread, f"-# {HAIKU} · 470 tokens")
    kiro.set(result=tokens(1200))
    await discord.ask(thread, "more", "-# auto · 1.2k tokens")
    assert "reported no" not in await discord.ask(thread, "!usage", r"tokens.*total +1\.67k")
    await discord.ask(thread, "!scores", "470 tokens")
    await discord.ask(thread, "!status", "1.67k tokens")
    await discord.ask(thread, "more", "budget reached for user22: 1,500 tokens")
    await discord.ask(thread, "more", "answer 3", by=TRUSTED)


async def test_tokens_are_not_counted_beside_a_price(bot, discord, kiro):
    kiro.set(is_metered=False, result=tokens(470))
    await bot.start()
    assert "tokens" not in discord.text_in(await discord.converse("[[cost 0.5]]"))
    await discord.see(await discord.converse("[[cost 0]]"), "-# auto · 470 tokens · 25%")


async def test_copilots_running_total_of_tokens_is_counted_by_its_growth(bot, discord, kiro):
    kiro.set(name="Copilot", is_metered=False, result=tokens(100))
    await bot.start()
    thread = await discord.converse()
    kiro.set(result=tokens(130))
    await discord.ask(thread, "more", "· 30 tokens")


async def test_qwens_tokens_are_added_up_from_its_chunks(bot, discord, kiro):
    kiro.set(is_metered=False)
    await bot.start()
    call = frames.say("", _meta={"usage": {"totalTokens": 40}})
    await discord.see(await discord.converse(kiro.play(call, call)), "· 80 tokens")


async def test_what_a_terminal_spent_is_not_charged_to_the_next_turn(bot, discord, kiro):
    kiro.set(is_metered=False)
    await bot.start()
    thread = await discord.converse("[[cost 1]]")
    (kiro.folder / "last-week").touch()
    for command, total in (("!release", 20), ("!resume last-week", 40)):
        await discord.ask(thread, command, "released|resumed", by=OWNER)
        await bot.restart()
        await discord.ask(thread, f"[[cost {total}]]", "done.*-# ")
        await discord.ask(thread, f"[[cost {total + 1}]]", "1.00 USD")
    await discord.ask(thread, "!usage", r"total +3\.00")


async def test_somebody_past_their_limit_steers_nothing(bot, discord, kiro):
    await bot.start(budget={"user_daily_credits": 0.4})
    thread = await discord.converse()
    await discord.ask(thread, "[[permission]]", "approval needed", by=TRUSTED)
    await discord.ask(thread, "!steer stop that", "budget reached")
    await discord.click(thread, "Yes", by=TRUSTED)
    await discord.see(thread, "decision allow_once")
    assert not kiro.journal("session/cancel")


async def test_a_spare_with_no_catalog_empties_nothing_and_is_replaced(
    bot, discord, kiro, monkeypatch
):
    monkeypatch.setattr(pool, "_LATE_CATALOG_SECONDS", 0)
    await bot.start()
    await discord.until_offered(GENERAL, OPUS)
    kiro.set(engine="no-models")
    await discord.converse()
    await until(lambda: len(kiro.journal("session/new")) == 2)
    bare = kiro.journal("session/new")[-1]["pid"]
    await until(lambda: bare not in kiro.running())
    kiro.set(engine="v2")
    assert OPUS in await discord.autocomplete(GENERAL, "opus")
    await discord.ask(await discord.converse(), "!model opus", "model updated")


async def test_another_program_with_no_catalog_does_empty_the_known_one(bot, discord, other):
    await bot.start()
    await discord.until_offered(GENERAL, OPUS)
    other.set(engine="no-models")
    await bot.restart(agent=other.as_agent())
    await discord.converse()
    await discord.ask(GENERAL, "!model", "no models reported")


async def test_opencode_with_no_model_is_signed_out(bot, discord, kiro):
    kiro.set(engine="no-models")
    await bot.start(agent={"preset": "opencode"})
    await discord.see(await discord.mention("hello"), "not signed in.*opencode auth login")


async def test_qwen_starts_in_the_mode_that_asks(bot, discord, kiro):
    kiro.set(modes=["plan", "default", "auto"], mode="auto")
    await bot.start(agent={"preset": "qwen"})
    await discord.converse()
    assert kiro.last_prompt()["chosen"]["mode"] == "default"
