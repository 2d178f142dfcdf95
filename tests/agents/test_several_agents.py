import json

import pytest

from standins.discord.payloads import GENERAL, OWNER, TRUSTED, TRUSTED_ROLE
from standins.kiro import HAIKU, OPUS, model
from standins.remote import TOKEN
from standins.waiting import until

MINI = "gpt-5.4-mini"


@pytest.fixture
async def start(bot, discord, other):
    """Starts the bot on both agents, and waits for both catalogs, which come in either order."""

    async def start(**sections):
        bot.configure(agent={"name": "kiro"}, agents={"gpt": other.as_agent()})
        await bot.start(**sections)
        for offered in ("auto", "gpt-5.4"):
            await discord.until_offered(GENERAL, offered)

    return start


async def test_a_model_of_another_agent_takes_the_conversation_along(start, bot, discord, other):
    await start(agent={"env": {"ONLY_MINE": "yes"}})
    thread = await discord.converse("the key is wrong")
    await discord.ask(thread, "!mode kiro_planner", "mode updated")
    await discord.ask(thread, "!model", "other agents.*gpt")
    await discord.ask(thread, f"!model {MINI}@GPT", f"model updated to {MINI}@gpt")
    await discord.ask(thread, "go on", f"fresh session, with a recap.*-# {MINI}@gpt")
    assert "> user22: the key is wrong\n> The agent (auto): answer 1" in other.prompts()[0]
    assert other.last_prompt()["chosen"]["mode"] == "kiro_default"
    assert not any("ONLY_MINE" in each["env"] for each in other.journal("start"))
    await bot.restart()
    await discord.ask(thread, "again", f"answer 2 from {MINI} done.*-# ")
    assert "Recap" not in other.prompts()[1]
    await discord.ask(thread, "!status", "agent: gpt")
    await discord.ask(thread, "!agent kiro", "agent updated to kiro")
    assert await discord.model_of(thread) == "auto"


async def test_autocomplete_has_the_own_agents_models_first_then_the_others(start, discord):
    await start(models={"hide": "gpt-5.4@gpt", "restrict": {"*haiku*@kiro": []}})
    offered = list(await discord.autocomplete(GENERAL, ""))
    assert (offered[0], offered[-1]) == ("auto", f"{MINI}@gpt")
    assert not {HAIKU, "gpt-5.4@gpt"} & set(offered)
    assert list(await discord.autocomplete(GENERAL, "mini@g")) == [f"{MINI}@gpt"]
    assert list(await discord.autocomplete(GENERAL, "g", command="agent")) == ["gpt"]


async def test_an_exact_id_wins_over_an_agents_name(start, discord, kiro):
    kiro.set(catalog=[model("auto"), model("gpt-5.4@gpt")])
    await start()
    thread = await discord.converse()
    await discord.ask(thread, "!model gpt-5.4@gpt", "model updated")
    await discord.ask(thread, "again", "answer 2 from gpt-5.4@gpt done")


async def test_aliases_and_defaults_may_name_an_agent(start, bot, discord):
    bot.aliases.write_text('[aliases]\nsmall = ["*-nano", "*-mini@gpt"]\nbig = "*opus*@kiro"\n')
    await start(models={"default": "small"})
    thread = await discord.converse()
    assert await discord.model_of(thread) == MINI
    await discord.ask(thread, "!model big", f"model updated to {OPUS}@kiro")
    assert await discord.model_of(thread) == OPUS


async def test_a_channels_agent_is_for_new_threads_which_miss_no_other_agents_default(
    start, discord
):
    await start(models={"default": "haiku"})
    old = await discord.converse()
    await discord.ask(GENERAL, "!agent gpt", "agent updated to gpt.*new threads")
    new = await discord.converse()
    assert [await discord.model_of(each) for each in (old, new)] == [HAIKU, "gpt-5.4"]
    assert "no longer" not in discord.text_in(new)
    await discord.ask(GENERAL, "!model opus@kiro", "model updated")
    assert await discord.model_of(await discord.converse()) == OPUS


async def test_a_restriction_reaches_across_agents_but_spares_a_configured_default(
    start, bot, discord
):
    await start(models={"restrict": {"gpt-*@gpt": [TRUSTED_ROLE]}})
    thread = await discord.converse()
    await discord.ask(thread, f"!model {MINI}@gpt", "not allowed")
    await discord.ask(thread, "!agent gpt", "not allowed: gpt-5.4")
    await bot.restart(models={"default": "gpt-5.4"})
    await discord.ask(thread, "!agent gpt", "agent updated")
    assert await discord.model_of(thread) == "gpt-5.4"
    await discord.ask(thread, f"!model {MINI}", "not allowed")
    await discord.ask(thread, f"!model {MINI}", "model updated", by=TRUSTED)


async def test_during_a_turn_an_agent_waits_and_a_model_supersedes(start, discord, kiro, other):
    await start()
    thread = await discord.mention("[[hold-on auto]]")
    await kiro.prompted()
    await discord.ask(thread, "!agent gpt", "agent updated.*from the next turn")
    await discord.ask(thread, "!agent kiro", "agent updated")
    assert not kiro.journal("session/cancel")
    await discord.ask(thread, f"!model {MINI}@gpt", f"restarts.*answer 1 from {MINI} done")


async def test_an_agent_that_is_gone_runs_nothing_until_another_is_picked(
    start, bot, discord, kiro
):
    await start(models={"default": f"{MINI}@gpt"})
    thread = await discord.converse()
    await bot.restart(agents=None, models=None)
    for text in ("go on", "!model"):
        await discord.ask(thread, text, "agent gpt is no longer configured")
    assert not kiro.prompts()
    await discord.ask(thread, "!agent kiro", "agent updated")
    assert await discord.model_of(thread) == "auto"


async def test_broken_agents_stop_no_other_and_each_has_its_own_remedy(bot, discord, other):
    other.set(signed_out=True)
    broken = {"gpt": other.as_agent(preset="codex"), "absent": {"command": "no-such-program"}}
    await bot.start(agents=broken, pool={"max_sessions": 1})
    thread = await discord.converse()
    await discord.ask(thread, "!model any@absent", "catalog not loaded yet")
    for name, cause in (("absent", "no-such-program was not found"), ("gpt", "codex login")):
        await discord.ask(thread, f"!agent {name}", "agent updated")
        await discord.ask(thread, "hello", cause)
    await discord.converse()


async def test_one_slot_is_enough_to_learn_every_catalog(start, kiro, other):
    await start(pool={"max_sessions": 1})
    await until(lambda: len(kiro.journal("session/new")) == 2 and not other.running())


async def test_an_agent_out_of_credits_visits_another_and_hears_of_it(start, discord, kiro, other):
    await start(models={"fallback": ["haiku", f"{MINI}@gpt"]})
    thread = await discord.converse("first words")
    kiro.set(fail_on={"session/prompt": [-32603, "The monthly usage limit has been reached"]})
    said = await discord.ask(thread, "second words", f"falling back to {MINI}@gpt.*done.*-# ")
    assert HAIKU not in said
    assert "first words" in other.prompts()[0]
    kiro.set(fail_on={})
    await discord.ask(thread, "third words", "answer 2 from auto done")
    assert "> user22: second words" in kiro.prompts()[-1]
    assert "first words" not in kiro.prompts()[-1]
    await until(lambda: not other.running())


async def test_an_agent_that_wants_authenticate_gets_it_if_its_key_is_there(bot, discord, kiro):
    kiro.set(needs_key="OPENAI_API_KEY")
    await bot.start(agent={"preset": "codex"})
    await discord.see(await discord.mention("hello"), "not signed in.*set OPENAI_API_KEY")
    assert not kiro.journal("authenticate")
    bot.env["OPENAI_API_KEY"] = "a-key-for-codex"
    await bot.restart()
    await discord.converse()


async def test_models_lists_another_agents(command, other):
    agents = {"gpt": other.as_agent()}
    done = await command.complete("models", "--agent", "gpt", "--json", agents=agents)
    assert json.loads(done.stdout)["models"] == ["gpt-5.4", MINI]
    assert "no agent nope" in (await command.complete("models", "--agent", "nope")).stderr


async def test_a_host_serves_each_of_its_agents_at_its_own_address(start_host, bot, discord, other):
    host = await start_host(agents={"gpt": other.as_agent()})
    await bot.start(agents={"far": {"urls": f"{host.url}/gpt", "token": TOKEN}})
    thread = await discord.converse()
    await discord.ask(thread, "!agent far", "agent updated", by=OWNER)
    assert await discord.model_of(thread) == "gpt-5.4"
    assert other.last_folder() == host.work
