"""Fetches the files that an answer links to or embeds, so that they go with it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from kirocord.chat.ports import File
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.store.state import Location
from kirocord.workspace.base import FileLink, WorkspaceError

_MAX_LINKS = 50
_MAX_SEARCHED = 100_000
_READING_SECONDS = 20


@dataclass(frozen=True)
class AnswerFiles:
    """Reads an answer's files where its turn worked. The workspace says which may go."""

    _locations: Locations
    _secrets: Secrets

    async def of(self, answer: str, place: Place, location: Location) -> list[File]:
        """The files of an answer. One that can't be had is left out."""
        if "](" not in answer and "]:" not in answer:
            return []
        found = {}
        with suppress(WorkspaceError, TimeoutError):
            async with asyncio.timeout(_READING_SECONDS):
                if links := await asyncio.to_thread(links_in, answer[-_MAX_SEARCHED:]):
                    workspace = self._locations.workspace(location)
                    found = await workspace.read_linked(location.site, links, place.key)
        mask = self._secrets.mask_bytes
        return [File(PurePosixPath(path).name, mask(data)) for path, data in found.items()]


def links_in(markdown: str) -> list[FileLink]:
    """The paths that a text links to or embeds. What is in code, or is a URL, is none."""
    from markdown_it import MarkdownIt

    links = []
    for block in MarkdownIt().parse(markdown):
        for token in block.children or ():
            target = token.attrGet("src") or token.attrGet("href") or ""
            with suppress(ValueError):
                parts = urlsplit(str(target))
                if parts.path and not (parts.scheme or parts.netloc):
                    links.append(FileLink(unquote(parts.path), is_embedded=token.type == "image"))
    return list(dict.fromkeys(links))[:_MAX_LINKS]
