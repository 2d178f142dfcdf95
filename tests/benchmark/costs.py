"""What commands, threads and streaming cost, in time and in memory."""

import asyncio
import sqlite3
from contextlib import closing

from benchmark.rig import Row, interleaved, milliseconds, subject, timed
from kirocord.store.database import FILE_NAME
from standins.discord.payloads import GENERAL
from standins.kiro import CATALOG, model

TYPED = ("", "m", "model-4", "483", "opus", "no such model")


async def autocomplete():
    async with subject() as ours, subject() as bare:
        many = (model(f"vendor/model-{n}", description="long " * 60) for n in range(494))
        ours.kiro.set(catalog=[*CATALOG, *many])
        await asyncio.gather(ours.start(), bare.start_bare())
        thread = await ours.discord.mention("[[sleep 600]]")
        await ours.kiro.prompted()
        await ours.settle()
        mine, base = await interleaved(
            600,
            lambda n: ours.answer_time(thread, TYPED[n % len(TYPED)], is_typing=True),
            lambda n: bare.answer_time(GENERAL, TYPED[n % len(TYPED)], is_typing=True),
        )
    measure = "Autocomplete, 500 models and a turn running"
    return [Row(measure, mine / base, "×", milliseconds(mine, base), 1.5, "1.2×")]


async def listing():
    async with subject() as ours, subject() as bare:
        ours.kiro.set(catalog=[*CATALOG, *(model(f"vendor/model-{n}") for n in range(12))])
        await asyncio.gather(ours.start(), bare.start_bare())
        thread = await ours.discord.converse()
        await ours.settle()
        mine, base = await interleaved(
            300, lambda _: ours.answer_time(thread), lambda _: bare.answer_time(GENERAL)
        )
    return [Row("`/model` listing, 16 models", mine / base, "×", milliseconds(mine, base), 5, "2×")]


async def idle_memory():
    async with subject() as ours, subject() as bare:
        await asyncio.gather(ours.start(), bare.start_bare())
        await asyncio.gather(ours.settle(), bare.settle())
        mine, base = ours.memory(), bare.memory()
    sizes = f"{mine:.1f} MiB against {base:.1f} MiB"
    return [Row("Idle memory", mine / base, "×", sizes, 1.5, "1.25×")]


async def live_threads():
    async def fill(measured, count):
        threads = [await measured.discord.converse() for _ in range(count)]
        await measured.settle()
        return threads

    def switches(measured, threads):
        return lambda n: measured.answer_time(threads[n % 10], ("opus", "haiku")[n // 10 % 2])

    async with subject() as few, subject() as many:
        await asyncio.gather(*(each.start(pool={"max_sessions": 101}) for each in (few, many)))
        ten, hundred = await fill(few, 10), await fill(many, 10)
        before = many.memory()
        await fill(many, 90)
        growth = many.memory() - before
        crowded, calm = await interleaved(200, switches(many, hundred), switches(few, ten))
    return [
        Row(
            "A switch's reply, 100 live threads to 10",
            crowded / calm,
            "×",
            milliseconds(crowded, calm),
            1.5,
            "flat",
        ),
        Row(
            "Memory for each further live thread",
            growth / 90,
            " MiB",
            f"{growth:.1f} MiB for 90",
            0.25,
            "0.1 MiB",
        ),
    ]


async def stored_conversations():
    async def prepare(measured, count):
        await measured.start()
        await measured.discord.converse()
        await measured.stop()
        copy = (
            "INSERT INTO conversations SELECT transport, ?, channel, preferences, record, 0 "
            "FROM conversations WHERE rowid = 1"
        )
        threads = await measured.archived_threads(count - 1)
        with closing(sqlite3.connect(measured.state / FILE_NAME)) as store, store:
            store.executemany(copy, zip(threads))

    def starts(measured):
        async def sample(_):
            seconds = await timed(measured.start())
            await measured.settle()
            memory[measured] = measured.memory()
            await measured.stop()
            return seconds

        return sample

    memory = {}
    async with subject() as few, subject() as many:
        await prepare(few, 1000)
        await prepare(many, 10_000)
        # One start differs from the next by more than the margin that is to be shown.
        slow, quick = await interleaved(25, starts(many), starts(few))
    sizes = f"{memory[many]:.1f} MiB against {memory[few]:.1f} MiB"
    return [
        Row(
            "Start-up, 10,000 stored conversations to 1,000",
            slow / quick,
            "×",
            f"{slow:.2f} s against {quick:.2f} s",
            1.2,
            "flat",
        ),
        Row(
            "Idle memory, 10,000 stored conversations to 1,000",
            memory[many] / memory[few],
            "×",
            sizes,
            1.2,
            "flat",
        ),
    ]


async def streaming():
    async with subject() as ours:
        ours.kiro.set(chunk_seconds=0.01)
        await ours.start()
        thread = await ours.discord.converse()

        def streams(lines):
            script = ours.kiro.script("".join(f"line {n:4} {'word ' * 8}\n" for n in range(lines)))

            async def sample(_):
                before = ours.cpu()
                await ours.turn(thread, script)
                return ours.cpu() - before

            return sample

        await ours.settle()
        long, short = await interleaved(5, streams(320), streams(32), pause=0.2)
    measure = "CPU time to stream 16,000 characters to 1,600"
    return [Row(measure, long / short, "×", milliseconds(long, short), 12, "10×")]


MEASURES = [autocomplete, listing, idle_memory, live_threads, stored_conversations, streaming]
