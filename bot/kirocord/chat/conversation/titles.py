"""Names a thread that the bot opened, without undoing a name that a person gave it."""

import hashlib
import time
from dataclasses import replace

from kirocord.chat.ports import Outlet
from kirocord.entities import Place
from kirocord.markup import clip
from kirocord.store.state import State

_MAX_TITLE = 80
# Discord allows two in ten minutes.
_RENAME_SECONDS = 300


def title_of(text: str, model: str = "") -> str:
    """A thread's name, for masked text. A fork's starts with its model."""
    return clip(" · ".join(filter(None, [model, text.strip()])), _MAX_TITLE) or "Conversation"


def fingerprint(title: str) -> str:
    """What tells a name again, and keeps none of its words."""
    return hashlib.sha256(title.encode(errors="replace")).hexdigest()[:16]


def rename(outlet: Outlet, place: Place, state: State, words: str) -> State | None:
    """Give a thread the agent's title if it may take it. Return the state that knows of that."""
    model = state.fork.model if state.fork else ""
    title = title_of(words, model)
    known = fingerprint(title)
    gist = title.rstrip(".…").casefold()
    is_too_soon = time.time() < state.renamed_at + _RENAME_SECONDS
    # Many agents' title is the start of the prompt, and so the bot's own line.
    if not state.titles or known in state.titles or is_too_soon or "[message from" in gist:
        return None

    def may_replace(name: str) -> bool:
        had = name.rstrip(".…").casefold()
        return fingerprint(name) in state.titles and not had.startswith(gist)

    outlet.rename(place, title, may_replace)
    return replace(
        state, titles=(state.titles[0], *state.titles[1:][-3:], known), renamed_at=time.time()
    )
