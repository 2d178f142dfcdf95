"""Gathers what the reporting commands show. Nothing here changes anything."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from kirocord.agents.launchers import RemoteLauncher
from kirocord.chat.approvals.pending import PendingRequests
from kirocord.chat.budget import Budget
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.defaults import project_of
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.changes.diffs import Diffs
from kirocord.chat.features.reports import wording as words
from kirocord.chat.outcomes import CannotError, Listed, Load, Refusal
from kirocord.chat.ports import Reply
from kirocord.chat.turns.sessions import Sessions
from kirocord.entities import Place
from kirocord.store.database import StoreError
from kirocord.store.ledger import today
from kirocord.store.state import State
from kirocord.store.store import Store
from kirocord.store.turns import TurnText
from kirocord.workspace.base import Folder, WorkspaceError
from kirocord_acp.catalog import Setting

_T = TypeVar("_T")

_LOOK_SECONDS = 2
_MAX_THREADS = 15


@dataclass(frozen=True)
class Reports:
    """Reads the store and the conversations, once the steps in their line are done."""

    registry: Registry
    store: Store
    chooser: Chooser
    sessions: Sessions
    budget: Budget
    requests: PendingRequests
    diffs: Diffs

    async def listing(self, place: Place, setting: Setting) -> Listed | Refusal:
        """What is on offer in a place, with what each model usually costs there."""
        scores = []
        if setting is Setting.MODEL:
            with suppress(StoreError):
                scores = await self.store.scores.costs_in(project_of(self.chooser.pins(place)))
        listed = self.chooser.listing(place, setting)
        wants = self.chooser.defaults.preferences(place)
        if not (isinstance(listed, Listed) and setting is Setting.MODEL):
            return listed
        agent = self.chooser.agent(wants.pins)
        usual = {e.model: e for e in scores if agent and e.agent == agent.key and e.is_telling}
        return replace(listed, usual=usual, temporary_switch=wants.temporary_switch)

    async def status(self, place: Place) -> Reply:
        """A conversation's settings and state."""
        await self.registry.settled(place)
        state = await self.store.conversations.state(place)
        chooser = self.chooser
        turn = (conversation := self.registry.awake(place)) and conversation.turn
        folder, changes = await asyncio.gather(
            _if_at_hand(self._folder(place, state)),
            _if_at_hand(
                self.diffs.so_far(turn.changes)
                if turn and turn.changes
                else self.diffs.since_the_start(place, state, with_patch=False)
            ),
        )
        status = words.Status(
            settings={setting: chooser.current(place, setting) for setting in Setting},
            activity=self._activity(place),
            queued=len(conversation.queue.waiting) if conversation else 0,
            preferences=chooser.defaults.preferences(place),
            state=state,
            folder=folder,
            changes=changes,
            alias_problem=chooser.offers.aliases.problem,
        )
        return words.status(status)

    async def threads(self, place: Place) -> Reply:
        """A channel's recent conversations, those that wait for a person first."""
        outlet = self.registry.outlets[place.transport]
        channel = place.within("")
        recent = await self.store.conversations.recent(channel, _MAX_THREADS)
        asking = [each.place for each in self.requests.waiting_in(channel).values()]
        places = list(dict.fromkeys([*asking, *recent]))[:_MAX_THREADS]
        are_public = await asyncio.gather(*map(outlet.is_public, places))
        rows = [
            words.Thread(
                outlet.link(each),
                each.conversation,
                self._activity(each),
                self.chooser.current(each, Setting.MODEL),
                recent.get(each),
            )
            for each, is_public in zip(places, are_public, strict=True)
            if is_public
        ]
        return words.threads(rows)

    async def last_exchange(self, place: Place) -> TurnText | None:
        """The text of the turn that runs, or else of the last one."""
        await self.registry.settled(place)
        if (conversation := self.registry.awake(place)) and conversation.turn:
            return self.sessions.secrets.mask_all(conversation.turn.to_text("(still to come)"))
        turns = await self.store.turns.latest(place, 1)
        return await self.store.turns.text_of(turns[0]) if turns else None

    async def scores(self, place: Place) -> Reply:
        """How each model has done in a place's project."""
        await self.registry.settled(place)
        project = project_of(self.chooser.pins(place))
        agents = self.chooser.offers.agents
        labelled = {}
        for each in await self.store.scores.of(project):
            agent = agents.get(each.agent)
            labelled[agent.label(each.model) if agent else f"{each.model}@{each.agent}"] = each
        return words.scores(project if len(self.chooser.defaults.projects) > 1 else "", labelled)

    async def usage(self, place: Place) -> Reply:
        """What has been spent today and this month."""
        await self.registry.settled(place)
        month = await self.store.ledger.month_until(today())
        return words.usage(month, self.budget.limits, await self.sessions.allowance(place))

    def load(self) -> Load:
        """How busy the bot is."""
        pool = self.sessions.pool
        launchers = self.sessions.locations.launchers
        hosts = {
            agent.name: launcher.hosts.reachable
            for agent in self.chooser.offers.agents
            if isinstance(launcher := launchers[agent.key], RemoteLauncher)
        }
        return Load(self.registry.queued, pool.size, pool.leased, pool.limits.max_sessions, hosts)

    def _activity(self, place: Place) -> words.Activity | None:
        if not ((conversation := self.registry.awake(place)) and conversation.is_at_work):
            return None
        requests = self.requests.waiting_in(place).values()
        return words.Activity(conversation.turn, [each.is_question for each in requests])

    async def _folder(self, place: Place, state: State) -> Folder:
        locations = self.sessions.locations
        at = locations.of(place, state)
        return await locations.workspace(at).describe(at.site)


async def _if_at_hand(look: Awaitable[_T]) -> _T | None:
    """A report does without what a host or git doesn't say at once."""
    with suppress(CannotError, WorkspaceError, TimeoutError):
        async with asyncio.timeout(_LOOK_SECONDS):
            return await look
    return None
