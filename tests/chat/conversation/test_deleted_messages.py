"""A message that is deleted in chat is deleted from the store."""

import re

from standins.waiting import until

SECRET = "sign in with hunter2"
CLOSED = "done.*credits"


def is_stored(bot):
    return any(SECRET.encode() in each.read_bytes() for each in bot.state.iterdir())


async def fork_of(discord, thread):
    return re.search(r"<#(\d+)>", await discord.ask(thread, "!fork", r"forked by.*<#\d+>"))[1]


async def test_it_is_in_no_later_log_recap_retry_or_title(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    said = await discord.say(thread, SECRET)
    await discord.see(thread, f"answer 2.*{CLOSED}")
    await discord.reply_to(said, "like this")
    await discord.see(thread, f"answer 3.*{CLOSED}")
    earlier_fork = await fork_of(discord, thread)
    assert is_stored(bot)
    await discord.delete_message(said)
    await until(lambda: not is_stored(bot))
    await discord.ask(thread, "!retry", f"answer 4.*{CLOSED}")
    await discord.ask(earlier_fork, "go on", CLOSED)
    assert "like this" in kiro.prompts()[-1] and SECRET not in "".join(kiro.prompts()[-2:])


async def test_one_whose_turn_still_runs_is_not_stored_again(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    said = await discord.say(thread, f"{SECRET} [[echo begun]] [[hold]]")
    await discord.see(thread, "begun")
    await discord.delete_message(said)
    await until(lambda: not is_stored(bot))
    kiro.release()
    await discord.see(thread, f"begun.*{CLOSED}")
    await discord.ask(thread, "!retry", "nothing to retry")
    assert not is_stored(bot)
    assert SECRET not in discord.channels[await fork_of(discord, thread)]["name"]
