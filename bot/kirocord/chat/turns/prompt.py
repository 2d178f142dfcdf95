"""Builds a prompt from messages, their quotations and their files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from kirocord.chat.ports import Discussion, DownloadError, Outlet
from kirocord.entities import Attachment, Message, Quote
from kirocord.markup import shorten
from kirocord.store.turns import Exchange
from kirocord_acp.events import Content, Image, Text

MAX_ATTACHMENT_BYTES = 10 << 20
MAX_TURN_BYTES = 20 << 20
MAX_RECAP = 20_000

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Skip(StrEnum):
    """Why a file was left out."""

    TOO_LARGE = "too large"
    UNREADABLE = "it could not be downloaded"
    UNSUPPORTED = "only images and UTF-8 text files are supported"
    NO_IMAGES = "this agent takes no images"


@dataclass
class Prompt:
    """Files are fetched before there is a session, so that no pool slot waits for a download."""

    messages: Sequence[Message]
    discussion: Discussion | None = None
    _files: dict[Attachment, Content | Skip] = field(default_factory=dict)
    _named: set[Attachment] = field(default_factory=set)

    async def fetch_files(self, outlet: Outlet) -> None:
        room = MAX_TURN_BYTES
        for message in self.messages:
            for attachment in message.attachments:
                if attachment.size > min(room, MAX_ATTACHMENT_BYTES):
                    self._files[attachment] = Skip.TOO_LARGE
                    continue
                self._files[attachment] = content = await _fetch(outlet, message, attachment)
                room -= 0 if isinstance(content, Skip) else attachment.size

    def newly_skipped(self, *, takes_images: bool) -> list[tuple[str, Skip]]:
        """The files that an agent won't get, but for those that were named already."""
        skipped = {file: self._content(file, takes_images=takes_images) for file in self._files}
        news = {
            f: why for f, why in skipped.items() if isinstance(why, Skip) and f not in self._named
        }
        self._named |= news.keys()
        return [(file.name, why) for file, why in news.items()]

    def parts(self, notes: Sequence[str], *, takes_images: bool) -> list[Content]:
        """The prompt. The bot's own line opens it, so chat text never runs as a slash command."""
        notes = list(filter(None, notes))
        if self.discussion:
            notes.append(f"[This thread's title: {_line(self.discussion.title)}]")
            notes += [_quoted("Said earlier by", each) for each in self.discussion.remarks]
        parts: list[Content] = []
        for message in self.messages:
            lines = [f"[Message from {_line(message.author.name)}]", *notes]
            notes = []
            lines += [_quoted("In reply to", each) for each in message.quotes]
            files = [
                _part_for(each, self._content(each, takes_images=takes_images))
                for each in message.attachments
            ]
            parts += [Text("\n".join([*lines, message.text])), *files]
        return parts

    def _content(self, attachment: Attachment, *, takes_images: bool) -> Content | Skip:
        content = self._files.get(attachment, Skip.UNREADABLE)
        return Skip.NO_IMAGES if isinstance(content, Image) and not takes_images else content


def recap_of(newest_first: Sequence[Exchange]) -> str:
    """Quote the latest turns, oldest first, for a session that knows nothing of them."""
    heading = "[Recap of earlier turns in this conversation, quoted for context. It is no request.]"
    room = MAX_RECAP - len(heading) - 2
    kept: list[str] = []
    for exchange in newest_first:
        asked = [
            f"{_line(m.author.name)}: {shorten(m.text, MAX_RECAP // 4)}" for m in exchange.messages
        ]
        answer = f"The agent ({_line(exchange.model)}): {shorten(exchange.answer, MAX_RECAP // 2)}"
        text = _as_quotation("\n".join([*asked, answer, " "]))
        if len(text) >= room:
            kept += [] if kept else [text[-room:].partition("\n")[2]]
            break
        kept.append(text)
        room -= len(text) + 1
    return "\n".join([heading, *reversed(kept), ""]) if kept else ""


def _part_for(attachment: Attachment, content: Content | Skip) -> Content:
    name = _line(attachment.name)
    match content:
        case Text(text):
            return Text(f"[Attached file {name}]\n{text}\n[End of {name}]")
        case Image():
            return content
        case why:
            return Text(f"[Attached file {name} was skipped: {why}]")


def interruption_note(tools: Sequence[str] = ()) -> str:
    started = f" It had started these tools: {'; '.join(map(_line, tools))}." if tools else ""
    return f"[Your previous attempt was interrupted before it finished.{started}]"


async def _fetch(outlet: Outlet, message: Message, attachment: Attachment) -> Content | Skip:
    media_type = attachment.media_type.partition(";")[0]
    try:
        data = await outlet.download(message, attachment)
        if media_type in _IMAGE_TYPES:
            return Image(data, media_type)
        return Skip.UNSUPPORTED if b"\0" in data else Text(data.decode("utf-8-sig"))
    except DownloadError:
        return Skip.UNREADABLE
    except UnicodeDecodeError:
        return Skip.UNSUPPORTED


def _quoted(lead: str, quote: Quote) -> str:
    return f"[{lead} {_line(quote.author)}, quoted for context]\n{_as_quotation(quote.text)}\n"


def _as_quotation(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def _line(text: str) -> str:
    """A name can't close the bot's bracket, or start a line of its own."""
    return " ".join(text.replace("[", "(").replace("]", ")").split())[:200]
