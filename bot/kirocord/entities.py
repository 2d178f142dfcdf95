"""People, places and messages, as every chat transport hands them over."""

import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Annotated

from pydantic import ConfigDict, Field

from kirocord.models.names import take_name

# For a stored class in which a field has another name in JSON.
BY_ALIAS = ConfigDict(serialize_by_alias=True)

_UNPOSTED = "unposted-"
_SCHEDULE = "schedule:"


@dataclass(frozen=True)
class Person:
    """Someone whom the gate has let in."""

    id: str
    name: str
    roles: frozenset[str] = frozenset()
    is_owner: bool = False
    may_control: bool = True
    is_bot: bool = False

    @classmethod
    def for_schedule(cls, name: str) -> "Person":
        """Who asks for a schedule's runs. The operator has written them, and may pick any model."""
        return cls(_SCHEDULE + name, name, is_owner=True, is_bot=True)

    @property
    def is_a_schedule(self) -> bool:
        return self.id.startswith(_SCHEDULE)


@dataclass(frozen=True)
class Place:
    """A conversation, or with none named, the channel that conversations are opened in."""

    transport: str
    channel: str
    conversation: str = ""

    @property
    def key(self) -> str:
        return f"{self.transport}:{self.conversation}"

    @property
    def row(self) -> tuple[str, str]:
        return self.transport, self.conversation

    @property
    def channel_key(self) -> str:
        return f"{self.transport}:{self.channel}"

    def holds(self, other: "Place") -> bool:
        """Whether the other is this conversation, or one in this channel."""
        if self.conversation:
            return other.key == self.key
        return other.channel_key == self.channel_key

    def within(self, conversation: str) -> "Place":
        """A conversation in the same channel."""
        return replace(self, conversation=conversation)


@dataclass(frozen=True)
class Attachment:
    """A file that is fetched only when its turn runs."""

    id: str
    name: str
    media_type: str
    size: int
    url: str
    # It is a voice message, which is turned into text.
    is_speech: bool = False


class Relation(StrEnum):
    """Why something is quoted."""

    REPLY = auto()
    FORWARD = auto()
    STARTER = auto()
    EARLIER = auto()


@dataclass(frozen=True)
class Quote:
    """Words that the agent gets as context, not as a request.

    `id` and `origin` are those of the message that holds its files.
    """

    author: str
    text: str
    relation: Relation = Relation.REPLY
    is_from_outside: bool = False
    attachments: tuple[Attachment, ...] = ()
    id: str = ""
    origin: str = ""


class Intent(StrEnum):
    """What kind of turn a message asks for."""

    ANSWER = auto()
    ONCE = auto()
    RETRY = auto()
    COMMAND = auto()
    # The bot asks for a failed check to be mended, on `on_failed_check`.
    ESCALATION = auto()
    # It runs beside the conversation, in a session and a copy of its own.
    REVIEW = auto()


@dataclass(frozen=True)
class TurnOptions:
    """What a command has asked for a message."""

    intent: Intent = Intent.ANSWER
    # The model for its turn alone: as `<id>@<agent>`, or after an edit as it was typed.
    model: str = ""
    # The agent's own command, of which the text is the arguments.
    command: str = ""
    # Who answers for it in its author's place.
    sponsor: Person | None = None
    # What was typed ahead of the text, such as `!once opus `.
    lead: str = ""
    # The fingerprint of the name of the thread that was opened for it.
    thread_title: str = ""
    # For a review: the checkpoint that its copy is made from, and what to say below its answer.
    snapshot: str = ""
    afterword: str = ""

    def after_an_edit(self, typed: str) -> tuple["TurnOptions", str]:
        """The options and the prompt of a command that somebody has edited."""
        if typed.casefold().startswith(self.lead.casefold()):
            return self, typed[len(self.lead) :]
        if self.intent is not Intent.ONCE:
            return self, typed
        command, rest = take_name(typed)
        if command.casefold() != take_name(self.lead)[0].casefold():
            return TurnOptions(thread_title=self.thread_title), typed
        model, prompt = take_name(rest)
        return replace(self, model=model, lead=typed.removesuffix(prompt)), prompt


@dataclass(frozen=True)
class Message:
    """A request to the agent. `origin` is whatever its transport needs to find it again."""

    __pydantic_config__ = BY_ALIAS

    id: str
    author: Person
    text: str
    origin: str = ""
    sent_at: float = 0
    quotes: tuple[Quote, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    turn_options: Annotated[TurnOptions, Field(alias="terms")] = TurnOptions()

    @classmethod
    def on_behalf_of(cls, person: Person, text: str, turn_options: TurnOptions) -> "Message":
        """A request that the bot writes for a person, and that no chat shows."""
        message_id = _UNPOSTED + secrets.token_hex(8)
        turn_options = replace(turn_options, sponsor=person)
        return cls(message_id, person, text, sent_at=time.time(), turn_options=turn_options)

    @property
    def is_posted(self) -> bool:
        """Whether its id is that of something in the chat."""
        return not self.id.startswith(_UNPOSTED)

    @property
    def asker(self) -> Person:
        """Whose rights and budget it runs on."""
        return self.turn_options.sponsor or self.author

    def edited(self, now: "Message") -> "Message":
        """The same with the author, words and files that its transport sees by now."""
        options = self.turn_options
        text = now.text
        if options.lead and text != self.text:
            options, text = options.after_an_edit(text)
        return replace(
            self, author=now.author, text=text, attachments=now.attachments, turn_options=options
        )

    def emptied(self) -> "Message":
        """The same without all that people wrote."""
        return replace(self, text="", quotes=(), attachments=())

    def masked(self, mask: Callable[[str], str]) -> "Message":
        """The same with all that people wrote put through a mask."""
        quotes = tuple(replace(each, text=mask(each.text)) for each in self.quotes)
        return replace(self, text=mask(self.text), quotes=quotes)


def authors_of(messages: Iterable[Message]) -> tuple[Person, ...]:
    """The people who answer for these messages, each once."""
    return tuple({each.asker.id: each.asker for each in messages}.values())


def humans_in(people: Iterable[Person]) -> tuple[Person, ...]:
    """Those who can be pinged."""
    return tuple(each for each in people if not each.is_bot)


def without_message(messages: Iterable[Message], message_id: str) -> list[Message]:
    """These messages, less one that was deleted and all quotations of it."""
    rest = []
    for message in messages:
        if message.id != message_id:
            quotes = tuple(each for each in message.quotes if each.id != message_id)
            rest.append(replace(message, quotes=quotes))
    return rest
