"""One try at a turn: one session, one prompt, and all that the agent does about it."""

import asyncio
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
from kirocord.masking import Secrets
from kirocord.store.turns import Turns
from kirocord_acp.errors import RefusedError, UnsupportedError
from kirocord_acp.events import Content, StopReason


@dataclass(frozen=True)
class Attempts:
    """Makes them. A fallback is another attempt at the same turn."""

    sessions: Sessions
    turns: Turns
    requests: PendingRequests
    secrets: Secrets
    meter: Meter
    turn_minutes: float

    async def make(
        self, turn: Turn, context: TurnContext, transcript: Transcript, prompt: Prompt
    ) -> Result:
        """Run the turn on a session. A failure is raised, and any other flaw noted in the turn."""
        is_prompted = turn.kind is not TurnKind.UNPROMPTED
        leasing = (
            self.sessions.lease(turn, context, transcript)
            if is_prompted
            else self.sessions.hold(turn, context, transcript)
        )
        async with leasing as lease:
            parts = await self._parts(context, lease, transcript, prompt) if prompt.messages else []
            if turn.stop_cause and is_prompted:
                raise StoppedError
            turn.enter(Phase.PROMPTED, lease.session.cancel)
            transcript.open()
            reporter = Reporter(
                turn, context, lease, transcript, self.requests, self.secrets, self.meter
            )
            loop = asyncio.get_running_loop()
            seconds = self.turn_minutes * 60
            timer = loop.call_later(seconds, turn.stop, Result.OVERTIME) if seconds else None
            try:
                async with turn.steering.through(
                    lease.session, partial(turn.stop, Result.CORRECTED)
                ):
                    reason = await _exchange(turn, lease, parts, reporter, transcript)
            finally:
                if timer:
                    timer.cancel()
                await reporter.close()
        if reason is not StopReason.CANCELLED:
            return Result.FINISHED
        if turn.stop_cause is Result.OVERTIME:
            turn.problem = words.overtime(self.turn_minutes)
        return turn.stop_cause or Result.CANCELLED

    async def _parts(
        self, context: TurnContext, lease: Lease, transcript: Transcript, prompt: Prompt
    ) -> list[Content]:
        """Write the prompt for this session, and tell people what it will lack."""
        session = lease.session
        state = context.row.state
        unheard = await self.turns.unheard(
            context.place, session.ref.id, state.recap_after, MAX_RECAP
        )
        recap = recap_of(unheard)
        await prompt.fetch_earlier_files(context.outlet, unheard)
        had_one = lease.earlier and lease.earlier.id
        # A fork has said already where it goes on from.
        if (
            lease.is_own
            and lease.earlier != session.ref
            and (had_one or (recap and not state.fork))
        ):
            transcript.say(words.fresh_session(has_recap=bool(recap)))
        if skipped := await prompt.attachments.hand_over(
            lease.workspace, session.site, context.place.key, takes_images=session.takes_images
        ):
            transcript.say(words.skipped(skipped))
        notes = [recap, state.interruption if lease.is_own else "", *state.notes]
        origin = state.fork.origin if state.fork else None
        is_in_the_fork = origin and origin.site.project == session.site.project
        if origin and is_in_the_fork and (recap or lease.earlier != session.ref):
            notes.append(fork_note(session.folder, origin.path))
        return prompt.parts(notes)


async def _exchange(
    turn: Turn, lease: Lease, parts: list[Content], reporter: Reporter, transcript: Transcript
) -> StopReason:
    session = lease.session
    if turn.kind is TurnKind.UNPROMPTED:
        if turn.stop_cause:
            session.cancel()
        return await session.follow(reporter)
    if turn.kind is not TurnKind.COMPACTION:
        reason = await session.prompt(parts, reporter)
        turn.problem = "" if reason is StopReason.CANCELLED else words.flaw(reason, turn.tally)
        return reason
    try:
        reason = await session.compact(reporter)
    except RefusedError as error:
        turn.problem = words.not_compacted(error)
        turn.tally.session = None if isinstance(error, UnsupportedError) else turn.tally.session
        return StopReason.FINISHED
    if reason is StopReason.FINISHED:
        transcript.say(words.COMPACTED)
    return reason
