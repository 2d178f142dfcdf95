"""Forks, a comparison's summary, and what was kept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from kirocord.chat.actions import Action
from kirocord.chat.features.changes import wording as work
from kirocord.chat.outcomes import Forked, Kept
from kirocord.chat.ports import Button, Reply, Style
from kirocord.entities import Person
from kirocord.markup import clip, code, cost, duration, name, plain
from kirocord.store.comparisons import Comparison, Stage
from kirocord.store.state import Fork
from kirocord.store.turns import TurnChanges
from kirocord.workspace.base import Changes

_SHARES = "This is no git repository, so {} the folder."
_RESULTS = {
    "finished": ("✅", ""),
    "failed": ("❌", "failed"),
    "overtime": ("❌", "out of time"),
    "corrected": ("⏹️", "stopped"),
    "superseded": ("⏹️", "stopped"),
}


class ForkActivity(StrEnum):
    """What a busy fork is doing."""

    WAITING = "starting"
    RUNNING = "running"
    ASKING = "waiting for a person"


_ACTIVITIES = {ForkActivity.WAITING: "⏳", ForkActivity.RUNNING: "⏳", ForkActivity.ASKING: "✋"}


@dataclass(frozen=True, slots=True)
class SummaryRow:
    """One row of a summary. While it has no activity, `result` is how its last turn ended."""

    link: str = ""
    activity: ForkActivity | None = None
    result: str = ""
    seconds: float | None = None
    credits: float | None = None
    usd: float | None = None
    changes: Changes | TurnChanges | None = None
    answer: str = ""
    may_be_kept: bool = False
    # Those that ran in place of its own: after a refused switch, a fallback or a step down.
    other_models: tuple[str, ...] = ()


def forked(outcome: Forked, by: Person) -> Reply:
    """For the thread that a fork goes on from."""
    shares = f" {_SHARES.format('the two share')}" * outcome.shares
    return Reply(f"🌿 forked by {name(by)} on {code(outcome.model)}: {outcome.link}{shares}")


def forked_from(link: str, fork: Fork, by: Person, prompt: str) -> Reply:
    """A fork's first message."""
    files = "It has its own copy of the files." if fork.origin else _SHARES.format("it shares")
    lines = [f"🌿 {name(by)} forked {link or 'the conversation'} on {code(fork.model)}. {files}"]
    return Reply("\n".join([*lines, *[f"> {plain(prompt, 800)}"] * bool(prompt)]))


def kept(outcome: Kept, by: str, link: str) -> Reply:
    """For the thread that a result has come home to."""
    text = f"🏆 kept {code(outcome.model)}{link and f' from {link}'}, chosen by {plain(by, 40)}."
    if not (outcome.changes and outcome.changes.count):
        return Reply(f"{text} The next prompt quotes its answer.")
    return Reply(f"{text}\n{work.totals(outcome.changes)}", buttons=work.buttons(outcome.turn_id))


def gone_home(link: str) -> Reply:
    """For the fork that was kept."""
    return Reply(f"🏆 kept. The result is now in {link or 'the original conversation'}.")


def summary(it: Comparison, standings: Sequence[SummaryRow], prefix: str) -> Reply:
    """A row for each model. With a prefix there are no buttons, and people keep by command."""
    busy = sum(bool(e.activity) for e in standings)
    is_open = it.stage is not Stage.CLOSED
    state = f"{len(standings) - busy} done" if busy else "keep the best" if is_open else "closed"
    if it.winner:
        state = f"kept by {plain(it.kept_by, 40)}"
    rows = [f"**Comparing {len(standings)} models** · {state}"]
    keeps = []
    for candidate, standing in zip(it.candidates, standings, strict=True):
        has_won = bool(it.winner) and candidate.conversation == it.winner
        rows.append(_row(candidate.label, standing, has_won=has_won))
        if is_open and candidate.conversation and not it.winner:
            action = Action.KEEP.on(candidate.conversation)
            label = f"Keep {clip(candidate.label, 60)}"
            keeps.append(Button(label, action, Style.SUGGESTED, standing.may_be_kept))
    notes = [] if it.is_in_a_repository else [_SHARES.format("they all share")]
    notes += [f"Keep one with {code(f'{prefix}keep <model>')}."] * bool(prefix and keeps)
    text = "\n\n".join(rows)
    return Reply(
        text, small_print=tuple(notes), buttons=tuple(keeps), is_interim=bool(busy and is_open)
    )


def _row(model: str, it: SummaryRow, *, has_won: bool) -> str:
    mark, state = _RESULTS.get(it.result, ("⏹️", plain(it.result, 80)))
    if it.activity:
        mark = _ACTIVITIES[it.activity]
        state = it.activity
    figures = [state, cost(it.credits, it.usd)]
    if it.seconds is not None:
        figures.insert(1, duration(it.seconds))
        if it.changes:
            figures.append(
                work.totals(it.changes).replace(" changed,", "")
                if it.changes.count
                else "no changes"
            )
    gist = plain(re.sub(r"[#*`>]", "", it.answer), 110)
    lines = [
        f"{'🏆' if has_won else mark} **{plain(model, 100)}**",
        f"⚠️ ran on {', '.join(map(code, it.other_models))}" * bool(it.other_models),
        " · ".join(filter(None, figures)),
        gist and f"> {gist}",
        it.link and f"-# {it.link}",
    ]
    return "\n".join(filter(None, lines))
