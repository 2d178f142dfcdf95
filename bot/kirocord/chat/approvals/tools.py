"""Decides one turn's tool requests: by the configuration, or by asking people."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeAlias

from kirocord.agents.profiles import Agent
from kirocord.chat import audit
from kirocord.chat.approvals import wording as words
from kirocord.chat.approvals.pending import (
    Decision,
    PendingRequest,
    PendingRequests,
    RequestDisplay,
    RequestScope,
    Response,
)
from kirocord.chat.outcomes import NotAllowed, NotUnderstood, Undecided
from kirocord.entities import Person
from kirocord_acp.events import PermissionOption, PermissionRequest, ToolCall

_FOR_ANYONE = ("allow_once", "reject_once", "reject_always")

# The option that was picked. None is a refusal for which the agent has no option.
Picked: TypeAlias = PermissionOption | None


class PendingApproval(PendingRequest[Picked]):
    """A tool that waits for a person's yes."""

    is_question = False

    def __init__(
        self, key: str, scope: RequestScope, request: PermissionRequest, agent: Agent
    ) -> None:
        super().__init__(key, scope)
        self._request = request
        self._agent = agent

    def decide(self, person: Person, response: Response) -> Decision[Picked] | Undecided:
        option = self._option_for(response)
        if not option and response is not False:
            return NotUnderstood("that is none of the options")
        if option and self._is_for_owners(option) and not person.is_owner:
            return NotAllowed(option.label)
        verdict = option.kind if option else "reject"
        tool_id = self._request.tool.id
        audit.record("approval", person, self.scope.place, verdict=verdict, tool=tool_id)
        return Decision(option, person)

    def _option_for(self, response: Response) -> Picked:
        match response:
            case bool():
                return self._request.once(allow=response)
            case (int(index),) if index in range(len(self._request.options)):
                return self._request.options[index]
        return None

    def _is_for_owners(self, option: PermissionOption) -> bool:
        # A kind that is unknown here may outlive the thread as well.
        is_lasting = option.kind not in _FOR_ANYONE
        if is_lasting and self._agent.config.always_allow == "owners":
            return True
        return self._agent.is_for_owners(option.id)


class ToolApprovals:
    """Decides one turn's tool requests, and remembers what people have allowed in that turn."""

    def __init__(
        self,
        pending: PendingRequests,
        scope: RequestScope,
        agent: Agent,
        display: RequestDisplay,
        preview: Callable[[ToolCall], Awaitable[words.Preview]],
    ) -> None:
        # Whether an owner's click is the last thing that the agent has had to act on.
        self.follows_an_owner = False
        self._pending = pending
        self._scope = scope
        self._agent = agent
        self._display = display
        self._preview = preview
        # Each path that may be written, with the tool that may write it.
        self._allowed: set[tuple[str, str]] = set()

    async def decide(self, request: PermissionRequest) -> Picked:
        """Choose one of the request's options."""
        policy = self._agent.config.permissions
        if policy != "ask" or not request.options:
            return request.once(allow=policy == "allow")
        if request.reviewed and self._allowed.issuperset(request.reviewed):
            return request.once(allow=True)
        reviewed_paths = tuple(dict(request.reviewed))
        tool = replace(request.tool, paths=reviewed_paths or request.tool.paths)
        self._display.drop_tool(tool.id)
        decision = await self._ask(replace(request, tool=tool))
        self.follows_an_owner = False
        if not decision:
            return request.once(allow=False)
        if decision.value and decision.value.allows:
            self.follows_an_owner = decision.by.is_owner
            self._note_allowed(tool)
        return decision.value

    async def _ask(self, request: PermissionRequest) -> Decision[Picked] | None:
        """Post the request, and wait for a person's decision."""
        key = self._display.new_key()
        approval = PendingApproval(key, self._scope, request, self._agent)
        preview = await self._preview(request.tool)
        try:
            self._display.say(words.approval(key, request, preview, self._display.audience))
            await self._pending.wait(approval)
        finally:
            if decision := approval.decision:
                self._display.say(words.verdict(key, request.tool, decision.value, decision.by))
            else:
                self._display.say(words.approval_expired(key, request.tool))
        return decision

    def _note_allowed(self, tool: ToolCall) -> None:
        for path in (*tool.paths, *(edit.path for edit in tool.edits)):
            self._allowed |= {(path, tool.id), (path, "")}
        self._display.show_if_it_fails(tool.id)
