"""The reaction on a message that waits. Typing and the reply show its other states."""

from functools import partial

from kirocord.chat.ports import Mark
from kirocord.concurrency import Lanes, Tasks
from kirocord.entities import Message
from kirocord.transports.buzz.events import Draft, EventKind
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.relay import Relay

_RETRY_SECONDS = 300


class BuzzReactions:
    """Shows which messages wait.

    Each reaction is dated like its message, so that a later run can tell its id and delete it.
    """

    def __init__(self, identity: Identity, relay: Relay, tasks: Tasks) -> None:
        self._identity = identity
        self._relay = relay
        self._lanes = Lanes(tasks)
        self._shown: dict[str, str] = {}

    def recall(self, message: Message) -> None:
        """Take over the reaction that an earlier run may have left on a message."""
        reaction = self._identity.sign(_waiting(message), int(message.sent_at))
        self._shown[message.id] = reaction.id().to_hex()

    def follow(self, message: Message, mark: Mark) -> None:
        """Put the reaction on a queued message, and take it off any other."""
        self._lanes.run(message.id, partial(self._change, message, mark))

    async def _change(self, message: Message, mark: Mark) -> None:
        if mark is Mark.QUEUED:
            if message.id not in self._shown:
                self._shown[message.id] = await self._relay.try_to_publish(
                    _waiting(message), _RETRY_SECONDS, int(message.sent_at)
                )
        elif reaction := self._shown.pop(message.id, ""):
            deletion = Draft(EventKind.DELETION, "", [["e", reaction]])
            await self._relay.try_to_publish(deletion, _RETRY_SECONDS)


def _waiting(message: Message) -> Draft:
    return Draft(EventKind.REACTION, "⏳", [["e", message.id]])
