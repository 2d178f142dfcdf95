"""Moves a session between a terminal and a thread."""

import re
from dataclasses import dataclass, replace

from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.outcomes import CannotError
from kirocord.chat.turns.sessions import Sessions
from kirocord.store.state import State
from kirocord.store.store import Store
from kirocord_acp.catalog import Choice

# Agents make a file's name of it.
_SESSION_ID = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)


@dataclass(frozen=True)
class Handoff:
    """Each method is an errand of its conversation."""

    store: Store
    sessions: Sessions

    async def sessions_in(self, conversation: Conversation) -> list[Choice]:
        """The agent's sessions for the conversation's folder."""
        async with self.sessions.borrow(conversation) as (_, session):
            return list(self.sessions.secrets.mask_all(tuple(await session.siblings())))

    async def resume(self, conversation: Conversation, session_id: str) -> None:
        """Load a session, and make it the conversation's."""
        place = conversation.place
        if not _SESSION_ID.fullmatch(session_id):
            raise CannotError("that is no session's id")
        if set(await self.store.conversations.with_session(session_id)) - {place}:
            raise CannotError("another thread has that session")
        await self.sessions.stop(place)
        async with self.sessions.borrow(conversation, session_id) as (agent, session):
            ref = session.ref
            session_of = (agent.key, session.site.project)
        if ref.id != session_id:
            await self.sessions.stop(place)
            raise CannotError("the agent could not load it. Is it still open in a terminal?")
        recap_after = await self.store.turns.last_number()

        def resumed(state: State) -> State:
            state = replace(state.without_session(), recap_after=recap_after, has_prompted=True)
            return replace(state, session=ref, session_of=session_of)

        await conversation.record(resumed)

    async def release(self, conversation: Conversation) -> str:
        """Stop the conversation's process. Return its session's id."""
        if not ((session := conversation.row.state.session) and session.id):
            raise CannotError("this thread has no session yet")
        await conversation.record(lambda state: replace(state, is_released=True))
        await self.sessions.stop(conversation.place)
        return session.id
