"""Matches ids against the patterns that operators write."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(choice_id: str, patterns: Iterable[str]) -> bool:
    """In any letter case. An id such as `sonnet[1m]` also matches itself."""
    folded = choice_id.casefold()
    return any(folded == each or fnmatchcase(folded, each) for each in map(str.casefold, patterns))
