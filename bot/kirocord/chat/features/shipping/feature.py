"""`ship`, and the Ship and Resolve buttons."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat import actions
from kirocord.chat.budget import Budget
from kirocord.chat.command import Access, Call, Command, Group, Option
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.features.shipping import wording as words
from kirocord.chat.features.shipping.ships import Ships
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import Reply
from kirocord.chat.table import ButtonHandler, Feature
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Message, Place, TurnOptions


@dataclass(frozen=True)
class ShippingFeature(Feature):
    """Starts ships, and has the agent mend a conflict. A ship posts its result by itself."""

    _ships: Ships
    _locations: Locations
    _budget: Budget

    def commands(self) -> Iterator[Command]:
        yield self._command()

    def buttons(self) -> Iterator[ButtonHandler]:
        by_button = replace(self._command(), handler=self._ship_by_button)
        yield ButtonHandler(actions.SHIP, by_button)
        yield ButtonHandler(words.CONFIRM, by_button, ("confirmed",))
        resolve = replace(self._command(), name="resolve", handler=self._resolve)
        yield ButtonHandler(words.RESOLVE, resolve)

    async def recover(self, transport: str) -> None:
        await self._ships.recover(transport)

    def is_busy(self, place: Place) -> bool:
        return self._ships.is_running(place)

    async def cancel(self, place: Place) -> bool:
        return await self._ships.stop(place)

    def _command(self) -> Command:
        return Command(
            "ship",
            "Commit, check and push the work",
            Group.WORK,
            self._ship,
            (Option("title", "The commit's title, if not the thread's"),),
            access=Access.CONTROL,
            needs_conversation=True,
        )

    async def _ship(self, call: Call) -> None:
        await call.run_exclusive(partial(self._ships.start, call.person, call["title"]))

    async def _ship_by_button(self, call: Call) -> Reply | None:
        return await call.run_exclusive(partial(self._start_if_confirmed, call))

    async def _start_if_confirmed(self, call: Call, conversation: Conversation) -> Reply | None:
        """One tap is enough for a branch. A yes to moving the base holds until the next turn."""
        location = self._locations.of(call.place, conversation.state)
        workspace = self._locations.workspace(location)
        moment = conversation.state.last_turn or "start"
        if await workspace.ship_mode(location.site) == "merge" and call["confirmed"] != moment:
            base = await workspace.base_status(location.site)
            return words.confirmation(base.name or "the base", moment)
        await self._ships.start(call.person, "", conversation)
        return None

    async def _resolve(self, call: Call) -> Reply:
        if refusal := await self._budget.refusal_for(call.person, call.place):
            return refusal
        return await call.run_exclusive(partial(self._hand_to_the_agent, call))

    async def _hand_to_the_agent(self, call: Call, conversation: Conversation) -> Reply:
        conversation.require_an_empty_queue()
        location = self._locations.of(call.place, conversation.state)
        paths = await self._locations.workspace(location).begin_merge(location.site)
        if not paths:
            raise CannotError("no conflict is left. Ship again")
        request = Message.on_behalf_of(call.person, words.resolve_request(paths), TurnOptions())
        await conversation.start_over(lambda state: state, [request], [])
        return words.resolving(paths, call.person)
