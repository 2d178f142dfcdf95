"""Reads lines from the terminal, and hands them to `chat` as an owner's messages."""

import asyncio
import os
import signal
import sys
import threading
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress

from rich.console import Console

from kirocord.chat.hub import Hub
from kirocord.chat.router import Line, Router
from kirocord.concurrency import Tasks, first_of
from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord.transports.console.screen import Screen

_TRANSPORT = "console"
_PLACE = Place(_TRANSPORT, _TRANSPORT, _TRANSPORT)
_PERSON = Person(_TRANSPORT, os.environ.get("USER", "you"), is_owner=True)


async def converse(hub: Hub, prefix: str, secrets: Secrets) -> None:
    screen, tasks = Screen(Console(), prefix, secrets), Tasks()
    router = Router(hub, screen, tasks)
    hub.attach(_TRANSPORT, screen)

    def interrupt() -> None:
        if hub.is_running(_PLACE):
            tasks.spawn(_take(router, f"{prefix}cancel"))
        else:
            hub.stop_requested.set()

    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupt)
    try:
        await first_of(_read(hub, router, screen), hub.stop_requested.wait())
    finally:
        screen.hide_progress()
        await tasks.close()


async def _read(hub: Hub, router: Router, screen: Screen) -> None:
    screen.show_progress("starting the agent")
    await hub.until_ready()
    screen.show_prompt()
    async for line in _lines():
        if line.strip():
            await _take(router, line)
            await first_of(hub.until_idle(_PLACE), screen.is_asking.wait())
        screen.show_prompt()
    # Nobody is left to answer a question.
    await hub.cancel(_PLACE, _PERSON, drop_queue=True)
    await hub.until_idle(_PLACE)


async def _take(router: Router, text: str) -> None:
    if route := router.route(_PLACE, Line(text)):
        await (await router.take(_PLACE, Message(uuid.uuid4().hex, _PERSON, text), route))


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
