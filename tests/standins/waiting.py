"""Tests wait for conditions, never for time."""

import asyncio
import re
import socket
import time

import ephemeral_port_reserve


async def until(look, what="the condition never held", seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, what() if callable(what) else what
        await asyncio.sleep(0.005)
    return found


def plain(text):
    """Without Markdown's emphasis, code and escape marks."""
    return re.sub(r"[`*\\]", "", text)


def free_port():
    """A port that was merely closed could go to another test before its server has started."""
    return ephemeral_port_reserve.reserve("127.0.0.1")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
