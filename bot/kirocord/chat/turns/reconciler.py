"""Brings a session to what its conversation wants, before each prompt."""

from collections.abc import Collection, Iterator

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.outcomes import NotSwitched
from kirocord.chat.ports import Reply
from kirocord.chat.wording import choices as words
from kirocord.entities import Place
from kirocord.models.pins import Pin, Pins, Plan
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError, SignedOutError
from kirocord_acp.session import Session


class SessionLostError(Exception):
    """A failed switch took the process with it. Another lease will do without that switch."""


class Reconciler:
    """For one turn. What failed once in it isn't tried again."""

    def __init__(self, chooser: Chooser, place: Place, accepted: Pins) -> None:
        self._chooser, self._place, self._accepted = chooser, place, accepted
        self._failures: dict[tuple[Setting, str], AgentError] = {}
        self.wanted: Pins = {}
        self.pins: dict[Setting, Pin] = {}
        self.missing: dict[Setting, str] = {}

    async def bring(self, session: Session, wanted: Pins) -> None:
        self.wanted, self.pins, self.missing = wanted, dict(wanted), {}
        for setting in Setting:
            pin, plan = await self._apply(session, setting, wanted.get(setting, Pin()))
            if plan.missing:
                self.missing[setting] = plan.missing
            # A thread keeps the id that its alias, or the agent's default, first came to.
            self.pins[setting] = plan.pin if setting is Setting.MODEL and not plan.missing else pin
        if self._chooser.config.agent.permissions != "allow":
            await session.switch_off_auto_approval()

    def notices(self, session: Session, missed_before: Collection[str]) -> Iterator[Reply]:
        for (setting, wanted), error in self._failures.items():
            stays = session.catalog[setting].current
            yield Reply(words.not_switched(NotSwitched(setting, wanted, error, stays)))
        for setting, wanted in self.missing.items():
            if wanted not in missed_before:
                yield Reply(words.missing(setting, wanted, session.catalog[setting].current))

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
