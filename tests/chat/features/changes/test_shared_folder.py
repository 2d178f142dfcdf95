"""What threads that share one folder are told about each other."""

import signal

from standins.discord.people import MENTION
from standins.repository import make_repository

CLOSED = "done.*-# auto"


async def test_overlapping_turns_say_so_and_claim_no_changes(folder_and_agent, discord):
    _, kiro = folder_and_agent
    private = await discord.private_thread()
    await discord.ask(private, f"{MENTION} [[sh echo pay > cart.py]] [[echo go]] [[hold]]", "go")
    public = await discord.converse("[[sh echo typo > notes.txt]]")
    await discord.see(public, "same folder with one in another thread")
    await discord.see(private, f"same folder with one in <#{public}>")
    assert "changed" not in await discord.ask(private, "!status", "busy")
    kiro.release()
    await discord.see(private, CLOSED)
    for thread in (private, public):
        for command in ("!diff", "!diff all", "!undo"):
            await discord.ask(thread, command, "cannot.*at the same time")
        assert " changed" not in discord.text_in(thread)


async def test_diff_all_has_only_the_files_of_the_threads_own_turns(bot, discord, repository):
    await bot.start()
    first = await discord.converse("[[sh echo mine > cart.py]]")
    await discord.converse("[[sh echo theirs > notes.txt]]")
    assert "theirs" not in await discord.ask(first, "!diff all", r"1 file changed.*\+mine")


async def test_an_overlap_is_still_known_after_a_kill(command, discord):
    make_repository(command.work)
    await command.start()
    slow = await discord.mention("[[sh touch mine]] [[echo begun]] [[hold]]")
    await discord.see(slow, "begun")
    await discord.converse("[[sh touch theirs]]")
    await command.stop(signal.SIGKILL)
    await command.start()
    await discord.see(slow, "interrupted")
    await discord.ask(slow, "!undo", "cannot undo.*at the same time")


async def test_a_turn_that_changes_gits_hooks_or_settings_says_so(folder_and_agent, discord):
    thread = await discord.converse("[[sh touch .git/hooks/pre-push; git config core.pager cat]]")
    await discord.see(thread, r"changed \.git/config, \.git/hooks/pre-push")
    assert ".git" not in await discord.ask(thread, "again", CLOSED)
