"""Builds a prompt from messages, their quotations and their files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from kirocord.chat.ports import Discussion, DownloadError, Outlet
from kirocord.entities import Attachment, Message, Quote
from kirocord_acp.events import Content, Image, Text

MAX_ATTACHMENT_BYTES = 10 << 20
MAX_TURN_BYTES = 20 << 20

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

    async def fetch_files(self, outlet: Outlet) -> None:
        room = MAX_TURN_BYTES
        for message in self.messages:
            for attachment in message.attachments:
                if attachment.size > min(room, MAX_ATTACHMENT_BYTES):
                    self._files[attachment] = Skip.TOO_LARGE
                    continue
                self._files[attachment] = content = await _fetch(outlet, message, attachment)
                room -= 0 if isinstance(content, Skip) else attachment.size

    def refuse_images(self) -> None:
        for attachment, content in self._files.items():
            if isinstance(content, Image):
                self._files[attachment] = Skip.NO_IMAGES

    def skipped(self) -> list[tuple[str, Skip]]:
        return [(file.name, why) for file, why in self._files.items() if isinstance(why, Skip)]

    def parts(self, interruption: str) -> list[Content]:
        """It opens with the bot's own line, so that chat text never runs as a slash command."""
        notes = [interruption] if interruption else []
        if self.discussion:
            notes.append(f"[This thread's title: {_line(self.discussion.title)}]")
            notes += [_quoted("Said earlier by", each) for each in self.discussion.remarks]
        parts: list[Content] = []
        for message in self.messages:
            lines = [f"[Message from {_line(message.author.name)}]", *notes]
            notes = []
            if message.quote:
                lines.append(_quoted("In reply to", message.quote))
            files = [self._part_for(each) for each in message.attachments]
            parts += [Text("\n".join([*lines, message.text])), *files]
        return parts

    def _part_for(self, attachment: Attachment) -> Content:
        name = _line(attachment.name)
        match self._files.get(attachment, Skip.UNREADABLE):
            case Text(text):
                return Text(f"[Attached file {name}]\n{text}\n[End of {name}]")
            case Image() as image:
                return image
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
    lines = (f"> {line}" for line in quote.text.splitlines())
    return "\n".join([f"[{lead} {_line(quote.author)}, quoted for context]", *lines, ""])


def _line(text: str) -> str:
    """A name can't close the bot's bracket, or start a line of its own."""
    return " ".join(text.replace("[", "(").replace("]", ")").split())[:200]
