import re
import sqlite3
from contextlib import closing

from kirocord.store.database import FILE_NAME
from standins.discord.payloads import GENERAL, OWNER
from standins.discord.server import Fault
from standins.kiro import HAIKU, OPUS, SONNET
from standins.repository import files_in, git
from standins.waiting import plain, until

EDIT = "[[sh echo $MODEL > cart.py]]"
READY = "Comparing . models · keep the best"


def summary_in(discord, thread):
    (summary,) = (each for each in discord.posts_in(thread) if "Comparing" in each["content"])
    return plain(summary["content"])


def forks_in(discord, thread):
    return re.findall(r"<#(\d+)>", summary_in(discord, thread))


def worktrees_of(repository):
    return len(git(repository, "worktree", "list").splitlines()) - 1


async def test_each_model_works_apart_and_one_click_keeps_the_best(folder_and_agent, discord):
    work, kiro = folder_and_agent
    at_first = files_in(work)
    await discord.until_offered(GENERAL, "opus")
    said = await discord.say(GENERAL, f"!compare opus, sonnet,haiku {EDIT} [[hold-on {OPUS}]]")
    await discord.see(thread := said["id"], f"2 done.*running · {OPUS}")
    kiro.release()
    await discord.see(thread, READY)
    for model in (OPUS, SONNET, HAIKU):
        row = rf"{model}\n\d+ s · 0.42 credits · 1 file \+1 −1\n> answer 1 from {model} done\n-# <#"
        assert re.search(row, summary_in(discord, thread))
    assert files_in(work) == at_first
    opus, _, haiku = forks_in(discord, thread)
    await discord.ask(haiku, "[[sh echo more > notes.txt]]", "1 file changed")

    await discord.click(thread, f"Keep {SONNET}")
    await discord.see(thread, f"kept by user22.*{SONNET} 🏆.*kept {SONNET}")
    assert (work / "cart.py").read_text() == f"{SONNET}\n"
    assert not [each for each in discord.buttons_in(thread) if "Keep" in each]
    await discord.ask(opus, "!keep", "cannot keep.*one winner")
    scores = await discord.ask(thread, "!scores", "Scores")
    assert re.findall(r"(\S+) against \S+ 1 to 0", scores) == [SONNET, SONNET]

    await discord.ask(thread, "!undo", "undone")
    await discord.see(thread, READY)
    assert "against" not in await discord.ask(thread, "!scores", "Scores")
    await discord.click(thread, f"Keep {OPUS}")
    await discord.see(thread, f"kept by user22.*{OPUS} 🏆.*kept {OPUS}")
    await discord.ask(thread, "!redo", "cannot redo.*another model has been kept")
    assert (work / "cart.py").read_text() == f"{OPUS}\n"


async def test_it_outlasts_a_restart_in_a_pool_of_one(bot, discord, kiro, repository):
    await bot.start(pool={"max_sessions": 1})
    thread = await discord.converse()
    await discord.ask(thread, f"!compare opus,sonnet,haiku [[hold]] {EDIT}", "Comparing")
    await kiro.prompted(2)
    await bot.stop()
    kiro.release()
    await bot.start()
    await discord.see(thread, READY)
    summary = summary_in(discord, thread)
    assert (summary.count("interrupted"), summary.count("1 file")) == (1, 2)
    assert len(kiro.prompts()) == 4
    await bot.restart()
    finished = re.search(r"finished · (\S+)", summary)[1]
    await discord.ask(thread, f"!keep {finished}", f"kept {finished}")


async def test_a_model_that_fails_or_is_replaced_is_shown_as_that(bot, discord, kiro, repository):
    kiro.set(overloaded=[OPUS])
    await bot.start()
    thread = await discord.converse()
    await discord.slash(thread, "compare", READY, first="opus", second="haiku", prompt="hello")
    assert re.search(f"error · {OPUS}.*finished · {HAIKU}", summary_in(discord, thread), re.DOTALL)
    await discord.ask(thread, "!keep opus", "cannot keep.*no result")

    await bot.restart(models={"fallback": ["sonnet"]})
    said = await discord.say(GENERAL, "!compare opus,haiku hello")
    await discord.see(said["id"], f"{READY}.*{OPUS}\n⚠️ ran on {SONNET}\n.*{HAIKU}\n\\d")


async def test_cancel_stops_every_fork(bot, discord, kiro, repository):
    await bot.start()
    thread = await discord.converse()
    await discord.say(thread, "!compare opus,haiku [[hold]]")
    await kiro.prompted(3)
    await discord.ask(thread, "!cancel", "cancelled")
    await discord.see(thread, f"cancelled · {OPUS}.*cancelled · {HAIKU}")
    assert len(kiro.journal("session/cancel")) == 2


async def test_keeping_stops_the_models_that_still_work(bot, discord, kiro, repository):
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.converse()
    await discord.say(thread, f"!compare opus,haiku {EDIT} [[hold-on {OPUS}]]", by=OWNER)
    await discord.see(thread, f"1 done.*running · {OPUS}")
    await discord.click(thread, f"Keep {HAIKU}")
    await discord.see(thread, "not allowed")
    await discord.click(thread, f"Keep {HAIKU}", by=OWNER)
    await discord.see(thread, f"kept by.*cancelled · {OPUS}")
    (loser,) = (e["pid"] for e in kiro.journal("session/prompt") if e["model"] == OPUS)
    assert loser not in kiro.running()
    assert worktrees_of(repository) == 2


async def test_a_keep_that_conflicts_leaves_the_comparison_open(bot, discord, repository):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, f"!compare opus,haiku {EDIT}", READY)
    (repository / "cart.py").write_text("by hand\n")
    await discord.ask(thread, "!keep opus", r"cannot keep.*cart\.py")
    await bot.restart()
    git(repository, "checkout", "cart.py")
    await discord.ask(thread, "!keep haiku", f"kept {HAIKU}")
    assert (repository / "cart.py").read_text() == f"{HAIKU}\n"


async def test_a_bad_list_of_models_runs_nothing(bot, discord, kiro):
    await bot.start(models={"restrict": {SONNET: []}})
    await discord.until_offered(GENERAL, "opus")
    refusals = {
        "opus hello": "second",
        "opus,haiku": "prompt",
        "opus,nothing hello": "not supported",
        "opus,sonnet hello": "not allowed",
        f"opus,{OPUS} hello": "named twice",
        "a,b,c,d,e hello": "two to four",
    }
    channels = set(discord.channels)
    for typed, refusal in refusals.items():
        await discord.ask(GENERAL, f"!compare {typed}", refusal)
    assert (kiro.prompts(), set(discord.channels)) == ([], channels)


async def test_a_thread_that_cannot_be_opened_costs_only_its_model(bot, discord, repository):
    await bot.start()
    thread = await discord.converse()
    discord.faults.append(Fault(r"POST /channels/\d+/threads", 403, code=50013))
    await discord.ask(thread, "!compare opus,haiku hello", READY)
    assert [each for each in discord.buttons_in(thread) if "Keep" in each] == [f"Keep {HAIKU}"]


async def test_an_old_one_loses_its_buttons_and_worktrees_but_can_be_kept(bot, discord, repository):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, f"!compare opus,haiku {EDIT}", READY)
    with closing(sqlite3.connect(bot.state / FILE_NAME)) as store:
        await until(
            lambda: store.execute("SELECT phase FROM comparisons").fetchall() == [("ready",)]
        )
        await bot.stop()
        with store:
            store.execute("UPDATE comparisons SET started_at = started_at - 15 * 86400")
    await bot.start(state={"worktree_days": 1e-9})
    await discord.see(thread, "Comparing 2 models · closed")
    await until(lambda: worktrees_of(repository) == 0)
    await discord.ask(thread, "!keep haiku", f"kept {HAIKU}")
    assert (repository / "cart.py").read_text() == f"{HAIKU}\n"


async def test_outside_a_repository_nothing_is_compared(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!compare opus,haiku go", "cannot compare.*no git repository")
    assert len(kiro.prompts()) == 1


async def test_all_models_start_from_one_snapshot(bot, discord, kiro, repository):
    await bot.start(pool={"max_sessions": 1})
    thread = await discord.converse("[[sh echo early > draft]]")
    discord.faults.append(Fault(r"POST /channels/\d+/threads", 502))
    await discord.say(thread, "!compare opus,haiku [[sh cat draft]]")
    await until(lambda: not discord.faults or not discord.faults[0].times)
    (repository / "draft").write_text("late\n")
    await discord.see(thread, READY)
    assert summary_in(discord, thread).count("> early") == 2


async def test_an_answer_alone_can_be_kept_and_another_after_an_undo(bot, discord, repository):
    await bot.start()
    thread = await discord.converse("[[sh echo wanted > notes.txt]]")
    await discord.ask(thread, "!compare opus,haiku why?", READY)
    for _twice in range(2):
        await discord.ask(thread, "!keep opus", f"kept {OPUS}")
    await discord.ask(thread, "!undo", f"undone by user22: the keep of {OPUS}")
    await discord.ask(thread, "!keep haiku", f"kept {HAIKU}")
    assert (repository / "notes.txt").read_text() == "wanted\n"


async def test_the_demo_compares_in_the_console(command):
    typed = "!compare opus,haiku fix it\n!keep haiku\n"
    done = await command.complete("console", "--demo", typed=typed, discord=None, agent=None)
    results, _, summary = done.stdout.partition("Comparing 2 models")
    assert all(f"demo-{each} would answer" in results for each in ("opus", "haiku"))
    assert re.search("demo-opus.*demo-haiku.*kept demo-haiku", summary, re.DOTALL)
