"""What `chat` asks of a transport, and the values that pass between them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from kirocord.chat.policy.access import Gate as Gate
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


@dataclass(frozen=True, slots=True)
class Button:
    """Something to press. Its action says all that the router needs, so it outlives a restart."""

    label: str
    action: str
    style: Style = Style.PLAIN
    is_enabled: bool = True


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of a menu, or one suggestion for an option."""

    label: str
    value: str
    description: str = ""


@dataclass(frozen=True, slots=True)
class Menu:
    """A list to pick from."""

    action: str
    placeholder: str
    entries: tuple[Entry, ...]
    is_multiple: bool = False


@dataclass(frozen=True, slots=True)
class File:
    """Something to attach. Text that names its language is shown as code instead, if it fits."""

    name: str
    data: bytes
    language: str | None = None


@dataclass(frozen=True, slots=True)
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
    # A later reply with the same key takes this one's place.
    key: str = ""
    # It only takes another's place: that of its key, or else the one whose button was pressed.
    is_update: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.answer.strip() or self.small_print or self.files)


class Mark(StrEnum):
    """How far a message has come."""

    QUEUED = "queued"
    RUNNING = "running"


@dataclass(frozen=True, slots=True)
class Discussion:
    """What was said in a thread before the bot was called in."""

    title: str
    remarks: Sequence[Quote]


class Outlet(ABC):
    """A transport's way to the people in its places.

    Replies appear in the order asked for, awaited or not, and one that fails is logged. `about` is
    the message that a reply answers. What a transport lacks, it leaves to the defaults here.
    """

    prefix = "!"
    has_buttons = False

    @abstractmethod
    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        """Show a reply. Return what to await for its delivery."""

    @abstractmethod
    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        """Note that a reply has grown. `look` gives it as it is by then, and `say` ends it."""

    @abstractmethod
    def mark(self, message: Message, mark: Mark) -> None:
        """Show how far a message has come."""

    def request_at(self, message_id: str) -> str:
        """The key of the waiting request that a message of the bot's shows, if any."""
        return ""

    async def open_thread(self, place: Place, title: str, on: Message | None = None) -> Place:
        """Open a conversation in the place's channel, on that message if there is one."""
        raise NoThreadError("this chat has no threads")

    async def download(self, message: Message, attachment: Attachment) -> bytes:
        """Fetch an attachment."""
        raise DownloadError

    async def discussion(self, place: Place, before: Message) -> Discussion | None:
        """Read what was said in a thread that the bot has just been called into."""
        return None


class Transport(Protocol):
    """A chat service, as `kirocord run` drives it. A fault for the operator is a `SetupError`."""

    @property
    def is_connected(self) -> bool:
        """Whether messages are coming in."""

    async def run(self) -> None:
        """Connect, and take messages until cancelled. Posting works until `close`."""

    async def close(self) -> None:
        """Give the last posts a moment, and disconnect."""


class Meter:
    """Is told what is worth counting, and counts nothing. No argument names a person or a place."""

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
