"""What `chat` asks of a chat transport."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Protocol

from kirocord.chat.outcomes import Listing
from kirocord.entities import Attachment, Message, Person, Place, Quote
from kirocord_acp.events import Image, PermissionOption, PermissionRequest, ToolCall


class DownloadError(Exception):
    """An attachment couldn't be fetched."""


@dataclass(frozen=True, slots=True)
class Reply:
    """The bot's own words, in Markdown. A private one is for the asker, where that is possible."""

    text: str
    is_private: bool = False
    ping: Sequence[Person] = ()
    menu: Listing | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    """How an approval ended. With nobody named, it expired."""

    option: PermissionOption | None = None
    by: Person | None = None


@dataclass(frozen=True, slots=True)
class Approval:
    """A question from the agent. The verdict always comes."""

    id: str
    place: Place
    request: PermissionRequest
    authors: Sequence[Person]
    verdict: asyncio.Future[Verdict]


@dataclass(frozen=True, slots=True)
class Discussion:
    """What was said in a thread before the bot was called in."""

    title: str
    remarks: Sequence[Quote]


class Answer(Protocol):
    """A stretch of the agent's output. Nothing here waits, so the agent is never held up."""

    def start(self) -> None:
        """The agent is ready, and has the prompt."""

    def write(self, text: str) -> None: ...

    def show_tool(self, tool: ToolCall) -> None: ...

    def attach(self, image: Image) -> None: ...

    def finish(self, closing: str) -> Awaitable[None]:
        """Return what to await for the delivery. An empty answer leaves only its closing."""


class Outlet(Protocol):
    """Posts appear in the order asked for, awaited or not. One that fails is logged.

    `about` is the message that a post answers.
    """

    @property
    def prefix(self) -> str: ...

    def acknowledge(self, message: Message, *, is_queued: bool) -> None: ...

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]: ...

    def open_answer(self, place: Place, turn_id: str, about: Message | None) -> Answer: ...

    def ask(self, approval: Approval, about: Message | None) -> None: ...


class Archive(Protocol):
    """What a transport with files and history can look up."""

    async def download(self, message: Message, attachment: Attachment) -> bytes:
        """Raises `DownloadError`."""

    async def discussion(self, place: Place, before: Message) -> Discussion | None: ...
