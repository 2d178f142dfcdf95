"""`status`: what a conversation is doing."""

import asyncio
import time
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from kirocord.amounts import Amounts
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.wording import time_left
from kirocord.chat.command import Call, Command, Group
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.changes.diffs import Diffs
from kirocord.chat.features.reports.activity import Activity
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import Reply
from kirocord.chat.table import Feature
from kirocord.chat.turns.endings import money, totals
from kirocord.chat.turns.locations import Locations
from kirocord.config.aliases import AliasFile
from kirocord.config.live import LiveConfig
from kirocord.entities import Place
from kirocord.markup import cause, code, count, dotted, duration, plain
from kirocord.store.conversations import Conversations
from kirocord.store.state import State
from kirocord.workspace.base import Changes, Folder, WorkspaceError
from kirocord.workspace.shipments import BaseStatus
from kirocord_acp.catalog import Setting

_T = TypeVar("_T")

_LOOK_SECONDS = 2


@dataclass(frozen=True)
class StatusFeature(Feature):
    """Reports on one conversation."""

    _registry: Registry
    _conversations: Conversations
    _settings: Settings
    _chooser: Chooser
    _activity: Activity
    _locations: Locations
    _diffs: Diffs
    _aliases: AliasFile
    _config: LiveConfig

    def commands(self) -> Iterator[Command]:
        yield Command(
            "status",
            "Show this thread's state",
            Group.LOOK,
            self._status,
            needs_conversation=True,
            is_read_only=True,
        )

    async def _status(self, call: Call) -> Reply:
        """What a conversation is doing, on what, and to what effect. Its folder is small print."""
        place = call.place
        await self._registry.settled(place)
        state = await self._conversations.state(place)
        folder, changes, base = await asyncio.gather(
            _if_at_hand(self._folder(place, state)),
            _if_at_hand(self._changes(place, state)),
            _if_at_hand(self._base_status(place, state)),
        )
        model_line = self._settings_in(place, Setting.MODEL)
        if temporary := self._settings.preferences(place).temporary_switch:
            model_line = dotted([model_line, time_left(temporary)])
        elif self._chooser.model_for_the_mode(place):
            model_line = dotted([model_line, "for this mode"])
        lines = [
            self._activity_line(place),
            model_line,
            self._settings_in(place, Setting.EFFORT, Setting.MODE),
            self._settings_in(place, Setting.AGENT, Setting.PROJECT),
            _spending_line(state),
        ]
        if changes and changes.count:
            lines.append(f"{totals(changes)} so far")
        lines += _shipping_lines(base, state)
        if self._aliases.problem:
            lines.append(f"⚠️ aliases not reloaded: {cause(self._aliases.problem)}")
        if self._config.problem:
            lines.append(f"⚠️ configuration not reloaded: {cause(self._config.problem)}")
        if keys := self._config.restart_keys:
            lines.append(f"⚠️ the change to {code(', '.join(keys), 300)} needs a restart")
        return Reply("\n".join(filter(None, lines)), small_print=_whereabouts(folder, state))

    def _activity_line(self, place: Place) -> str:
        facts = ["💤 **idle**"]
        if conversation := self._activity.at_work(place):
            facts = [f"⏳ **busy**, waiting for {self._activity.awaited_by(conversation)}"]
            if conversation.turn:
                facts.append(duration(conversation.turn.seconds))
            if conversation.queue.waiting:
                facts.append(f"{len(conversation.queue.waiting)} queued")
        if self._settings.preferences(place).is_muted:
            facts.append("muted")
        return dotted(facts)

    def _settings_in(self, place: Place, *settings: Setting) -> str:
        current = {each: self._chooser.in_use(place, each) for each in settings}
        return dotted(f"{setting}: {code(value)}" for setting, value in current.items() if value)

    async def _folder(self, place: Place, state: State) -> Folder:
        location = self._locations.of(place, state)
        return await self._locations.workspace(location).describe(location.site)

    async def _base_status(self, place: Place, state: State) -> BaseStatus:
        location = self._locations.of(place, state)
        return await self._locations.workspace(location).base_status(location.site)

    async def _changes(self, place: Place, state: State) -> Changes:
        conversation = self._registry.awake(place)
        if conversation and conversation.turn and conversation.turn.changes:
            return await self._diffs.so_far(conversation.turn.changes)
        return await self._diffs.since_the_start(place, state, with_patch=False)


async def _if_at_hand(look: Awaitable[_T]) -> _T | None:
    """A report does without what a host or git doesn't say at once."""
    with suppress(CannotError, WorkspaceError, TimeoutError):
        async with asyncio.timeout(_LOOK_SECONDS):
            return await look
    return None


def _spending_line(state: State) -> str:
    facts = [str(Amounts(credits=state.credits, tokens=state.tokens))]
    if state.total_cost:
        facts.append(money(state.total_cost))
    if state.context_percent is not None:
        facts.append(f"{state.context_percent:.0f}% of context")
    return dotted(facts)


def _shipping_lines(base: BaseStatus | None, state: State) -> Iterator[str]:
    if base and base.behind:
        yield f"{count(base.behind, 'commit')} behind {code(base.name)}"
    if ship := state.last_ship:
        ago = duration(max(time.time() - ship.at, 0))
        yield f"🚢 shipped {code(ship.commit[:7])} to {code(ship.branch)}, {ago} ago"
    if base and base.fetch_failure:
        yield f"⚠️ fetch failed: {plain(base.fetch_failure, 300)}"


def _whereabouts(folder: Folder | None, state: State) -> tuple[str, ...]:
    if not folder:
        lines = ["folder: on the agent's host"]
    elif not folder.is_present:
        lines = ["folder: a worktree, which the next message makes"]
    else:
        lines = [f"folder: {code(folder.path, 400)}"]
    if folder and folder.branch:
        lines.append(f"branch: {code(folder.branch)}")
    if state.session and state.session.id:
        lines.append(f"session: {code(state.session.id)}")
    return tuple(lines)
