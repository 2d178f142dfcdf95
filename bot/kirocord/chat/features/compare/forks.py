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
from kirocord.chat.features.compare import wording as words
from kirocord.chat.outcomes import CannotError, Forked, Kept, Result
from kirocord.chat.turns import prompt
from kirocord.chat.turns.changes import ChangeTracker, counted
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.turn import Phase, TurnKind
from kirocord.entities import Message, Person, Place
from kirocord.models.pins import Pins
from kirocord.store.database import Statement
from kirocord.store.state import Fork, Location, Preferences, State
from kirocord.store.store import Store
from kirocord.store.turns import StoredTurn, TurnChanges, TurnRecord, TurnText
from kirocord.workspace.base import KeepRequest, NoRepositoryError, UnavailableError, fork_site
from kirocord_acp.catalog import Setting
from kirocord_acp.session import SessionRef


@dataclass(frozen=True)
class ForkPoint:
    """The conversation that forks are made from, its folder, and a checkpoint of that."""

    place: Place
    location: Location
    is_in_a_repository: bool
    snapshot: str = ""


@dataclass(frozen=True)
class Forks:
    """A fork is an ordinary conversation. Its worktree is made after its row, so none is lost."""

    registry: Registry
    store: Store
    sessions: Sessions
    tracker: ChangeTracker

    async def source(self, parent: Conversation, pins: Sequence[Pins], title: str) -> ForkPoint:
        """Get a conversation's folder ready for forks with these pins. This is an errand of its."""
        locations = self.sessions.locations
        place = parent.place
        at = await self.sessions.prepare_folder(parent, title)
        if not all(locations.reaches(agent_key_of(each), at) for each in pins):
            raise CannotError("that model's agent works on another machine than this folder's")
        if not parent.row.state.session:
            await parent.record(partial(_bound_to, at, at.agent))
        try:
            snapshot = await locations.workspace(at).checkpoint(at.site, place.key)
        except (NoRepositoryError, UnavailableError):
            return ForkPoint(place, at, is_in_a_repository=False)
        return ForkPoint(place, at, is_in_a_repository=True, snapshot=snapshot)

    async def fork(self, parent: Conversation, person: Person, switch: Switch | None) -> Forked:
        """Open a fork, and make its worktree. This is an errand of its parent."""
        had = parent.row.preferences
        chooser = self.sessions.chooser
        wants = (
            Preferences({**had.pins, **switch.pins})
            if switch
            else Preferences(had.pins, temporary_switch=had.temporary_switch)
        )
        model = switch.label if switch else chooser.current(parent.place, Setting.MODEL)
        subject = await self._subject(parent.place)
        source = await self.source(parent, [wants.pins], subject)
        place = await self.open(source, wants, model, Message("", person, subject))
        fork = self.registry.wake(place)
        await fork.run_exclusive(
            partial(self.sessions.ensure_worktree, fork, subject), may_wait=True
        )
        return Forked(parent.outlet.link(place), model, shares=not source.is_in_a_repository)

    async def open(
        self,
        source: ForkPoint,
        wants: Preferences,
        model: str,
        request: Message,
        noting: Callable[[Place], Statement] | None = None,
    ) -> Place:
        """Open a fork's thread and store it. In a comparison, the request is its first message."""
        parent = source.place
        at = source.location
        outlet = self.registry.outlets[parent.transport]
        title = title_of(text := self.sessions.secrets.mask(request.text), model)
        place = await outlet.open_thread(parent, title)
        had = await self.store.conversations.state(parent)
        fork = Fork(
            parent, model, at if source.is_in_a_repository else None, snapshot=source.snapshot
        )
        state = State(fork=fork, has_prompted=True, notes=had.notes, titles=(fingerprint(title),))
        state = _bound_to(at, agent_key_of(wants.pins), state)
        site = fork_site(at.site.project, place.key) if fork.origin else at.site
        state = state.with_worktree(site)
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

    async def keep(self, place: Place, key: str, *also: Statement) -> Kept:
        """Merge a fork into its parent's folder, as a turn there that `undo` takes back.

        After a kill, the same key gives the same turn.
        """
        conversation = self.registry.wake(place)

        async def from_the_fork() -> Kept:
            if not (fork := conversation.row.state.fork):
                raise CannotError("this thread is no fork")
            if not self.store.conversations.preferences(fork.parent):
                raise CannotError(
                    "the thread that it was forked from is gone. Its work stays in this thread"
                )
            turns = await self.store.turns.latest(place)
            result = next((each for each in turns if each.record.result == "finished"), None)
            # Before waiting for the parent, whose errand that opens this fork waits for ours.
            if not (result or fork.base):
                raise CannotError("it has no result yet. Ask for the work in the fork")
            parent = self.registry.wake(fork.parent)
            merge = partial(self._merge, parent, place, fork, result, key, also)
            return await parent.run_exclusive(merge)

        return await conversation.run_exclusive(from_the_fork)

    async def stop(self, place: Place) -> None:
        """Stop a fork's turn and its agent. Its worktree stays, so that it can still be kept."""
        conversation = self.registry.wake(place)
        conversation.cancel(drop_queue=True)
        await conversation.run_exclusive(partial(self.sessions.stop, place), may_wait=True)

    async def _merge(
        self,
        parent: Conversation,
        place: Place,
        fork: Fork,
        result: StoredTurn | None,
        key: str,
        also: Sequence[Statement],
    ) -> Kept:
        keeps = await self.store.turns.standing_keeps(parent.place)
        last = next((each for each in keeps if each.record.fork == place.conversation), None)
        turn_changes = await self._merged(place, fork, last, key) if fork.origin else None
        has_files = bool(turn_changes and turn_changes.count)
        if not (has_files or result):
            raise CannotError("it has no result yet. Ask for the work in the fork")
        record = TurnRecord(
            fingerprint(key),
            *parent.place.row,
            kind=TurnKind.KEEP,
            phase=Phase.ENDED,
            result=Result.FINISHED,
            started_at=time.time(),
            project=turn_changes.location.site.project if turn_changes else "",
            model=fork.model,
            # Keeping again what is there already leaves nothing for `undo` to take back.
            fork=place.conversation if has_files or not last else "",
        )
        turn_text = await self.store.turns.text_of(result) if result else None
        saving = self.store.turns.saving(
            record, replace(turn_text or TurnText(), log=""), turn_changes
        )
        note = prompt.keep_note(fork.model, has_files=has_files)
        await parent.record(partial(State.with_note, note=note), *saving, *also)
        return Kept(parent.place, fork.model, record.id, turn_changes)

    async def _merged(
        self, place: Place, fork: Fork, last: StoredTurn | None, key: str
    ) -> TurnChanges:
        if not (fork.base and (at := fork.origin)):
            raise CannotError("its work was cleared away. Ask for it again in the fork")
        workspace = self.sessions.locations.workspace(at)
        last_kept = last.changes.kept if last and last.changes else ""
        request = KeepRequest(key, fork_site(at.site.project, place.key), fork.base, last_kept)
        with self.tracker.rewriting(at):
            merge = await workspace.keep(at.site, request, fork.parent.key)
        changes = await workspace.changes(at.site, merge.span, with_patch=False)
        turn_changes = TurnChanges(at, merge.span.before, merge.span.after, kept=merge.kept)
        return counted(turn_changes, changes)

    async def _subject(self, place: Place) -> str:
        """What a conversation was last asked."""
        for turn in await self.store.turns.latest(place, 1):
            if (turn_text := await self.store.turns.text_of(turn)) and turn_text.messages:
                return turn_text.messages[0].text
        return "fork"


def _bound_to(at: Location, agent: str, state: State) -> State:
    """A state whose first session opens on the host that has this folder."""
    session = SessionRef("", at.host) if at.host else None
    return replace(state, session=session, session_of=(agent, at.site.project))
