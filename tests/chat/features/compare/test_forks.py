import re

from standins.discord.payloads import MEMBER, PRIVATE_THREAD
from standins.discord.people import MENTION
from standins.kiro import OPUS
from standins.repository import files_in, state_of_git

CLOSED = "done.*credits"


async def fork_of(discord, thread, command="!fork"):
    return re.search(r"<#(\d+)>", await discord.ask(thread, command, r"forked by.*<#\d+>"))[1]


async def test_a_fork_has_the_files_and_the_recap_and_comes_home_as_one_step(
    folder_and_agent, bot, discord
):
    work, kiro = folder_and_agent
    thread = await discord.converse("the total is wrong [[sh echo draft > draft.txt]]")
    at_the_fork, of_git = files_in(work), state_of_git(work)[work / ".git/index"]
    fork = await fork_of(discord, thread, "!fork opus")
    assert discord.channels[fork]["name"].startswith(OPUS)
    assert f"<#{thread}>" in await discord.see(fork, "forked")

    await bot.restart()
    edit = "[[sh cat draft.txt; echo 'total = 2' > cart.py]]"
    await discord.ask(fork, edit, f"draft.*answer 1 from {OPUS} done.*1 file changed")
    assert "> user22: the total is wrong" in kiro.prompts()[-1]
    assert files_in(work) == at_the_fork

    (work / "notes.txt").write_text("since then\n")
    before = files_in(work)
    await discord.ask(fork, "!keep", "kept")
    await discord.see(thread, f"kept {OPUS}.*1 file changed")
    assert files_in(work) == before | {"cart.py": (b"total = 2\n", False)}
    assert await discord.model_of(thread) == "auto"
    assert f"answer 1 from {OPUS} done" in kiro.prompts()[-1]
    await discord.ask(thread, "!undo", r"undone.*cart\.py")
    assert (files_in(work), state_of_git(work)[work / ".git/index"]) == (before, of_git)


async def test_a_conflict_or_a_running_turn_keeps_nothing(bot, discord, kiro, repository):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!keep", "cannot keep.*no fork")
    fork = await fork_of(discord, thread)
    await discord.ask(fork, "[[sh echo theirs > cart.py; echo new > new.txt]]", "2 files changed")
    for number, busy in enumerate((fork, thread)):
        await discord.ask(busy, f"[[echo begun]] [[hold {number}]]", "begun")
        await discord.ask(busy, "!fork", "cannot fork: a turn is running")
        await discord.ask(fork, "!keep", "cannot keep: a turn is running")
        kiro.release(number)
        await discord.see(busy, f"begun.*{CLOSED}")
    await discord.see(beside := await discord.mention("[[echo begun]] [[hold 2]]"), "begun")
    await discord.ask(fork, "!keep", "cannot keep: another thread's turn is running")
    kiro.release(2)
    await discord.see(beside, CLOSED)
    (repository / "cart.py").write_text("ours\n")
    before = files_in(repository)
    await discord.ask(fork, "!keep", r"cannot keep.*cart\.py")
    assert files_in(repository) == before


async def test_outside_a_repository_a_fork_shares_the_folder(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    fork = await fork_of(discord, thread)
    await discord.see(fork, "shares the folder")
    await discord.ask(fork, "!keep", "cannot keep.*no result")
    await discord.ask(fork, "[[echo a-finding]]", CLOSED)
    assert kiro.last_folder() == bot.work
    await discord.ask(fork, "!keep", "kept")
    await discord.model_of(thread)
    assert "a-finding answer 1" in kiro.prompts()[-1]


async def test_a_private_threads_fork_is_private(bot, discord):
    await bot.start()
    thread = await discord.private_thread()
    await discord.ask(thread, f"{MENTION} hello", CLOSED)
    fork = await fork_of(discord, thread)
    await discord.see(fork, "forked")
    assert discord.channels[fork]["type"] == PRIVATE_THREAD
    assert discord.pinged_in(fork) == {MEMBER}


async def test_a_fork_can_be_refined_and_kept_again(folder_and_agent, discord):
    work, _ = folder_and_agent
    before = files_in(work)
    thread = await discord.converse()
    fork = await fork_of(discord, thread)
    await discord.ask(fork, "[[sh echo 2 > cart.py; touch debug.py]]", "2 files changed")
    await discord.ask(fork, "!keep", "kept")
    await discord.ask(fork, "[[sh echo 3 > cart.py; rm debug.py]]", "2 files changed")
    await discord.ask(fork, "!keep", "kept")
    refined = before | {"cart.py": (b"3\n", False)}
    assert files_in(work) == refined
    for _twice in range(2):
        await discord.ask(thread, "!undo", "undone")
    assert files_in(work) == before
    await discord.ask(fork, "!keep", "kept")
    assert files_in(work) == refined


async def test_a_fork_is_told_its_folder_and_gets_the_earlier_files(bot, discord, kiro, repository):
    await bot.start()
    files = [discord.attach("rules.pdf", b"%PDF\0"), discord.attach("note.txt", b"half price")]
    thread = await discord.mention("read these", attachments=files)
    await discord.see(thread, CLOSED)
    fork = await fork_of(discord, thread)
    for _twice in range(2):
        await discord.ask(fork, "go on", CLOSED)
    first, second = kiro.prompts()[-2:]
    assert f"working folder is {kiro.last_folder()}. Paths under {repository} " in first
    assert "> half price" in first and "fork" not in second
    assert (kiro.last_folder() / re.search(r"\S+-rules\.pdf", first)[0]).read_bytes() == b"%PDF\0"
