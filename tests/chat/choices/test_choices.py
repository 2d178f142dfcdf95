import pytest

from standins.discord.payloads import GENERAL, MEMBER, OWNER, TRUSTED, TRUSTED_ROLE
from standins.discord.people import MENTION
from standins.kiro import CATALOG, DEPRECATED, HAIKU, INTERNAL, OPUS, SONNET
from standins.waiting import until


@pytest.mark.usefixtures("each_engine")
async def test_the_listing_has_the_source_aliases_and_rates_but_no_hidden_model(bot, discord):
    await bot.start(models={"hide": "*haiku*"})
    listing = await discord.ask(await discord.converse(), "!model", "available:")
    assert listing.splitlines() == [
        "model: auto (the agent's default)",
        "available:",
        "✅ auto 1×",
        f"{OPUS} 2.2× · opus",
        f"{SONNET} 1.3× · sonnet",
        "-# × is the rate at which a model uses credits",
    ]


async def test_a_hidden_model_is_taken_by_its_id_with_a_warning(bot, discord):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, f"{MENTION} !MODEL `{DEPRECATED}`", "model updated.*hidden")
    assert await discord.model_of(thread) == DEPRECATED


async def test_an_agent_without_models_says_so(bot, discord, kiro):
    kiro.set(engine="no-models")
    await bot.start()
    thread = await discord.converse()
    for text in ("!model", "!model opus"):
        await discord.ask(thread, text, "no models reported by agent — backend may not support")


async def test_before_any_agent_answered_the_cause_and_the_default_are_given(bot, discord, kiro):
    kiro.set(signed_out=True)
    await bot.start(models={"default": "opus"})
    await discord.see(await discord.mention("hello"), "kiro-cli login")
    await discord.ask(GENERAL, "!model", "catalog not loaded yet.*not signed in.*default is opus")


async def test_the_last_catalog_serves_while_no_agent_starts(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    kiro.set(hang_on=["initialize"])
    await bot.restart()
    await discord.ask(thread, "!model haiku", f"model updated to {HAIKU}")


async def test_defaults_rank_and_reach_new_threads_only(bot, discord):
    await bot.start(models={"default": "haiku", "channel_defaults": {GENERAL: "sonnet"}})
    old = await discord.converse()
    await discord.ask(GENERAL, "!model opus", f"model updated to {OPUS}.*new threads")
    new = await discord.converse()
    assert [await discord.model_of(each) for each in (old, new)] == [SONNET, OPUS]
    await discord.ask(old, "!model reset", f"model updated to {OPUS}")
    await discord.ask(GENERAL, "!model reset", f"model updated to {SONNET}")
    assert [await discord.model_of(each) for each in (old, new)] == [OPUS, OPUS]


async def test_a_thread_on_the_agents_default_ignores_a_later_channel_default(bot, discord):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(GENERAL, "!model opus", "model updated")
    await bot.restart()
    assert await discord.model_of(thread) == "auto"
    assert await discord.model_of(await discord.converse()) == OPUS


async def test_a_vanished_model_is_reported_once_and_used_again_when_back(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "model updated")
    kiro.set(catalog=[each for each in CATALOG if each["id"] != OPUS])
    await bot.restart()
    assert [await discord.model_of(thread) for _ in range(2)] == ["auto", "auto"]
    assert discord.text_in(thread).count("no longer available") == 1
    kiro.set(catalog=CATALOG)
    await bot.restart()
    assert await discord.model_of(thread) == OPUS


async def test_a_thread_keeps_the_id_that_its_alias_meant(bot, discord, caplog):
    bot.aliases.write_text(f'[aliases]\nmine = "{HAIKU}"\n')
    await bot.start(models={"default": "mine"})
    old = await discord.converse()
    bot.aliases.write_text('[aliases]\nmine = "*sonnet*"\n')
    await until(lambda: f"mine = {SONNET}" in caplog.text)
    bot.aliases.write_text("[aliases]\nmine = oops\n")
    await until(lambda: "aliases.toml, line 2" in caplog.text)
    await discord.ask(old, "!status", "aliases not reloaded.*line 2")
    assert await discord.model_of(old) == HAIKU
    assert await discord.model_of(await discord.converse()) == SONNET


async def test_restrict_holds_for_the_resolved_id_and_spares_owners_and_defaults(bot, discord):
    await bot.start(models={"default": "opus", "restrict": {"*opus*": [TRUSTED_ROLE]}})
    thread = await discord.converse()
    await discord.ask(thread, "!model haiku", "model updated")
    for text in ("!model opus", "!model Opus 4.6", f"/model {INTERNAL}"):
        await discord.ask(thread, text, "not allowed")
    assert OPUS not in await discord.autocomplete(thread, "")
    assert await discord.model_of(thread) == HAIKU
    await discord.ask(thread, "!model reset", f"model updated to {OPUS}")
    for person in (TRUSTED, OWNER):
        await discord.ask(thread, f"!model {INTERNAL}", "model updated", by=person)


async def test_modes_that_skip_approval_are_for_owners(bot, discord):
    await bot.start()
    thread = await discord.converse()
    assert "yolo" not in await discord.autocomplete(thread, "", command="mode")
    await discord.ask(thread, "!mode yolo", "not allowed")
    await discord.ask(thread, "!mode yolo", "mode updated to yolo", by=OWNER)


async def test_every_restrict_glob_that_matches_must_allow_the_person(bot, discord):
    await bot.start(models={"restrict": {"claude-*": [MEMBER], "*opus*": [TRUSTED_ROLE]}})
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "not allowed")
    await discord.ask(thread, "!model haiku", "model updated")


async def test_reset_is_no_way_into_an_owners_mode(bot, discord):
    await bot.start(agent={"owner_modes": ["kiro_default"]})
    thread = await discord.converse()
    await discord.ask(thread, "!mode kiro_planner", "mode updated")
    await discord.ask(thread, "!mode reset", "mode updated to kiro_planner")


async def test_where_no_tool_needs_approval_every_mode_is_open(bot, discord):
    await bot.start(agent={"permissions": "allow"})
    await discord.ask(await discord.converse(), "!mode yolo", "mode updated to yolo")


async def test_restrict_is_about_models_alone(bot, discord):
    await bot.start(models={"default": "opus", "restrict": {"*": []}})
    thread = await discord.converse()
    await discord.ask(thread, "!effort max", "effort updated to max")
    await discord.ask(thread, "!mode kiro_planner", "mode updated")


async def test_an_effort_that_nobody_chose_is_not_missed_on_another_model(bot, discord, kiro):
    kiro.set(engine="v3")
    await bot.start(models={"default": "opus"})
    thread = await discord.converse()
    await discord.ask(thread, "!model haiku", "model updated")
    assert await discord.model_of(thread) == HAIKU
    assert "no longer available" not in discord.text_in(thread)
