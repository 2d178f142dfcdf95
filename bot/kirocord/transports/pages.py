"""Splits text into messages, each with its code fences closed."""

import re
from collections.abc import Iterator

_FENCE = "```"
_CLOSING = f"\n{_FENCE}"
_LANGUAGE = re.compile(r"[\w+#.-]{1,20}(?=\n)", re.ASCII)


def length(text: str) -> int:
    """Count a text in UTF-16 units, the strictest way in which a chat service does."""
    return len(text.encode("utf-16-le", "replace")) // 2


def split(text: str, limit: int) -> Iterator[str]:
    """Cut a text into pages of at most that length.

    A page never changes as more text follows it, so a stream only edits its last one.
    """
    start = 0
    opening = ""
    while start < len(text):
        room = limit - len(opening) - len(_CLOSING)
        piece = _first_piece(text[start : start + room + 1], room, opening)
        page = opening + piece
        start = start + len(piece)
        opening = unclosed_opening(page)
        if piece.strip():
            yield closed(page)
        # The page has closed the block, and the next would begin with an empty one.
        if opening and text.startswith(f"{_FENCE}\n", start):
            start = start + len(_CLOSING)
            opening = ""


def closed(text: str) -> str:
    """The text, with a fence after it if it ends inside a code block."""
    ending = _CLOSING if unclosed_opening(text) else ""
    return text.rstrip("\n") + ending


def _first_piece(text: str, room: int, opening: str) -> str:
    if length(text) <= room:
        return text
    piece = text[:room]
    while (excess := length(piece) - room) > 0:
        piece = piece[: -((excess + 1) // 2)]
    is_in_code = bool(unclosed_opening(opening + piece))
    if is_in_code and (cut := piece.rfind("\n\n", len(piece) // 4)) >= 0:
        return piece[: cut + 2]
    for separator in ("\n", " "):
        if (cut := piece.rfind(separator, len(piece) // 2)) >= 0:
            return piece[: cut + 1]
    backticks = len(piece) - len(piece.rstrip("`"))
    return piece[: len(piece) - backticks % len(_FENCE)]


def unclosed_opening(page: str) -> str:
    """The fence that is still open at a text's end. To Discord, any three backticks are one."""
    parts = page.split(_FENCE)
    if len(parts) % 2:
        return ""
    language = _LANGUAGE.match(parts[-1])
    if language:
        return f"{_FENCE}{language[0]}\n"
    return f"{_FENCE}\n"
