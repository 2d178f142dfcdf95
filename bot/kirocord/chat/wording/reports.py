"""`status` and `usage`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from kirocord.chat.policy.budget import Limit
from kirocord.chat.ports import Reply
from kirocord.chat.wording.endings import money
from kirocord.markup import amount, block, cause, clip, code, count, plain
from kirocord.store.conversations import State
from kirocord.store.ledger import Spending
from kirocord.workspace.base import Folder
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Allowance

# With the two columns of figures, a row fits a phone's width.
_NAME_WIDTH = 18
_MAX_ROWS = 15

# Today, and this month.
_Figures = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Status:
    """A conversation at one moment. A remote agent's folder is its host's to know."""

    settings: Mapping[Setting, str]
    is_busy: bool
    queued: int
    is_muted: bool
    state: State
    folder: Folder | None
    alias_problem: str


def status(now: Status) -> Reply:
    record, order = (
        now.state,
        (Setting.MODEL, Setting.EFFORT, Setting.MODE, Setting.AGENT, Setting.PROJECT),
    )
    state = ["busy" if now.is_busy else "idle", f"{now.queued} queued", "muted" * now.is_muted]
    rows: dict[str, object] = {
        **{each: now.settings[each] and code(now.settings[each]) for each in order},
        "state": ", ".join(filter(None, state)),
        "context": record.context_percent is not None and f"{record.context_percent:.0f}%",
        "credits": record.credits is not None and amount(record.credits),
        "cost": record.total_cost and money(record.total_cost),
        "folder": code(now.folder.path, 400) if now.folder else "on the agent's host",
        "branch": now.folder and now.folder.branch and code(now.folder.branch),
        "⚠️ aliases not reloaded": cause(now.alias_problem),
    }
    return Reply("\n".join(f"{label}: {value}" for label, value in rows.items() if value))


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
