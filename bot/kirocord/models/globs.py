"""Matches ids against the patterns that operators write. Only `*` and `?` are special."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(choice_id: str, patterns: Iterable[str], agent: str = "") -> bool:
    """Whether an id fits a pattern, in any letter case. One with an @ may name the agent too."""
    for pattern in patterns:
        # Brackets are part of many ids, as of `sonnet[1m]`.
        glob = pattern.casefold().replace("[", "[[]")
        if fnmatchcase(choice_id.casefold(), glob):
            return True
        if agent and "@" in glob and fnmatchcase(f"{choice_id}@{agent}".casefold(), glob):
            return True
    return False
