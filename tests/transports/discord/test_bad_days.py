"""Discord, or the line to it, misbehaves in a way that its docs or its users report."""

import re
import time

import pytest

from kirocord.cli.logs import TextFormatter
from kirocord.masking import Secrets
from standins.discord import payloads
from standins.discord.payloads import FORUM, GENERAL
from standins.discord.server import ALWAYS, Fault
from standins.waiting import until

LONG_ANSWER = "a line of a long answer\n" * 400


def uploads_in(discord, thread):
    return [file for post in discord.posts_in(thread) for file in post["attachments"]]


async def test_a_dead_resume_address_gives_way_to_the_main_gateway(bot, discord, monkeypatch):
    monkeypatch.setattr("hikari.impl.shard._BACKOFF_WINDOW", 0)
    await bot.start()
    thread = await discord.converse()
    discord.gateway.is_resume_address_down = True
    await discord.gateway.drop(resumable=False)
    await discord.ask(thread, "are you there?", "answer 2 from")


@pytest.mark.parametrize("ahead_seconds", [120, -30])
async def test_rate_limits_work_whatever_the_machines_clock_says(bot, discord, kiro, ahead_seconds):
    discord.ahead_seconds = ahead_seconds
    discord.limiter.writes = (2, 0.5)
    await bot.start()
    await discord.see(await discord.mention(kiro.script(LONG_ANSWER)), "answer 1 from")
    assert discord.limiter.refused <= 3


async def test_nothing_knocks_during_a_ban(bot, discord):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!unmute", "unmuted")
    discord.limiter.banned_until = time.monotonic() + 2
    await discord.ask(thread, "!mute", "muted")
    # A request or two may have been on their way.
    assert 1 <= discord.limiter.refused <= 2


async def test_a_bad_moment_at_the_start_is_tried_again(bot, discord):
    discord.faults = [Fault("GET /gateway/bot", 502, times=2, code=None)]
    await bot.start()
    await discord.converse()


async def test_a_thread_that_was_made_before_a_502_is_not_made_again(bot, discord):
    await bot.start()
    known = set(discord.channels)
    for number in (1, 2):
        discord.faults = [Fault(r"POST /channels/\d+/threads", 502, after_writing=True)]
        await discord.slash(GENERAL, "ask", "Continued in", prompt="hello")
        assert len(set(discord.channels) - known) == number
    for thread in set(discord.channels) - known:
        await discord.see(thread, "answer 1 from")


@pytest.mark.parametrize("size", [1 << 12, 1 << 20])
async def test_a_slow_upload_holds_up_no_text_and_arrives_once(
    bot, discord, repository, monkeypatch, size
):
    monkeypatch.setattr("kirocord.transports.discord.outbound.sender._QUICK_UPLOAD_SECONDS", 0.2)
    (repository / "trace.bin").write_bytes(bytes(size))
    await bot.start()
    thread = await discord.converse()
    discord.uploads_arrive.clear()
    await discord.say(thread, "!file trace.bin")
    await until(lambda: discord.uploads_begun)
    await discord.ask(thread, "and now?", "answer 2 from")
    discord.uploads_arrive.set()
    await until(lambda: uploads_in(discord, thread))
    await discord.ask(thread, "!mute", "muted")
    assert len(uploads_in(discord, thread)) == 1


async def test_the_thread_is_told_of_an_upload_that_fails_three_times(bot, discord, repository):
    (repository / "trace.bin").write_bytes(bytes(1 << 20))
    await bot.start()
    thread = await discord.converse()
    discord.faults = [Fault("", 502, ALWAYS, when=lambda _, files: files)]
    await discord.ask(thread, "!file trace.bin", "trace.bin could not be posted: the upload failed")
    assert discord.faults[0].times == ALWAYS - 3


async def test_a_hidden_channel_does_not_cost_the_server(bot, discord):
    hidden = payloads.hidden_channel(kind=2)
    discord.channels[hidden["id"]] = hidden
    await bot.start()
    said = await discord.say(GENERAL, f"<@&{payloads.BOT_ROLE}> hello")
    await discord.see(said["id"], "answer 1 from")


async def test_a_fork_of_a_forum_post_leaves_out_a_moderated_tag(bot, discord):
    blank = {"name": "tag", "emoji_id": None, "emoji_name": None}
    tags = [blank | {"id": "41", "moderated": False}, blank | {"id": "42", "moderated": True}]
    discord.channels[FORUM]["available_tags"] = tags
    post = await discord.own_thread(FORUM)
    discord.channels[post]["applied_tags"] = ["41", "42"]
    await bot.start()
    await discord.ask(post, f"<@{payloads.APP}> hello", "answer 1 from")
    fork = re.search(r"<#(\d+)>", await discord.ask(post, "!fork", r"<#\d+>"))[1]
    assert discord.channels[fork]["applied_tags"] == ["41"]


async def test_a_thread_whose_title_is_blocked_gets_a_neutral_one(bot, discord):
    discord.faults = [
        Fault("threads", 400, ALWAYS, 200001, when=lambda b, _: "zombie" in b["name"])
    ]
    await bot.start()
    thread = await discord.converse("kill the zombie children")
    assert discord.channels[thread]["name"] == "New conversation"


@pytest.mark.parametrize(("code", "remedy"), [(50001, "View Channel"), (160006, "Close some")])
async def test_a_refusal_names_its_remedy(bot, discord, code, remedy):
    await bot.start()
    discord.faults = [Fault("threads", 403, ALWAYS, code)]
    await discord.slash(GENERAL, "ask", remedy, prompt="hello")


async def test_an_interactions_token_is_never_logged(bot, discord, caplog):
    caplog.handler.setFormatter(TextFormatter(Secrets()))
    await bot.start()
    discord.faults = [Fault("/interactions/", 502, ALWAYS)]
    sent = discord.prepare(2, discord.command_data("status", {}), GENERAL, payloads.MEMBER)
    await discord.gateway.dispatch("INTERACTION_CREATE", sent.payload)
    await until(lambda: "got no answer" in caplog.text)
    assert "/[token]/callback" in caplog.text
