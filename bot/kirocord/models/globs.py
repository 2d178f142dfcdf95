"""Matches ids against the patterns that operators write."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(choice_id: str, patterns: Iterable[str], agent: str = "") -> bool:
    """Whether an id fits a pattern, in any letter case. One with an @ may name the agent too."""
    plain = choice_id.casefold()
    qualified = f"{choice_id}@{agent}".casefold()
    return any(
        # An id such as `sonnet[1m]` also matches itself.
        name == each or fnmatchcase(name, each)
        for each in map(str.casefold, patterns)
        for name in ((plain, qualified) if agent and "@" in each else (plain,))
    )
