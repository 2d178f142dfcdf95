"""The words for a fork, and for a result that was kept."""

from dataclasses import dataclass

from kirocord.chat.ports import Reply
from kirocord.chat.turns.endings import change_buttons, totals
from kirocord.entities import Person, Place
from kirocord.markup import code, name, plain
from kirocord.store.state import Fork
from kirocord.store.turns import TurnChanges


@dataclass(frozen=True, slots=True)
class Forked:
    """A fork that has been opened. Outside a repository it shares its parent's folder."""

    link: str
    model: str
    shares_folder: bool


@dataclass(frozen=True, slots=True)
class Kept:
    """A fork's result that has come home, as a turn of its parent's."""

    parent: Place
    model: str
    turn_id: str
    changes: TurnChanges | None


def forked(outcome: Forked, by: Person) -> Reply:
    """The reply in the thread that a fork goes on from."""
    text = f"🌿 forked by {name(by)} on {code(outcome.model)}: {outcome.link}"
    if outcome.shares_folder:
        text += " This is no git repository, so the two share the folder."
    return Reply(text)


def forked_from(link: str, fork: Fork, by: Person, prompt: str) -> Reply:
    """A fork's first message."""
    text = f"🌿 {name(by)} forked {link or 'the conversation'} on {code(fork.model)}."
    if fork.origin:
        text += " It has its own copy of the files."
    else:
        text += " This is no git repository, so it shares the folder."
    if prompt:
        text += f"\n> {plain(prompt, 800)}"
    return Reply(text)


def kept(outcome: Kept, by: str, link: str) -> Reply:
    """The reply in the thread that a result has come home to."""
    text = f"🏆 kept {code(outcome.model)}"
    if link:
        text += f" from {link}"
    text += f", chosen by {plain(by, 40)}."
    if not (outcome.changes and outcome.changes.count):
        return Reply(f"{text} The next prompt quotes its answer.")
    return Reply(f"{text}\n{totals(outcome.changes)}", buttons=change_buttons(outcome.turn_id))


def gone_home(link: str) -> Reply:
    """The reply in the fork that was kept."""
    return Reply(f"🏆 kept. The result is now in {link or 'the original conversation'}.")
