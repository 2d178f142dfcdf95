"""The one path of every switch: at once, by restarting the turn, or for the next turn."""

from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial

from kirocord.chat import audit
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.switch import Switch
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.outcomes import (
    Effect,
    NotSaved,
    NotSwitched,
    Result,
    Switched,
    SwitchOutcome,
    SwitchRequest,
)
from kirocord.chat.ports import Meter
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.turn import Turn, TurnKind
from kirocord.concurrency import completed
from kirocord.config.live import LiveConfig
from kirocord.store.database import StoreError
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError


@dataclass(frozen=True)
class Switching:
    """Applies switches. A name is resolved in its conversation's order, after those ahead of it."""

    _config: LiveConfig
    _registry: Registry
    _chooser: Chooser
    _sessions: Sessions
    _meter: Meter

    async def start(self, request: SwitchRequest) -> Awaitable[SwitchOutcome]:
        """Store a switch, or schedule it for the agent. Return what to await for its outcome."""
        try:
            if request.place.conversation:
                conversation = self._registry.wake(request.place)
                pending = await conversation.in_order(partial(self._decide, conversation, request))
            else:
                pending = completed(await self._set_channel_default(request))
        except StoreError as error:
            pending = completed(NotSaved(str(error)))
        return self._finish(request, pending)

    async def _finish(
        self, request: SwitchRequest, pending: Awaitable[SwitchOutcome]
    ) -> SwitchOutcome:
        try:
            outcome = await pending
        except StoreError as error:
            outcome = NotSaved(str(error))
        self._meter.switch_ended(request.setting, outcome.status)
        if isinstance(outcome, Switched):
            facts = {"setting": request.setting, "before": outcome.before, "after": outcome.after}
            audit.record("switch", request.person, request.place, **facts)
        return outcome

    async def _set_channel_default(self, request: SwitchRequest) -> SwitchOutcome:
        switch = self._chooser.resolve_request(request)
        if not isinstance(switch, Switch):
            return switch
        return await self._chooser.set_channel_default(request.place, switch)

    async def _decide(
        self, conversation: Conversation, request: SwitchRequest
    ) -> Awaitable[SwitchOutcome]:
        """Decide when a switch takes hold. This is a step of its conversation."""
        switch = self._chooser.resolve_request(request)
        if not isinstance(switch, Switch):
            return completed(switch)
        before = self._chooser.in_use(request.place, switch.setting)
        turn = conversation.turn
        is_first = not conversation.has_jobs
        if is_first and turn and turn.is_running:
            if not self._supersedes(switch, before, turn):
                return completed(await self._store_beside(turn, conversation, switch, before))
            turn.stop(Result.SUPERSEDED)
        elif is_first and switch.needs_new_session:
            await conversation.store_switch(switch, is_accepted=False)
            return completed(switch.outcome(before, Effect.NOW))
        return conversation.add_job(partial(self._send, conversation, switch, is_first=is_first))

    def _supersedes(self, switch: Switch, before: str, turn: Turn) -> bool:
        return (
            self._config.current.models.while_busy == "supersede"
            and switch.setting is Setting.MODEL
            and turn.kind is TurnKind.ANSWER
            and turn.has_prompted
            and switch.label not in (before, turn.tally.model, turn.model_label)
        )

    async def _send(
        self, conversation: Conversation, switch: Switch, *, is_first: bool
    ) -> SwitchOutcome:
        """Have the agent agree to a switch, and then store it. This is an exclusive job."""
        before = self._chooser.in_use(conversation.place, switch.setting)
        restarts = is_first and bool(conversation.queue.to_repeat)
        try:
            is_accepted = await self._sessions.choose(conversation.place, switch)
        except AgentError as error:
            return NotSwitched(switch.setting, switch.label, error, before, restarts)
        store = partial(conversation.store_switch, switch, is_accepted=is_accepted)
        await conversation.in_order(store)
        effect = Effect.RESTARTS if restarts else Effect.NOW
        return switch.outcome(before, effect)

    async def _store_beside(
        self, turn: Turn, conversation: Conversation, switch: Switch, before: str
    ) -> Switched:
        """Store a switch while a turn runs. The turn takes it up if it has not prompted yet."""
        is_too_late = turn.has_prompted and switch.label != before
        await conversation.store_switch(switch, is_accepted=False)
        # Its override was decided for the model and the mode that it had.
        may_have_an_override = turn.is_near_a_limit or self._config.current.models.by_mode
        if may_have_an_override and turn.messages and not turn.has_prompted:
            turn.stop(Result.SUPERSEDED)
        effect = Effect.NEXT_TURN if is_too_late else Effect.NOW
        return switch.outcome(before, effect)
