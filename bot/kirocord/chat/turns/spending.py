"""Counts what a prompt spends, and charges it as soon as the agent reports it."""

from dataclasses import replace

from kirocord.amounts import Amounts
from kirocord.chat.ports import Meter
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.sessions import Lease
from kirocord.chat.turns.turn import Turn
from kirocord_acp.events import Cost, Usage


class SpendingCounter:
    """Turns one session's reports into a turn's sums and its charges."""

    def __init__(self, turn: Turn, context: TurnContext, lease: Lease, meter: Meter) -> None:
        self._turn = turn
        self._context = context
        self._is_own = lease.is_own
        self._meter = meter
        self._has_price = False
        self._total = context.state.total_cost if lease.is_own else None
        self._is_total_known = True
        if lease.is_own and context.state.has_outside_costs:
            self._total = lease.session.cost_when_loaded
            self._is_total_known = self._total is not None

    def count(self, usage: Usage) -> None:
        """Take the agent's next report."""
        tally = self._turn.tally
        cost = self._growth_to(usage.total_cost) if usage.total_cost else None
        usd = cost.usd if cost else None
        if cost:
            so_far = tally.cost.amount if tally.cost else 0
            tally.cost = replace(cost, amount=so_far + cost.amount)
        if usage.credits is not None:
            tally.credits = (tally.credits or 0) + usage.credits
            self._meter.spent(self._turn.model_label, usage.credits)
        # opencode reports a cost of zero for a model whose price it doesn't know.
        if usage.credits is not None or usd:
            self._has_price = True
        tokens = None if self._has_price else usage.tokens
        if tokens is not None:
            tally.tokens = (tally.tokens or 0) + tokens
        spent = Amounts(usage.credits, usd, tokens)
        if spent.reported() or usage.total_cost:
            total = self._total if self._is_own else None
            self._context.spend(self._turn.charge(spent), total)

    def _growth_to(self, total: Cost) -> Cost | None:
        """What the session's total has grown by. Nothing can be told from an unknown one."""
        growth = total.since(self._total) if self._is_total_known else None
        self._total = total
        self._is_total_known = True
        return growth
