"""Gets a conversation its session from the pool, brought to what the conversation wants."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from kirocord.agents.profiles import Agent, Agents
from kirocord.chat.choices.defaults import agent_key_of, project_of
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.choices.wording import not_configured
from kirocord.chat.outcomes import Load
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.folders import ConversationFolders
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.reconciler import Reconciler, SessionLostError
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Phase, StoppedError, Turn, TurnKind
from kirocord.entities import Place
from kirocord.models.pins import Pin, Pins
from kirocord.store.state import Location, State
from kirocord.workspace.base import Workspace, copy_site
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError
from kirocord_acp.events import Allowance
from kirocord_acp.pool import Pool
from kirocord_acp.session import Session, SessionRef
from kirocord_acp.slot import Need
from kirocord_acp.transports.base import Site


class NotConfiguredError(AgentError):
    """The conversation's agent or project has left the configuration."""


@dataclass(frozen=True)
class Lease:
    """A session that a turn holds: the conversation's own, or one of another agent for one turn."""

    agent: Agent
    session: Session
    workspace: Workspace
    is_own: bool
    # The conversation's session before this turn.
    earlier: SessionRef | None


@dataclass(frozen=True)
class Sessions:
    """The pool of agent sessions, as a conversation uses it."""

    _pool: Pool
    _agents: Agents
    _settings: Settings
    _locations: Locations
    _folders: ConversationFolders
    _tracker: ChangeTracker

    @asynccontextmanager
    async def lease(
        self, turn: Turn, context: TurnContext, transcript: Transcript
    ) -> AsyncIterator[Lease]:
        """Hold a session that is ready for the turn's prompt, with the turn marked as started."""

        @cache
        def say_once_what_it_awaits(what: str) -> None:
            turn.awaits = what
            transcript.say(words.waiting(what))

        reconcilers: dict[Agent, Reconciler] = {}
        earlier = context.state.session
        while True:
            agent, need = self._need_of(turn, context)
            turn.agent = agent
            turn.project = need.site.project
            need = replace(
                need,
                on_wait=partial(say_once_what_it_awaits, words.A_FREE_AGENT),
                on_no_host=partial(say_once_what_it_awaits, words.A_HOST),
            )
            reconciler = reconcilers.setdefault(agent, self._reconciler(turn, context, agent))
            async with turn.preparing():
                await self._folders.ensure_worktree(context, turn.title)
            async with turn.preparing(), self._pool.lease(need) as session:
                location = _location(agent, session)
                try:
                    if not await self._enter_folder(turn, context, transcript, location):
                        self._pool.discard(need.key)
                        continue
                    if not await self._set_up(turn, context, session, reconciler):
                        continue
                    for notice in reconciler.notices(session):
                        transcript.say(notice)
                    workspace = self._locations.workspace(location)
                    yield Lease(reconciler.agent, session, workspace, not turn.is_away, earlier)
                    return
                finally:
                    if turn.is_away:
                        self._pool.discard(need.key)

    @asynccontextmanager
    async def hold(
        self, turn: Turn, context: TurnContext, transcript: Transcript
    ) -> AsyncIterator[Lease]:
        """Hold the session whose agent has begun this turn. There is nothing to set up."""
        key = context.place.key
        agent_key, turn.project = context.state.session_of
        turn.agent = self._agents.get(agent_key)
        if not (turn.agent and (session := self._pool.hold(key, agent_key, turn.project))):
            raise StoppedError
        try:
            turn.enter(Phase.SETTING_UP)
            turn.tally.session = session.ref
            turn.tally.model = session.catalog.current[Setting.MODEL]
            location = _location(turn.agent, session)
            await self._tracker.enter(turn, location, context.outlet, transcript)
            workspace = self._locations.workspace(location)
            yield Lease(turn.agent, session, workspace, is_own=True, earlier=session.ref)
        finally:
            self._pool.release(key)

    @asynccontextmanager
    async def borrow(
        self, context: TurnContext, session_id: str = ""
    ) -> AsyncIterator[tuple[Agent, Session]]:
        """Hold a conversation's session between turns, or with an id another one in its folder."""
        await self._folders.ensure_worktree(context, "")
        agent, need = self._need(context, {})
        if session_id:
            host = self._locations.of(context.place, context.state).host
            need = replace(need, earlier=SessionRef(session_id, host))
        async with self._pool.lease(replace(need, takes_spare=False, is_first=False)) as session:
            say = partial(context.outlet.say, context.place)
            if await self._folders.move_in(context, _location(agent, session), "", say):
                self._pool.discard(need.key)
            yield agent, session

    def warm(self, context: TurnContext) -> None:
        """Load a stopped conversation's session ahead of its next turn, if a slot is free."""
        state = context.state
        if state.session and state.session.id and not (state.fork and state.fork.lacks_worktree):
            with suppress(NotConfiguredError):
                _agent, need = self._need(context, {})
                self._pool.warm(need)

    def has_unprompted(self, place: Place, state: State) -> bool:
        """Whether a conversation's agent has begun a turn by itself."""
        session = self._pool.live(place.key, *state.session_of)
        return bool(session and session.is_in_a_turn)

    def load(self) -> Load:
        """How busy the pool is, and which hosts can be reached."""
        pool = self._pool
        hosts = self._locations.reachable_hosts()
        return Load(pool.size, pool.leased, pool.limits.max_sessions, hosts)

    async def allowance(self, place: Place) -> Allowance | None:
        """How much of its plan a place's agent has used, if a live session tells at once."""
        session = self._pool.any_of(agent_key_of(self._settings.pins(place)))
        if session:
            return await session.allowance()
        return None

    async def choose(self, place: Place, switch: Switch) -> bool:
        """Ask an idle session to switch. Return false if there is none to ask."""
        pins = self._settings.pins(place)
        if switch.needs_new_session or not switch.id:
            return False
        if not (session := self._pool.hold(place.key, agent_key_of(pins), project_of(pins))):
            return False
        try:
            await session.choose(switch.setting, switch.id)
        finally:
            self._pool.release(place.key)
        return True

    def discard(self, place: Place) -> None:
        """Stop the conversation's process, once its turn has ended."""
        self._pool.discard(place.key)

    async def stop(self, place: Place) -> None:
        """Stop an idle conversation's process, and wait until it is gone."""
        await asyncio.gather(*self._pool.discard(place.key), return_exceptions=True)

    async def remove(self, place: Place, state: State) -> None:
        """Stop a conversation's process, and clear its folders away."""
        await self.stop(place)
        await self._locations.clear(place, state)

    async def close(self) -> None:
        """Stop every process."""
        await self._pool.close()

    def _need_of(self, turn: Turn, context: TurnContext) -> tuple[Agent, Need]:
        agent, need = self._need(context, turn.override)
        if turn.kind is not TurnKind.REVIEW:
            return agent, need
        # On the machine that has the files.
        home = self._locations.of(context.place, context.state)
        copy = copy_site(home.site.project)
        return agent, Need(f"{context.place.key} away", agent.key, copy, SessionRef("", home.host))

    def _reconciler(self, turn: Turn, context: TurnContext, agent: Agent) -> Reconciler:
        override = turn.override
        if turn.kind is TurnKind.REVIEW:
            agent = agent.always_asking()
            override = {**override, Setting.MODE: Pin()}
        return Reconciler(self._settings, context.place, agent, override, context.state)

    async def _enter_folder(
        self, turn: Turn, context: TurnContext, transcript: Transcript, location: Location
    ) -> bool:
        """Get a session's folder ready for a turn. Return false if another session is needed."""
        if turn.kind is TurnKind.REVIEW:
            home = self._locations.of(context.place, context.state)
            snapshot = turn.messages[0].turn_options.snapshot
            await self._locations.workspace(location).fill_copy(home.site, snapshot, location.site)
            return True
        if await self._folders.move_in(context, location, turn.title, transcript.say):
            return False
        await self._tracker.enter(turn, location, context.outlet, transcript)
        return True

    def _need(self, context: TurnContext, override: Pins) -> tuple[Agent, Need]:
        """The agent that a turn with this override runs on, and what it asks of the pool."""
        pins = {**context.preferences.pins, **override}
        if gone := self._settings.find_unconfigured(pins):
            raise NotConfiguredError(not_configured(gone.setting, gone.name, context.outlet.prefix))
        agent = self._settings.agent(pins)
        assert agent
        state = context.state
        key = context.place.key
        project = project_of(pins)
        site = Site(project, state.worktrees.get(project, key))
        has_folder = project in state.worktrees
        at_its_files = self._locations.session_on(agent.key, state.host) if has_folder else None
        if Setting.AGENT in override:
            away = Need(f"{key} away", agent.key, site, at_its_files, takes_spare=not has_folder)
            return agent, away
        is_sound = state.session_of == (agent.key, project) and not state.is_broken
        earlier = state.session if is_sound and state.session else at_its_files
        return agent, Need(
            key,
            agent.key,
            site,
            earlier,
            takes_spare=not (earlier or has_folder),
            is_first=not state.has_prompted,
            on_event=context.on_event,
        )

    async def _set_up(
        self, turn: Turn, context: TurnContext, session: Session, reconciler: Reconciler
    ) -> bool:
        """Bring a session to the conversation's settings. Return false if another is needed."""
        # A switch on its way is waited for: abandoned, it could overtake the next turn's.
        turn.enter(Phase.SETTING_UP)
        while not turn.stop_cause:
            pins = context.preferences.pins
            agent = self._settings.agent({**pins, **turn.override})
            if agent is not turn.agent or project_of(pins) != turn.project:
                return False
            try:
                await reconciler.bring(session, pins)
            except SessionLostError:
                return False
            turn.tally.model = session.catalog.current[Setting.MODEL]
            if await context.begin(turn, session.ref, reconciler):
                return True
        raise StoppedError


def _location(agent: Agent, session: Session) -> Location:
    return Location(agent.key, session.ref.host, session.site, session.folder)
