"""The desktop app's control frames, and their results."""

import logging
import time
from collections.abc import Awaitable
from functools import partial
from typing import Literal

from nostr_sdk import NostrSdkError, PublicKey
from pydantic import BaseModel, Field, ValidationError

from kirocord.chat.hub import Hub
from kirocord.chat.outcomes import (
    Ambiguous,
    Cancelled,
    Switched,
    SwitchOutcome,
    SwitchRequest,
    Unknown,
)
from kirocord.concurrency import Tasks
from kirocord.transports.buzz.events import Event
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.messages import BuzzMessages
from kirocord.transports.buzz.telemetry import MAX_AGE_SECONDS, Telemetry
from kirocord.transports.cursor import Cursor
from kirocord_acp.catalog import Setting

_log = logging.getLogger(__name__)

_KNOWN_TO_THE_APP = (Switched, Unknown, Ambiguous)


class _Control(BaseModel):
    """The content of a control frame."""

    type: Literal["switch_model", "cancel_turn"]
    channel: str = Field(alias="channelId", min_length=1)
    model: str | None = Field(default=None, alias="modelId")
    request: str | None = Field(default=None, alias="requestId")


class Frames:
    """Carries out the desktop app's requests, and reports their results."""

    def __init__(
        self,
        hub: Hub,
        identity: Identity,
        telemetry: Telemetry,
        messages: BuzzMessages,
        cursor: Cursor,
        tasks: Tasks,
    ) -> None:
        self._hub = hub
        self._identity = identity
        self._telemetry = telemetry
        self._messages = messages
        self._cursor = cursor
        self._tasks = tasks
        self._owner_key = PublicKey.parse(identity.owner)

    def take(self, event: Event) -> None:
        """Obey a frame, but only what the owner signed, a moment ago, for the first time."""
        is_fresh = abs(time.time() - event.created_at) <= MAX_AGE_SECONDS
        is_control = event.pubkey == self._identity.owner and event.value("frame") == "control"
        if not (is_fresh and is_control and self._cursor.claim(event.id, event.created_at)):
            return
        self._cursor.done(event.id)
        try:
            opened = self._identity.keys.nip44_decrypt(self._owner_key, event.content)
            control = _Control.model_validate_json(opened)
        except (NostrSdkError, ValidationError):
            _log.info("Ignored a control frame that is malformed, or of an unknown type")
            return
        self._messages.lanes.run(control.channel, partial(self._start, control))

    async def _start(self, control: _Control) -> None:
        owner = self._messages.admit(self._identity.owner, control.channel)
        assert owner
        place = self._messages.place(control.channel)
        if control.type == "cancel_turn":
            self._tasks.spawn(self._report(control, _cancel_status(await self._hub.cancel(place))))
        elif control.model:
            target = await self._hub.only_session_in(place)
            if isinstance(target, Ambiguous):
                self._tasks.spawn(self._report(control, target.status))
                return
            request = SwitchRequest(target, owner, Setting.MODEL, control.model)
            switching = await self._hub.start_switch(request)
            self._tasks.spawn(self._report_switch(control, request, switching))

    async def _report_switch(
        self, control: _Control, request: SwitchRequest, switching: Awaitable[SwitchOutcome]
    ) -> None:
        outcome = await switching
        if isinstance(outcome, Switched):
            self._hub.announce(request.place, request.person, outcome)
        status = outcome.status if isinstance(outcome, _KNOWN_TO_THE_APP) else "failure"
        await self._report(control, status)

    async def _report(self, control: _Control, status: str) -> None:
        echoed = control.model_dump(by_alias=True, exclude_none=True, exclude={"channel"})
        await self._telemetry.report(control.channel, echoed | {"status": status})


def _cancel_status(outcome: Cancelled | Ambiguous) -> str:
    if isinstance(outcome, Ambiguous):
        return outcome.status
    if outcome.had_turn:
        return "sent"
    return "no_active_turn"
