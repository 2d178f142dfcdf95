"""A comparison's summary: how each fork stands, and how that is shown."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from kirocord.amounts import NOTHING, Amounts, total
from kirocord.chat.actions import Action
from kirocord.chat.approvals.pending import PendingRequests
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.checks.checks import Checks
from kirocord.chat.outcomes import Result
from kirocord.chat.ports import Button, Reply, Style
from kirocord.chat.turns.endings import totals
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Place
from kirocord.markup import clip, code, dotted, duration, plain
from kirocord.store.comparisons import Candidate, Comparison, Stage
from kirocord.store.store import Store
from kirocord.store.turns import StoredTurn, TurnChanges
from kirocord.workspace.base import Changes, CheckOutcome, Span, WorkspaceError
from kirocord_acp.catalog import Setting

KEEP = Action("keep")
DIFFS = Action("diffs")
REVIEW = Action("review")

# A tick means that the check passed, and nothing else.
_CHECK_LEADS = {"passed": "✅ passed", "failed": "❌ failed", "timed_out": "❌ failed (timed out)"}
_RESULT_LEADS = {
    "finished": "▫️ finished",
    "failed": "⚠️ error",
    "overtime": "⚠️ out of time",
    "corrected": "⏹️ stopped",
    "superseded": "⏹️ stopped",
}


class ForkActivity(StrEnum):
    """What a busy fork is doing."""

    WAITING = "⏳ starting"
    RUNNING = "⏳ running"
    ASKING = "✋ waiting for a person"
    CHECKING = "⏳ checking"


@dataclass(frozen=True)
class SummaryRow:
    """One row of a summary. While it has no activity, `result` is how its last turn ended."""

    link: str = ""
    activity: ForkActivity | None = None
    result: str = ""
    seconds: float | None = None
    spent: Amounts = NOTHING
    changes: Changes | TurnChanges | None = None
    conclusion: str = ""
    may_be_kept: bool = False
    # Those that ran in place of its own: after a refused switch, a fallback or a step down.
    other_models: tuple[str, ...] = ()
    check_outcome: str = ""

    @property
    def has_a_tick(self) -> bool:
        return self.result == Result.FINISHED and self.check_outcome == CheckOutcome.PASSED


@dataclass(frozen=True)
class Summaries:
    """Makes summaries. A row counts all its fork's turns, as people can go on talking to a fork."""

    _registry: Registry
    _store: Store
    _requests: PendingRequests
    _locations: Locations
    _checks: Checks

    async def of(self, comparison: Comparison) -> Reply:
        """A comparison's summary as it is now."""
        prefix = self._registry.outlet(comparison.place).prefix_without_buttons
        return _summary(comparison, await self.rows(comparison), prefix)

    async def rows(self, comparison: Comparison) -> list[SummaryRow]:
        """How each of a comparison's forks stands."""
        return await asyncio.gather(*(self._row(comparison, e) for e in comparison.candidates))

    async def _row(self, comparison: Comparison, candidate: Candidate) -> SummaryRow:
        place = comparison.place.within(candidate.conversation)
        if not (candidate.conversation and self._store.conversations.exists(place)):
            return SummaryRow(result=candidate.problem or "deleted")
        # Ahead of the reads: a turn that ends meanwhile brings news of its own.
        activity = self._activity(place)
        ended = [each for each in await self._store.turns.latest(place) if each.record.result]
        finished = next((each for each in ended if each.record.result == Result.FINISHED), None)
        text = finished and await self._store.turns.text_of(finished)
        models = {each.record.model for each in ended}
        return SummaryRow(
            self._registry.outlet(place).link(place),
            activity,
            ended[0].record.result if ended else "not run",
            sum(each.record.seconds for each in ended) if ended else None,
            total(each.record.spent for each in ended),
            await self._changes(ended) if comparison.is_in_a_repository else None,
            _conclusion_of(text.answer) if text else "",
            may_be_kept=bool(finished) and activity in (None, ForkActivity.CHECKING),
            check_outcome=_check_outcome(ended),
            other_models=tuple(sorted(models - {"", candidate.pins[Setting.MODEL].value})),
        )

    def _activity(self, place: Place) -> ForkActivity | None:
        conversation = self._registry.awake(place)
        if not conversation or not conversation.is_at_work:
            return ForkActivity.CHECKING if self._checks.is_running(place) else None
        if self._requests.waiting_in(place):
            return ForkActivity.ASKING
        if conversation.turn and conversation.turn.has_prompted:
            return ForkActivity.RUNNING
        return ForkActivity.WAITING

    async def _changes(self, newest_first: Sequence[StoredTurn]) -> Changes | TurnChanges | None:
        standing = [e.changes for e in newest_first if e.changes and e.changes.count and not e.fate]
        if not standing:
            return Changes()
        if len(standing) == 1:
            return standing[0]
        location = standing[0].location
        span = Span(standing[-1].before, standing[0].after)
        with suppress(WorkspaceError):
            workspace = self._locations.workspace(location)
            return await workspace.changes(location.site, span, with_patch=False)
        return None


def _check_outcome(newest_first: Sequence[StoredTurn]) -> str:
    """What the check made of the files that a fork has now."""
    standing = (e for e in newest_first if e.changes and e.changes.count and not e.fate)
    return next((each.check_outcome for each in standing), "")


def _conclusion_of(answer: str) -> str:
    """An answer's last paragraph that is no code, as plain words."""
    prose = re.sub(r"(?s)```.*?(```|$)", "\n\n", answer).strip() or answer.strip()
    return re.sub(r"[#*`>]", "", re.split(r"\n\s*\n", prose)[-1][:1000])


def _summary(comparison: Comparison, rows: Sequence[SummaryRow], prefix: str) -> Reply:
    """A row for each model. With a prefix there are no buttons, and people keep by command."""
    is_open = comparison.stage is not Stage.CLOSED
    paragraphs = [f"**Comparing {len(rows)} models** · {_progress(comparison, rows)}"]
    buttons = []
    for candidate, row in zip(comparison.candidates, rows, strict=True):
        has_won = bool(comparison.winner) and candidate.conversation == comparison.winner
        paragraphs.append(_row_text(candidate.label, row, has_won=has_won))
        if is_open and candidate.conversation and not comparison.winner:
            label = f"Keep {clip(candidate.label, 60)}"
            action = KEEP.on(candidate.conversation)
            buttons.append(Button(label, action, Style.SUGGESTED, row.may_be_kept))
    has_changes = any(row.changes and row.changes.count for row in rows)
    if buttons and has_changes:
        is_ready = not any(row.activity for row in rows)
        buttons.append(Button("Diff", DIFFS.on(comparison.id)))
        buttons.append(Button("Review", REVIEW.on(comparison.id), is_enabled=is_ready))
    notes = []
    if not comparison.is_in_a_repository:
        notes.append("This is no git repository, so they all share the folder.")
    if prefix and buttons:
        look = f"See {code(f'{prefix}diff')} or {code(f'{prefix}review')}"
        notes.append(f"{look}, and keep one with {code(f'{prefix}keep <model>')}.")
    return Reply(
        "\n\n".join(paragraphs),
        small_print=tuple(notes),
        buttons=tuple(buttons),
        is_interim=is_open and any(row.activity for row in rows),
    )


def _progress(comparison: Comparison, rows: Sequence[SummaryRow]) -> str:
    done = [row for row in rows if not row.activity]
    if comparison.winner:
        return f"kept by {plain(comparison.kept_by, 40)}"
    if len(done) < len(rows):
        return f"{len(done)} done"
    if comparison.stage is Stage.CLOSED:
        return "closed"
    return "keep the best"


def _row_text(model: str, row: SummaryRow, *, has_won: bool) -> str:
    heading = f"{_lead_of(row)} · **{plain(model, 100)}**"
    lines = [f"{heading} 🏆" if has_won else heading]
    if row.other_models:
        lines.append(f"⚠️ ran on {', '.join(map(code, row.other_models))}")
    lines.append(dotted(_figures(row)))
    if conclusion := plain(row.conclusion, 160):
        lines.append(f"> {conclusion}")
    if row.link:
        lines.append(f"-# {row.link}")
    return "\n".join(filter(None, lines))


def _lead_of(row: SummaryRow) -> str:
    if row.activity:
        return row.activity
    if row.result == Result.FINISHED and row.check_outcome:
        return _CHECK_LEADS[row.check_outcome]
    return _RESULT_LEADS.get(row.result, f"⏹️ {plain(row.result, 80)}")


def _figures(row: SummaryRow) -> list[str]:
    if row.seconds is None:
        return []
    figures = [duration(row.seconds), str(row.spent)]
    if row.changes and row.changes.count:
        figures.append(totals(row.changes).replace(" changed,", ""))
    elif row.changes:
        figures.append("no changes")
    return figures
