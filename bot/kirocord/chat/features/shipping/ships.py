"""Runs ships as exclusive jobs, and tells each thread what became of its own."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from kirocord.chat import audit, replies
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.checks.checks import Checks, CheckVerdict
from kirocord.chat.features.shipping import wording as words
from kirocord.chat.features.shipping.requests import ShipRequests
from kirocord.chat.features.unsettled import FILE_REWRITES, NO_ANSWER, UnsettledRewrites
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import Reply
from kirocord.chat.turns.endings import LONG_TURN_SECONDS
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.prompt import ship_note
from kirocord.entities import Person, Place
from kirocord.markup import cause
from kirocord.masking import Secrets
from kirocord.store.database import Statement, StoreError
from kirocord.store.rewrites import Rewrite, ending_of
from kirocord.store.state import LastShip, Location, State
from kirocord.store.store import Store
from kirocord.workspace.base import OutcomeUnknownError, ShipResult, WorkspaceError
from kirocord.workspace.shipments import Shipment


class Ships:
    """Ships conversations' work. A ship is stored from before it begins until its reply is."""

    def __init__(
        self,
        registry: Registry,
        store: Store,
        locations: Locations,
        requests: ShipRequests,
        checks: Checks,
        unsettled: UnsettledRewrites,
        secrets: Secrets,
    ) -> None:
        self._registry = registry
        self._store = store
        self._locations = locations
        self._requests = requests
        self._checks = checks
        self._unsettled = unsettled
        self._secrets = secrets
        self._running: dict[Place, Location] = {}
        self._said_to_be_unknown: set[Rewrite] = set()
        unsettled.finish_with(self._settle, "ship")

    async def start(self, person: Person, title: str, conversation: Conversation) -> None:
        """Store a ship, and queue it as the next job. This is an exclusive job itself."""
        ship = Rewrite("ship", conversation.place, person)
        await self._store.rewrites.begin(ship)
        await conversation.schedule_exclusive(
            partial(self._run, ship, title, conversation), may_wait=True
        )

    def is_running(self, place: Place) -> bool:
        """Whether a conversation is shipping."""
        return place in self._running

    async def stop(self, place: Place) -> bool:
        """Stop a conversation's ship, unless that is pushing. Return whether it was stopped."""
        if location := self._running.get(place):
            with suppress(WorkspaceError):
                return await self._locations.workspace(location).stop_ship(location.site)
        return False

    async def recover(self, transport: str) -> None:
        """Find out what became of the last run's ships. No turn waits for that."""
        for ship in await self._store.rewrites.unfinished(transport, "ship"):
            self._unsettled.keep_asking(ship)

    async def _run(self, ship: Rewrite, title: str, conversation: Conversation) -> None:
        place = ship.place
        began = time.monotonic()
        conversation.outlet.say(place, replace(words.under_way(ship.by), key=_interim_key(ship)))
        try:
            location = self._locations.of(place, conversation.state)
            result = await self._ship(ship, title, conversation, location)
        except OutcomeUnknownError:
            self._unsettled.keep_asking(ship)
            return
        except (WorkspaceError, CannotError, StoreError) as error:
            await self._tell(ship, words.refused(error), is_late=_took_long(began))
            return
        verdict = None
        if result.check:
            verdict = await self._checks.verdict_on(place, location, result.check)
        reply = words.NOTHING_TO_SHIP
        if result.shipment:
            reply = words.shipped(result.shipment, ship.by)
        elif verdict and not verdict.result.has_passed:
            reply = words.check_failed(verdict.result, verdict.id)
        await self._tell(ship, reply, result.shipment, verdict, is_late=_took_long(began))

    async def _ship(
        self, ship: Rewrite, title: str, conversation: Conversation, location: Location
    ) -> ShipResult:
        self._running[ship.place] = location
        try:
            await self._unsettled.settle_first(ship.place, "ship", *FILE_REWRITES)
            request = await self._requests.write(ship, title, conversation)
            result = await self._locations.workspace(location).ship(location.site, request)
        finally:
            del self._running[ship.place]
        return self._secrets.mask_all(result)

    async def _settle(self, ship: Rewrite) -> None:
        """Ask what a ship that was broken off has done, and tell its thread."""
        shipment = None
        try:
            location = self._locations.of(
                ship.place, await self._store.conversations.state(ship.place)
            )
            workspace = self._locations.workspace(location)
            shipment = await workspace.find_shipment(location.site, ship.name)
        except NO_ANSWER as error:
            self._say_unknown(ship, error)
            raise
        except WorkspaceError as error:
            reply = Reply(f"Whether the last ship arrived can't be found out: {cause(error)}.")
        else:
            reply = words.shipped(shipment, ship.by) if shipment else words.BROKEN_OFF
        await self._tell(ship, reply, shipment, is_late=True)

    def _say_unknown(self, ship: Rewrite, error: Exception) -> None:
        if ship not in self._said_to_be_unknown:
            self._said_to_be_unknown.add(ship)
            reply = replace(replies.not_known_yet("ship", error), key=_interim_key(ship))
            self._registry.outlet(ship.place).say(ship.place, self._secrets.mask_all(reply))

    async def _tell(
        self,
        ship: Rewrite,
        reply: Reply,
        shipment: Shipment | None = None,
        verdict: CheckVerdict | None = None,
        *,
        is_late: bool,
    ) -> None:
        """Store a ship's end with its reply. A late reply pings whoever asked."""

        def change(state: State) -> State:
            state = verdict.applied_to(state) if verdict else state
            return _after(shipment, state) if shipment else state

        place = ship.place
        self._said_to_be_unknown.discard(ship)
        if not self._store.conversations.exists(place):
            await self._store.rewrites.end(ship)
            return
        if shipment:
            audit.record("ship", ship.by, place, to=shipment.target.branch, commit=shipment.commit)
        if is_late:
            reply = replace(reply, ping=(ship.by,))
        statements: Sequence[Statement] = verdict.statements if verdict else ()
        # An empty reply removes the one that has stood in meanwhile.
        told = [Reply(key=_interim_key(ship), is_update=True), self._secrets.mask_all(reply)]
        await self._registry.wake(place).report(
            ship.name, told, change, *statements, ending_of(ship)
        )


def _took_long(began: float) -> bool:
    return time.monotonic() - began > LONG_TURN_SECONDS


def _interim_key(ship: Rewrite) -> str:
    """It starts with the reply's key, so that its receipt is dropped with that one's."""
    return f"{ship.name}/interim"


def _after(shipment: Shipment, state: State) -> State:
    if state.last_ship and state.last_ship.commit == shipment.commit:
        return state
    branch = shipment.target.branch
    state = replace(state, last_ship=LastShip(shipment.commit, branch, time.time()))
    return state.with_note(ship_note(shipment.commit, branch))
