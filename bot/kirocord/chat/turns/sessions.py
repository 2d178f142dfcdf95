"""Gets a conversation its session from the pool, brought to what the conversation wants."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from kirocord.agents.profiles import Agent
from kirocord.chat.choices.chooser import Chooser, Switch
from kirocord.chat.choices.defaults import agent_key_of, project_of
from kirocord.chat.choices.wording import not_configured
from kirocord.chat.ports import Reply
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.prompt import RESTORED_NOTE
from kirocord.chat.turns.reconciler import Reconciler, SessionLostError
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Phase, StoppedError, Turn
from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.models.pins import Pins
from kirocord.store.state import Location, State
from kirocord.workspace.base import Workspace, fork_site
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
    """A session that a turn holds: the conversation's own, or that of an agent which it visits."""

    agent: Agent
    session: Session
    workspace: Workspace
    is_own: bool
    # The conversation's session before this turn.
    earlier: SessionRef | None


@dataclass(frozen=True)
class Sessions:
    """The pool, in a conversation's terms."""

    pool: Pool
    locations: Locations
    tracker: ChangeTracker
    chooser: Chooser
    secrets: Secrets

    @asynccontextmanager
    async def lease(
        self, turn: Turn, context: TurnContext, transcript: Transcript
    ) -> AsyncIterator[Lease]:
        """Hold a session that is ready for the turn's prompt, with the turn marked as started."""
        reconcilers = {}
        earlier = context.row.state.session
        say = transcript.say

        @cache
        def wait_for(what: str) -> None:
            turn.awaits = what
            say(words.waiting(what))

        title = turn.messages[0].text if turn.messages else ""
        while True:
            agent, need = self._need(context, turn.override)
            turn.agent = agent
            turn.project = need.site.project
            need = replace(
                need,
                on_wait=partial(wait_for, words.A_FREE_AGENT),
                on_no_host=partial(wait_for, words.A_HOST),
            )
            if agent not in reconcilers:
                reconcilers[agent] = Reconciler(
                    self.chooser, context.place, agent, turn.override, context.row.state
                )
            async with turn.preparing():
                await self.ensure_worktree(context, title)
            async with turn.preparing(), self.pool.lease(need) as session:
                at = _location(agent, session)
                is_own = need.key == context.place.key
                if await self._move_in(context, at, title, say):
                    self.pool.discard(need.key)
                    continue
                await self.tracker.enter(turn, at, context.outlet, transcript)
                if await self._set_up(turn, context, session, reconcilers[agent]):
                    for notice in reconcilers[agent].notices(session):
                        say(notice)
                    try:
                        yield Lease(agent, session, self.locations.workspace(at), is_own, earlier)
                    finally:
                        if not is_own:
                            self.pool.discard(need.key)
                    return

    @asynccontextmanager
    async def borrow(
        self, context: TurnContext, session_id: str = ""
    ) -> AsyncIterator[tuple[Agent, Session]]:
        """Hold a conversation's session between turns, or with an id another one in its folder."""
        await self.ensure_worktree(context, "")
        agent, need = self._need(context, {})
        if session_id:
            host = self.locations.of(context.place, context.row.state).host
            need = replace(need, earlier=SessionRef(session_id, host))
        async with self.pool.lease(replace(need, takes_spare=False, is_first=False)) as session:
            say = partial(context.outlet.say, context.place)
            if await self._move_in(context, _location(agent, session), "", say):
                self.pool.discard(need.key)
            yield agent, session

    async def prepare_folder(self, context: TurnContext, title: str) -> Location:
        """Get a conversation's folder ready between turns, and make it the conversation's."""
        await self.ensure_worktree(context, title)
        at = self.locations.of(context.place, context.row.state)
        folder = await self.locations.workspace(at).prepare(at.site)
        site = at.site if folder.is_worktree else Site(at.site.project)
        at = replace(at, site=site, path=folder.path)
        if await self._move_in(context, at, title, partial(context.outlet.say, context.place)):
            self.discard(context.place)
        return at

    async def ensure_worktree(self, context: TurnContext, title: str) -> None:
        """Give a fork its worktree, if that is still to be made."""
        if (fork := context.row.state.fork) and (at := fork.origin) and not fork.base:
            workspace = self.locations.workspace(at)
            site = fork_site(at.site.project, context.place.key)
            snapshot = fork.snapshot or await workspace.checkpoint(at.site, fork.parent.key)
            title = f"{fork.model} {self.secrets.mask(title)}"
            base = await workspace.fork(at.site, snapshot, site, title)
            await context.record(lambda state: replace(state, fork=replace(fork, base=base)))

    def warm(self, context: TurnContext) -> None:
        """Load a stopped conversation's session ahead of its next turn, if a slot is free."""
        if (session := context.row.state.session) and session.id:
            fork = context.row.state.fork
            with suppress(NotConfiguredError):
                if not (fork and fork.origin and not fork.base):
                    self.pool.warm(self._need(context, {})[1])

    def has_unprompted(self, place: Place, state: State) -> bool:
        """Whether a conversation's agent has begun a turn by itself."""
        session = self.pool.live(place.key, *state.session_of)
        return bool(session and session.is_in_a_turn)

    @asynccontextmanager
    async def hold(
        self, turn: Turn, context: TurnContext, transcript: Transcript
    ) -> AsyncIterator[Lease]:
        """Hold the session whose agent has begun this turn. There is nothing to set up."""
        key = context.place.key
        (agent_key, turn.project) = context.row.state.session_of
        turn.agent = agent = self.chooser.offers.agents.get(agent_key)
        if not (agent and (session := self.pool.hold(key, agent_key, turn.project))):
            raise StoppedError
        try:
            turn.enter(Phase.SETTING_UP)
            turn.tally.session = session.ref
            turn.tally.model = session.catalog.current[Setting.MODEL]
            at = _location(agent, session)
            await self.tracker.enter(turn, at, context.outlet, transcript)
            yield Lease(agent, session, self.locations.workspace(at), True, session.ref)
        finally:
            self.pool.release(key)

    async def allowance(self, place: Place) -> Allowance | None:
        """How much of its plan a place's agent has used, if a live session tells at once."""
        session = self.pool.any_of(agent_key_of(self.chooser.pins(place)))
        return await session.allowance() if session else None

    async def choose(self, place: Place, switch: Switch) -> bool:
        """Ask an idle session to switch. Return false if there is none to ask."""
        pins = self.chooser.pins(place)
        if switch.needs_new_session or not switch.id:
            return False
        if not (session := self.pool.hold(place.key, agent_key_of(pins), project_of(pins))):
            return False
        try:
            await session.choose(switch.setting, switch.id)
        finally:
            self.pool.release(place.key)
        return True

    def discard(self, place: Place) -> None:
        """Stop the conversation's process, once its turn has ended."""
        self.pool.discard(place.key)

    async def stop(self, place: Place) -> None:
        """Stop an idle conversation's process, and wait until it is gone."""
        await asyncio.gather(*self.pool.discard(place.key), return_exceptions=True)

    async def remove(self, place: Place, state: State) -> None:
        """Stop a conversation's process, and clear its folders away."""
        await self.stop(place)
        await self.locations.clear(place, state)

    async def close(self) -> None:
        """Stop every process."""
        await self.pool.close()

    def _need(self, context: TurnContext, override: Pins) -> tuple[Agent, Need]:
        state = context.row.state
        pins = {**context.row.preferences.pins, **override}
        key = context.place.key
        prefix = context.outlet.prefix
        agent = self.chooser.agent(pins)
        project = project_of(pins)
        if not agent:
            raise NotConfiguredError(not_configured(Setting.AGENT, agent_key_of(pins), prefix))
        if project not in self.chooser.defaults.projects:
            raise NotConfiguredError(not_configured(Setting.PROJECT, project, prefix))
        is_away = Setting.AGENT in override
        is_sound = state.session_of == (agent.key, project) and not state.is_broken
        earlier = state.session if is_sound and not is_away else None
        return agent, Need(
            f"{key} away" if is_away else key,
            agent.key,
            Site(project, state.worktrees.get(project, key)),
            earlier,
            takes_spare=not (earlier or project in state.worktrees),
            is_first=not (state.has_prompted or is_away),
            on_event=(lambda _event: None) if is_away else context.on_event,
        )

    async def _move_in(
        self, context: TurnContext, at: Location, title: str, say: Callable[[Reply], object]
    ) -> bool:
        """Make a folder the conversation's, and pass on its news. True if it had to be restored.

        A process that ran in it before then is left in a folder that no longer exists.
        """
        if context.row.state.worktrees.get(at.site.project) != at.site.worktree:
            await context.record(lambda state: state.with_worktree(at.site))
        if not at.site.worktree:
            return False
        folder = await self.locations.workspace(at).prepare(at.site, self.secrets.mask(title))
        if folder.was_restored:
            say(words.worktree_restored(folder.branch))
            await context.record(partial(State.with_note, note=RESTORED_NOTE))
        for warning in folder.warnings:
            say(words.warning(self.secrets.mask(warning)))
        return folder.was_restored

    async def _set_up(
        self, turn: Turn, context: TurnContext, session: Session, reconciler: Reconciler
    ) -> bool:
        """Return false if another lease is needed."""
        # A switch on its way is waited for: abandoned, it could overtake the next turn's.
        turn.enter(Phase.SETTING_UP)
        while not turn.stop_cause:
            pins = context.row.preferences.pins
            wanted = self.chooser.agent({**pins, **turn.override}), project_of(pins)
            if wanted != (turn.agent, turn.project):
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
