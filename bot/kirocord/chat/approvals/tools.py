"""Decides one turn's tool requests: by the configuration, or by asking people."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from kirocord.agents.profiles import Agent
from kirocord.chat import audit
from kirocord.chat.approvals import wording as words
from kirocord.chat.approvals.pending import PendingRequests, Request, Response
from kirocord.chat.outcomes import NotAllowed, NotUnderstood, Undecided
from kirocord.chat.turns.transcript import Transcript
from kirocord.entities import Person
from kirocord_acp.events import PermissionOption, PermissionRequest, ToolCall

_FOR_ANYONE = ("allow_once", "reject_once", "reject_always")


class Approvals:
    """One turn's approvals. It remembers what people have allowed in that turn."""

    def __init__(
        self,
        requests: PendingRequests,
        agent: Agent,
        transcript: Transcript,
        preview: Callable[[ToolCall], Awaitable[words.Preview]],
    ) -> None:
        # Whether an owner's click is the last thing that the agent has had to act on.
        self.follows_an_owner = False
        self._requests = requests
        self._agent = agent
        self._transcript = transcript
        self._preview = preview
        self._allowed: set[tuple[str, str]] = set()

    async def decide(self, request: PermissionRequest) -> int | None:
        """Choose one of the request's options."""
        policy = self._agent.config.permissions
        if policy != "ask" or not request.options:
            return request.once(allow=policy == "allow")
        if request.reviewed and self._allowed.issuperset(request.reviewed):
            return request.once(allow=True)
        tool = replace(request.tool, paths=tuple(dict(request.reviewed)) or request.tool.paths)
        self._transcript.drop_tool(tool.id)
        index, person = await self._ask(replace(request, tool=tool))
        is_allowed = bool(
            person and index is not None and request.options[index].kind.startswith("allow")
        )
        self.follows_an_owner = bool(person and person.is_owner and is_allowed)
        if is_allowed:
            paths = {*tool.paths, *(each.path for each in tool.edits)}
            self._allowed |= {(path, tool_id) for path in paths for tool_id in (tool.id, "")}
            self._transcript.show_if_it_fails(tool.id)
        return index

    async def _ask(self, request: PermissionRequest) -> tuple[int | None, Person | None]:
        index = request.once(allow=False)
        by = None

        def take(person: Person, response: Response) -> Undecided | None:
            nonlocal index, by
            picked = request.once(allow=response) if isinstance(response, bool) else _one(response)
            if picked not in range(len(request.options)) and response is not False:
                return NotUnderstood("that is none of the options")
            if refusal := self._refusal(
                person, None if picked is None else request.options[picked]
            ):
                return refusal
            index = picked
            by = person
            kind = "reject" if picked is None else request.options[picked].kind
            audit.record("approval", person, transcript.place, verdict=kind, tool=request.tool.id)
            return None

        key = self._transcript.new_key()
        transcript = self._transcript
        preview = await self._preview(request.tool)
        try:
            transcript.say(words.approval(key, request, preview, transcript.audience))
            seconds = self._agent.config.approval_timeout_minutes * 60
            await self._requests.wait(key, Request(transcript.place, False, take), seconds)
        finally:
            option = None if index is None else request.options[index]
            transcript.say(words.verdict(key, request.tool, option, by))
        return index, by

    def _refusal(self, person: Person, option: PermissionOption | None) -> NotAllowed | None:
        if not person.may_control:
            return NotAllowed()
        if not option or person.is_owner:
            return None
        # A kind that is unknown here may outlive the thread as well.
        lasts = option.kind not in _FOR_ANYONE and self._agent.config.always_allow == "owners"
        return NotAllowed(option.label) if lasts or self._agent.is_for_owners(option.id) else None


def _one(response: Response) -> int:
    return response[0] if isinstance(response, tuple) and len(response) == 1 else -1
