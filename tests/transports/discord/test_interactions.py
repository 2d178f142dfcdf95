import copy

from kirocord.chat.ports import File, Reply
from kirocord.chat.router import Router
from kirocord.transports.discord.inbound import interactions
from standins.commands import TABLE
from standins.discord.gateway import MESSAGE_CONTENT
from standins.discord.guild import EPHEMERAL
from standins.discord.payloads import GENERAL, MEMBER
from standins.discord.people import COMMAND
from standins.discord.server import Fault, no_uploads
from standins.kiro import CATALOG, HAIKU, OPUS, SONNET, model
from standins.waiting import until


async def test_every_command_is_registered_for_servers_despite_a_failure(bot, discord):
    discord.faults = [Fault("PUT .*/commands", 500)]
    await bot.start()
    assert {each["name"] for each in discord.commands} == {
        "Ask the agent",
        *TABLE.commands(has_buttons=True),
    }
    assert all(each["integration_types"] == [0] for each in discord.commands)


async def test_autocomplete_leads_with_the_current_model_or_the_best_match(bot, discord):
    await bot.start(models={"default": "sonnet"})
    thread = await discord.converse()
    offered = await discord.autocomplete(thread, "")
    assert list(offered) == [SONNET, "auto", OPUS, HAIKU]
    assert offered[OPUS] == f"{OPUS} · opus · 2.2× credits"
    assert list(await discord.autocomplete(thread, "AU")) == ["auto", OPUS, SONNET, HAIKU]
    assert list(await discord.autocomplete(thread, "ku 4")) == [HAIKU]


async def test_five_hundred_models_are_listed_briefly_and_paged_during_a_turn(bot, discord, kiro):
    kiro.set(catalog=[model(f"vendor/model-{n}", description="long " * 60) for n in range(500)])
    await bot.start(models={"while_busy": "next_turn"})
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    assert "vendor/model-499" in await discord.autocomplete(thread, "499")
    await discord.slash(thread, "model", "and 475 more")
    for _ in range(19):
        await discord.use(*await discord.button(thread, "Next"))
    message, menu = await discord.menu(thread)
    assert "page 20 of 20" in menu["placeholder"]
    await discord.use(message, menu, menu["options"][-1]["value"])
    await discord.see(thread, "model updated to vendor/model-499")


async def test_an_old_menu_picks_its_own_model_or_none(bot, discord, kiro):
    long_ids = [f"arn:{'region-' * 14}{end}" for end in ("first", "second")]
    kiro.set(catalog=[*CATALOG, *map(model, long_ids), model("opus")])
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model", "available:")
    message, menu = copy.deepcopy(await discord.menu(thread))
    first, second, named_as_an_alias = (each["value"] for each in menu["options"][-3:])
    kiro.set(catalog=[model(long_ids[1]), *CATALOG])
    await bot.restart()
    await discord.model_of(thread)
    for gone in (first, named_as_an_alias):
        assert "not supported" in (await discord.use(message, menu, gone)).original["content"]
    await discord.use(message, menu, second)
    assert await discord.model_of(thread) == long_ids[1]


async def test_a_slow_switch_is_deferred_and_then_answered(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    kiro.set(hang_on=["session/set_model"])
    sent = await discord.interact(
        COMMAND, discord.command_data("model", {"name": "opus"}), thread, MEMBER
    )
    assert not sent.original["content"]
    kiro.set(hang_on=[])
    await until(lambda: "model updated" in sent.original["content"])


async def test_a_repeated_interaction_is_handled_once(bot, discord):
    await bot.start()
    thread = await discord.converse()
    sent = await discord.interact(
        COMMAND, discord.command_data("model", {"name": "opus"}), thread, MEMBER
    )
    await discord.ask(thread, "!model haiku", f"model updated to {HAIKU}")
    await discord.gateway.dispatch("INTERACTION_CREATE", sent.payload)
    assert await discord.model_of(thread) == HAIKU


async def test_a_change_is_announced_even_if_its_interaction_cannot_be_answered(bot, discord):
    await bot.start()
    thread = await discord.converse()
    discord.faults = [Fault("callback", 404, code=10062)]
    sent = discord.prepare(COMMAND, discord.command_data("model", {"name": "opus"}), thread, MEMBER)
    await discord.gateway.dispatch("INTERACTION_CREATE", sent.payload)
    await discord.see(thread, "model updated")


async def test_ask_opens_a_thread_on_a_model_and_is_a_message_inside_one(bot, discord, kiro):
    await bot.start(discord={"message_content": False})
    assert not discord.gateway.intents & MESSAGE_CONTENT
    known = set(discord.channels)
    await discord.slash(GENERAL, "ask", "nope is not supported", prompt="hello", model="nope")
    await discord.slash(GENERAL, "ask", "Continued in", prompt="review this", model="haiku")
    (thread,) = set(discord.channels) - known
    await discord.see(thread, f"user22 asked: review this.*answer 1 from {HAIKU} done")
    await discord.say(thread, "unreadable without the intent")
    await discord.slash(thread, "ask", f"answer 2 from {HAIKU} done", prompt="and this")
    assert kiro.prompts()[1] == "[Message from user22]\nand this"


async def test_nothing_is_done_where_the_bot_cannot_post(bot, discord, kiro):
    await bot.start()
    locked, hidden = await discord.own_thread(), await discord.private_thread(has_bot=False)
    await discord.update_thread(locked, locked=True)
    await discord.slash(locked, "ask", "is locked", prompt="unseen")
    await discord.slash(hidden, "ask", "isn't in this private thread", prompt="unseen")
    ask = discord.command_data("ask", {"prompt": "unseen"})
    sent = await discord.interact(
        COMMAND, ask, await discord.own_thread(), MEMBER, app_permissions="0"
    )
    assert "permission" in sent.original["content"]
    joined = await discord.private_thread()
    await discord.until_offered(joined, "haiku")
    (label,) = (await discord.autocomplete(joined, "haiku")).values()
    await discord.slash(
        joined, "ask", f"answer 1 from {HAIKU}", prompt=f"<#{GENERAL}>", model=label
    )
    (prompt,) = kiro.prompts()
    assert GENERAL not in prompt


async def test_a_slow_private_reply_stays_private(bot, discord, monkeypatch):
    async def slowly(*_, **__):
        await until(lambda: all(each.callback.done() for each in discord.interactions.values()))
        return Reply("for you", files=(File("log.txt", b"x"),), is_private=True)

    monkeypatch.setattr(interactions, "_DEFER_SECONDS", 0)
    monkeypatch.setattr(Router, "call", slowly)
    monkeypatch.setattr(Router, "press", slowly)
    await bot.start()
    discord.faults = [no_uploads()]
    thread = await discord.mention("[[hold]]")
    await discord.slash(GENERAL, "status", "for you.*could not be posted")
    await until(lambda: len(discord.posts_in(GENERAL)) == 1)
    await discord.click(thread, "Stop")
    await discord.see(thread, "for you")
    replies = [each for each in discord.messages.values() if "for you" in each["content"]]
    assert [each["flags"] & EPHEMERAL for each in replies] == [EPHEMERAL, EPHEMERAL]
