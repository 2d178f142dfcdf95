"""Opens a conversation that goes on from another, and brings its result home."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat.choices.chooser import Switch
from kirocord.chat.choices.defaults import agent_key_of
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.conversation.titles import fingerprint, title_of
from kirocord.chat.outcomes import CannotError, Forked, Kept, Result
from kirocord.chat.turns import prompt
from kirocord.chat.turns.footprints import Footprints
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.turn import Kind, Phase
from kirocord.chat.wording import forks as words
from kirocord.entities import Message, Person, Place
from kirocord.models.pins import Pins
from kirocord.store.database import Statement
from kirocord.store.state import Fork, Location, Preferences, State
from kirocord.store.store import Store
from kirocord.store.turns import Exchange, Figures, Footprint, StoredTurn
from kirocord.workspace.base import NoRepositoryError, UnavailableError, fork_site
from kirocord_acp.catalog import Setting
from kirocord_acp.session import SessionRef


@dataclass(frozen=True)
class Source:
    """The conversation that forks are made from, and its folder."""

    place: Place
    location: Location
    is_in_a_repository: bool


@dataclass(frozen=True)
class Forks:
    """A fork is an ordinary conversation. Its worktree is made after its row, so none is lost."""

    registry: Registry
    store: Store
    sessions: Sessions
    footprints: Footprints

    async def source(self, parent: Conversation, pins: Sequence[Pins], title: str) -> Source:
        """Get a conversation's folder ready for forks with these pins. This is an errand of its."""
        locations, place = self.sessions.locations, parent.place
        at = await locations.prepared(place, parent.row.state, self.sessions.secrets.mask(title))
        if not all(locations.reaches(agent_key_of(each), at) for each in pins):
            raise CannotError("that model's agent works on another machine than this folder's")

        def settled(state: State) -> State:
            state = state.with_worktree(at.site) if at.site.worktree else state
            return state if state.session else _bound_to(at, at.agent, state)

        await parent.record(settled)
        try:
            await locations.workspace(at).checkpoint(at.site, place.key)
        except (NoRepositoryError, UnavailableError):
            return Source(place, at, is_in_a_repository=False)
        return Source(place, at, is_in_a_repository=True)

    async def fork(self, parent: Conversation, person: Person, switch: Switch | None) -> Forked:
        """Open a fork, and make its worktree. This is an errand of its parent."""
        had, chooser = parent.row.preferences, self.sessions.chooser
        wants = (
            Preferences({**had.pins, **switch.pins})
            if switch
            else Preferences(had.pins, loan=had.loan)
        )
        model = switch.label if switch else chooser.current(parent.place, Setting.MODEL)
        subject = await self._subject(parent.place)
        source = await self.source(parent, [wants.pins], subject)
        place = await self.open(source, wants, model, Message("", person, subject))
        fork = self.registry.wake(place)
        await fork.when_idle(partial(self.sessions.furnish, fork, subject), may_wait=True)
        return Forked(parent.outlet.link(place), model, shares=not source.is_in_a_repository)

    async def open(
        self,
        source: Source,
        wants: Preferences,
        model: str,
        request: Message,
        noting: Callable[[Place], Statement] | None = None,
    ) -> Place:
        """Open a fork's thread and store it. In a comparison, the request is its first message."""
        parent, at = source.place, source.location
        outlet = self.registry.outlets[parent.transport]
        title = title_of(text := self.sessions.secrets.mask(request.text), model)
        place = await outlet.open_thread(parent, title)
        had = await self.store.conversations.state(parent)
        fork = Fork(parent, model, at if source.is_in_a_repository else None)
        state = State(fork=fork, has_prompted=True, notes=had.notes, titles=(fingerprint(title),))
        state = _bound_to(at, agent_key_of(wants.pins), state)
        if fork.origin:
            state = state.with_worktree(fork_site(at.site.project, place.key))
        also = self.store.turns.quoting(parent, had.recap_after, place, prompt.MAX_RECAP)
        asked = [replace(request, origin="")] if wants.comparison else []
        # The ping is what lets them into a private thread.
        ping = () if await outlet.is_public(parent) else (request.author,)
        intro = words.forked_from(outlet.link(parent), fork, request.author, text if asked else "")
        outlet.say(place, replace(intro, ping=ping))
        await self.registry.wake(place).start_over(
            lambda _: state,
            asked,
            [*also, noting(place)] if noting else also,
            replace(wants, is_joined=True),
        )
        return place

    async def keep(self, place: Place, *also: Statement) -> Kept:
        """Merge a fork into its parent's folder, as a turn there that `undo` takes back."""
        conversation = self.registry.wake(place)

        async def from_the_fork() -> Kept:
            if not (fork := conversation.row.state.fork):
                raise CannotError("this thread is no fork")
            if not self.store.conversations.preferences(fork.parent):
                raise CannotError("the thread that it was forked from is gone")
            turns = await self.store.turns.latest(place)
            result = next((each for each in turns if each.figures.result == "finished"), None)
            # Before waiting for the parent, whose errand that opens this fork waits for ours.
            if not (result or fork.base):
                raise CannotError("it has no result yet")
            parent = self.registry.wake(fork.parent)
            return await parent.when_idle(partial(self._merge, parent, place, fork, result, also))

        return await conversation.when_idle(from_the_fork)

    async def retire(self, place: Place) -> None:
        """Stop a fork's agent, and remove its worktree unless people went on working there."""
        conversation = self.registry.wake(place)

        async def errand() -> None:
            await self.sessions.stop(place)
            fork = conversation.row.state.fork
            # One that a shutdown met while it waited for its session is nobody's work.
            turns = [each for each in await self.store.turns.latest(place) if each.figures.session]
            if not (fork and fork.origin and len(turns) < 2 and not conversation.queue):
                return
            at, site = fork.origin, fork_site(fork.origin.site.project, place.key)
            workspace = self.sessions.locations.workspace(at)
            left = next((each.footprint.after for each in turns if each.footprint), "") or fork.base
            if await (
                workspace.discard(site, left) if left else workspace.remove(site, with_branch=True)
            ):
                emptied = replace(fork, base="")
                await conversation.record(
                    lambda state: replace(state.with_note(prompt.DISCARDED_NOTE), fork=emptied)
                )

        await conversation.when_idle(errand, may_wait=True)

    async def _merge(
        self,
        parent: Conversation,
        place: Place,
        fork: Fork,
        result: StoredTurn | None,
        also: Sequence[Statement],
    ) -> Kept:
        footprint = await self._merged(parent.place, place, fork) if fork.origin else None
        exchange = await self.store.turns.exchange(result) if result else None
        # The same again after a crash, which then stores no second turn.
        turn_id = fingerprint(f"{place.key} {footprint} {result and result.figures.id}")
        figures = Figures(
            turn_id,
            *parent.place.row,
            kind=Kind.KEEP,
            phase=Phase.ENDED,
            result=Result.FINISHED,
            started_at=time.time(),
            project=footprint.location.site.project if footprint else "",
            model=fork.model,
        )
        saving = self.store.turns.saving(
            figures, replace(exchange or Exchange(), log=""), footprint
        )
        note = prompt.keep_note(fork.model, has_files=bool(footprint and footprint.count))
        await parent.record(partial(State.with_note, note=note), *saving, *also)
        return Kept(parent.place, fork.model, turn_id, footprint)

    async def _merged(self, parent: Place, place: Place, fork: Fork) -> Footprint:
        if not (fork.base and (at := fork.origin)):
            raise CannotError("its worktree has been removed")
        workspace = self.sessions.locations.workspace(at)
        site = fork_site(at.site.project, place.key)
        with self.footprints.rewriting(at):
            merge = await workspace.keep(at.site, site, fork.base, parent.key)
        changes = await workspace.changes(at.site, merge.before, merge.after, with_patch=False)
        return Footprint(
            at, merge.before, merge.after, changes.count, changes.added, changes.removed
        )

    async def _subject(self, place: Place) -> str:
        """What a conversation was last asked."""
        for turn in await self.store.turns.latest(place, 1):
            if (exchange := await self.store.turns.exchange(turn)) and exchange.messages:
                return exchange.messages[0].text
        return "fork"


def _bound_to(at: Location, agent: str, state: State) -> State:
    """A state whose first session opens on the host that has this folder."""
    session = SessionRef("", at.host) if at.host else None
    return replace(state, session=session, session_of=(agent, at.site.project))
