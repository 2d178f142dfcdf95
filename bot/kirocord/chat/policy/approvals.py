"""Tool approvals that are waiting for a person."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kirocord.chat.outcomes import NotAllowed
from kirocord.chat.outlet import Approval, Verdict
from kirocord.config.schema import AgentConfig
from kirocord.entities import Person, Place
from kirocord.models.globs import matches
from kirocord_acp.events import PermissionOption, PermissionRequest


@dataclass(frozen=True, slots=True)
class Expired:
    """The approval was decided, or outlived its turn."""


class Approvals:
    """They live in memory: after a restart, no agent is waiting for the answer."""

    def __init__(self, config: AgentConfig) -> None:
        self._config = config
        self._open: dict[str, Approval] = {}

    async def settle(
        self,
        place: Place,
        request: PermissionRequest,
        authors: Sequence[Person],
        show: Callable[[Approval], None],
    ) -> PermissionOption | None:
        if self._config.permissions != "ask" or not request.options:
            return request.once(allow=self._config.permissions == "allow")
        verdict: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        approval = Approval(secrets.token_hex(8), place, request, authors, verdict)
        self._open[approval.id] = approval
        try:
            show(approval)
            await asyncio.wait([verdict], timeout=self._config.approval_timeout_minutes * 60)
        finally:
            self._close(approval, Verdict())
        return verdict.result().option if verdict.result().by else request.once(allow=False)

    def choose(
        self, approval_id: str, person: Person, index: int
    ) -> Verdict | Expired | NotAllowed:
        if not (approval := self._open.get(approval_id)):
            return Expired()
        return self._decide(approval, person, approval.request.options[index])

    def answer(
        self, place: Place, person: Person, *, allow: bool
    ) -> Verdict | Expired | NotAllowed:
        """Decide the oldest, for transports without buttons."""
        if not (approval := self.oldest(place)):
            return Expired()
        return self._decide(approval, person, approval.request.once(allow=allow))

    def oldest(self, place: Place) -> Approval | None:
        """A channel stands for all of its conversations, if only one of them is asking."""
        waiting = [each for each in self._open.values() if place.holds(each.place)]
        return waiting[0] if len({each.place for each in waiting}) == 1 else None

    def _decide(
        self, approval: Approval, person: Person, option: PermissionOption | None
    ) -> Verdict | NotAllowed:
        if not person.may_control:
            return NotAllowed()
        # Some agents offer a mode that skips approval as the answer to a question.
        if option and not person.is_owner and matches(option.id, self._config.owner_modes):
            return NotAllowed(option.label)
        self._close(approval, verdict := Verdict(option, person))
        return verdict

    def _close(self, approval: Approval, verdict: Verdict) -> None:
        if self._open.pop(approval.id, None):
            approval.verdict.set_result(verdict)
