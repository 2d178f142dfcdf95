"""What the bot says around a turn."""

from collections.abc import Iterable, Sequence

from kirocord.chat.outcomes import Result
from kirocord.chat.policy.budget import Limit
from kirocord.chat.ports import Reply
from kirocord.chat.turns.turn import Tally, Turn
from kirocord.entities import Person
from kirocord.markup import amount, block, cause, clip, code, count, last_lines, name
from kirocord_acp.events import Cost, ModeChanged, ModelChanged, StopReason

WAITING = Reply("waiting for a free agent. Conversations are served in order.")
COMPACTED = Reply("The conversation is compacted.")
INTERNAL_ERROR = "something went wrong inside the bot, and its log has the cause"

_CROWDED_PERCENT = 80
_STOPS: dict[Result | None, str] = {
    Result.FAILED: "failed",
    Result.CANCELLED: "stopped",
    Result.OVERTIME: "stopped",
    Result.SUPERSEDED: "stopped for another model",
    Result.INTERRUPTED: "stopped for a shutdown",
}


def fresh_session(*, has_recap: bool) -> Reply:
    """For a session that starts in the middle of a conversation."""
    memory = "a recap of the latest turns" if has_recap else "no recap of what came before"
    return Reply(f"This continues in a fresh session, with {memory}.")


def closing(turn: Turn, prefix: str) -> str:
    """The small line that ends an answer."""
    tally = turn.tally
    model = f"{turn.model_label} ({tally.real_model})" if tally.real_model else turn.model_label
    parts = [_STOPS.get(turn.result, ""), clip(model, 160)]
    if tally.credits is not None:
        parts.append(f"{amount(tally.credits)} credits")
    if tally.cost:
        parts.append(money(tally.cost))
    if (percent := tally.context_percent) is not None:
        parts.append(f"{percent:.0f}% of context")
        if percent > _CROWDED_PERCENT:
            parts.append(f"{prefix}compact makes room")
    return " · ".join(filter(None, parts))


def money(cost: Cost) -> str:
    return f"{amount(cost.amount)} {clip(cost.currency, 10)}"


def flaw(reason: StopReason, tally: Tally) -> str:
    if reason is StopReason.REFUSAL:
        return "the model refused to go on"
    if reason is StopReason.LIMIT:
        return "the answer stopped at a token limit. Ask the agent to continue"
    return "" if tally.has_output else "the agent's answer was empty"


def overtime(minutes: float) -> str:
    return f"the turn was cancelled: it ran past the limit of {minutes:g} min"


def not_compacted(error: Exception) -> str:
    """Why a compaction didn't happen."""
    return f"could not compact: {error}"


def problem(turn: Turn, text: str, output: str, people: tuple[Person, ...]) -> Reply:
    """What went wrong with a turn, with the end of what a program printed about it."""
    lead = "The turn failed: " if turn.result is Result.FAILED else ""
    healing = " The next message starts a fresh session." * turn.breaks_session
    printed = f"\n{block(end)}" if (end := last_lines(output)) else ""
    return Reply(f"⚠️ {lead}{cause(text)}.{healing}{printed}", ping=people)


def long_turn_ended(seconds: float, authors: tuple[Person, ...]) -> Reply:
    minutes, rest = divmod(round(seconds), 60)
    return Reply(f"finished after {minutes} min {rest} s.", ping=authors)


def interrupted(authors: tuple[Person, ...]) -> Reply:
    return Reply(
        "⚠️ The last turn was interrupted by a restart. It is not run again, as its tools may "
        "have had effects. Send it again if you still want it.",
        ping=authors,
    )


def budget_reached(limits: Sequence[Limit]) -> Reply:
    """For the authors whom a limit stops."""
    first, people = limits[0], tuple({p.id: p for e in limits for p in e.people}.values())
    whose = "everyone" if first.is_shared else ", ".join(map(name, people))
    return Reply(
        f"budget reached for {whose}: {first.amount:g} {first.unit} a day. "
        "It resets at 00:00 UTC. Commands still work.",
        ping=people,
    )


def mode_changed(change: ModeChanged) -> Reply:
    """For a mode that the agent has entered, and keeps."""
    return Reply(f"The agent changed the mode from {code(change.before)} to {code(change.after)}.")


def mode_taken_back(change: ModeChanged) -> Reply:
    """For a mode that the agent has entered, though no owner chose it."""
    return Reply(
        f"⚠️ The agent entered the mode {code(change.after)}, which skips approval and is for "
        f"owners to choose. It is put back to {code(change.before)}."
    )


def falling_back(failed: str, model: str) -> Reply:
    return Reply(f"{code(failed)} is unavailable, so falling back to {code(model)} for this turn.")


def model_changed(change: ModelChanged) -> Reply:
    why = f" ({cause(change.cause)})" if change.cause else ""
    return Reply(
        f"The agent changed the model from {code(change.before)} to {code(change.after)}{why}. "
        "The next turn asks for this conversation's own model again."
    )


def skipped(files: Iterable[tuple[str, str]]) -> Reply:
    return Reply("\n".join(f"skipped {code(file, 80)}: {why}." for file, why in files))


def worktree_restored(branch: str) -> Reply:
    return Reply(f"This conversation's worktree was gone, and is restored from {code(branch)}.")


def queue_full(limit: int) -> Reply:
    return Reply(f"queue is full: {limit} messages wait. More are not taken until this turn ends.")


def not_taken(why: str) -> Reply:
    return Reply(f"⚠️ That message was not taken: {cause(why)}. Send it again later.")


def missed(number: int) -> Reply:
    return Reply(
        f"missed {count(number, 'message')} while offline. Commands and old messages are not run "
        "late: send again what you still want."
    )
