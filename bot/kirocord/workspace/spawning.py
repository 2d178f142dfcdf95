"""Starts a process, confined if need be, without a fork of the whole bot.

Landlock confines a thread and all that it starts. So a new thread confines itself, starts the
process and ends, which takes a third of the time of a fork and doesn't hold up the event loop.
While that thread lives, the process could trace it, and so read the bot's memory. Therefore the
process begins as a shell that waits at a gate, which opens only when the thread is gone.
"""

import asyncio
import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from kirocord.concurrency import in_a_new_thread

_GATE = 'read -r _ <"$0" && exec "$@"'
_THREAD_POLL_SECONDS = 0.0001


class Process:
    """A process that waits at its gate, until `open_gate` lets the program run."""

    def __init__(self, popen: subprocess.Popen[bytes], gate: IO[bytes]) -> None:
        self.pid = popen.pid
        self._gate = gate
        self._ending = in_a_new_thread(popen.wait)

    @property
    def has_ended(self) -> bool:
        return self._ending.done()

    def open_gate(self) -> None:
        """Let the program run."""
        with self._gate:
            self._gate.write(b"\n")

    async def wait(self) -> int:
        """Wait for the exit status."""
        return await asyncio.shield(self._ending)


async def spawn(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    streams: tuple[IO[bytes], IO[bytes], IO[bytes]],
    confine: Callable[[], None] | None,
) -> Process:
    """Start a command in a session of its own, with these three standard streams."""
    inner, outer = os.pipe()
    gate = os.fdopen(outer, "wb", buffering=0)
    thread_ids = []

    def start() -> subprocess.Popen[bytes]:
        thread_ids.append(threading.get_native_id())
        if confine:
            confine()
        return subprocess.Popen(  # noqa: S603 - the words are arguments, and no shell reads them
            ("/bin/sh", "-c", _GATE, f"/dev/fd/{inner}", *command),
            cwd=folder,
            env=environment,
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            pass_fds=(inner,),
            start_new_session=True,
        )

    def start_and_see_the_thread_gone() -> subprocess.Popen[bytes]:
        with ThreadPoolExecutor(1) as thread:
            starting = thread.submit(start)
        # Python is done with a thread a moment before the system is.
        while Path(f"/proc/self/task/{thread_ids[0]}").exists():
            time.sleep(_THREAD_POLL_SECONDS)
        return starting.result()

    starting = in_a_new_thread(start_and_see_the_thread_gone)
    try:
        return Process(await asyncio.shield(starting), gate)
    except BaseException:
        # At a closed gate, the shell ends by itself. Its streams must stay open until it starts.
        gate.close()
        await asyncio.wait([starting])
        if not starting.exception():
            in_a_new_thread(starting.result().wait)
        raise
    finally:
        os.close(inner)
