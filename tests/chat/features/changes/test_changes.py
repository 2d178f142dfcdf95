import asyncio
import signal

from kirocord.chat.turns import changes as tracker
from kirocord.workspace.local import LocalWorkspace
from standins.discord.payloads import GENERAL, OWNER, TOKEN
from standins.repository import files_in, git, make_repository, shell, state_of_git
from standins.waiting import plain, until

EDIT = "[[sh echo 'total = 2' > cart.py; echo added > new.txt; rm notes.txt]]"
CLOSED = "done.*-# auto"


async def test_changes_are_shown_and_undone_a_turn_at_a_time(folder_and_agent, bot, discord):
    work, kiro = folder_and_agent
    at_first, of_git = files_in(work), state_of_git(work)
    thread = await discord.converse(EDIT)
    await discord.see(thread, r"3 files changed, \+2 −2")
    after_one = files_in(work)
    await discord.ask(thread, f"[[sh echo {TOKEN} >> cart.py]]", r"1 file changed, \+1 −0")
    assert "changed" not in await discord.ask(thread, "only a question", CLOSED)

    shown = await discord.ask(thread, "!diff", r"cart\.py.* total = 2\n\+\[secret\]")
    assert "new.txt" not in shown
    await discord.ask(thread, "!diff all", r"3 files changed.*new\.txt.*notes\.txt.*-total = 1")
    await discord.ask(thread, "!status", r"3 files changed, \+3 −2")

    await bot.restart()
    await discord.ask(thread, "!undo", r"undone by.*cart\.py")
    assert files_in(work) == after_one
    await discord.ask(thread, "!diff", r"3 files changed, \+2 −2")
    await discord.ask(thread, "!undo", r"undone by.*new\.txt \(deleted\), cart\.py, notes\.txt")
    assert (files_in(work), state_of_git(work)) == (at_first, of_git)
    await discord.ask(thread, "!undo", "nothing to undo")
    await discord.ask(thread, "!diff", "no changes")
    await discord.ask(thread, "!diff all", "no changes")

    for _ in range(2):
        await discord.ask(thread, "go on", CLOSED)
    assert ["new.txt" in each for each in kiro.prompts()[-2:]] == [True, False]


async def test_undo_destroys_nobodys_work(folder_and_agent, discord):
    work, kiro = folder_and_agent
    thread = await discord.converse(EDIT)
    (work / "cart.py").write_text("total = 3\n")
    by_hand = files_in(work)
    await discord.ask(thread, "!undo", r"cannot undo.*cart\.py")

    beside = await discord.mention("[[echo begun]] [[hold]]")
    await discord.see(beside, "begun")
    await discord.ask(beside, "!undo", "cannot undo: a turn is running")
    await discord.ask(thread, "!undo", "cannot undo: another thread's turn is running")
    assert files_in(work) == by_hand
    await discord.ask(thread, "[[sh echo more >> new.txt]]", "done.*same folder.*-# auto")
    kiro.release()
    await discord.see(beside, CLOSED)
    await discord.ask(thread, "!undo", "cannot undo.*at the same time")

    commit = "[[sh echo last > new.txt; git -c user.name=a -c user.email=a@b commit -qam Work]]"
    await discord.ask(thread, commit, "1 file changed")
    await discord.ask(thread, "!undo", "cannot undo.*HEAD")
    assert (work / "new.txt").read_text() == "last\n"


async def test_a_button_acts_on_its_own_turn(bot, discord, repository):
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.converse("[[sh seq 2000 > long.txt]]")
    diff, undo = [await discord.button(thread, label) for label in ("Diff", "Undo")]
    await discord.ask(thread, EDIT, "3 files changed")

    async def press(button, expecting, **who):
        sent = await discord.use(*button, **who)
        await discord.see(thread, expecting, after=sent.payload["id"])

    await press(diff, r"long\.txt.*\+2000\n")
    assert discord.posts_in(thread)[-1]["attachments"][0]["filename"] == "changes.diff"
    await press(undo, "not allowed")
    await press(undo, "cannot undo.*not the last turn", by=OWNER)
    await discord.ask(thread, "!undo", "undone by", by=OWNER)
    await press(undo, r"undone by.*long\.txt", by=OWNER)
    await press(undo, "cannot undo.*undone already", by=OWNER)
    assert not git(repository, "status", "--short")


async def test_a_turn_that_is_stopped_or_fails_can_be_undone_too(bot, discord, repository):
    await bot.start()
    thread = await discord.mention(f"{EDIT} [[echo begun]] [[hold]]")
    await discord.see(thread, "begun")
    await discord.ask(thread, "!status", "busy.*3 files changed")
    await discord.ask(thread, "!diff", r"\+total = 2")
    await discord.click(thread, "Stop")
    await discord.button(thread, "Undo")
    await discord.ask(thread, "[[sh rm cart.py]] [[crash]]", "1 file changed.*exited")
    for _ in range(2):
        await discord.ask(thread, "!undo", "undone by")
    assert not git(repository, "status", "--short")


async def test_without_checkpoints_a_turn_still_runs(bot, discord, monkeypatch):
    await bot.start()
    thread = await discord.converse("[[sh echo new > new.txt]]")
    assert "changed" not in discord.text_in(thread)
    for command in ("!diff", "!diff all", "!undo"):
        await discord.ask(thread, command, "needs a git repository")
    await discord.ask(GENERAL, "!diff", "in a thread")

    make_repository(bot.work)
    monkeypatch.setattr(tracker, "CHECKPOINT_SECONDS", 0)
    await discord.ask(thread, EDIT, "answer 2.*no checkpoint.*too slow")
    await until(lambda: discord.buttons_in(thread) == ["Retry"])
    assert "changed" not in plain(discord.text_in(thread))


async def test_a_turn_without_a_checkpoint_is_not_stepped_over(
    bot, discord, repository, monkeypatch
):
    await bot.start()
    thread = await discord.converse("[[sh echo wanted > notes.txt]]")
    with monkeypatch.context() as patch:
        patch.setattr(tracker, "CHECKPOINT_SECONDS", 0)
        await discord.ask(thread, "[[sh echo more >> cart.py]]", "no checkpoint")
    files = files_in(repository)
    for command in ("undo", "retry"):
        await discord.ask(thread, f"!{command}", f"cannot {command}.*no checkpoint")
    assert files_in(repository) == files


async def test_a_turn_that_a_kill_cut_off_can_be_undone(command, discord):
    work = make_repository(command.work)
    files = files_in(work)
    await command.start()
    thread = await discord.mention(f"{EDIT} [[echo begun]] [[hold]]")
    await discord.see(thread, "begun")
    await command.stop(signal.SIGKILL)
    await command.start()
    await discord.see(thread, "interrupted")
    (work / "later.txt").write_text("by hand\n")
    await discord.ask(thread, "!undo", "undone")
    assert files_in(work) == files | {"later.txt": (b"by hand\n", False)}


async def test_undo_says_what_git_ignored_and_deletes_none_of_it(bot, discord, repository):
    shell(repository, "echo data/ > .git/info/exclude; mkdir data; echo week > data/results")
    await bot.start()
    thread = await discord.converse("[[sh mv data/results .; echo more >> results; touch new]]")
    await discord.ask(thread, "[[sh rm -r local.cfg data]]", CLOSED)
    await discord.ask(thread, "!undo", r"deleted data/, local\.cfg.*can't bring it back")
    await discord.ask(thread, "!undo", r"new \(deleted\).*Left in place.*results")
    assert (repository / "results").read_text() == "week\nmore\n"


async def test_a_turn_whose_end_has_no_checkpoint_is_not_undone(
    bot, discord, kiro, repository, monkeypatch
):
    await bot.start()
    thread = await discord.mention(f"{EDIT} [[echo begun]] [[hold]]")
    await discord.see(thread, "begun")
    monkeypatch.setattr(tracker, "CHECKPOINT_SECONDS", 0)
    kiro.release()
    await discord.see(thread, "no checkpoint")
    (repository / "mine.txt").write_text("by hand\n")
    before = files_in(repository)
    await discord.ask(thread, "!undo", "cannot undo.*end was not checkpointed")
    assert files_in(repository) == before


async def test_a_turn_waits_for_an_undo_in_its_folder(bot, discord, kiro, repository, monkeypatch):
    undo, has_begun, may_go_on = LocalWorkspace.rewind, asyncio.Event(), asyncio.Event()

    async def slowly(*given):
        has_begun.set()
        await may_go_on.wait()
        return await undo(*given)

    await bot.start()
    beside, thread = await discord.converse(), await discord.converse(EDIT)
    monkeypatch.setattr(LocalWorkspace, "rewind", slowly)
    await discord.say(thread, "!undo")
    await until(has_begun.is_set)
    await discord.say(beside, "[[sh cat cart.py]]")
    await discord.ask(beside, "!status", "busy")
    may_go_on.set()
    await discord.see(beside, f"total = 1.*{CLOSED}")
    await discord.ask(beside, "!diff", "no changes")
