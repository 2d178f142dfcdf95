"""How a turn ends: its closing line, what it changed, what went wrong, and what to do next."""

from collections.abc import Sequence
from dataclasses import replace

from kirocord.chat.actions import Action
from kirocord.chat.approvals.wording import Audience
from kirocord.chat.features.changes import wording as work
from kirocord.chat.outbox import OutboxItem
from kirocord.chat.outcomes import Result
from kirocord.chat.ports import Button, Mark, Reply
from kirocord.chat.turns.turn import ASKED, Turn
from kirocord.chat.turns.wording import warning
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
    Result.CORRECTED: "stopped for a correction",
    Result.INTERRUPTED: "stopped for a shutdown",
}
_MARKS: dict[Result | None, Mark] = {
    Result.FINISHED: Mark.DONE,
    Result.FAILED: Mark.FAILED,
    Result.OVERTIME: Mark.FAILED,
    Result.CANCELLED: Mark.DROPPED,
    Result.CORRECTED: Mark.DROPPED,
}


def ended(last: Reply, turn: Turn, to: Audience, prefix: str, *, is_kept: bool) -> list[OutboxItem]:
    """A turn's last stretch with its closing line, a notice if people should be told, and marks.

    Only a turn that is kept can be looked at, undone or retried.
    """
    last = _closed(last, turn, prefix)
    notice = _notice(turn, to.people)
    if turn.warnings:
        warnings = (warning(each).text for each in turn.warnings)
        last = replace(last, text="\n\n".join(filter(None, [last.text, *warnings])))
    if (left := turn.changes) and left.count and not left.is_overlapped:
        text = "\n\n".join(filter(None, [last.text, f"📝 **{work.totals(left)}**"]))
        last = replace(last, text=text, buttons=work.buttons(turn.id) if is_kept else ())
    goes_on = turn.fate_of_input in (Result.SUPERSEDED, Result.CORRECTED, Result.INTERRUPTED)
    if is_kept and turn.kind in ASKED and turn.messages and not goes_on:
        if notice and turn.problem:
            notice = replace(notice, buttons=(_retry(turn.id),))
        elif not last.is_empty:
            last = replace(last, buttons=(*last.buttons, _retry(turn.id)))
    replies = [last, replace(notice, key=f"{turn.id}/end")] if notice else [last]
    mark = _MARKS.get(turn.fate_of_input)
    return [
        *(OutboxItem(each, next(reversed(turn.messages), None)) for each in replies),
        *(OutboxItem(about=each, mark=mark) for each in turn.messages if mark),
        *([OutboxItem(retires=turn.follows)] if turn.follows else []),
    ]


def interrupted(
    turn_id: str, messages: Sequence[Message], follows: str, *, may_retry: bool
) -> list[OutboxItem]:
    """For a turn that a restart cut short."""
    notice = Reply(
        "⚠️ The last turn was interrupted by a restart. It is not run again unasked, as its tools "
        "may have had effects.",
        buttons=(_retry(turn_id),) if may_retry and messages else (),
        ping=tuple(each for each in authors_of(messages) if not each.is_bot),
        key=f"{turn_id}-interrupted",
    )
    return [
        OutboxItem(retires=f"{turn_id}/"),
        OutboxItem(notice, next(reversed(messages), None)),
        *(OutboxItem(about=each, mark=Mark.FAILED) for each in messages),
        *([OutboxItem(retires=follows)] if follows not in ("", turn_id) else []),
    ]


def has_only_retry(items: Sequence[OutboxItem]) -> bool:
    """Whether a turn ends with one button, which is of no use after the next turn."""
    buttons = (button for each in items for button in each.reply.buttons)
    return {each.action.partition(":")[0] for each in buttons} == {Action.RETRY}


def money(cost: Cost) -> str:
    """An amount with its currency."""
    return f"{amount(cost.amount)} {clip(cost.currency, 10)}"


def _retry(turn_id: str) -> Button:
    return Button("Retry", Action.RETRY.on(turn_id))


def _closed(last: Reply, turn: Turn, prefix: str) -> Reply:
    tally = turn.tally
    has_stopped_early = turn.result in (Result.FAILED, Result.CANCELLED) and not tally.has_output
    lines = [
        turn.unchecked and f"⚠️ no checkpoint, so no diff or undo: {cause(turn.unchecked)}",
        "" if has_stopped_early else _closing(turn, prefix),
    ]
    return (
        replace(last, small_print=(*last.small_print, *filter(None, lines)))
        if tally.session
        else last
    )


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
