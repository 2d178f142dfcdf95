import pytest

from kirocord.chat.turns import runner
from standins.discord.payloads import MEMBER, TOKEN
from standins.waiting import until


@pytest.mark.usefixtures("each_engine")
async def test_an_answer_closes_with_model_credits_and_context(bot, discord):
    await bot.start()
    thread = await discord.converse()
    assert discord.text_in(thread).endswith("\n-# auto · 0.42 credits · 12% of context")
    await discord.model_of(thread)
    await discord.ask(thread, "!status", "context: 12%\ncredits: 0.84")


async def test_a_standard_agents_running_cost_is_shown_for_each_turn(bot, discord, kiro):
    kiro.set(is_metered=False)
    await bot.start()
    thread = await discord.converse("[[cost 0.25]]")
    await discord.see(thread, "auto · 0.25 USD · 25% of context")
    await discord.ask(thread, "[[cost 1]]", "auto · 0.75 USD")
    await discord.ask(thread, "!status", "cost: 1.00 USD")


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
    await discord.ask(await discord.converse(), "!compact", "no compaction of its own")
    assert len(kiro.prompts()) == 1


async def test_the_end_of_a_long_turn_pings_its_author(bot, discord, monkeypatch):
    await bot.start()
    thread = await discord.converse()
    assert not discord.pinged_in(thread)
    monkeypatch.setattr(runner, "LONG_TURN_SECONDS", 0)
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
