"""Brings a session to what its conversation wants, before each prompt."""

from collections.abc import Iterator

from kirocord.agents.profiles import Agent
from kirocord.chat.choices import wording as words
from kirocord.chat.choices.settings import Settings
from kirocord.chat.outcomes import NotSwitched
from kirocord.chat.ports import Reply
from kirocord.entities import Place
from kirocord.models.pins import Pin, Pins
from kirocord.store.state import State
from kirocord_acp.catalog import SESSION_SETTINGS, Setting
from kirocord_acp.errors import AgentError, RefusedError, SignedOutError
from kirocord_acp.session import Session


class SessionLostError(Exception):
    """A failed switch took the process with it. Another lease will do without that switch."""


class Reconciler:
    """Sets one turn's session up. What failed once in that turn isn't tried again.

    `override` holds the pins that apply to this turn alone, and are never written back.
    """

    def __init__(
        self, settings: Settings, place: Place, agent: Agent, override: Pins, state: State
    ) -> None:
        self.wanted: Pins = {}
        self.kept: dict[Setting, Pin] = {}
        self.missing: dict[Setting, str] = {}
        self._settings = settings
        self._place = place
        self.agent = agent
        self._override = override
        self._state = state
        self._failures: dict[tuple[Setting, str], AgentError] = {}

    async def bring(self, session: Session, wanted: Pins) -> None:
        """Apply the pins, and note which to keep and which the catalog lacks."""
        self.wanted = wanted
        self.kept = {}
        self.missing = {}
        for setting in SESSION_SETTINGS:
            if setting in self._override:
                await self._apply_for_one_turn(session, setting, self._override[setting])
            else:
                await self._apply(session, setting, wanted.get(setting, Pin()))
        if self.agent.config.permissions != "allow":
            self._check_mode(
                session, {**wanted, **self.kept, **self._override}.get(Setting.MODE, Pin())
            )
            await session.switch_off_auto_approval()

    def notices(self, session: Session) -> Iterator[Reply]:
        """What the conversation must be told about the set-up."""
        for (setting, wanted), error in self._failures.items():
            stays = session.catalog.current[setting]
            yield Reply(words.not_switched(NotSwitched(setting, wanted, error, stays)))
        for setting, wanted in self.missing.items():
            if wanted not in self._state.missing:
                yield Reply(words.missing(setting, wanted, session.catalog.current[setting]))

    def _check_mode(self, session: Session, pin: Pin) -> None:
        mode = session.catalog.current[Setting.MODE]
        modes = session.catalog.choices[Setting.MODE]
        # After a switch that got no answer, it may be in any of them.
        possible = [mode] if mode else [each.id for each in modes]
        permitted = self._available(session, Setting.MODE, pin)[0].value
        if any(self.agent.is_for_owners(each) and each != permitted for each in possible):
            raise AgentError(
                f"the agent is in the mode {mode or 'that it started in'}, which skips approval, "
                "and could not be moved to one that doesn't. That mode is for owners to choose"
            )

    async def _apply(self, session: Session, setting: Setting, wanted: Pin) -> None:
        """Fall back to the last accepted pin. If that is refused too, the wanted one stands."""
        accepted = self._state.accepted.get(setting, Pin())
        meanings = {each: self._available(session, setting, each) for each in (wanted, accepted)}
        pin = wanted
        for candidate, (used, _missing) in meanings.items():
            if await self._choose(session, setting, used.value):
                pin = candidate
                break
        used, missing = meanings[pin]
        # Another model's efforts are no reason to say that this conversation's is gone.
        if missing and not self._override:
            self.missing[setting] = missing
        # A thread keeps the id that its alias, or the agent's default, first came to.
        self.kept[setting] = used if setting is Setting.MODEL and not missing else pin

    async def _apply_for_one_turn(self, session: Session, setting: Setting, pin: Pin) -> None:
        used, missing = self._available(session, setting, pin)
        if missing:
            raise RefusedError(f"the {setting} {missing} is no longer available")
        if not await self._choose(session, setting, used.value):
            raise RefusedError(
                f"could not switch to {used.value}: {self._failures[setting, used.value]}"
            )

    def _available(self, session: Session, setting: Setting, pin: Pin) -> tuple[Pin, str]:
        return self._settings.available(self._place, self.agent, setting, pin, session.catalog)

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
