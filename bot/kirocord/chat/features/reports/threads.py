"""`threads`: a channel's conversations, with who began each, its cost and its work."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kirocord import amounts
from kirocord.chat.approvals.pending import PendingRequests
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.command import Call, Command, Group
from kirocord.chat.features.reports.activity import Activity
from kirocord.chat.ports import Outlet, Reply
from kirocord.chat.table import Feature
from kirocord.entities import Place
from kirocord.markup import code, dotted, duration, name, plain
from kirocord.store.state import State
from kirocord.store.store import Store
from kirocord_acp.catalog import Setting

_MAX_ENTRIES = 15
# A comparison has up to four forks, which share its thread's entry.
_MAX_LOOKED_AT = 5 * _MAX_ENTRIES


@dataclass(frozen=True)
class ThreadsFeature(Feature):
    """Lists a channel's recent conversations, those that wait for a person first."""

    _store: Store
    _chooser: Chooser
    _requests: PendingRequests
    _activity: Activity

    def commands(self) -> Iterator[Command]:
        summary = "List recent threads"
        yield Command("threads", summary, Group.LOOK, self._threads, is_read_only=True)

    async def _threads(self, call: Call) -> Reply:
        channel = call.place.within("")
        recent = await self._store.conversations.recent(channel, _MAX_LOOKED_AT)
        asking = [each.scope.place for each in self._requests.waiting_in(channel)]
        groups = await self._with_their_forks(dict.fromkeys([*asking, *recent]))
        listed = list(groups)[:_MAX_ENTRIES]
        are_public = await asyncio.gather(*map(call.outlet.is_public, listed))
        entries = []
        for place, is_public in zip(listed, are_public, strict=True):
            if is_public:
                active_at = max(recent.get(each, 0) for each in (place, *groups[place]))
                entries.append(await self._entry(place, groups[place], call.outlet, active_at))
        return Reply("\n".join(entries) or "This channel has no conversations yet.")

    async def _with_their_forks(self, places: Iterable[Place]) -> dict[Place, list[Place]]:
        """The threads to list, each with the forks of its comparisons."""
        conversations = self._store.conversations
        groups: dict[Place, list[Place]] = {}
        for place in places:
            preferences = conversations.preferences(place)
            is_compared = preferences and preferences.comparison
            fork = (await conversations.state(place)).fork if is_compared else None
            if fork and conversations.exists(fork.parent):
                groups.setdefault(fork.parent, []).append(place)
            else:
                groups.setdefault(place, [])
        return groups

    async def _entry(
        self, place: Place, forks: Sequence[Place], outlet: Outlet, active_at: float
    ) -> str:
        state = await self._store.conversations.state(place)
        spent = amounts.total([await self._store.turns.spent_in(e) for e in (place, *forks)])
        mark, activity = self._activity_in([place, *forks])
        facts = [activity, plain(self._chooser.in_use(place, Setting.MODEL), 40)]
        if forks:
            facts.append(f"{len(forks)} compared")
        if active_at:
            facts.append(f"{duration(max(time.time() - active_at, 0))} ago")
        if state.called_in_by:
            facts.append(f"by {name(state.called_in_by.author)}")
        facts.append(spent.in_main_unit())
        heading = [
            outlet.link(place) or code(place.conversation),
            await self._work_in(place, state),
        ]
        return f"{mark} {dotted(heading)}\n-# {dotted(facts)}"

    def _activity_in(self, places: Sequence[Place]) -> tuple[str, str]:
        at_work = list(filter(None, map(self._activity.at_work, places)))
        for conversation in at_work:
            if self._requests.waiting_in(conversation.place):
                return "✋", f"waits for {self._activity.awaited_by(conversation)}"
        if at_work:
            return "⏳", "busy"
        return "💤", "idle"

    async def _work_in(self, place: Place, state: State) -> str:
        if state.failed_check:
            return "❌ failing its check"
        shipped_at = state.last_ship.at if state.last_ship else 0
        if await self._store.turns.has_work_since(place, shipped_at):
            return "📝 unshipped"
        return "🚢 shipped" if state.last_ship else ""
