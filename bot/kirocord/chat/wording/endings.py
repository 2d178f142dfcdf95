"""How a turn ends: its closing line, what it changed, what went wrong, and what to do next."""

from collections.abc import Sequence
from dataclasses import replace

from kirocord.chat.conversation.letters import Letter
from kirocord.chat.outcomes import Result
from kirocord.chat.ports import Mark, Reply
from kirocord.chat.turns.turn import Turn
from kirocord.chat.wording.requests import Audience
from kirocord.entities import Message, Person, authors_of
from kirocord.markup import amount, block, cause, clip, duration, last_lines
from kirocord_acp.events import Cost

LONG_TURN_SECONDS = 60

_CROWDED_PERCENT = 80
# A cancel has a reply of its own.
_STOPS: dict[Result | None, str] = {
    Result.FAILED: "failed",
    Result.OVERTIME: "stopped",
    Result.SUPERSEDED: "stopped for another model",
    Result.INTERRUPTED: "stopped for a shutdown",
}
_MARKS: dict[Result | None, Mark] = {
    Result.FINISHED: Mark.DONE,
    Result.FAILED: Mark.FAILED,
    Result.OVERTIME: Mark.FAILED,
    Result.CANCELLED: Mark.DROPPED,
}


def ended(last: Reply, turn: Turn, to: Audience, prefix: str) -> list[Letter]:
    """A turn's last stretch with its closing line, a notice if people should be told, and marks."""
    tally, result = turn.tally, turn.result
    has_failed_early = result in (Result.FAILED, Result.CANCELLED) and not tally.has_output
    if tally.session and not has_failed_early and (closing := _closing(turn, prefix)):
        last = replace(last, small_print=(*last.small_print, closing))
    replies = [last]
    if notice := _notice(turn, to.people):
        replies.append(replace(notice, key=f"{turn.id}/end"))
    mark = _MARKS.get(turn.fate_of_input)
    return [
        *(Letter(each, next(reversed(turn.messages), None)) for each in replies),
        *(Letter(about=each, mark=mark) for each in turn.messages if mark),
    ]


def interrupted(turn: str, messages: Sequence[Message]) -> list[Letter]:
    """For a turn that a restart cut short."""
    notice = Reply(
        "⚠️ The last turn was interrupted by a restart. It is not run again, as its tools may "
        "have had effects. Send it again if you still want it.",
        ping=tuple(each for each in authors_of(messages) if not each.is_bot),
        key=f"{turn}-interrupted",
    )
    return [
        Letter(retires=f"{turn}/"),
        Letter(notice, next(reversed(messages), None)),
        *(Letter(about=each, mark=Mark.FAILED) for each in messages),
    ]


def money(cost: Cost) -> str:
    """An amount with its currency."""
    return f"{amount(cost.amount)} {clip(cost.currency, 10)}"


def _closing(turn: Turn, prefix: str) -> str:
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


def _notice(turn: Turn, people: tuple[Person, ...]) -> Reply | None:
    if not turn.problem:
        is_long = turn.result is Result.FINISHED and turn.seconds > LONG_TURN_SECONDS
        return Reply(f"finished after {duration(turn.seconds)}.", ping=people) if is_long else None
    lead = "The turn failed: " if turn.result is Result.FAILED else ""
    healing = " The next message starts a fresh session." if turn.breaks_session else ""
    printed = f"\n{block(end)}" if (end := last_lines(turn.printed)) else ""
    return Reply(f"⚠️ {lead}{cause(turn.problem)}.{healing}{printed}", ping=people)
