"""Tells a tool that only writes files from one that may do more, and finds all its paths."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from kirocord_acp.events import ToolCall
from kirocord_acp.wire import items, string

_PATH_KEY = re.compile(
    r"(path|file|filename|root|dir|directory|folder|target|destination)s?$", re.IGNORECASE
)
_ACTION_KEYS = ("command", "type", "kind", "operation", "action")
_WRITING_ACTION = re.compile(r"(?!delete|remove|rename|move|rm$)\w+", re.IGNORECASE)
# A patch in OpenAI's format can delete or move a file that no other field names.
_PATCH_WITH_MORE = re.compile(r"^\*\*\* (Delete File|Move to):", re.MULTILINE)


def paths_named_in(update: Any) -> set[str]:
    """Each path in a tool's update, not tidied: through a symlink, `a/../b` need not be `b`."""
    parts = (*items(update, "locations"), *items(update, "content"))
    paths = {string(each, "path") for each in parts}
    given = update.get("rawInput") if isinstance(update, dict) else None
    paths.update(text for key, text in _texts_in(given) if _PATH_KEY.search(key))
    return {without_scheme(each) for each in paths if each}


def without_scheme(path: str) -> str:
    """A path that may have come as a `file://` URL."""
    if path.startswith("file://"):
        return unquote(path.removeprefix("file://"))
    return path


def only_writes(tool: ToolCall, given: Any, paths: set[str]) -> bool:
    """Whether a tool edits files, and neither runs, deletes nor moves anything."""
    is_an_edit = tool.kind == "edit" or bool(tool.edits and not tool.kind)
    # Codex sends a deletion as an edit to an empty text.
    if not is_an_edit or not all(each.new for each in tool.edits):
        return False
    for key, text in _texts_in(given):
        if key in _ACTION_KEYS and not _WRITING_ACTION.fullmatch(text):
            return False
        if key.casefold().startswith("move") or _PATCH_WITH_MORE.search(text):
            return False
    # The agent may expand these.
    return not any(each.startswith(("~", "$")) or "://" in each for each in paths)


def _texts_in(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each text in a tool's input, with its key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict) and depth < 10:
        for name, each in value.items():
            yield from _texts_in(each, name, depth + 1)
    elif isinstance(value, list) and depth < 10:
        for each in value:
            yield from _texts_in(each, key, depth + 1)
