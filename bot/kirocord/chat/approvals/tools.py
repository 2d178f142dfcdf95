"""Decides one turn's tool requests: by the configuration, or by asking people."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from kirocord.agents.profiles import Agent
from kirocord.chat import audit
from kirocord.chat.approvals import wording as words
from kirocord.chat.approvals.pending import (
    Decision,
    Grant,
    PendingRequest,
    PendingRequests,
    RequestDisplay,
    RequestScope,
    Response,
)
from kirocord.chat.outcomes import NotAllowed, NotUnderstood, Undecided
from kirocord.chat.ports import Reply
from kirocord.entities import Person
from kirocord.workspace.base import WorkspaceError
from kirocord_acp.events import PermissionOption, PermissionRequest, ToolCall

_FOR_ANYONE = ("allow_once", "reject_once", "reject_always")

# The option that was picked. None is a refusal for which the agent has no option.
Picked: TypeAlias = PermissionOption | None


class PendingApproval(PendingRequest[Picked]):
    """A tool that waits for a person's yes."""

    is_question = False

    def __init__(
        self,
        key: str,
        scope: RequestScope,
        request: PermissionRequest,
        agent: Agent,
        *,
        is_a_plain_edit: bool,
    ) -> None:
        super().__init__(key, scope)
        self.is_a_plain_edit = is_a_plain_edit
        self._request = request
        self._agent = agent

    def decide(self, person: Person, response: Response) -> Decision[Picked] | Undecided:
        option = self._option_for(response)
        if not option and response is not False:
            return NotUnderstood("that is none of the options")
        if option and self._is_for_owners(option) and not person.is_owner:
            return NotAllowed(option.label)
        verdict = option.kind if option else "reject"
        if response is Grant.EDITS:
            verdict = "allow_edits"
        tool_id = self._request.tool.id
        audit.record("approval", person, self.scope.place, verdict=verdict, tool=tool_id)
        return Decision(option, person)

    def _option_for(self, response: Response) -> Picked:
        match response:
            case Grant.EDITS if self.is_a_plain_edit:
                return self._request.once(allow=True)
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
        are_inside: Callable[[Sequence[str]], Awaitable[bool]],
    ) -> None:
        # Whether an owner's click is the last thing that the agent has had to act on.
        self.follows_an_owner = False
        self._pending = pending
        self._scope = scope
        self._agent = agent
        self._display = display
        self._preview = preview
        self._are_inside = are_inside
        self._summary = words.AllowedSummary()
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
        request = replace(request, tool=tool)
        is_a_plain_edit = await self._is_a_plain_edit(request)
        if is_a_plain_edit and self._pending.granter_for(self._scope):
            return self._allow_unasked(request)
        preview = await self._preview(tool)
        # The grant may have come meanwhile.
        if is_a_plain_edit and self._pending.granter_for(self._scope):
            return self._allow_unasked(request)
        self._display.drop_tool(tool.id)
        decision = await self._ask(request, preview, is_a_plain_edit=is_a_plain_edit)
        self.follows_an_owner = False
        if not decision:
            return request.once(allow=False)
        if decision.value and decision.value.allows:
            self.follows_an_owner = decision.by.is_owner
            self._note_allowed(tool)
            self._display.show_if_it_fails(tool.id)
        return decision.value

    async def _is_a_plain_edit(self, request: PermissionRequest) -> bool:
        """Whether a request is one that "Allow edits this turn" covers."""
        option = request.once(allow=True)
        paths = request.tool.written_paths
        if not (option and paths) or request.tool.command or self._agent.is_for_owners(option.id):
            return False
        with suppress(WorkspaceError):
            return await self._are_inside([*paths, *request.tool.paths])
        return False

    def _allow_unasked(self, request: PermissionRequest) -> Picked:
        self.follows_an_owner = False
        self._note_allowed(request.tool)
        granter = self._pending.granter_for(self._scope)
        if granter and not self._summary.has_all_edits:
            self._show_allowed(self._display.new_key(), granter, words.ALL_EDITS)
        return request.once(allow=True)

    async def _ask(
        self, request: PermissionRequest, preview: words.Preview, *, is_a_plain_edit: bool
    ) -> Decision[Picked] | None:
        """Post the request, and wait for a person's decision."""
        key = self._display.new_key()
        approval = PendingApproval(
            key, self._scope, request, self._agent, is_a_plain_edit=is_a_plain_edit
        )
        audience = self._display.audience
        try:
            self._display.say(
                words.approval(key, request, preview, audience, is_a_plain_edit=is_a_plain_edit)
            )
            await self._pending.wait(approval)
        finally:
            self._show_outcome(approval, request.tool)
        return approval.decision

    def _show_outcome(self, approval: PendingApproval, tool: ToolCall) -> None:
        key = approval.key
        if not (decision := approval.decision):
            self._display.say(words.approval_expired(key, tool))
        elif not (decision.value and decision.value.allows):
            self._display.say(words.refused(key, tool, decision.value, decision.by))
        elif approval.is_a_plain_edit and self._pending.granter_for(self._scope):
            self._show_allowed(key, decision.by, words.ALL_EDITS)
        else:
            self._show_allowed(key, decision.by, words.allowed_tool(tool, decision.value))

    def _show_allowed(self, key: str, by: Person, what: str) -> None:
        """Add to the turn's one line, which takes its first allowed request's place."""
        # Where people type their responses, no message can be edited.
        if self._display.audience.prefix:
            self._summary = words.AllowedSummary()
        is_first = not self._summary.key
        self._summary = self._summary.adding(key, by, what)
        if not is_first:
            self._display.say(Reply(key=key, is_update=True))
        self._display.say(replace(self._summary.reply(), is_update=not is_first))

    def _note_allowed(self, tool: ToolCall) -> None:
        for path in (*tool.paths, *(edit.path for edit in tool.edits)):
            self._allowed |= {(path, tool.id), (path, "")}
