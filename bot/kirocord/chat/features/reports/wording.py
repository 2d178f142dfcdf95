"""`status`, `threads`, `scores` and `usage`."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from operator import attrgetter

from kirocord.chat.budget import Limit
from kirocord.chat.choices.wording import term
from kirocord.chat.features.changes.wording import totals
from kirocord.chat.ports import Reply
from kirocord.chat.turns.endings import money
from kirocord.chat.turns.progress import tool_label
from kirocord.chat.turns.turn import Turn
from kirocord.markup import (
    amount,
    as_many_as_fit,
    block,
    cause,
    clip,
    code,
    cost,
    count,
    duration,
    plain,
)
from kirocord.store.ledger import Spending
from kirocord.store.scores import DAYS, ENOUGH_TURNS, Score
from kirocord.store.state import Preferences, State
from kirocord.workspace.base import Changes, Folder
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Allowance

# With the two columns of figures, a row fits a phone's width.
_NAME_WIDTH = 18
_MAX_ROWS = 15

# Today, and this month.
_Figures = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Activity:
    """What a busy conversation is at: its turn, and whether each open request is a question."""

    turn: Turn | None
    requests: Sequence[bool]

    @property
    def awaits(self) -> str:
        if self.requests:
            return "an answer" if self.requests[0] else "an approval"
        if not (turn := self.turn) or not turn.has_prompted:
            return turn.awaits if turn else "its next turn"
        if not turn.is_running:
            return "a checkpoint"
        running = [each for each in turn.tally.tools.values() if not each.has_ended]
        return tool_label(running[-1]) if running else "the agent"


@dataclass(frozen=True, slots=True)
class Status:
    """A conversation at one moment. What a host didn't say in time is left out."""

    settings: Mapping[Setting, str]
    activity: Activity | None
    queued: int
    preferences: Preferences
    state: State
    folder: Folder | None
    changes: Changes | None
    alias_problem: str


@dataclass(frozen=True, slots=True)
class Thread:
    """One row of `threads`."""

    link: str
    id: str
    activity: Activity | None
    model: str
    active_at: float | None


def status(now: Status) -> Reply:
    """What a conversation is doing, on what, and to what effect. Its folder is small print."""
    state = now.state
    wants = now.preferences
    doing = now.activity
    folder = now.folder

    def settings(*which: Setting) -> list[str]:
        return [f"{each}: {code(now.settings[each])}" for each in which if now.settings[each]]

    rows: list[Sequence[object]] = [
        [
            f"⏳ **busy**, waiting for {doing.awaits}" if doing else "💤 **idle**",
            doing.turn and duration(doing.turn.seconds) if doing else "",
            f"{now.queued} queued" * bool(now.queued),
            "muted" * wants.is_muted,
        ],
        [*settings(Setting.MODEL), wants.temporary_switch and term(wants.temporary_switch)],
        settings(Setting.EFFORT, Setting.MODE),
        settings(Setting.AGENT, Setting.PROJECT),
        [
            cost(state.credits, None),
            state.total_cost and money(state.total_cost),
            state.context_percent is not None and f"{state.context_percent:.0f}% of context",
        ],
        [f"{totals(now.changes)} so far"] if now.changes and now.changes.count else [],
        [now.alias_problem and f"⚠️ aliases not reloaded: {cause(now.alias_problem)}"],
    ]
    small_print = [
        f"folder: {_folder(folder)}",
        f"branch: {code(folder.branch)}" if folder and folder.branch else "",
        f"session: {code(state.session.id)}" if state.session and state.session.id else "",
    ]
    lines = (" · ".join(str(each) for each in row if each) for row in rows)
    return Reply("\n".join(filter(None, lines)), small_print=tuple(filter(None, small_print)))


def threads(rows: Sequence[Thread]) -> Reply:
    """A link and a line for each conversation."""
    lines = []
    for each in rows:
        mark, state = ("⏳", "busy") if each.activity else ("💤", "idle")
        if each.activity and each.activity.requests:
            mark = "✋"
            state = f"waits for {each.activity.awaits}"
        ago = each.active_at and f"{duration(max(time.time() - each.active_at, 0))} ago"
        facts = " · ".join(filter(None, [state, plain(each.model, 40), ago or ""]))
        lines.append(f"{mark} {each.link or code(each.id)}\n-# {facts}")
    return Reply("\n".join(lines) or "This channel has no conversations yet.")


def scores(project: str, by_model: Mapping[str, Score]) -> Reply:
    """The cheapest first, of the models that have run often enough to be ranked."""
    where = f" in {code(project)}" if project else ""
    if not by_model:
        return Reply(f"No model has run{where} in the last {DAYS} days.")

    def rank(row: tuple[str, Score]) -> tuple[bool, float, float, str]:
        model, score = row
        if not score.is_telling:
            return True, 0, 0, model
        return False, score.credits or inf, score.usd or inf, model

    rows = (_score(*each) for each in sorted(by_model.items(), key=rank))
    heading = f"**Scores**{where}, last {DAYS} days"
    legend = f"Cost and time are medians. The cheapest is first, from {ENOUGH_TURNS} turns on."
    text = "\n\n".join([heading, *as_many_as_fit(rows, len(by_model), 30, room=5000)])
    return Reply(text, small_print=(legend,))


def usage(month: Sequence[Spending], limits: Sequence[Limit], allowance: Allowance | None) -> Reply:
    """Credits and money by person and by model, the budgets, and what is left of the plan."""
    lines = []
    for unit, figures in (("Credits", attrgetter("credits")), ("USD", attrgetter("usd"))):
        if spent := [each for each in month if figures(each)[1]]:
            names = {each.person: each.name for each in spent}
            rows = [
                *_table("person", [(e.person, figures(e)) for e in spent], names),
                "",
                *_table("model", [(e.model, figures(e)) for e in spent], {"": "unknown"}),
                "",
                _row("total", [figures(each) for each in spent]),
            ]
            lines += [f"{unit} (days are UTC)", block("\n".join(rows))]
    lines = lines or ["Nothing spent this month." if month else "No use this month."]
    budgets = [f"{e.amount:g} {e.unit} {'in all' if e.is_shared else 'a person'}" for e in limits]
    if budgets:
        lines.append(f"Daily budget: {', '.join(budgets)}.")
    if allowance:
        resets = allowance.resets and f", until {plain(allowance.resets, 30)}"
        used = f"{allowance.used:,.0f} of {allowance.limit:,.0f} credits used"
        lines.append(f"Plan {plain(allowance.plan, 40)}: {used}{resets}.")
    if unmetered := round(sum(each.unmetered_turns for each in month)):
        consequence = ", so the budget can't limit them" if limits else ""
        lines.append(
            f"⚠️ The agent reported no credits for {count(unmetered, 'turn')}{consequence}."
        )
    return Reply("\n".join(lines))


def _folder(folder: Folder | None) -> str:
    if not folder:
        return "on the agent's host"
    if not folder.is_present:
        return "a worktree, which the next message makes"
    return code(folder.path, 400)


def _score(model: str, score: Score) -> str:
    def share(number: int, what: str) -> str:
        return f"{number} {what} ({number / score.turns:.0%})" if number else f"0 {what}"

    rank = "" if score.is_telling else ", unranked"
    usual = [
        cost(score.credits, score.usd),
        "" if score.seconds is None else duration(score.seconds),
    ]
    lines = [
        f"**{plain(model, 100)}** · {count(score.turns, 'turn')}{rank}",
        " · ".join(filter(None, usual)),
        f"{share(score.failed, 'failed')} · {share(score.taken_back, 'undone or retried')}",
        f"won {score.won} of {count(score.decided, 'comparison')}" * bool(score.decided),
    ]
    return "\n".join(filter(None, lines))


def _table(heading: str, spent: list[tuple[str, _Figures]], names: Mapping[str, str]) -> list[str]:
    groups: defaultdict[str, list[_Figures]] = defaultdict(list)
    for key, figures in spent:
        groups[key].append(figures)
    ranked = sorted(groups.items(), key=lambda group: -sum(month for _, month in group[1]))
    if rest := [each for _, group in ranked[_MAX_ROWS:] for each in group]:
        ranked[_MAX_ROWS:] = [(f"{len(ranked) - _MAX_ROWS} others", rest)]
    return [_cells(heading, "today", "month"), *(_row(names.get(k, k), each) for k, each in ranked)]


def _row(label: str, figures: Sequence[_Figures]) -> str:
    today, month = (amount(sum(column)) for column in zip(*figures, strict=True))
    return _cells(label, today, month)


def _cells(label: str, today: str, month: str) -> str:
    return f"{clip(label, _NAME_WIDTH):<{_NAME_WIDTH}} {today:>6} {month:>7}"
