import re

import pytest

from kirocord.chat.turns import endings
from standins.discord.payloads import MEMBER, TOKEN
from standins.frames import kiro_info, notify, say, tool, update
from standins.kiro import HAIKU
from standins.waiting import until


@pytest.mark.usefixtures("each_engine")
async def test_an_answer_closes_with_model_credits_and_context(bot, discord):
    await bot.start()
    thread = await discord.converse()
    assert discord.text_in(thread).endswith("\n-# auto · 0.42 credits · 12% of context")
    await discord.model_of(thread)
    await discord.ask(thread, "!status", "0.84 credits · 12% of context")


async def test_a_standard_agents_running_cost_is_shown_for_each_turn(bot, discord, kiro):
    kiro.set(is_metered=False)
    await bot.start()
    thread = await discord.converse("[[cost 0.25]]")
    await discord.see(thread, "auto · 0.25 USD · 25% of context")
    await discord.ask(thread, "[[cost 1]]", "auto · 0.75 USD")
    await discord.ask(thread, "!status", "idle.*1.00 USD")


@pytest.mark.parametrize(
    ("engine", "method"), [("v2", "session/prompt"), ("v3", "_kiro/session/compact")]
)
async def test_compact_is_suggested_and_runs_the_agents_own(bot, discord, kiro, engine, method):
    kiro.set(engine=engine, context_percent=85)
    await bot.start()
    thread = await discord.converse()
    await discord.see(thread, "85% of context · !compact")
    before = len(kiro.journal(method))
    await discord.ask(thread, "!compact", "is compacted")
    assert len(kiro.journal(method)) == before + 1


async def test_an_agent_without_compaction_is_not_prompted_for_it(bot, discord, kiro):
    kiro.set(engine="both")
    await bot.start()
    await discord.ask(
        await discord.converse(), "!compact", "could not compact.*no compaction of its own"
    )
    assert len(kiro.prompts()) == 1


async def test_the_end_of_a_long_turn_pings_its_author(bot, discord, monkeypatch):
    await bot.start()
    thread = await discord.converse()
    assert not discord.pinged_in(thread)
    monkeypatch.setattr(endings, "LONG_TURN_SECONDS", 0)
    await discord.ask(thread, "again", "finished after")
    assert discord.pinged_in(thread) == {MEMBER}


async def test_secrets_are_masked_in_text_tools_errors_and_files(bot, discord, kiro):
    agents_key = "key-0123456789"
    await bot.start(agent={"env": {"KIRO_API_KEY": agents_key}})
    streamed = kiro.script(f"it is {TOKEN} and {agents_key} " + "filler\n" * 4000)
    thread = await discord.mention(f"{streamed} [[tool {'x' * 50}{TOKEN}]] [[fail {TOKEN}]]")
    await until(lambda: discord.pinged_in(thread))
    ever_shown = str(discord.written_at) + discord.text_in(thread)
    assert "it is [secret] and [secret]" in ever_shown
    assert TOKEN[:20] not in ever_shown + discord.channels[thread]["name"]
    assert agents_key not in ever_shown


@pytest.mark.usefixtures("each_engine")
async def test_a_failed_compaction_is_no_success(bot, discord, kiro):
    kiro.set(compaction="failed", results={"_kiro/session/compact": {"success": False}})
    await bot.start()
    assert "is compacted" not in await discord.ask(
        await discord.converse(), "!compact", "could not compact"
    )


async def test_subagents_credits_and_tools_count_and_their_text_stays_out(bot, discord, kiro):
    spent = notify(
        "_kiro.dev/metadata",
        meteringUsage=[{"value": 5, "unit": "credit"}],
        contextUsagePercentage=99,
    )
    childs = [say("CHATTER"), tool("t", "grep cart", status="completed"), spent]
    for frame in childs:
        frame["params"]["sessionId"] = "child"
    marks = ({"kiro": {"agentSubtaskId": "1"}}, {"claudeCode": {"parentToolUseId": "1"}})
    await bot.start()
    thread = await discord.converse(
        kiro.play(*childs, *(say("CHATTER", _meta=each) for each in marks))
    )
    assert (await discord.see(thread, "credits")).splitlines() == [
        "answer 1 from auto done",
        "-# ✓ grep cart",
        "-# auto · 5.42 credits · 12% of context",
    ]


async def test_the_model_that_really_answered_is_named_and_charged(bot, discord, kiro):
    change = {"kind": "model_fallback", "from": "auto", "to": HAIKU, "scope": "turn"}
    await bot.start()
    thread = await discord.converse(kiro.play(kiro_info(**change)))
    await discord.see(thread, f"changed the model.*-# {HAIKU} · ")
    outside = update("usage_update", _meta={"_claude/model": "real-name"})
    await discord.ask(thread, kiro.play(outside), r"-# auto \(real-name\)")
    assert "real-name" not in await discord.ask(thread, "!usage", rf"{HAIKU} +0\.42")


async def test_warnings_of_any_kind_are_shown_once_a_turn(bot, discord, kiro):
    retries = (update("retry_warning", message=f"Retrying, attempt {n}") for n in (1, 2))
    down = notify("_kiro/mcp/status", servers=[{"name": "jira", "status": "failed"}])
    unknown = notify("_vendor/quota_warning", message="Nearly out")
    await bot.start()
    thread = await discord.converse(
        kiro.play(*retries, down, unknown, update("notice", title="Slow"))
    )
    assert re.findall("⚠️ (.*)", discord.text_in(thread)) == [
        "Retrying, attempt 1",
        "The MCP server jira failed",
        "Nearly out",
        "Slow",
    ]


async def test_what_cannot_be_read_is_named_and_ends_no_turn(bot, discord, kiro):
    blocks = ({"type": "image", "data": "a", "mimeType": "image/png"}, {"type": "audio"})
    await bot.start()
    thread = await discord.converse(
        kiro.play(*(update("agent_message_chunk", content=e) for e in blocks))
    )
    await discord.see(thread, "image that could not be read.*audio content")
