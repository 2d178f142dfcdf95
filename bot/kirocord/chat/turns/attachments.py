"""The files that a turn's messages bring: fetched, and then quoted, shown or saved."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from kirocord.chat.ports import DownloadError, Outlet
from kirocord.chat.turns import images
from kirocord.entities import Attachment, Message, Quote
from kirocord.workspace.base import Workspace, WorkspaceError
from kirocord_acp.events import Content, Image, Text
from kirocord_acp.transports.base import Site

_log = logging.getLogger(__name__)

MAX_ATTACHMENT_BYTES = 20 << 20
MAX_TURN_BYTES = 40 << 20
# What one message to an agent has room for. Further images are saved as files.
MAX_INLINE_BYTES = 20 << 20
MAX_TEXT_BYTES = 100 << 10
MAX_FILES = 20


class Skip(StrEnum):
    """Why a file was left out."""

    TOO_LARGE = "too large"
    TOO_MANY = f"a turn takes {MAX_FILES} files"
    UNREADABLE = "it could not be downloaded"
    UNSAVED = "it is no image or short UTF-8 text, and could not be saved where the agent works"
    NO_IMAGES = "this agent takes no images"


@dataclass(frozen=True)
class Saved:
    """A file that the agent finds in its working folder."""

    path: str


Passed: TypeAlias = Content | Saved | Skip


class Attachments:
    """One turn's files.

    They are fetched before there is a session, so that no pool slot waits for a download.
    """

    def __init__(self) -> None:
        self._fetched: dict[Attachment, Content | bytes | Skip] = {}
        self._passed: dict[Attachment, Passed] = {}
        self._room = MAX_TURN_BYTES
        self._inline_room = MAX_INLINE_BYTES
        self._count = 0

    def __getitem__(self, file: Attachment) -> Passed:
        return self._passed.get(file, Skip.UNREADABLE)

    def __contains__(self, file: Attachment) -> bool:
        return file in self._fetched

    def has_room_for(self, file: Attachment) -> bool:
        """Whether the turn could take a file."""
        return self._count < MAX_FILES and file.size <= min(self._room, MAX_ATTACHMENT_BYTES)

    async def fetch(self, outlet: Outlet, holder: Message | Quote) -> None:
        """Download a message's or a quotation's files, as far as the turn has room for them."""
        for file in holder.attachments:
            if file not in self._fetched:
                self._fetched[file] = await self._fetch(outlet, holder, file)

    async def hand_over(
        self, workspace: Workspace, site: Site, conversation_key: str, *, takes_images: bool
    ) -> list[tuple[str, Skip]]:
        """Get them ready for a session. Return the skipped ones that weren't named before."""
        earlier = self._passed
        self._passed = {}
        for file, fetched in self._fetched.items():
            if isinstance(fetched, bytes):
                self._passed[file] = await _saved(
                    workspace, site, conversation_key, file.name, fetched
                )
            elif isinstance(fetched, Image) and not takes_images:
                self._passed[file] = Skip.NO_IMAGES
            else:
                self._passed[file] = fetched
        news = ((file, each) for file, each in self._passed.items() if each != earlier.get(file))
        return [(file.name, why) for file, why in news if isinstance(why, Skip)]

    async def _fetch(
        self, outlet: Outlet, holder: Message | Quote, file: Attachment
    ) -> Content | bytes | Skip:
        if file.size > min(self._room, MAX_ATTACHMENT_BYTES):
            return Skip.TOO_LARGE
        if self._count == MAX_FILES:
            return Skip.TOO_MANY
        try:
            data = await outlet.download(holder, file)
            content = _as_text(data) or await images.fitted(data) or data
        except DownloadError:
            return Skip.UNREADABLE
        except images.TooManyPixelsError:
            return Skip.TOO_LARGE
        self._room = self._room - file.size
        self._count = self._count + 1
        if isinstance(content, Image):
            if len(content.data) > self._inline_room:
                return data
            self._inline_room -= len(content.data)
        return content


async def _saved(
    workspace: Workspace, site: Site, conversation_key: str, name: str, data: bytes
) -> Saved | Skip:
    try:
        return Saved(await workspace.save(site, name, data, conversation_key))
    except WorkspaceError as error:
        _log.warning("An attachment could not be saved: %s", error)
        return Skip.UNSAVED


def _as_text(data: bytes) -> Text | None:
    with suppress(UnicodeDecodeError):
        if len(data) <= MAX_TEXT_BYTES and b"\0" not in data:
            return Text(data.decode("utf-8-sig"))
    return None
