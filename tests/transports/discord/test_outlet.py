"""What `chat` may rely on, tried on the outlet of a running bot."""

import asyncio
from dataclasses import replace

import pytest

from kirocord.chat.ports import Button, File, Mark, NoThreadError, Reply
from kirocord.entities import Message, Person, Place
from kirocord.transports.discord.outbound import live_reply as live_reply
from kirocord.transports.discord.outbound import posted, sender
from standins.discord import payloads
from standins.discord.payloads import FORUM, GENERAL, MEMBER, TRUSTED
from standins.discord.server import ALWAYS, Fault, harmful_link, no_uploads
from standins.waiting import until

STOP = (Button("Stop", "stop:1"),)
ASKER = Person(MEMBER, "user22")
THREE_PAGES = "".join(f"line {number:04}\n" for number in range(500))

AUTOMOD = "AutoMod blocks it. Exempt the bot's role from that rule"


def at(thread, channel=GENERAL):
    return Place("discord", channel, thread)


def contents(discord, thread):
    return [each["content"] for each in discord.posts_in(thread)]


def tries(discord, method, ending):
    return sum(m == method and path.endswith(ending) for _, m, path in discord.requests)


async def test_a_later_run_completes_what_an_earlier_one_began(bot, discord, outlet):
    await bot.start()
    discord.nonce_seconds = 0
    streamed, unconfirmed, unposted, asking = [await discord.own_thread() for _ in range(4)]
    growing = Reply(answer=THREE_PAGES[:2500], buttons=STOP)
    outlet().stream(at(streamed), "a", lambda: growing, None)
    await outlet().say(at(asking), Reply("may I?", buttons=STOP, key="d/1", is_request=True))
    await outlet().say(at(asking), Reply("other", buttons=STOP, key="e/1"))
    await discord.button(streamed, "Stop")
    # Its reply is lost on the way, and then Discord is down.
    discord.faults = [
        Fault(f"POST .*/{unconfirmed}/messages", 502, after_writing=True),
        Fault("POST .*/messages", 503, ALWAYS),
    ]
    outlet().stream(at(unconfirmed), "b", lambda: Reply(answer="half", buttons=STOP), None)
    waiting = outlet().say(at(unposted), Reply("whole", key="c"))
    await discord.button(unconfirmed, "Stop")
    await bot.stop()
    assert waiting.cancelled()

    discord.faults = []
    await bot.start()
    await outlet().say(at(streamed), Reply(answer=THREE_PAGES, key="a", is_repeat=True))
    await outlet().say(at(unconfirmed), Reply(answer="half and half", key="b", is_repeat=True))
    await outlet().say(at(unposted), Reply("whole", key="c", is_repeat=True))
    await outlet().say(at(unposted), Reply("never posted", key="z", is_update=True))
    await outlet().retire(at(asking), "d/")
    assert discord.text_in(streamed).split() == THREE_PAGES.split()
    assert contents(discord, unconfirmed) == ["half and half"]
    assert contents(discord, unposted) == ["whole"]
    assert not discord.buttons_in(streamed) and not discord.buttons_in(unconfirmed)
    shown = [(each["content"], bool(each["components"])) for each in discord.posts_in(asking)]
    assert shown == [("may I?", False), ("other", True)]


async def test_a_reply_outlasts_whatever_goes_wrong_on_the_way(bot, discord, outlet, monkeypatch):
    await bot.start()
    for fault in (
        Fault("POST", 200, after_writing=True),
        Fault("POST", 200, ALWAYS, after_writing=True),
        Fault("POST", 404, code=None),
        Fault("POST", 401),
    ):
        thread, discord.faults = await discord.own_thread(), [fault]
        await outlet().say(at(thread), Reply(answer=THREE_PAGES[:2500]))
        assert discord.text_in(thread).split() == THREE_PAGES[:2500].split(), fault

    # An outage that outlasts the nonce.
    monkeypatch.setattr(sender, "NONCE_SECONDS", 0)
    thread, discord.nonce_seconds = await discord.own_thread(), 0
    discord.faults = [Fault("POST", 502, after_writing=True)]
    await outlet().say(at(thread), Reply("once"))
    await outlet().say(at(thread), Reply("once"))
    assert contents(discord, thread) == ["once", "once"]

    monkeypatch.setattr(posted, "A_DAY", 0.1)
    discord.is_down = True
    await outlet().say(at(thread), Reply("too late"))
    discord.is_down = False


async def test_a_refusal_costs_only_what_was_refused(bot, discord, outlet):
    await bot.start()
    linked, blocked, filed = [await discord.own_thread() for _ in range(3)]
    automod = Fault("", 400, ALWAYS, 200000, when=lambda body, _: "line 0499" in str(body))
    discord.faults = [harmful_link("bad.example"), automod, no_uploads(50013)]

    await outlet().say(at(linked), Reply(answer="first", key="k"))
    await outlet().say(at(linked), Reply(answer="see <https://bad.example/x> here", key="k"))
    (text,) = contents(discord, linked)
    assert text.startswith("see <[link]> here\n") and "could not be posted" in text

    await outlet().say(at(blocked), Reply("", THREE_PAGES, ("auto",), buttons=STOP))
    *kept, last = contents(discord, blocked)
    assert len(kept) == 2 and "line 0000" in kept[0]
    assert last == f"⚠️ This part could not be posted: {AUTOMOD}.\n-# auto"
    assert discord.buttons_in(blocked) == ["Stop"]

    diff = File("change.diff", b"+ added\n" * 1000, "diff")
    long = "OPENING\n" + "reasoning\n" * 5000 + "CONCLUSION"
    await outlet().say(at(filed), Reply(answer=long, files=(diff,), buttons=STOP))
    await discord.see(filed, r"OPENING.*CONCLUSION.*\+ added.*could not be posted.*Attach Files")
    assert len(discord.posts_in(filed)) <= 10 and discord.buttons_in(filed) == ["Stop"]

    discord.faults = [Fault("POST", 413, code=None)]
    await outlet().say(at(linked), Reply(files=(File("a.png", b"x"),)))
    await discord.see(linked, "a.png could not be posted: .*Too Large")


async def test_a_stream_that_falls_silent_makes_up_for_its_failed_edits(
    bot, discord, outlet, monkeypatch
):
    monkeypatch.setattr(live_reply, "_RETRY_SECONDS", 0.05)
    await bot.start()
    thread = await discord.own_thread()
    outlet().stream(at(thread), "a", lambda: Reply(answer="half"), None)
    await discord.see(thread, "half")
    discord.faults = [Fault("PATCH", 502, times=2)]
    outlet().stream(at(thread), "a", lambda: Reply(answer="half and half"), None)
    await until(lambda: contents(discord, thread) == ["half and half"])
    assert tries(discord, "PATCH", "") == 3


async def test_a_summary_is_one_message_and_its_updates_merge(bot, discord, outlet):
    await bot.start()
    thread = await discord.own_thread()
    buttons = tuple(Button(f"Keep {number}", f"keep:{number}") for number in range(7))
    summary = Reply("0", buttons=buttons, key="summary", is_interim=True)
    outlet().say(at(thread), summary)
    updates = [replace(summary, text=str(number), is_update=True) for number in range(50)]
    await asyncio.gather(*(outlet().say(at(thread), each) for each in updates))
    (post,) = discord.posts_in(thread)
    assert post["content"] == "49" and len(discord.written_at[thread]) == 1
    assert [len(row["components"]) for row in post["components"]] == [5, 2]

    # Old buttons that are slow to come off hold up no new reply.
    discord.faults = [Fault("PATCH", 503, ALWAYS)]
    retiring = outlet().retire(at(thread), "summary")
    await outlet().say(at(thread), Reply("next"))
    discord.faults = []
    await retiring
    assert not discord.buttons_in(thread)


async def test_each_mark_takes_the_place_of_the_one_before(bot, discord, outlet):
    await bot.start()
    thread = await discord.converse()
    await until(lambda: discord.reactions[thread] == "✅")
    assert tries(discord, "DELETE", "/@me") <= 1

    earlier = await discord.say(GENERAL, "from an earlier run")
    discord.reactions[earlier["id"]] = "👀"
    discord.faults = [Fault("reactions", 503)]
    for mark, emoji in ((Mark.FAILED, "❌"), (Mark.QUEUED, "⏳"), (Mark.DROPPED, "🚫")):
        outlet().mark(Message(earlier["id"], ASKER, "", GENERAL), mark)
        await until(lambda emoji=emoji: discord.reactions[earlier["id"]] == emoji)


async def test_a_thread_opens_beside_the_one_that_asks(bot, discord, outlet):
    async def beside(place):
        said = await discord.say(place.conversation, "asking")
        asked = Message(said["id"], ASKER, "", place.conversation)
        opened = await outlet().open_thread(place, "🙂" * 200, asked)
        assert opened.channel == place.channel and opened.conversation != said["id"]
        return discord.channels[opened.conversation]

    voice = await discord.voice_channel()
    await bot.start()
    public = await beside(at(await discord.own_thread()))
    private = await beside(at(await discord.private_thread()))
    tagged = await discord.own_thread(FORUM)
    discord.channels[tagged]["applied_tags"] = ["77"]
    await discord.update_thread(tagged)
    post = await beside(at(tagged, FORUM))
    assert (public["type"], private["type"]) == payloads.THREADS
    assert discord.added == {private["id"]: [MEMBER]}
    assert list(map(str, post["applied_tags"])) == ["77"]
    assert outlet().has_threads and outlet().link(at(tagged, FORUM)) == f"<#{tagged}>"
    assert await outlet().is_public(at(public["id"]))
    assert not await outlet().is_public(at(private["id"]))

    with pytest.raises(NoThreadError, match="no threads"):
        await beside(at(voice, voice))
    discord.faults = [Fault("POST .*/threads", 403, code=50013)]
    with pytest.raises(NoThreadError, match="Create Private Threads"):
        await beside(at(private["id"]))

    hidden = await discord.private_thread(has_bot=False)
    await discord.update_thread(public["id"], locked=True)
    await discord.converse()
    places = (at(each) for each in (private["id"], hidden, public["id"]))
    assert [await outlet().can_post(each) for each in places] == [True, False, False]


async def test_only_the_bots_own_threads_are_renamed_and_only_once(bot, discord, outlet, caplog):
    await bot.start()
    theirs = await discord.own_thread()
    own, kept, limited = [
        (await outlet().open_thread(Place("discord", GENERAL), "old")).conversation
        for _ in range(3)
    ]
    discord.channels[kept]["name"] = "by a person"
    discord.faults = [Fault(f"PATCH /channels/{limited}", 429)]
    outlet().rename(at(theirs), "new", lambda _: True)
    for thread in (kept, limited, own):
        outlet().rename(at(thread), "new " + "🙂" * 99, lambda name: name == "old")
    await until(lambda: discord.channels[own]["name"].startswith("new 🙂"))
    await until(lambda: "was not renamed" in caplog.text)
    names = [discord.channels[each]["name"] for each in (theirs, kept, limited)]
    assert names == ["a topic", "by a person", "old"]


async def test_a_stored_message_is_read_anew_and_gated_again(bot, discord, outlet):
    async def recheck(said, **changes):
        author = Person(said["author"]["id"], "")
        stored = Message(said["id"], author, "as stored", thread)
        return await outlet().recheck(at(thread), replace(stored, **changes))

    thread = await discord.own_thread()
    same, edited, deleted = [await discord.say(thread, "hello") for _ in range(3)]
    demoted = await discord.say(thread, "hello", by=TRUSTED)
    await discord.edit(edited, "as edited")
    del discord.messages[deleted["id"]]
    discord.roles[TRUSTED] = []
    await bot.start()
    discord.faults = [Fault("members", 403, code=50001)]
    assert (await recheck(same)).text == "as stored"
    assert (await recheck(edited)).text == "as edited"
    assert await recheck(deleted, origin="")
    assert not await recheck(deleted)
    assert not await recheck(demoted)
    assert not await recheck(demoted, origin="")
