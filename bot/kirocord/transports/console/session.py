"""Hands lines from standard input to `chat`, as an owner's messages."""

import asyncio
import os
import signal
import sys
import threading
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress

from kirocord.chat.hub import Hub
from kirocord.chat.router import Line, Router
from kirocord.chat.table import CommandTable
from kirocord.concurrency import Tasks, first_of
from kirocord.entities import Message, Person
from kirocord.transports.console.screen import TRANSPORT, Screen

PERSON = Person(TRANSPORT, os.environ.get("USER", "you"), is_owner=True)


class ConsoleSession:
    """One conversation, read from a pipe. Each line waits for the reply to the one before."""

    def __init__(self, hub: Hub, table: CommandTable, screen: Screen, tasks: Tasks) -> None:
        self._hub = hub
        self._screen = screen
        self._tasks = tasks
        self._router = Router(hub, table, screen, tasks)

    async def run(self) -> None:
        """Converse until the input ends, and leave no process or clean worktree behind."""
        hub = self._hub
        screen = self._screen
        hub.attach(TRANSPORT, screen)
        await hub.start(TRANSPORT)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self.interrupt)
        try:
            await first_of(self.read(), hub.stop_requested.wait())
        finally:
            await self._tasks.close()
            await asyncio.gather(*map(hub.delete, [screen.place, *screen.side_titles]))

    async def read(self) -> None:
        """Take the lines, until there are no more."""
        hub = self._hub
        screen = self._screen
        await hub.until_ready()
        async for line in _lines():
            if line.strip():
                await (await self.take(line))
                await first_of(hub.until_idle(screen.place), screen.is_asking.wait())
        # Nobody is left to answer a question.
        await hub.cancel(screen.place, drop_queue=True)
        await hub.until_idle(screen.place)

    async def take(self, text: str) -> asyncio.Future[None]:
        """Start on a line. The task ends with its reply, or once it is queued for the agent."""
        place = self._screen.place
        route = self._router.route(place, Line(text))
        assert route, "a direct message always has one"
        return await self._router.take(place, Message(uuid.uuid4().hex, PERSON, text), route)

    def interrupt(self) -> None:
        """Cancel the turn, or with none, quit."""
        if self._hub.is_running(self._screen.place):
            self._tasks.spawn(self.take(f"{self._screen.prefix}cancel"))
        else:
            self._hub.stop_requested.set()


async def _lines() -> AsyncIterator[str]:
    """On a daemon thread: a read from a terminal can't be cancelled, and a file can't be polled."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str] = asyncio.Queue()

    def pump() -> None:
        # Not sys.stdin, whose lock the interpreter wants at exit.
        source = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        with source, suppress(RuntimeError):
            for line in source:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, "")

    threading.Thread(target=pump, daemon=True).start()
    while line := await lines.get():
        yield line
