"""Finds what a mistyped word most likely means."""

from collections.abc import Collection

_MAX_COMPARED = 200


def closest(word: str, known: Collection[str], least_likeness: float = 0.6) -> str:
    """The known word that is most like this one, or nothing if none is like it enough."""
    import difflib

    close = difflib.get_close_matches(word[:_MAX_COMPARED], known, n=1, cutoff=least_likeness)
    return close[0] if close else ""
