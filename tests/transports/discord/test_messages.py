from kirocord.chat.hub import Hub
from kirocord.store.database import Database
from standins.discord import payloads
from standins.discord.payloads import BOT_ROLE, FORUM, GENERAL, OWNER, STRANGER, TRUSTED
from standins.discord.people import MENTION
from standins.discord.server import Fault
from standins.kiro import HAIKU, OPUS
from standins.waiting import until


async def test_a_mention_opens_a_named_thread_that_needs_no_more(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse("explain\nthis repo")
    await discord.ask(thread, "!models", "answer 2 from auto done")
    assert discord.channels[thread]["name"] == "explain this repo"
    assert kiro.prompts()[0] == "[Message from user22]\nexplain\nthis repo"


async def test_the_bots_role_and_a_forum_post_work_as_mentions(bot, discord):
    await bot.start()
    said = await discord.say(GENERAL, f"<@&{BOT_ROLE}> by role")
    await discord.see(said["id"], "answer 1 from auto done")
    post = await discord.own_thread(FORUM)
    await discord.say(post, f"{MENTION} in a forum", id=post)
    await discord.see(post, "answer 1 from auto done")


async def test_a_thread_is_left_alone_until_the_bot_is_called_in(bot, discord):
    await bot.start()
    thread = await discord.own_thread()
    for text in ("among ourselves", "!model", "!ask why"):
        await discord.say(thread, text)
    await discord.ask(thread, f"{MENTION} !help", "!model")
    assert len(discord.posts_in(thread)) == 1
    await discord.ask(thread, "now you", "answer 1 from auto done")


async def test_a_direct_message_is_a_conversation(bot, discord, kiro):
    await bot.start(discord={"allow_dm": True})
    await discord.converse()
    by_role_only, direct = discord.direct_channel(TRUSTED), discord.direct_channel(OWNER)
    await discord.say(by_role_only, "hello", by=TRUSTED)
    await discord.ask(direct, "!model haiku", "model updated", by=OWNER)
    assert await discord.model_of(direct, by=OWNER) == HAIKU
    assert len(kiro.prompts()) == 2


async def test_channel_sessions_need_a_mention_and_open_no_thread(bot, discord, kiro):
    await bot.start(discord={"sessions": "channel", "prefix": "k."})
    known = set(discord.channels)
    await discord.ask(GENERAL, f"{MENTION} one", "answer 1 from auto done")
    await discord.say(GENERAL, "chatter")
    await discord.ask(GENERAL, "k.model opus", f"model updated to {OPUS}")
    await discord.ask(GENERAL, "k.ask two", f"answer 2 from {OPUS} done")
    assert set(discord.channels) == known
    assert "chatter" not in str(kiro.prompts())


async def test_a_thread_that_cannot_be_opened_is_explained(bot, discord, kiro):
    await bot.start()
    discord.faults = [Fault("POST .*/threads", 403, code=50013)]
    await discord.ask(GENERAL, f"{MENTION} hello", "lacks the Create Public Threads permission")
    await discord.ask(GENERAL, MENTION, "Mention me with a question")
    assert not kiro.prompts()


async def test_a_missing_reaction_permission_stops_nothing(bot, discord):
    discord.faults = [Fault("reactions", 403, times=100, code=50013)]
    await bot.start()
    assert await discord.model_of(await discord.converse()) == "auto"


async def test_an_edit_changes_what_waits_and_calls_the_bot_once(bot, discord, kiro):
    await bot.start()
    old = await discord.say(GENERAL, "long ago", id=payloads.snowflake(age=700))
    await discord.edit(old, f"{MENTION} long ago")
    said = await discord.say(GENERAL, "no mention yet")
    await discord.edit(said, f"{MENTION} [[hold]]")
    await kiro.prompted()
    await discord.edit(said, f"{MENTION} once more")
    queued = await discord.say(thread := said["id"], "to production")
    await discord.edit(queued, f"{MENTION} to staging")
    await discord.ask(thread, "!status", "busy")
    kiro.release()
    await discord.see(thread, "answer 2.*-# ")
    await bot.restart()
    await discord.edit(queued, f"{MENTION} to staging, please")
    await discord.model_of(thread)
    assert kiro.prompts()[1] == "[Message from user22]\nto staging"
    assert len(kiro.prompts()) == 3 and "staging" not in kiro.prompts()[2]
    assert old["id"] not in discord.channels


async def test_what_starts_no_turn_costs_no_write(bot, discord, monkeypatch):
    warmed, writes, commit = [], [], Database._commit  # noqa: SLF001

    async def counted(database, statements):
        writes.append(str(statements))
        await commit(database, statements)

    monkeypatch.setattr(Database, "_commit", counted)
    await bot.start()
    thread, theirs = await discord.converse(), await discord.own_thread()
    await until(lambda: discord.reactions[thread] == "✅")
    # What is ignored may ride along with the write that counts the mention as handled.
    await until(lambda: any("cursor:" in each and thread in each for each in writes))
    monkeypatch.setattr(Hub, "warm", lambda _hub, *whose: warmed.append(whose))
    said = [
        await discord.say(GENERAL, "chatter"),
        await discord.say(GENERAL, f"{MENTION} let me in", by=STRANGER),
        await discord.say(theirs, "among ourselves"),
        await discord.say(thread, f"<@{TRUSTED}> side talk"),
    ]
    for typist in (STRANGER, TRUSTED):
        await discord.start_typing(thread, by=typist)
    await until(lambda: warmed)
    await discord.autocomplete(thread, "")
    assert not [each for each in said if each["id"] in str(writes)]
    assert [place.conversation for (place,) in warmed] == [thread]


async def test_a_voice_chat_is_a_conversation_and_unreadable_text_is_no_turn(bot, discord, kiro):
    voice = await discord.voice_channel()
    await bot.start(discord={"allowed_channels": [], "message_content": False})
    await discord.ask(voice, f"<@&{BOT_ROLE}> withheld", "can't read")
    await discord.ask(voice, f"{MENTION} one", "answer 1.*-# ")
    await bot.stop()
    await discord.say(voice, f"{MENTION} two")
    await bot.start()
    await discord.see(voice, "answer 2")
    assert len(kiro.prompts()) == 2
