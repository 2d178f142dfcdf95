"""`check`, and the Fix button."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from kirocord.chat.budget import Budget
from kirocord.chat.command import Access, Call, Command, Group
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.features.checks import wording as words
from kirocord.chat.features.checks.checks import Checks
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import Reply
from kirocord.chat.table import ButtonHandler, Feature
from kirocord.chat.turns.folders import ConversationFolders
from kirocord.entities import Message, Place, TurnOptions
from kirocord.store.state import State


@dataclass(frozen=True)
class ChecksFeature(Feature):
    """Runs the check when somebody asks, and has the agent mend a failure."""

    _checks: Checks
    _folders: ConversationFolders
    _budget: Budget

    def commands(self) -> Iterator[Command]:
        yield Command(
            "check",
            "Run the project's check",
            Group.WORK,
            self._check,
            access=Access.CONTROL,
            needs_conversation=True,
        )

    def buttons(self) -> Iterator[ButtonHandler]:
        # It is a message to the agent, which anyone may send.
        fix = Command("fix", "Mend a failed check", Group.WORK, self._fix, needs_conversation=True)
        yield ButtonHandler(words.FIX, fix, ("check",))

    def is_busy(self, place: Place) -> bool:
        return self._checks.is_running(place)

    async def cancel(self, place: Place) -> bool:
        return await self._checks.stop(place)

    async def until_idle(self, place: Place) -> None:
        await self._checks.until_ended(place)

    async def close(self) -> None:
        await self._checks.close()

    async def _check(self, call: Call) -> Reply:
        async def start(conversation: Conversation) -> Reply:
            location = await self._folders.prepare(conversation, "")
            if await self._checks.start(call.place, location):
                return words.checking(call.person)
            return words.no_check(location.site.project)

        return await call.run_exclusive(start)

    async def _fix(self, call: Call) -> Reply:
        if refusal := await self._budget.refusal_for(call.person, call.place):
            return refusal
        await call.run_exclusive(partial(_queue_a_fix, call))
        return words.fixing(call.person)


async def _queue_a_fix(call: Call, conversation: Conversation) -> None:
    failed = conversation.state.failed_check
    if not failed or failed.id != call["check"]:
        raise CannotError("the check has run again since")
    conversation.require_an_empty_queue()
    request = Message.on_behalf_of(call.person, words.FIX_REQUEST, TurnOptions())
    # An earlier prompt may have used the note up.
    await conversation.start_over(partial(State.with_failed_check, failed=failed), [request], [])
