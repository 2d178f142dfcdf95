"""Tool approvals that are waiting for a person."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kirocord.agents.profiles import Agent
from kirocord.chat.outcomes import Expired, NotAllowed, Undecided
from kirocord.chat.ports import Outlet, Reply
from kirocord.chat.wording import commands as words
from kirocord.entities import Person, Place
from kirocord_acp.events import PermissionOption, PermissionRequest


@dataclass
class _Approval:
    place: Place
    agent: Agent
    request: PermissionRequest
    option: PermissionOption | None = None
    by: Person | None = None
    decided: asyncio.Event = field(default_factory=asyncio.Event)


class Approvals:
    """Holds them in memory: after a restart, no agent is waiting for the answer."""

    def __init__(self) -> None:
        self._open: dict[str, _Approval] = {}

    async def settle(
        self,
        place: Place,
        outlet: Outlet,
        agent: Agent,
        request: PermissionRequest,
        authors: tuple[Person, ...],
        say: Callable[[Reply], None],
    ) -> PermissionOption | None:
        """Ask people, unless the configuration answers for them."""
        if agent.config.permissions != "ask" or not request.options:
            return request.once(allow=agent.config.permissions == "allow")
        key = secrets.token_hex(8)
        self._open[key] = approval = _Approval(place, agent, request)
        question = words.approval(
            key, request, authors, "" if outlet.has_buttons else outlet.prefix
        )
        try:
            say(question)
            async with asyncio.timeout(agent.config.approval_timeout_minutes * 60):
                await approval.decided.wait()
        except TimeoutError:
            return request.once(allow=False)
        finally:
            self._open.pop(key, None)
            verdict = words.verdict(request.tool, approval.option, approval.by)
            say(replace(verdict, key=key, is_update=True))
        return approval.option

    def choose(self, key: str, person: Person, index: int) -> Undecided | None:
        """Pick one of an approval's options, or say why not."""
        if not (approval := self._open.get(key)):
            return Expired()
        return self._decide(key, person, approval.request.options[index])

    def answer(self, place: Place, person: Person, *, allow: bool) -> Undecided | None:
        """Decide the oldest. A channel stands for its conversations, if only one is asking."""
        waiting = {key: each for key, each in self._open.items() if place.holds(each.place)}
        if len({each.place for each in waiting.values()}) != 1:
            return Expired()
        key = next(iter(waiting))
        return self._decide(key, person, waiting[key].request.once(allow=allow))

    def _decide(
        self, key: str, person: Person, option: PermissionOption | None
    ) -> NotAllowed | None:
        if not person.may_control:
            return NotAllowed()
        # Some agents offer a mode that skips approval as the answer to a question.
        if option and not person.is_owner and self._open[key].agent.is_for_owners(option.id):
            return NotAllowed(option.label)
        approval = self._open.pop(key)
        approval.option, approval.by = option, person
        approval.decided.set()
        return None
