import time

import pytest

from kirocord.chat.progress import Progress
from kirocord.concurrency import Tasks
from kirocord.store.store import open_store

HOUR = 3600


@pytest.fixture
async def stream():
    """Opens a stream that was last read an hour ago, again and again."""
    async with open_store(None) as store:
        await store.events.save("stream", time.time() - HOUR, {}, 0)
        tasks = Tasks()

        async def reopen():
            await tasks.wait(10)
            progress = Progress(store.events, "stream", tasks)
            await progress.load()
            return progress

        yield reopen
        await tasks.wait(10)


def handle(progress, event_id):
    assert progress.claim(event_id, time.time())
    progress.done(event_id)


async def test_a_handled_event_is_a_repeat_after_a_restart_and_an_unfinished_one_is_not(stream):
    progress = await stream()
    progress.claim("unfinished", time.time())
    handle(progress, "handled")
    assert not progress.claim("unfinished", time.time())
    again = await stream()
    assert not again.claim("handled", time.time())
    assert again.claim("unfinished", time.time())


async def test_the_cursor_stands_still_until_the_gap_is_read(stream):
    progress = await stream()
    handle(progress, "live")
    assert (await stream()).cursor < time.time() - HOUR
    progress.caught_up()
    handle(progress, "later")
    assert (await stream()).cursor > time.time() - HOUR / 10


async def test_the_cursor_never_passes_an_event_in_hand(stream):
    progress = await stream()
    progress.caught_up()
    progress.claim("slow", sent_at := time.time() - HOUR / 2)
    handle(progress, "quick")
    assert (await stream()).cursor < sent_at
