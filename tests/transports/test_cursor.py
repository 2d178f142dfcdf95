import asyncio
import time

import pytest

from kirocord.concurrency import Tasks
from kirocord.masking import Secrets
from kirocord.store.store import open_store
from kirocord.transports.cursor import Cursor

HOUR = 3600


@pytest.fixture
async def stream():
    """Opens a stream that was last read an hour ago, again and again."""
    async with open_store(None, Secrets(), 14) as store:
        await store.events.save("stream", time.time() - HOUR, {}, 0)
        tasks = Tasks()

        async def reopen():
            await tasks.wait(10)
            cursor = Cursor(store.events, "stream", tasks)
            await cursor.load()
            return cursor

        yield reopen
        await tasks.wait(10)


def handle(cursor, event_id):
    assert cursor.claim(event_id, time.time())
    cursor.done(event_id)


async def test_a_handled_event_is_a_repeat_after_a_restart_and_an_unfinished_one_is_not(stream):
    cursor = await stream()
    cursor.claim("unfinished", time.time())
    handle(cursor, "handled")
    assert not cursor.claim("unfinished", time.time())
    again = await stream()
    assert not again.claim("handled", time.time())
    assert again.claim("unfinished", time.time())


async def test_the_cursor_stands_still_until_the_gap_is_read(stream):
    cursor = await stream()
    handle(cursor, "live")
    assert (await stream()).position < time.time() - HOUR
    cursor.caught_up()
    handle(cursor, "later")
    assert (await stream()).position > time.time() - HOUR / 10


async def test_the_cursor_never_passes_an_event_in_hand(stream):
    cursor = await stream()
    cursor.caught_up()
    cursor.claim("slow", sent_at := time.time() - HOUR / 2)
    handle(cursor, "quick")
    assert (await stream()).position < sent_at


async def test_what_is_passed_over_is_stored_only_with_a_later_write(stream):
    cursor = await stream()
    cursor.claim("ignored", time.time())
    cursor.pass_over("ignored")
    assert not cursor.claim("ignored", time.time())
    assert (await stream()).claim("ignored", time.time())
    cursor.flush()
    again = await stream()
    assert not again.claim("ignored", time.time())
    assert again.claim("ignored", time.time(), has_changed=True)
    again.done("ignored")
    assert not (await stream()).claim("ignored", time.time(), has_changed=True)


async def test_what_is_passed_over_during_a_write_brings_no_second_one(stream):
    cursor = await stream()
    handle(cursor, "handled")
    await asyncio.sleep(0)
    cursor.claim("ignored", time.time())
    cursor.pass_over("ignored")
    again = await stream()
    assert not again.claim("handled", time.time())
    assert again.claim("ignored", time.time())
