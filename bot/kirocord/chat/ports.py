"""What `chat` asks of a transport, and the values that pass between them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from kirocord.concurrency import completed
from kirocord.entities import Attachment, Message, Person, Place, Quote

MAX_ENTRIES = 25
MAX_LABEL = 100


class DownloadError(Exception):
    """An attachment couldn't be fetched."""


class NoThreadError(Exception):
    """A thread couldn't be opened. The text says why."""


class Style(StrEnum):
    """How a button looks."""

    PLAIN = "plain"
    SUGGESTED = "suggested"
    REFUSING = "refusing"


@dataclass(frozen=True)
class Button:
    """Something to press. Its action says all that the router needs, so it outlives a restart."""

    label: str
    action: str
    style: Style = Style.PLAIN
    is_enabled: bool = True


@dataclass(frozen=True)
class Entry:
    """One line of a menu, or one suggestion for an option."""

    label: str
    value: str
    description: str = ""


@dataclass(frozen=True)
class Menu:
    """A list to pick from."""

    action: str
    placeholder: str
    entries: tuple[Entry, ...]
    is_multiple: bool = False


@dataclass(frozen=True)
class File:
    """Something to attach. Text that names its language is shown as code instead, if it fits."""

    name: str
    data: bytes
    language: str | None = None


@dataclass(frozen=True)
class Reply:
    """Anything that the bot shows: its own words, below the agent's answer if it has one."""

    text: str = ""
    answer: str = ""
    small_print: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    buttons: tuple[Button, ...] = ()
    menu: Menu | None = None
    ping: tuple[Person, ...] = ()
    # For the asker alone, where that is possible.
    is_private: bool = False
    # The agent waits until somebody responds.
    is_request: bool = False
    # A later reply with the same key takes this one's place, after a restart too.
    key: str = ""
    # It only takes another's place: that of its key, or else the one whose button was pressed.
    is_update: bool = False
    # An earlier run may have shown some or all of it.
    is_repeat: bool = False
    # An update will follow. A transport that can't edit waits for the last.
    is_interim: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.answer.strip() or self.small_print or self.files)


class Mark(StrEnum):
    """How far a message has come."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    DROPPED = "dropped"


@dataclass(frozen=True)
class Discussion:
    """What was said in a thread before the bot was called in, its starter first."""

    title: str
    remarks: Sequence[Quote]


@dataclass(frozen=True)
class ThreadInfo:
    """A conversation's title, and a link to it that works outside the chat. Either may be empty."""

    title: str = ""
    url: str = ""


class Outlet(ABC):
    """A transport's way to the people in its places.

    Replies appear in the order asked for, awaited or not, and one that fails is logged. `about` is
    the message that a reply answers. What a transport lacks, it leaves to the defaults here.
    """

    prefix = "!"
    has_buttons = False
    # People can go on talking in a thread that `open_thread` opens on no message.
    has_threads = False

    @property
    def prefix_without_buttons(self) -> str:
        """The prefix, where people must type what a button would do. With buttons it is empty."""
        return "" if self.has_buttons else self.prefix

    @abstractmethod
    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        """Show a reply. Return what to await until it is delivered, refused, or a day old."""

    @abstractmethod
    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        """Note that a reply has grown. `look` gives it as it is by then, and `say` ends it."""

    @abstractmethod
    def mark(self, message: Message, mark: Mark) -> None:
        """Show how far a message has come, in place of its earlier mark."""

    def turn_running(self, place: Place, turn_id: str) -> AbstractContextManager[None]:
        """What is held for as long as a turn runs."""
        return nullcontext()

    def retire(self, place: Place, prefix: str) -> Awaitable[None]:
        """Take the buttons off the replies whose keys start so, those of an earlier run too."""
        return completed(None)

    def rename(self, place: Place, title: str, may_replace: Callable[[str], bool]) -> None:  # noqa: B027
        """Rename a thread that the bot opened, if the name that it has by now may be replaced."""

    def link(self, place: Place) -> str:
        """How a reply points to a conversation, if it can."""
        return ""

    def command_link(self, name: str) -> str:
        """How a reply names a command so that it can be tapped, if it can."""
        return ""

    async def describe(self, place: Place) -> ThreadInfo:
        """What a conversation is called by now, and where it is."""
        return ThreadInfo()

    async def is_public(self, place: Place) -> bool:
        """Whether all who see a conversation's channel may know of it."""
        return True

    async def can_post(self, place: Place) -> bool:
        """Whether people would see a turn here. In doubt, they would."""
        return True

    async def recheck(self, place: Place, message: Message) -> Message | None:
        """A message that an earlier run queued, as it is now: None if it is gone or not allowed."""
        return message

    async def open_thread(self, place: Place, title: str, on: Message | None = None) -> Place:
        """Open a conversation in the place's channel, on that message if there is one.

        Beside a private thread, it is private too.
        """
        raise NoThreadError("this chat has no threads")

    async def download(self, holder: Message | Quote, attachment: Attachment) -> bytes:
        """Fetch an attachment."""
        raise DownloadError

    async def discussion(self, place: Place, before: Message) -> Discussion | None:
        """Read what was said in a thread that the bot has just been called into."""
        return None


class ChatTransport(Protocol):
    """A chat service, as `kirocord run` drives it. A fault for the operator is a `SetupError`."""

    @property
    def is_connected(self) -> bool:
        """Whether messages are coming in."""

    async def run(self) -> None:
        """Connect, and take messages until cancelled. Posting works until `close`."""

    async def close(self) -> None:
        """Give the last posts a moment, and disconnect."""


class Meter:
    """Receives what is worth counting. This base class counts nothing.

    No argument names a person or a place.
    """

    def turn_ended(self, model: str, result: str) -> None:
        """Count a turn."""

    def switch_ended(self, setting: str, status: str) -> None:
        """Count a request to switch."""

    def first_text(self, seconds: float) -> None:
        """Note how long a turn took to its first text."""

    def spent(self, model: str, amount: float) -> None:
        """Count credits."""

    def rate_limited(self) -> None:
        """Count a 429 from Discord."""
