"""What the bot says around a turn."""

from collections.abc import Iterable, Mapping

from kirocord.chat.outcomes import Result
from kirocord.chat.policy.budget import Exhausted
from kirocord.chat.ports import Reply
from kirocord.chat.turns.turn import Tally
from kirocord.entities import Person
from kirocord.markup import amount, block, cause, clip, code, count, last_lines, name
from kirocord_acp.events import Cost, ModelChanged, StopReason, ToolCall

WAITING = Reply("waiting for a free agent. Conversations are served in order.")
COMPACTED = Reply("The conversation is compacted.")
NO_COMPACTION = "this agent has no compaction of its own"
INTERNAL_ERROR = "something went wrong inside the bot, and its log has the cause"

_CROWDED_PERCENT = 80
_TOOLS_SHOWN = 3
_STOPS = {
    Result.FAILED: "failed",
    Result.CANCELLED: "stopped",
    Result.OVERTIME: "stopped",
    Result.SUPERSEDED: "stopped for another model",
    Result.INTERRUPTED: "stopped for a shutdown",
}
_TOOL_MARKS = {"completed": "✓", "failed": "✗"}


def fresh_session(*, has_recap: bool) -> Reply:
    """For a session that starts in the middle of a conversation."""
    memory = "a recap of the latest turns" if has_recap else "no recap of what came before"
    return Reply(f"This continues in a fresh session, with {memory}.")


def closing(result: Result, model: str, tally: Tally, cost_before: Cost | None, prefix: str) -> str:
    parts = [_STOPS.get(result, ""), clip(model, 120)]
    if tally.credits is not None:
        parts.append(f"{amount(tally.credits)} credits")
    if total := tally.total_cost:
        # An agent that was started again counts from zero.
        earlier = cost_before.amount if cost_before and cost_before.amount <= total.amount else 0
        parts.append(money(Cost(total.amount - earlier, total.currency)))
    if (percent := tally.context_percent) is not None:
        parts.append(f"{percent:.0f}% of context")
        if percent > _CROWDED_PERCENT:
            parts.append(f"{prefix}compact makes room")
    return " · ".join(filter(None, parts))


def money(cost: Cost) -> str:
    return f"{amount(cost.amount)} {clip(cost.currency, 10)}"


def tool_line(tool: ToolCall) -> str:
    return f"{_TOOL_MARKS.get(tool.status, '…')} {code(tool.title, 80)}"


def tool_summary(tools: Mapping[str, ToolCall]) -> list[str]:
    lines = [tool_line(tool) for tool in list(tools.values())[-_TOOLS_SHOWN:]]
    earlier = len(tools) - len(lines)
    return [count(earlier, "earlier tool"), *lines] if earlier else lines


def flaw(reason: StopReason, tally: Tally) -> str:
    if reason is StopReason.REFUSAL:
        return "the model refused to go on"
    if reason is StopReason.LIMIT:
        return "the answer stopped at a token limit. Ask the agent to continue"
    return "" if tally.has_output else "the agent's answer was empty"


def overtime(minutes: float) -> str:
    return f"the turn was cancelled: it ran past the limit of {minutes:g} min"


def problem(result: Result, text: str, output: str, authors: tuple[Person, ...]) -> Reply:
    lead = "The turn failed: " if result is Result.FAILED else ""
    printed = f"\n{block(last_lines(output))}" if output else ""
    return Reply(f"⚠️ {lead}{cause(text)}.{printed}", ping=authors)


def long_turn_ended(seconds: float, authors: tuple[Person, ...]) -> Reply:
    minutes, rest = divmod(round(seconds), 60)
    return Reply(f"finished after {minutes} min {rest} s.", ping=authors)


def interrupted(authors: tuple[Person, ...]) -> Reply:
    return Reply(
        "⚠️ The last turn was interrupted by a restart. It is not run again, as its tools may "
        "have had effects. Send it again if you still want it.",
        ping=authors,
    )


def budget_reached(exhausted: Exhausted) -> Reply:
    whose = "everyone" if exhausted.is_shared else ", ".join(map(name, exhausted.people))
    return Reply(
        f"budget reached for {whose}: {exhausted.limit:g} credits a day. "
        "It resets at 00:00 UTC. Commands still work.",
        ping=exhausted.people,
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
