"""`resume` and `release`, which move a session between a terminal and a thread."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat.command import Access, Call, Command, Group, Option
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.features.checks.checks import Checks
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import Reply
from kirocord.chat.table import Feature
from kirocord.chat.turns.sessions import Sessions
from kirocord.markup import as_many_as_fit, code, name, plain
from kirocord.masking import Secrets
from kirocord.models.names import bare
from kirocord.store.conversations import Conversations
from kirocord.store.state import State
from kirocord.store.turns import Turns
from kirocord_acp.catalog import Choice

# Agents make a file's name of it.
_SESSION_ID = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)


@dataclass(frozen=True)
class HandoffFeature(Feature):
    """Takes a session over from a terminal, or hands one to it."""

    _conversations: Conversations
    _turns: Turns
    _sessions: Sessions
    _checks: Checks
    _secrets: Secrets

    def commands(self) -> Iterator[Command]:
        command = partial(
            Command, group=Group.OWNERS, access=Access.OWNERS, needs_conversation=True
        )
        which = Option("id", "The session's id. With none, they are listed")
        yield command(
            "resume", "Take over a terminal's session", handler=self._resume, options=(which,)
        )
        yield command("release", "Hand the session to a terminal", handler=self._release)

    async def _resume(self, call: Call) -> Reply:
        if not (session_id := bare(call["id"])):
            return _listing(await call.run_exclusive(self._list_sessions), call.outlet.prefix)
        await call.run_exclusive(partial(self._load_session, session_id))
        by = name(call.person)
        return Reply(f"resumed {code(session_id)}, as {by} asked. Messages here now go to it.")

    async def _release(self, call: Call) -> Reply:
        session_id = await call.run_exclusive(self._stop_process)
        return Reply(
            f"released by {name(call.person)}. A terminal can open the session {code(session_id)}. "
            "The next message here loads it again."
        )

    async def _list_sessions(self, conversation: Conversation) -> Sequence[Choice]:
        """The agent's sessions for the conversation's folder."""
        async with self._sessions.borrow(conversation) as (_agent, session):
            return self._secrets.mask_all(tuple(await session.siblings()))

    async def _load_session(self, session_id: str, conversation: Conversation) -> None:
        """Load a session, and make it the conversation's."""
        place = conversation.place
        if not _SESSION_ID.fullmatch(session_id):
            raise CannotError("that is no session's id")
        if set(await self._conversations.with_session(session_id)) - {place}:
            raise CannotError("another thread has that session")
        await self._sessions.stop(place)
        async with self._sessions.borrow(conversation, session_id) as (agent, session):
            loaded = session.ref
            session_of = (agent.key, session.site.project)
        if loaded.id != session_id:
            await self._sessions.stop(place)
            raise CannotError("the agent could not load it. Is it still open in a terminal?")
        recap_after = await self._turns.last_number()

        def resumed(state: State) -> State:
            state = replace(state.without_session(), recap_after=recap_after, has_prompted=True)
            return replace(state, session=loaded, session_of=session_of, has_outside_costs=True)

        await conversation.record(resumed)

    async def _stop_process(self, conversation: Conversation) -> str:
        """Stop the conversation's process. Return its session's id."""
        session = conversation.state.session
        if not (session and session.id):
            raise CannotError("this thread has no session yet")
        await conversation.record(partial(replace, is_released=True, has_outside_costs=True))
        await self._sessions.stop(conversation.place)
        # Or what is done in the terminal would be put back with what the check wrote.
        await self._checks.stop(conversation.place)
        return session.id


def _listing(sessions: Sequence[Choice], prefix: str) -> Reply:
    """What `resume` takes. Each description is when that session was last used."""
    if not sessions:
        return Reply("The agent has no sessions for this folder.", is_private=True)
    rows = (
        f"{plain(each.name, 60) or 'untitled'} {plain(each.description[:10])}\n{code(each.id)}"
        for each in sorted(sessions, key=lambda each: each.description, reverse=True)
    )
    heading = f"Sessions in this folder, for {code(f'{prefix}resume <id>')}:"
    return Reply("\n".join([heading, *as_many_as_fit(rows, len(sessions), 10)]), is_private=True)
