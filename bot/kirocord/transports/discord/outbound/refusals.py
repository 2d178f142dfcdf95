"""What is posted in place of a message that Discord refuses."""

import logging
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

import hikari

from kirocord.markup import plain
from kirocord.transports import pages
from kirocord.transports.discord.outbound.layout import MESSAGE_LIMIT, Post
from kirocord.transports.discord.pacer import is_passing
from kirocord.transports.discord.remedies import (
    BLOCKED_BY_AUTOMOD,
    MISSING_ACCESS,
    MISSING_PERMISSIONS,
    reason_for,
)

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

TO_POST = "Send Messages or Send Messages in Threads"

_LINK = re.compile(r"https?://[^\s<>)`]+")
_HARMFUL_LINK = 240000
# A channel that is hidden or locked, and a message that is archived, too old or somebody else's.
_NOT_ABOUT_CONTENT = (MISSING_ACCESS, 160005, 50083, 30046, 50005)


class UploadsRefusedError(Exception):
    """Discord takes no files here. The text says why."""


async def send_what_is_taken(post: Post, send: Callable[[Post], Awaitable[_T]]) -> _T:
    """Send a post, or else as much of it as Discord takes, with a line on what is missing."""
    try:
        return await send(post)
    except hikari.ClientHTTPResponseError as error:
        if not _is_about_content(error, post):
            raise
        _log.warning("Discord refused a message, and gets less of it: %s", error.message)
        if post.files and error.code not in (_HARMFUL_LINK, *BLOCKED_BY_AUTOMOD):
            raise UploadsRefusedError(plain(reason_for(error, "Attach Files"), 80)) from error
        *better, last = _substitutes(post, error)
    for substitute in better:
        try:
            return await send(substitute)
        except hikari.ClientHTTPResponseError as error:
            if not _is_about_content(error, substitute):
                raise
    return await send(last)


def _is_about_content(error: hikari.ClientHTTPResponseError, post: Post) -> bool:
    if is_passing(error) or isinstance(error, hikari.NotFoundError):
        return False
    if error.code == MISSING_PERMISSIONS:
        return bool(post.files)
    return error.code not in _NOT_ABOUT_CONTENT


def _substitutes(post: Post, error: hikari.ClientHTTPResponseError) -> Iterator[Post]:
    """From the one that loses least. All keep the buttons, for the agent may wait on them."""
    if error.code == _HARMFUL_LINK:
        text = _LINK.sub("[link]", post.text)
        text += "\n-# ⚠️ The links here could not be posted: Discord blocks one as harmful."
        if pages.length(text) <= MESSAGE_LIMIT:
            yield replace(post, text=text)
    notice = f"⚠️ This part could not be posted: {plain(reason_for(error, TO_POST), 200)}."
    small_print = takewhile(lambda line: line.startswith("-# "), reversed(post.text.splitlines()))
    yield replace(post, text="\n".join([notice, *reversed(list(small_print))])[:MESSAGE_LIMIT])
    yield replace(post, text=notice, files=())
