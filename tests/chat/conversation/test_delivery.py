"""What the bot has said of a message stays true, and a finished answer arrives once."""

import resource
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from kirocord.store.database import FILE_NAME
from kirocord.store.ledger import Ledger
from standins.discord.payloads import GENERAL, OWNER, TOKEN, TRUSTED, WEBHOOK
from standins.discord.people import MENTION
from standins.waiting import until

CLOSED = "done.*credits"


async def queued(discord, thread, text, **who):
    said = await discord.say(thread, text, **who)
    await until(lambda: said["id"] in discord.reactions)
    return said


def has_stored(command, words):
    return any(words.encode() in each.read_bytes() for each in command.state.glob("*.sqlite3*"))


def held_in(bot):
    with closing(sqlite3.connect(bot.state / FILE_NAME)) as store:
        return store.execute("SELECT group_concat(body) FROM outbox").fetchone()[0]


def limit_files(command, size=resource.RLIM_INFINITY):
    """Past this size, a write fails as on a full disk."""
    psutil.Process(command.process.pid).rlimit(
        resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY)
    )


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_an_answer_that_ends_in_an_outage_arrives_once_after_a_restart(
    command, discord, kiro, how
):
    await command.start()
    thread = await discord.mention(f"[[echo begun]] [[hold]] {kiro.script('the-ending ')}")
    await discord.see(thread, "begun")
    discord.is_down = True
    kiro.release()
    await until(lambda: has_stored(command, "the-ending"))
    await command.stop(how)
    discord.is_down = False
    await command.start()
    await discord.see(thread, CLOSED)
    assert len(discord.posts_in(thread)) == 1
    assert discord.buttons_in(thread) == ["Retry"]
    await command.stop()
    await command.start()
    await discord.model_of(thread)
    shown = discord.text_in(thread)
    assert [shown.count(each) for each in ("begun", "the-ending", "interrupted")] == [1, 1, 0]


async def test_what_was_said_earlier_in_the_turn_outlasts_the_outage_too(bot, discord, kiro):
    await bot.start(agent={"approval_timeout_minutes": 0.001})
    thread = await discord.mention("[[echo begun]] [[hold]] [[echo early]] [[permission]]")
    await discord.see(thread, "begun")
    discord.is_down = True
    kiro.release()
    await until(lambda: held_in(bot))
    await bot.stop()
    discord.is_down = False
    await bot.start()
    await discord.see(thread, f"begun early.*decision.*{CLOSED}")


async def test_a_secret_in_a_reply_is_never_stored(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention(f"[[echo begun]] [[hold]] [[fail {TOKEN}]]")
    await discord.see(thread, "begun")
    discord.is_down = True
    kiro.release()
    held = await until(lambda: held_in(bot))
    assert ("[secret]" in held, TOKEN in held) == (True, False)
    discord.is_down = False


@pytest.mark.skipif(not psutil.LINUX, reason="it limits another process")
async def test_on_a_full_disk_nothing_refused_or_cancelled_runs_later(command, discord, kiro):
    await command.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await queued(discord, thread, "unwanted")
    # The log is smaller than this, and the store's own log larger.
    limit_files(command, 30_000)
    await discord.ask(thread, "unstored", "not taken")
    await discord.ask(thread, "!cancel all", "cancelled.*could not be saved")
    await discord.slash(thread, "ask", "not taken", prompt="unstored too")
    limit_files(command)
    await discord.ask(thread, "wanted", CLOSED)
    await command.stop(signal.SIGKILL)
    await command.start()
    await discord.model_of(thread)
    assert len(kiro.prompts()) == 3
    assert not [each for each in kiro.prompts() if "unwanted" in each or "unstored" in each]


async def test_the_stored_queue_is_read_anew_and_passes_the_gate_again(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    edited, deleted = [await queued(discord, thread, text) for text in ("a typo", "regretted")]
    await queued(discord, thread, "shut out", by=TRUSTED)
    await bot.stop()
    await discord.edit(edited, "as meant")
    await discord.delete_message(deleted)
    await bot.start(discord={"allowed_roles": []})
    await discord.see(thread, CLOSED)
    assert kiro.prompts()[1].endswith("\nas meant")
    assert kiro.prompts()[1].count("[Message from") == 1


async def test_bots_get_three_turns_in_a_row_and_no_command(bot, discord, kiro):
    await bot.start(discord={"allowed_bots": [WEBHOOK]})
    thread = await discord.converse("the build failed", by=WEBHOOK)
    for _ in range(2):
        await discord.ask(thread, f"{MENTION} again", CLOSED, by=WEBHOOK)
    await discord.ask(thread, f"{MENTION} fourth", "three turns in a row", by=WEBHOOK)
    await bot.restart()
    await discord.say(thread, f"{MENTION} fifth", by=WEBHOOK)
    await discord.ask(thread, "!status", "idle", by=OWNER)
    assert len(kiro.prompts()) == 3
    assert "updated" not in await discord.ask(thread, f"{MENTION} !model opus", CLOSED, by=WEBHOOK)
    assert discord.text_in(thread).count("three turns") == 1


async def test_a_command_that_crashes_gets_a_reply(bot, discord, monkeypatch, caplog):
    monkeypatch.setattr(Ledger, "month_until", lambda *_: 1 / 0)
    await bot.start()
    await discord.ask(GENERAL, "!usage", "failed inside the bot")
    await discord.slash(GENERAL, "usage", "failed inside the bot")
    assert caplog.text.count("ZeroDivisionError") == 2
    caplog.clear()
