"""`status` and `usage`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kirocord.chat.policy.budget import Budget
from kirocord.chat.ports import Reply
from kirocord.chat.wording.turns import money
from kirocord.markup import amount, block, cause, clip, code, count
from kirocord.store.conversations import State
from kirocord.store.ledger import Spending
from kirocord.workspace.base import Folder
from kirocord_acp.catalog import Setting

# With the two columns of figures, a row fits a phone's width.
_NAME_WIDTH = 18
_MAX_ROWS = 15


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


def usage(month: Sequence[Spending], budget: Budget) -> Reply:
    names = {each.person: each.name for each in month}
    rows = [
        *_table("person", month, lambda each: each.person, names),
        "",
        *_table("model", month, lambda each: each.model, {"": "unknown"}),
        "",
        _row("total", amount(sum(e.today for e in month)), amount(sum(e.month for e in month))),
    ]
    lines = ["Credits (days are UTC)", block("\n".join(rows))] if month else ["No use this month."]
    limits = {"in all": budget.config.daily_credits, "a person": budget.config.user_daily_credits}
    if set_limits := [f"{limit:g} {whose}" for whose, limit in limits.items() if limit]:
        lines.append(f"Daily budget: {', '.join(set_limits)}.")
    if unmetered := round(sum(each.unmetered_turns for each in month)):
        consequence = ", so the budget can't limit them" if budget.is_set else ""
        lines.append(
            f"⚠️ The agent reported no credits for {count(unmetered, 'turn')}{consequence}."
        )
    return Reply("\n".join(lines))


def _table(
    heading: str,
    month: Sequence[Spending],
    key: Callable[[Spending], str],
    names: Mapping[str, str],
) -> list[str]:
    groups: defaultdict[str, list[Spending]] = defaultdict(list)
    for each in month:
        groups[key(each)].append(each)
    ranked = sorted(groups.items(), key=lambda group: -sum(each.month for each in group[1]))
    if rest := [each for _, group in ranked[_MAX_ROWS:] for each in group]:
        ranked[_MAX_ROWS:] = [(f"{len(ranked) - _MAX_ROWS} others", rest)]
    return [_row(heading, "today", "month")] + [
        _row(
            names.get(label, label),
            amount(sum(each.today for each in group)),
            amount(sum(each.month for each in group)),
        )
        for label, group in ranked
    ]


def _row(label: str, today: str, month: str) -> str:
    return f"{clip(label, _NAME_WIDTH):<{_NAME_WIDTH}} {today:>6} {month:>7}"
