"""The words for a fork, a comparison, and a result that was kept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kirocord.chat.features.compare.results import CandidateResult
from kirocord.chat.features.compare.summary import SummaryRow
from kirocord.chat.ports import File, Reply
from kirocord.chat.turns.endings import change_buttons, totals
from kirocord.entities import Person, Place, humans_in
from kirocord.markup import code, name, plain
from kirocord.store.state import Fork
from kirocord.store.turns import TurnChanges


@dataclass(frozen=True)
class Forked:
    """A fork that has been opened. Outside a repository it shares its parent's folder."""

    link: str
    model: str
    shares_folder: bool


@dataclass(frozen=True)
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


def ready(rows: Sequence[SummaryRow], asker: Person) -> Reply | None:
    """The ping for a comparison that has ended by itself."""
    if not any(each.result in ("finished", "failed", "overtime") for each in rows):
        return None
    text = "The comparison is ready"
    if any(each.check_outcome for each in rows):
        passed = sum(each.has_a_tick for each in rows)
        text += f": {passed} of {len(rows)} passed the check"
    return Reply(f"{text}.", ping=humans_in([asker]))


def diffs(results: Sequence[CandidateResult]) -> Reply:
    """Each model's changes."""
    lines = []
    files = []
    for number, result in enumerate(results, start=1):
        changes = result.changes
        size = totals(changes) if changes.count else "no changes"
        lines.append(f"**{plain(result.model, 100)}** · {size}")
        if changes.patch:
            patch = f"# {result.model}\n{changes.patch}".encode(errors="replace")
            stem = re.sub(r"[^\w.-]+", "-", result.model)[-60:]
            files.append(File(f"{number}-{stem}.diff", patch, "diff"))
    return Reply("\n".join(lines), files=tuple(files))


def kept(outcome: Kept, by: str, link: str) -> Reply:
    """The reply in the thread that a result has come home to."""
    text = f"🏆 kept {code(outcome.model)}"
    if link:
        text += f" from {link}"
    text += f", chosen by {plain(by, 40)}."
    if not (outcome.changes and outcome.changes.count):
        return Reply(f"{text} The next prompt quotes its answer.")
    return Reply(
        f"{text}\n{totals(outcome.changes)}",
        buttons=change_buttons(outcome.turn_id, outcome.changes),
    )


def gone_home(link: str) -> Reply:
    """The reply in the fork that was kept."""
    return Reply(f"🏆 kept. The result is now in {link or 'the original conversation'}.")
