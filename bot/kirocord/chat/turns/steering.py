"""Passes people's corrections into a running turn. None is lost, and none runs twice."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from kirocord.chat.turns.prompt import text_of
from kirocord.entities import Message
from kirocord_acp.session import Session


class Steering:
    """A turn's corrections. What is still `pending` at its end goes back into the queue."""

    def __init__(self) -> None:
        self.pending: list[Message] = []
        self._unsent: asyncio.Queue[Message | None] = asyncio.Queue()

    def add(self, message: Message) -> None:
        """Have a message sent into the turn."""
        self.pending.append(message)
        self._unsent.put_nowait(message)

    def taken_up(self, text: str) -> list[Message]:
        """The messages that the agent means by this receipt. They are no longer pending."""
        taken = []
        for message in self.pending:
            if (words := message.text.strip()) in text:
                text = text.replace(words, "", 1)
                taken.append(message)
        self.pending = [each for each in self.pending if each not in taken]
        return taken

    @asynccontextmanager
    async def through(self, session: Session, stop: Callable[[], None]) -> AsyncIterator[None]:
        """Send them while a prompt runs. For one that the agent can't take, `stop` is called."""
        sending = asyncio.create_task(self._send(session, stop))
        try:
            yield
        finally:
            self._unsent.put_nowait(None)
            if await sending and self.pending:
                await session.drop_steering()

    async def _send(self, session: Session, stop: Callable[[], None]) -> bool:
        """Return whether the agent got any."""
        has_sent = False
        while message := await self._unsent.get():
            has_files = message.attachments or any(each.attachments for each in message.quotes)
            if not has_files and await session.steer(text_of(message)):
                has_sent = True
            elif session.is_in_a_turn:
                stop()
        return has_sent
