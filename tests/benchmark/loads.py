"""What heavy work in one thread, or a long history, costs everybody else."""

import asyncio
import os
import random
import sqlite3
import statistics
import time
from contextlib import closing
from datetime import UTC, datetime
from io import BytesIO

from PIL import Image

from benchmark.rig import MIB, Row, grow, interleaved, milliseconds, subject
from kirocord.store.database import FILE_NAME
from standins.discord.payloads import GENERAL, MEMBER
from standins.discord.people import COMMAND
from standins.frames import request
from standins.kiro import HAIKU, OPUS, SONNET
from standins.repository import make_repository
from standins.waiting import until

DAY = 24 * 3600
PARAGRAPH = (
    "#### Step\n\nSome **words** about [the cart](src/cart.py), and `code`.\n\n"
    "| file | lines |\n|---|--:|\n| a.py | 12 |\n| b.py | 7 |\n\n```py\ntotal = 1\n```\n\n"
)


def _noisy_png(size):
    side = int((size / 3) ** 0.5)
    picture = Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side * side))
    picture.save(output := BytesIO(), "PNG")
    return output.getvalue()


def _approval_of_a_long_diff(lines):
    def text(version):
        return "".join(f"package{n} = {version}\nsource = registry\n" for n in range(lines // 2))

    diff = {"type": "diff", "path": "a.lock", "oldText": text(1), "newText": text(2)}
    tool = {"toolCallId": "call", "title": "Edit", "kind": "edit", "content": [diff]}
    option = {"optionId": "yes", "name": "Yes", "kind": "allow_once"}
    return request("session/request_permission", toolCall=tool, options=[option])


async def busy_neighbour():
    image = _noisy_png(8 * MIB)

    async def heavy_turn(ours, thread):
        approval = ours.kiro.play(_approval_of_a_long_diff(6000))
        answer = ours.kiro.script(PARAGRAPH * (10**6 // len(PARAGRAPH)))
        files = [ours.discord.attach("a.png", image, "image/png")]
        turn = ours.turn(thread, f"{approval} {answer}", attachments=files)
        await asyncio.gather(turn, ours.discord.click(thread, "Yes"))
        assert "image" in [each["type"] for each in ours.kiro.last_prompt()["params"]["prompt"]]

    async def sample():
        """In a new process, so that it pays for what is imported at first use."""
        async with subject() as ours:
            await ours.start()
            thread = await ours.discord.converse()
            await ours.settle()

            def autocomplete(_):
                return ours.answer_time(GENERAL, "op", is_typing=True)

            (quiet,) = await interleaved(100, autocomplete)
            work, slowest = asyncio.create_task(heavy_turn(ours, thread)), 0
            while not work.done():
                slowest = max(slowest, *await interleaved(1, autocomplete))
            await work
            await ours.settle()
            return slowest, quiet

    slowest, quiet = map(statistics.median, zip(*[await sample() for _ in range(5)], strict=True))
    measure = "The slowest autocomplete beside a heavy turn, against the quiet median"
    return [Row(measure, slowest / quiet, "×", milliseconds(slowest, quiet), 15, "5×")]


async def busy_checks():
    cores = len(os.sched_getaffinity(0))
    async with subject() as ours:
        make_repository(ours.work)
        marks = ours.kiro.folder
        spin = f"touch {marks}/spinning$$; while :; do :; done"
        await ours.start(projects={"default": {"check": spin}}, pool={"max_sessions": cores + 2})
        threads = [await ours.discord.converse() for _ in range(cores)]
        await ours.settle()

        def autocomplete(_):
            return ours.answer_time(GENERAL, "op", is_typing=True)

        (quiet,) = await interleaved(300, autocomplete)
        for thread in threads:
            await ours.turn(thread, "[[sh touch made]]", ending="1 file changed")
        await until(lambda: len(list(marks.glob("spinning*"))) == cores)
        await ours.settle()
        (busy,) = await interleaved(300, autocomplete)
        await ours.stop()
    measure = "Autocomplete while checks use every core, against the quiet median"
    return [Row(measure, busy / quiet, "×", milliseconds(busy, quiet), 2, "1.1×")]


async def disk():
    def used():
        blocks = (each.lstat().st_blocks for each in data.rglob("*"))
        return sum(blocks) * 512 / MIB

    async with subject() as ours:
        grow(ours.work, 1000)
        data = ours.folder / ".local/share/kirocord-work"
        await ours.start(pool={"spare_sessions": 0})
        for number in range(100):
            thread = await ours.discord.mention(f"[[sh echo {number} >> cart.py]]")
            await ours.discord.see(thread, "1 file changed")
        await ours.stop()
        peak, long_ago = used(), time.time() - 15 * DAY
        for each in (*data.glob("worktrees/*/*.used"), *data.glob("checkpoints/*/*/holds/*/*")):
            os.utime(each, (long_ago, long_ago))
        await ours.start()
        await until(lambda: not any(data.glob("worktrees/*/*/.git")), seconds=600)
        await ours.settle()
        await ours.stop()
        left = used()
    measure = "Disk after 100 threads with unsaved work have expired, of their peak"
    return [Row(measure, left / peak * 100, "%", f"{left:.1f} MiB of {peak:.0f} MiB", 5, "1%")]


def _add_turns(store, threads, first_day, days):
    """Ten in each thread, copied from the one real turn and spread over so many past days."""

    def copy(table, **values):
        known = [row[1] for row in store.execute(f"PRAGMA table_info({table})")]
        columns = ", ".join(f":{name}" if name in values else name for name in known)
        store.execute(f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE rowid = 1", values)

    for number, thread in enumerate(threads):
        at = time.time() - (first_day + days * number / len(threads)) * DAY
        model, day = (OPUS, SONNET, HAIKU)[number % 3], datetime.fromtimestamp(at, UTC).date()
        copy("conversations", conversation=thread, active_at=at)
        for turn in range(10):
            place = {"number": None, "id": f"{thread}.{turn}", "conversation": thread}
            copy("turns", **place, model=model, started_at=at)
        store.execute(
            "INSERT OR IGNORE INTO ledger (day, person, model, name, credits, unmetered_turns) "
            "VALUES (?, ?, ?, 'somebody', 4.2, 0)",
            (day.isoformat(), str(number % 7), model),
        )


async def long_history():
    async def prepare(measured, old):
        await measured.start()
        await measured.discord.converse()
        await measured.stop()
        threads = await measured.archived_threads((10_000 + old) // 10)
        with closing(sqlite3.connect(measured.state / FILE_NAME)) as store, store:
            _add_turns(store, threads[1000:], first_day=40, days=270)
            _add_turns(store, threads[:1000], first_day=0, days=29)
        await measured.start()
        await measured.settle()

    def asks(measured, command, words):
        async def sample(_):
            discord, data = measured.discord, measured.discord.command_data(command, {})
            sent = await discord.interact(COMMAND, data, GENERAL, MEMBER)
            # The first answer may only be a deferral.
            written_at = await until(lambda: measured.written(words, GENERAL, sent.sent_at))
            return written_at - sent.sent_at

        return sample

    rows = []
    async with subject() as young, subject() as aged:
        await prepare(young, 0)
        await prepare(aged, 90_000)
        for command, words in {"scores": OPUS, "usage": OPUS, "threads": "idle"}.items():
            slow, quick = await interleaved(31, *(asks(e, command, words) for e in (aged, young)))
            measure = f"`{command}`, with 90,000 old turns added to 10,000"
            rows.append(Row(measure, slow / quick, "×", milliseconds(slow, quick), 2, "flat"))
    return rows


MEASURES = [busy_neighbour, busy_checks, long_history, disk]
