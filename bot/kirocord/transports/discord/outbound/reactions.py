"""Keeps one reaction of the bot's on each message, which says how far that message has come."""

import logging
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import hikari

from kirocord.chat.ports import Mark
from kirocord.concurrency import Lanes, Tasks
from kirocord.transports.discord.directory import keep_latest
from kirocord.transports.discord.pacer import A_DAY, Pacer, Priority

_log = logging.getLogger(__name__)

EMOJI = {
    Mark.QUEUED: "⏳",
    Mark.RUNNING: "👀",
    Mark.DONE: "✅",
    Mark.FAILED: "❌",
    Mark.DROPPED: "🚫",
}


class DiscordReactions:
    """Shows each message's mark. One that is outdated before it is sent is skipped."""

    def __init__(self, rest: hikari.api.RESTClient, pacer: Pacer, tasks: Tasks) -> None:
        self._rest = rest
        self._pacer = pacer
        self._lanes = Lanes(tasks)
        self._wanted: dict[int, Mark] = {}
        self._shown: dict[int, list[Mark]] = {}

    def note_new(self, message: int) -> None:
        """Note that a message has no mark yet. Any other may have one from an earlier run."""
        keep_latest(self._shown, message, [])

    def mark(self, channel: int, message: int, mark: Mark) -> None:
        """Show a mark soon, in place of the earlier one."""
        self._wanted[message] = mark
        self._lanes.run(channel, partial(self._show, channel, message))

    async def _show(self, channel: int, message: int) -> None:
        async def send(react: Callable[..., Coroutine[Any, Any, None]], mark: Mark) -> None:
            request = partial(react, channel, message, EMOJI[mark])
            await self._pacer.send(request, Priority.DECORATION, retry_seconds=A_DAY)

        if not (wanted := self._wanted.pop(message, None)):
            return
        shown = self._shown.pop(message, list(Mark))
        try:
            if shown != [wanted]:
                await send(self._rest.add_reaction, wanted)
            for outdated in (each for each in shown if each is not wanted):
                await send(self._rest.delete_my_reaction, outdated)
        except hikari.HTTPError as error:
            level = logging.DEBUG if isinstance(error, hikari.NotFoundError) else logging.WARNING
            _log.log(level, "A reaction in channel %d failed: %s", channel, error)
        else:
            keep_latest(self._shown, message, [wanted])
