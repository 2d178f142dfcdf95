"""Matches ids against the patterns that operators write. Only `*` and `?` are special."""

import re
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


def is_a_list(text: str) -> bool:
    """Whether a text is several names with commas. One inside an id's brackets doesn't count."""
    return "," in re.sub(r"\[[^\]]*\]", "", text)
