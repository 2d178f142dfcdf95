"""Runs a project's check on a conversation's folder, and stores and shows its result."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.checks import wording as words
from kirocord.chat.features.checks.escalation import Escalation
from kirocord.chat.outcomes import CannotError, Result
from kirocord.chat.turns import wording as turn_words
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.prompt import failed_check_note
from kirocord.chat.turns.turn import Turn
from kirocord.concurrency import Changed, Tasks
from kirocord.entities import Place
from kirocord.markup import last_lines
from kirocord.masking import Secrets
from kirocord.store.database import Statement, StoreError
from kirocord.store.state import FailedCheck, Location, State
from kirocord.store.store import Store
from kirocord.store.turns import StoredTurn
from kirocord.workspace.base import CheckResult, UnavailableError, WorkspaceError, files_of

_QUOTED_LINES = 60
_QUOTED_LENGTH = 4000
_STOP_SECONDS = 4


@dataclass(frozen=True, eq=False)
class _Run:
    """A check that a conversation waits for."""

    place: Place
    location: Location
    # Ends with the check's id once it has started. With no id, the project has no check.
    starting: asyncio.Task[str]


@dataclass(frozen=True)
class CheckVerdict:
    """A check's result, the turn that left its files, and the statements that store both."""

    id: str
    result: CheckResult
    maker: StoredTurn | None
    failed_before: bool
    statements: Sequence[Statement]

    def applied_to(self, state: State) -> State:
        """A conversation's state, which remembers a failure for the agent."""
        if self.result.has_passed:
            return state.with_failed_check(None)
        end = last_lines(self.result.output, _QUOTED_LINES, _QUOTED_LENGTH)
        note = failed_check_note(words.OUTCOMES[self.result.outcome], end)
        return state.with_failed_check(FailedCheck(self.id, note))


class Checks:
    """Starts checks and follows them. The workspace stops one when its folder is needed."""

    def __init__(
        self,
        registry: Registry,
        store: Store,
        locations: Locations,
        tracker: ChangeTracker,
        escalation: Escalation,
        secrets: Secrets,
        on_change: Callable[[Place], None],
    ) -> None:
        self._registry = registry
        self._store = store
        self._locations = locations
        self._tracker = tracker
        self._escalation = escalation
        self._secrets = secrets
        self._on_change = on_change
        self._tasks = Tasks(StoreError, CannotError, WorkspaceError)
        self._runs: set[_Run] = set()
        self._ended = Changed()
        # The folders whose check had to give way to the next turn before it could start.
        self._owed: set[tuple[str, str]] = set()
        self._is_closed = False

    def after_turn(self, conversation: Conversation, turn: Turn) -> None:
        """Start the check if a turn has changed files, or has kept a check from its end."""
        if not turn.changes or turn.result is Result.INTERRUPTED or self._is_closed:
            return
        location = turn.changes.location
        folder = self._locations.machine_of(location), location.path
        if not (turn.changes.count or turn.has_stopped_a_check or folder in self._owed):
            return
        if conversation.queue or self._tracker.has_turns_in(location):
            self._owed.add(folder)
        else:
            self._owed.discard(folder)
            self._start(conversation.place, location, turn)

    async def start(self, place: Place, location: Location) -> bool:
        """Start the check now. Return false if the project has none."""
        if self._is_closed:
            raise CannotError("the bot is shutting down")
        return bool(await asyncio.shield(self._start(place, location, None).starting))

    async def verdict_on(
        self, place: Place, location: Location, result: CheckResult
    ) -> CheckVerdict:
        """Work out whose result this is, and what is to be stored of it."""
        project = location.site.project
        stored = self._store.checks
        maker = await self._turn_that_left(place, result.files)
        failed_before = False
        statements = [stored.saving(project, result.files, result.outcome)] if result.files else []
        if maker and maker.changes:
            failed_before = await stored.has_failed(project, files_of(maker.changes.before))
            statements.append(stored.crediting(maker, result.outcome, failed_before=failed_before))
        return CheckVerdict(secrets.token_hex(8), result, maker, failed_before, statements)

    def is_running(self, place: Place) -> bool:
        """Whether a conversation waits for a check."""
        return any(each.place == place for each in self._runs)

    async def stop(self, place: Place) -> bool:
        """Stop a conversation's check. Return whether there was one."""
        runs = [each for each in self._runs if each.place == place]
        return any(await asyncio.gather(*map(self._stop, runs)))

    async def until_ended(self, place: Place) -> None:
        """Wait until a conversation waits for no check."""
        await self._ended.until(lambda: not self.is_running(place))

    async def close(self) -> None:
        """Stop all checks, for a shutdown."""
        self._is_closed = True
        for run in self._runs:
            self._tasks.spawn(self._stop(run))
        await self._tasks.close(_STOP_SECONDS)

    def _start(self, place: Place, location: Location, after: Turn | None) -> _Run:
        async def start() -> str:
            with self._tracker.keeping_turns_out(location):
                return await self._locations.workspace(location).start_check(location.site)

        def forget(_task: object) -> None:
            self._runs.remove(run)
            self._ended.notify()
            self._on_change(place)

        run = _Run(place, location, self._tasks.spawn(start()))
        self._runs.add(run)
        self._tasks.spawn(self._follow(run, after)).add_done_callback(forget)
        self._on_change(place)
        return run

    async def _stop(self, run: _Run) -> bool:
        with suppress(CannotError, WorkspaceError):
            if await asyncio.shield(run.starting):
                await self._locations.workspace(run.location).stop_check(run.location.site)
                return True
        return False

    async def _follow(self, run: _Run, after: Turn | None) -> None:
        place = run.place
        try:
            if not (check_id := await run.starting):
                return
            workspace = self._locations.workspace(run.location)
            result = await workspace.wait_for_check(run.location.site, check_id)
        except UnavailableError:
            return
        except WorkspaceError as error:
            # Whoever asked for one that didn't start has the cause as their reply.
            if after or not run.starting.exception():
                warning = self._secrets.mask(f"The check could not be run: {error}.")
                self._registry.outlet(place).say(place, turn_words.warning(warning))
            return
        if result and self._store.conversations.exists(place):
            await self._take(run, self._secrets.mask_all(result), after)

    async def _take(self, run: _Run, result: CheckResult, after: Turn | None) -> None:
        """Store and show a result, and have a new failure mended if the operator wants that."""
        verdict = await self.verdict_on(run.place, run.location, result)
        await self._registry.wake(run.place).report(
            f"check-{verdict.id}",
            [words.result(result, verdict.id, failed_before=verdict.failed_before)],
            verdict.applied_to,
            *verdict.statements,
        )
        maker = verdict.maker
        is_new_failure = not (result.has_passed or verdict.failed_before)
        if is_new_failure and after and maker and not maker.check_outcome:
            await self._escalation.consider(run.place, after, maker)

    async def _turn_that_left(self, place: Place, files: str) -> StoredTurn | None:
        """The turn whose changes these files are, if that is the last one that stands."""
        for turn in await self._store.turns.changing(place):
            if turn.changes and turn.changes.count and not turn.fate:
                is_its_own = (
                    files_of(turn.changes.after) == files and not turn.changes.is_overlapped
                )
                return turn if is_its_own else None
        return None
