"""Picks the files that go with an answer, from those that it links to or embeds."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kirocord.workspace import files
from kirocord.workspace.base import FileLink, WorkspaceError, printable_name
from kirocord.workspace.git import Git

MAX_LINKED_FILES = 4
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_DOCUMENTS = (
    *(".pdf", ".html", ".htm", ".csv", ".tsv", ".xlsx", ".docx", ".pptx", ".ods", ".odt", ".odp"),
    *(".zip", ".gz", ".tgz", ".mp3", ".wav", ".ogg", ".mp4", ".webm", ".mov"),
)
# These are source files where git tracks them.
_MARKUP = (".html", ".htm", ".svg")


async def read_linked(
    git: Git, links: Sequence[FileLink], conversation_key: str, turn_began: float
) -> dict[str, bytes]:
    """The embedded pictures, and the linked documents that were written since a turn began."""
    root = git.folder.resolve()
    found: dict[str, bytes] = {}
    for link in links:
        with suppress(WorkspaceError, OSError):
            file = Path(*files.locate(root, link.path))
            name = printable_name(str(file))
            is_made = (root / file).stat().st_mtime >= turn_began
            if name not in found and await _is_wanted(git, file, link, is_made=is_made):
                # The whole thread gets it, whoever has asked.
                found[name] = await files.read(
                    git, str(file), conversation_key, for_an_owner=False, even_if_ignored=is_made
                )
        if len(found) == MAX_LINKED_FILES:
            break
    return found


async def _is_wanted(git: Git, file: Path, link: FileLink, *, is_made: bool) -> bool:
    suffix = file.suffix.lower()
    if link.is_embedded and suffix in _PICTURES:
        return True
    if not is_made or suffix not in (*_PICTURES, *_DOCUMENTS):
        return False
    if suffix in _MARKUP and git.is_in_a_repository():
        return not await git.run("ls-files", "--", f":(literal){file}")
    return True
