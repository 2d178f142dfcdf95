"""Daily limits on the credits, the money and the tokens that agents report."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kirocord.amounts import Amounts, Unit
from kirocord.chat import audit
from kirocord.chat.ports import Reply
from kirocord.config.live import LiveConfig
from kirocord.entities import Person, Place, humans_in
from kirocord.markup import name
from kirocord.store.ledger import Ledger, today

_log = logging.getLogger(__name__)

# Shares of a turn don't add up exactly in floating point.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limit:
    """One daily limit, the authors that it covers, and how much of it they have spent."""

    amount: float
    unit: Unit
    is_shared: bool
    people: tuple[Person, ...] = ()
    spent: float = 0

    def __str__(self) -> str:
        return f"{self.amount:,.10g} {self.unit}"

    def has_room_for(self, cost: float) -> bool:
        """Whether so much more would stay within it."""
        return self.spent + cost <= self.amount + _ROUNDING

    def has_reached(self, share: float = 1) -> bool:
        """Whether this share of it is spent."""
        return self.spent + _ROUNDING >= share * self.amount


class Budget:
    """The daily limits. They are checked when a turn starts, so one that crosses them finishes."""

    def __init__(self, config: LiveConfig, ledger: Ledger) -> None:
        self._config = config
        self._ledger = ledger
        self._warnings: set[str] = set()

    @property
    def limits(self) -> list[Limit]:
        """The limits that are set, with no spending."""
        config = self._config.current.budget
        every = (
            Limit(config.daily_credits, Unit.CREDITS, is_shared=True),
            Limit(config.user_daily_credits, Unit.CREDITS, is_shared=False),
            Limit(config.daily_usd, Unit.USD, is_shared=True),
            Limit(config.user_daily_usd, Unit.USD, is_shared=False),
            Limit(config.daily_tokens, Unit.TOKENS, is_shared=True),
            Limit(config.user_daily_tokens, Unit.TOKENS, is_shared=False),
        )
        return [each for each in every if each.amount]

    async def limits_for(self, authors: Sequence[Person]) -> list[Limit]:
        """Each limit that covers any of these people, with today's spending."""
        if not self.limits:
            return []
        return list(self._with_spending(authors, await self._ledger.by_person(today())))

    async def refusal_for(self, person: Person, place: Place) -> Reply | None:
        """The reply for somebody who is past a limit, if they are."""
        limits = await self.limits_for([person])
        if reached := [each for each in limits if each.has_reached()]:
            return refuse(reached, place)
        return None

    def calls_for_a_step_down(self, limits: Iterable[Limit]) -> bool:
        """Whether a cheaper model is set, and one of these limits is near."""
        config = self._config.current.budget
        is_near = any(each.has_reached(config.step_down_at) for each in limits)
        return bool(config.step_down) and is_near

    def note_turn(self, spent: Amounts) -> None:
        """Warn, once, of an agent that reports nothing that the limits count."""
        units = {each.unit for each in self.limits}
        if not units or not units.isdisjoint(spent.reported()):
            return
        reports = " and ".join(spent.reported())
        what = f"only {reports}" if reports else "no credits"
        if what not in self._warnings:
            self._warnings.add(what)
            _log.warning("A budget is set, but an agent reports %s: it limits nothing.", what)

    def _with_spending(
        self, authors: Sequence[Person], by_person: Mapping[str, Amounts]
    ) -> Iterator[Limit]:
        for limit in self.limits:
            spent = {person: each.amount_in(limit.unit) for person, each in by_person.items()}
            if limit.is_shared:
                yield replace(limit, people=tuple(authors), spent=sum(spent.values()))
            else:
                for author in authors:
                    yield replace(limit, people=(author,), spent=spent.get(author.id, 0))


def people_under(limits: Iterable[Limit]) -> tuple[Person, ...]:
    """The people whom these limits cover, each once."""
    return tuple({person.id: person for each in limits for person in each.people}.values())


def refuse(reached: Sequence[Limit], place: Place) -> Reply:
    """Log that these limits stop their people, and return the reply that tells them."""
    people = people_under(reached)
    for person in people:
        audit.record("refusal", person, place, by="budget")
    first = reached[0]
    whose = "everyone" if first.is_shared else ", ".join(map(name, people))
    return Reply(
        f"budget reached for {whose}: {first} a day. It resets at 00:00 UTC. Commands still work.",
        ping=humans_in(people),
    )
