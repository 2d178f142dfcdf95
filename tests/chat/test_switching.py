import pytest

from standins.discord.payloads import GENERAL, OWNER, TRUSTED, TRUSTED_ROLE
from standins.discord.people import MENTION
from standins.kiro import CATALOG, DEPRECATED, HAIKU, INTERNAL, OPUS, SONNET
from standins.waiting import until

REFUSAL = {"session/set_model": [-32602, "not on this plan"]}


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


@pytest.mark.usefixtures("each_engine")
async def test_the_listing_has_the_source_aliases_and_rates_but_no_hidden_model(bot, discord):
    await bot.start(models={"hide": "*haiku*"})
    listing = await discord.ask(await discord.converse(), "!model", "available:")
    assert listing.splitlines() == [
        "model: auto (the agent's default)",
        "available:",
        "▸ auto · 1× credits",
        f"• {OPUS} · opus · 2.2× credits",
        f"• {SONNET} · sonnet · 1.3× credits",
    ]


async def test_a_hidden_model_is_taken_by_its_id_with_a_warning(bot, discord):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, f"{MENTION} !MODEL `{DEPRECATED}`", "model updated.*hidden")
    assert await discord.model_of(thread) == DEPRECATED


async def test_an_unknown_model_and_the_one_in_use_disturb_no_turn(bot, discord, kiro):
    bot.aliases.write_text('[aliases]\nfast = "*-flash"\n')
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await discord.ask(thread, "!model claude-opus-46", f"46 is not supported.*Did you mean {OPUS}")
    await discord.ask(thread, "!model fast", "is an alias, but it matches none")
    await discord.ask(thread, "!model auto", "already in use")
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


async def test_a_message_right_behind_a_slow_switch_runs_on_the_new_model(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    kiro.set(hang_on=["session/set_model"])
    await discord.say(thread, "!model opus")
    said = await discord.say(thread, "next")
    await until(lambda: said["id"] in discord.reactions)
    assert "model updated" not in await discord.ask(thread, "!status", "busy, 1 queued")
    kiro.set(hang_on=[])
    await discord.see(thread, f"answer 2 from {OPUS} done")


async def test_a_switch_while_the_turn_is_being_set_up_applies_to_it(bot, discord, kiro):
    kiro.set(hang_on=["session/set_model"])
    await bot.start(models={"default": "haiku"})
    thread = await discord.mention("hello")
    await until(kiro.switches)
    await discord.ask(thread, "!model opus", "model updated")
    kiro.set(hang_on=[])
    await discord.see(thread, f"answer 1 from {OPUS} done")
    assert len(kiro.prompts()) == 1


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


@pytest.mark.usefixtures("each_engine")
async def test_a_change_by_the_agent_is_announced_and_undone(bot, discord):
    await bot.start()
    thread = await discord.converse(f"[[become {HAIKU}]]")
    await discord.see(thread, f"changed the model from auto to {HAIKU}")
    assert await discord.model_of(thread) == "auto"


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


@pytest.mark.usefixtures("each_engine")
async def test_effort_and_mode_are_listed_set_and_applied_again(bot, discord, kiro):
    await bot.start(models={"default": "opus"})
    thread = await discord.converse()
    await discord.ask(thread, "!effort", "available:.*low.*high.*max")
    await discord.ask(thread, "!effort huge", "huge is not supported — send '!effort'")
    await discord.ask(thread, "!effort max", "effort updated to max")
    await discord.slash(thread, "mode", "mode updated to kiro_planner", name="kiro_planner")
    await bot.restart()
    await discord.ask(thread, "!status", f"model: {OPUS}\neffort: max\nmode: kiro_planner")
    await discord.model_of(thread)
    chosen = kiro.journal("session/prompt")[-1]["chosen"]
    assert (chosen["effortLevel"], chosen["mode"]) == ("max", "kiro_planner")
    await discord.ask(thread, "!mode reset", "mode updated to kiro_default")
    await discord.ask(thread, "!model haiku", "model updated")
    await discord.ask(thread, "!effort", "no effort levels reported")
    await discord.ask(GENERAL, "!effort max", "in a thread")


async def test_modes_that_skip_approval_are_for_owners(bot, discord):
    await bot.start()
    thread = await discord.converse()
    assert "yolo" not in await discord.autocomplete(thread, "", command="mode")
    await discord.ask(thread, "!mode yolo", "not allowed")
    await discord.ask(thread, "!mode yolo", "mode updated to yolo", by=OWNER)
