"""The turn in which the agent shortens its own history."""

from kirocord.chat.turns.turn import Turn
from kirocord.chat.wording import turns as words
from kirocord.store.records import Record
from kirocord_acp.errors import UnsupportedError
from kirocord_acp.events import StopReason
from kirocord_acp.session import Session


class Compaction(Turn):
    """It is a command, so no budget stops it. Its credits are the asker's."""

    async def _exchange(self, session: Session, before: Record) -> tuple[StopReason, str]:
        try:
            reason = await session.compact(self.reporter)
        except UnsupportedError:
            self.prompted = None
            return StopReason.FINISHED, words.NO_COMPACTION
        if reason is StopReason.FINISHED:
            self.reporter.say(words.COMPACTED)
        return reason, ""
