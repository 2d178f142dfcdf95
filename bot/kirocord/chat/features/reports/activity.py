"""What a conversation is waiting for, as `status` and `threads` say it."""

from dataclasses import dataclass

from kirocord.chat.approvals.pending import PendingRequests
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.shipping.ships import Ships
from kirocord.chat.tool_labels import tool_label
from kirocord.entities import Place


@dataclass(frozen=True)
class Activity:
    """Looks at what conversations are doing now."""

    _registry: Registry
    _requests: PendingRequests
    _ships: Ships

    def at_work(self, place: Place) -> Conversation | None:
        """The conversation, unless it is idle."""
        conversation = self._registry.awake(place)
        if conversation and (conversation.is_at_work or self._ships.is_running(place)):
            return conversation
        return None

    def awaited_by(self, conversation: Conversation) -> str:
        """What a conversation that is at work waits for."""
        if requests := self._requests.waiting_in(conversation.place):
            if requests[0].is_question:
                return "an answer"
            return "an approval"
        if self._ships.is_running(conversation.place):
            return "its ship"
        if not (turn := conversation.turn):
            return "its next turn"
        if not turn.has_prompted:
            return turn.awaits
        if not turn.is_running:
            return "a checkpoint"
        running = [each for each in turn.tally.tools.values() if not each.has_ended]
        if running:
            return tool_label(running[-1])
        return "the agent"
