"""`usage`: what has been spent, by whom and on which model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from kirocord.amounts import Amounts, Unit
from kirocord.chat.budget import Budget, Limit
from kirocord.chat.command import Call, Command, Group
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.ports import Reply
from kirocord.chat.table import Feature
from kirocord.chat.turns.sessions import Sessions
from kirocord.markup import block, clip, count, plain
from kirocord.models.names import abbreviate
from kirocord.store.ledger import Ledger, Spending, today
from kirocord_acp.events import Allowance

# With the two columns of figures, a row fits a phone's width.
_NAME_WIDTH = 18
_MAX_ROWS = 15
_CHART_DAYS = 30
_BARS = "▁▂▃▄▅▆▇█"
_DAY = timedelta(days=1)
_HEADINGS = {Unit.CREDITS: "Credits", Unit.USD: "USD", Unit.TOKENS: "Counted in tokens"}


@dataclass(frozen=True)
class UsageFeature(Feature):
    """Reports the ledger, the budgets, and what is left of the agent's plan."""

    _registry: Registry
    _ledger: Ledger
    _budget: Budget
    _sessions: Sessions

    def commands(self) -> Iterator[Command]:
        summary = "Show spending"
        yield Command("usage", summary, Group.LOOK, self._usage, is_read_only=True)

    async def _usage(self, call: Call) -> Reply:
        await self._registry.settled(call.place)
        month = await self._ledger.month_until(today())
        limits = self._budget.limits
        lines = [line for unit in Unit for line in _tables(month, unit)]
        if not lines:
            lines.append("Nothing spent this month." if month else "No use this month.")
        days = await self._ledger.by_day(_first_of_last_month(today()) - _CHART_DAYS * _DAY)
        lines += [line for unit in Unit for line in looking_back(days, today(), unit)]
        if limits:
            lines.append(f"Daily budget: {', '.join(map(_limit, limits))}.")
        if allowance := await self._sessions.allowance(call.place):
            lines.append(_plan(allowance))
        if unmetered := round(sum(each.unmetered_turns for each in month)):
            consequence = ", so the budget can't limit them" if limits else ""
            lines.append(
                f"⚠️ The agent reported no credits for {count(unmetered, 'turn')}{consequence}."
            )
        return Reply("\n".join(lines))


def looking_back(days: Mapping[date, Amounts], now: date, unit: Unit) -> list[str]:
    """The totals of yesterday and last month in one unit, and a chart of the last days."""
    spent = {day: each.amount_in(unit) for day, each in days.items()}
    first = _first_of_last_month(now)
    last_month = sum(each for day, each in spent.items() if first <= day < now.replace(day=1))
    latest = [spent.get(now - ago * _DAY, 0) for ago in reversed(range(_CHART_DAYS))]
    if not (last_month or any(latest)):
        return []
    # The lowest bar is for a day with no spending alone.
    steps = len(_BARS) - 1
    peak = max(latest) or 1
    chart = "".join(_BARS[math.ceil(steps * (each / peak))] for each in latest)
    totals = f"yesterday {unit.figure(latest[-2])} · last month {unit.figure(last_month)} {unit}"
    return [totals, f"`{chart}` {_CHART_DAYS} days"]


def _first_of_last_month(now: date) -> date:
    return (now.replace(day=1) - _DAY).replace(day=1)


def _limit(limit: Limit) -> str:
    whose = "in all" if limit.is_shared else "a person"
    return f"{limit} {whose}"


def _plan(allowance: Allowance) -> str:
    text = f"Plan {plain(allowance.plan, 40)}: "
    text += f"{allowance.used:,.0f} of {allowance.limit:,.0f} credits used"
    if allowance.resets:
        text += f", until {plain(allowance.resets, 30)}"
    return f"{text}."


def _tables(month: Sequence[Spending], unit: Unit) -> list[str]:
    """A heading, and a block with the spending in one unit by person and by model."""
    spent = [each for each in month if each.month.amount_in(unit)]
    if not spent:
        return []
    by_person = defaultdict(list)
    by_model = defaultdict(list)
    for each in spent:
        by_person[each.person].append(each)
        by_model[each.model].append(each)
    model_names = {each: abbreviate(each, by_model, _NAME_WIDTH) or "unknown" for each in by_model}
    rows = [
        *_table("person", by_person, {each.person: each.name for each in spent}, unit),
        "",
        *_table("model", by_model, model_names, unit),
        "",
        _row("total", spent, unit),
    ]
    return [f"{_HEADINGS[unit]} (days are UTC)", block("\n".join(rows))]


def _table(
    heading: str, groups: Mapping[str, list[Spending]], names: Mapping[str, str], unit: Unit
) -> list[str]:
    ranked = sorted(groups, key=lambda key: _this_month(groups[key], unit), reverse=True)
    rows = [_cells(heading, "today", "month")]
    rows += [_row(names.get(key, key), groups[key], unit) for key in ranked[:_MAX_ROWS]]
    if others := ranked[_MAX_ROWS:]:
        rest = [each for key in others for each in groups[key]]
        rows.append(_row(f"{len(others)} others", rest, unit))
    return rows


def _row(label: str, spent: Sequence[Spending], unit: Unit) -> str:
    spent_today = sum(each.today.amount_in(unit) for each in spent)
    return _cells(label, unit.figure(spent_today), unit.figure(_this_month(spent, unit)))


def _this_month(spent: Sequence[Spending], unit: Unit) -> float:
    return sum(each.month.amount_in(unit) for each in spent)


def _cells(label: str, first: str, second: str) -> str:
    return f"{clip(label, _NAME_WIDTH):<{_NAME_WIDTH}} {first:>6} {second:>7}"
