"""How long people wait for an answer."""

import asyncio
import subprocess
import time

from benchmark.distance import DELAY_SECONDS, far_away
from benchmark.rig import Row, grow, interleaved, milliseconds, subject, timed
from standins.kiro import HAIKU, OPUS, SONNET
from standins.repository import git, make_repository, shell
from standins.team import Team, script
from standins.waiting import until

STARTUP_SECONDS = 2


def _share_of_startup(measure, seconds, must, goal):
    share = seconds / STARTUP_SECONDS * 100
    return [
        Row(f"{measure}, of a 2 s start-up", share, "%", f"{seconds * 1000:.0f} ms", must, goal)
    ]


async def _first_text_in_new_threads(ours):
    ours.kiro.set(startup_seconds=STARTUP_SECONDS)
    await ours.start(pool={"max_sessions": 20})

    async def sample(number):
        await until(lambda: len(ours.kiro.journal("session/new")) > number)
        await ours.settle()
        start = time.monotonic()
        return ours.written("answer 1", await ours.discord.converse()) - start

    (median,) = await interleaved(11, sample)
    return median


async def first_text():
    async with subject() as ours:
        median = await _first_text_in_new_threads(ours)
    return _share_of_startup("First text in a new thread", median, 5, "1%")


async def new_worktree():
    async with subject() as ours:
        make_repository(ours.work)
        median = await _first_text_in_new_threads(ours)
    return _share_of_startup("First text in a new worktree", median, 10, "3%")


async def large_repository():
    async with subject() as ours:
        grow(ours.work, 5000)
        Team(ours.work, ours.folder)
        slow = script(ours.folder / "slow-upload-pack", 'sleep 3; exec git upload-pack "$@"')
        git(ours.work, "config", "remote.origin.uploadpack", slow)
        ours.configure(projects={"default": {"fetch_seconds": 1}})
        median = await _first_text_in_new_threads(ours)
    measure = "First text with 5,000 files and a remote that takes 3 s"
    return _share_of_startup(measure, median, 10, "2%")


async def ship():
    by_hand = (
        "git add -A && git commit -qm Change && git fetch -q && "
        "git merge -q --no-edit origin/main && git push -q origin HEAD:refs/heads/by-hand"
    )
    async with subject() as ours:
        grow(ours.work, 20_000)
        team = Team(ours.work, ours.folder)
        git(ours.folder, "clone", "-q", team.origin, desk := ours.folder / "desk")
        await ours.start()
        thread = await ours.discord.converse()

        async def by_the_bot(number):
            await ours.turn(thread, f"[[sh echo {number} >> cart.py]]", ending="1 file changed")
            team.push(f"theirs{number}.txt")
            await ours.settle()
            start = time.monotonic()
            await ours.turn(thread, "!ship", ending="shipped")
            return ours.written("shipped", thread, since=start) - start

        async def by_a_person(number):
            (desk / "cart.py").write_text(f"total = {number}\n")
            await ours.settle()
            return await timed(asyncio.to_thread(shell, desk, by_hand))

        mine, base = await interleaved(7, by_the_bot, by_a_person)
    measure = "`ship` among 20,000 files, against commit, fetch, merge and push by hand"
    return [Row(measure, mine / base, "×", milliseconds(mine, base), 4, "1.5×")]


async def stopped_thread():
    async with subject() as ours:
        await ours.start()
        threads = [await ours.discord.converse() for _ in range(7)]
        await ours.stop()
        ours.kiro.set(startup_seconds=STARTUP_SECONDS)
        await ours.start()
        await ours.settle()

        async def sample(number):
            await ours.discord.start_typing(threads[number])
            await asyncio.sleep(3)
            start = time.monotonic()
            await ours.turn(threads[number], "again")
            return ours.written("answer 2", threads[number]) - start

        (median,) = await interleaved(len(threads), sample)
    return _share_of_startup("First text in a stopped thread after 3 s of typing", median, 10, "1%")


async def distant_discord():
    async with subject() as ours, far_away(ours):
        median = await _first_text_in_new_threads(ours)
    # The mention comes in, a thread is opened and confirmed, and the text goes out.
    least = 4 * DELAY_SECONDS
    measure = "First text with 50 ms each way and TLS, against the trips that it needs"
    return [Row(measure, median / least, "×", milliseconds(median, least), 1.5, "1.1×")]


async def checkpoints():
    async with subject() as ours:
        grow(ours.work, 50_000)
        await ours.start()
        thread = await ours.discord.converse()

        async def turn(number):
            await ours.settle()
            start, change = time.monotonic(), f"[[sh echo {number} >> cart.py]]"
            await ours.turn(thread, change, ending="1 file changed")
            return ours.written("1 file changed", thread, since=start) - start

        async def status(_):
            await ours.settle()
            asking = ["git", "-C", ours.work, "status", "--porcelain"]
            return await timed(asyncio.to_thread(subprocess.check_output, asking))

        mine, base = await interleaved(11, turn, status)
    measure = "A turn that changes one file among 50,000, against `git status`"
    return [Row(measure, mine / base, "×", milliseconds(mine, base), 5, "3×")]


async def comparison():
    async with subject() as ours:
        make_repository(ours.work)
        ours.kiro.set(startup_seconds=STARTUP_SECONDS)
        await ours.start(pool={"max_sessions": 40, "spare_sessions": 0})
        await until(lambda: ours.kiro.journal("session/new"))
        discord, thread = ours.discord, None

        async def one(_):
            nonlocal thread
            await ours.settle()
            start = time.monotonic()
            thread = await discord.converse()
            return ours.written("credits", thread) - start

        async def four(_):
            def answered():
                forks = discord.written_at.keys() - before
                ends = [at for fork in forks if (at := ours.written("credits", fork))]
                return len(ends) == 4 and max(ends)

            await ours.settle()
            start, before = time.monotonic(), set(discord.written_at)
            await discord.say(thread, f"!compare auto,{OPUS},{SONNET},{HAIKU} hello")
            return await until(answered, lambda: discord.text_in(thread)) - start

        base, mine = await interleaved(5, one, four)
    measure = "A comparison of four models, against one turn with a cold agent"
    return [Row(measure, mine / base, "×", milliseconds(mine, base), 1.5, "1.1×")]


MEASURES = [
    first_text,
    new_worktree,
    large_repository,
    stopped_thread,
    distant_discord,
    checkpoints,
    comparison,
    ship,
]
