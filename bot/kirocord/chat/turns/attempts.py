"""One attempt at a turn: one session, one prompt, and all that the agent does about it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from kirocord.chat.approvals.pending import PendingRequests
from kirocord.chat.outcomes import Result
from kirocord.chat.ports import Meter
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.prompt import MAX_RECAP, Prompt, fork_note, recap_of
from kirocord.chat.turns.reporter import Reporter
from kirocord.chat.turns.sessions import Lease, Sessions
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Phase, StoppedError, Turn, TurnKind
from kirocord.config.live import LiveConfig
from kirocord.masking import Secrets
from kirocord.store.turns import Turns
from kirocord_acp.errors import RefusedError, UnsupportedError
from kirocord_acp.events import Content, StopReason
from kirocord_acp.session import Session


@dataclass(frozen=True)
class Attempts:
    """Runs one attempt at a turn. A fallback is another attempt at the same turn."""

    _config: LiveConfig
    _sessions: Sessions
    _turns: Turns
    _requests: PendingRequests
    _secrets: Secrets
    _meter: Meter

    async def run(
        self, turn: Turn, context: TurnContext, transcript: Transcript, prompt: Prompt
    ) -> Result:
        """Run the turn on a session. A failure is raised, and any other flaw noted in the turn."""
        is_prompted = turn.kind is not TurnKind.UNPROMPTED
        get_session = self._sessions.lease if is_prompted else self._sessions.hold
        minutes = self._config.current.budget.turn_minutes
        async with get_session(turn, context, transcript) as lease:
            parts = await self._write_prompt(turn, context, lease, transcript, prompt)
            if turn.stop_cause and is_prompted:
                raise StoppedError
            turn.enter(Phase.PROMPTED, lease.session.cancel)
            transcript.open()
            reporter = Reporter(
                turn, context, lease, transcript, self._requests, self._secrets, self._meter
            )
            steering = turn.steering.through(lease.session, partial(turn.stop, Result.CORRECTED))
            try:
                with _time_limit(turn, minutes), turn.stopwatch.running():
                    async with steering:
                        reason = await _converse(turn, lease.session, parts, reporter, transcript)
            finally:
                await reporter.close()
        if reason is not StopReason.CANCELLED:
            return Result.FINISHED
        if turn.stop_cause is Result.OVERTIME:
            turn.problem = words.overtime(minutes)
        return turn.stop_cause or Result.CANCELLED

    async def _write_prompt(
        self, turn: Turn, context: TurnContext, lease: Lease, transcript: Transcript, prompt: Prompt
    ) -> list[Content]:
        """Write the prompt for this session, and tell people what it will lack."""
        if not prompt.messages:
            return []
        # A recap would name the models whose work it judges.
        if turn.kind is TurnKind.REVIEW:
            return prompt.parts([])
        session = lease.session
        state = context.state
        place = context.place
        unheard = await self._turns.unheard(place, session.ref.id, state.recap_after, MAX_RECAP)
        recap = recap_of(unheard)
        await prompt.fetch_earlier_files(context.outlet, unheard)
        is_fresh = lease.earlier != session.ref
        had_a_session = lease.earlier and lease.earlier.id
        # A fork has said already where it goes on from.
        if lease.is_own and is_fresh and (had_a_session or (recap and not state.fork)):
            transcript.say(words.fresh_session(has_recap=bool(recap)))
        skipped = await prompt.attachments.hand_over(
            lease.workspace, session.site, place.key, takes_images=session.takes_images
        )
        if skipped:
            transcript.say(words.skipped(skipped))
        notes = [recap]
        if lease.is_own:
            notes.append(state.interruption)
        notes += state.notes
        turn.told_notes = state.notes
        origin = state.fork and state.fork.origin
        if origin and origin.site.project == session.site.project and (recap or is_fresh):
            notes.append(fork_note(session.folder, origin.path))
        return prompt.parts(notes)


@contextmanager
def _time_limit(turn: Turn, minutes: float) -> Iterator[None]:
    """Stop a turn that runs for longer than this. Zero means no limit."""
    if not minutes:
        yield
        return
    timer = asyncio.get_running_loop().call_later(minutes * 60, turn.stop, Result.OVERTIME)
    try:
        yield
    finally:
        timer.cancel()


async def _converse(
    turn: Turn, session: Session, parts: list[Content], reporter: Reporter, transcript: Transcript
) -> StopReason:
    """Send what this kind of turn sends, and follow the agent until it stops."""
    if turn.kind is TurnKind.UNPROMPTED:
        if turn.stop_cause:
            session.cancel()
        return await session.follow(reporter)
    if turn.kind is TurnKind.COMPACTION:
        return await _compact(turn, session, reporter, transcript)
    reason = await session.prompt(parts, reporter)
    if reason is not StopReason.CANCELLED:
        turn.problem = words.flaw(reason, turn.tally)
    return reason


async def _compact(
    turn: Turn, session: Session, reporter: Reporter, transcript: Transcript
) -> StopReason:
    try:
        reason = await session.compact(reporter)
    except RefusedError as error:
        turn.problem = words.not_compacted(error)
        if isinstance(error, UnsupportedError):
            turn.tally.session = None
        return StopReason.FINISHED
    if reason is StopReason.FINISHED:
        transcript.say(words.COMPACTED)
    return reason
