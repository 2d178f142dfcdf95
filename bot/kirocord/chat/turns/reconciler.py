"""Brings a session to what its conversation wants, before each prompt."""

from dataclasses import dataclass

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.outcomes import NotSwitched
from kirocord.entities import Place
from kirocord.models.pins import Pin, Plan
from kirocord.store.records import Pins
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError, SignedOutError
from kirocord_acp.session import Session


class SessionLostError(Exception):
    """A failed switch took the process with it. Another lease will do without that switch."""


@dataclass(frozen=True, slots=True)
class Settlement:
    """The pins to keep from here on, and the wanted ids that the catalog lacks."""

    wanted: Pins
    pins: Pins
    missing: dict[Setting, str]


class Reconciler:
    """For one turn. What failed once in it isn't tried again."""

    def __init__(self, chooser: Chooser, place: Place, accepted: Pins) -> None:
        self._chooser, self._place, self._accepted = chooser, place, accepted
        self._failures: dict[tuple[Setting, str], AgentError] = {}

    async def bring(self, session: Session, wanted: Pins) -> Settlement:
        settlement = Settlement(wanted, pins := dict(wanted), {})
        for setting in Setting:
            pin, plan = await self._apply(session, setting, wanted.get(setting, Pin()))
            if plan.missing:
                settlement.missing[setting] = plan.missing
            # A thread keeps the id that its alias, or the agent's default, first came to.
            pins[setting] = plan.pin if setting is Setting.MODEL and not plan.missing else pin
        if self._chooser.config.agent.permissions != "allow":
            await session.switch_off_auto_approval()
        return settlement

    def refusals(self, session: Session) -> list[NotSwitched]:
        return [
            NotSwitched(setting, wanted, error, session.catalog[setting].current)
            for (setting, wanted), error in self._failures.items()
        ]

    async def _apply(self, session: Session, setting: Setting, wanted: Pin) -> tuple[Pin, Plan]:
        """Fall back to the last accepted pin. If that is refused too, the wanted one stands."""
        attempts = [
            (pin, self._chooser.plan(self._place, setting, pin, session.catalog[setting]))
            for pin in (wanted, self._accepted.get(setting, Pin()))
        ]
        for pin, plan in attempts:
            if await self._choose(session, setting, plan.id):
                return pin, plan
        return attempts[0]

    async def _choose(self, session: Session, setting: Setting, choice_id: str) -> bool:
        if (setting, choice_id) in self._failures:
            return False
        try:
            if choice_id:
                await session.choose(setting, choice_id)
        except SignedOutError:
            raise
        except AgentError as error:
            self._failures[setting, choice_id] = error
            if not session.is_alive:
                raise SessionLostError from error
            return False
        return True
