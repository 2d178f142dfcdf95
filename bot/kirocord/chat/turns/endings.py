"""How a turn ends: its closing line, what it changed, what went wrong, and what to do next."""

from collections.abc import Sequence
from dataclasses import replace

from kirocord.amounts import Amounts
from kirocord.chat import actions
from kirocord.chat.outbox import OutboxItem
from kirocord.chat.outcomes import Result
from kirocord.chat.ports import Button, Mark, Reply, Style
from kirocord.chat.turns.turn import ASKED, Turn
from kirocord.chat.turns.wording import warning
from kirocord.entities import Message, authors_of, humans_in
from kirocord.markup import amount, block, cause, clip, code, count, dotted, duration, last_lines
from kirocord.store.turns import TurnChanges
from kirocord.workspace.base import Changes, head_of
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
# After these, the turn's request is still being worked on.
_GOES_ON = (Result.SUPERSEDED, Result.CORRECTED, Result.INTERRUPTED)


def ended(last: Reply, turn: Turn, prefix: str, *, is_kept: bool) -> list[OutboxItem]:
    """A turn's last stretch with its closing line, a notice if people should be told, and marks.

    Only a turn that is kept can be looked at, undone or retried.
    """
    last = _with_changes(_with_closing_line(last, turn, prefix), turn, is_kept=is_kept)
    notice = _notice(turn, prefix)
    if is_kept and _can_be_retried(turn):
        if notice and turn.problem:
            notice = replace(notice, buttons=(_retry_button(turn.id),))
        elif not last.is_empty:
            last = replace(last, buttons=(*last.buttons, _retry_button(turn.id)))
    about = next(reversed(turn.messages), None)
    items = [OutboxItem(last, about)]
    if notice:
        items.append(OutboxItem(replace(notice, key=f"{turn.id}/end"), about))
    if mark := _MARKS.get(turn.fate_of_input):
        items += [OutboxItem(about=each, mark=mark) for each in turn.messages]
    if turn.follows:
        items.append(OutboxItem(retires=turn.follows))
    return items


def interrupted(
    turn_id: str, messages: Sequence[Message], follows: str, *, may_retry: bool
) -> list[OutboxItem]:
    """What ends a turn that a restart cut short."""
    notice = Reply(
        "⚠️ The last turn was interrupted by a restart. It is not run again unasked, as its tools "
        "may have had effects.",
        ping=humans_in(authors_of(messages)),
        key=f"{turn_id}-interrupted",
    )
    if may_retry and messages:
        notice = replace(notice, buttons=(_retry_button(turn_id),))
    items = [OutboxItem(retires=f"{turn_id}/"), OutboxItem(notice, next(reversed(messages), None))]
    items += [OutboxItem(about=each, mark=Mark.FAILED) for each in messages]
    if follows not in ("", turn_id):
        items.append(OutboxItem(retires=follows))
    return items


def given_up(key: str, message: Message) -> list[OutboxItem]:
    """What ends a message whose files the bot has died on again and again."""
    notice = Reply(
        "⚠️ A message was interrupted twice while I read its files, and is not tried again. "
        "Send it without them, or with smaller ones.",
        ping=humans_in(authors_of([message])),
        key=key,
    )
    return [OutboxItem(notice, message), OutboxItem(about=message, mark=Mark.FAILED)]


def has_only_retry(items: Sequence[OutboxItem]) -> bool:
    """Whether a turn ends with one button, which is of no use after the next turn."""
    buttons = (button for each in items for button in each.reply.buttons)
    return {each.action.partition(":")[0] for each in buttons} == {actions.RETRY}


def totals(changes: Changes | TurnChanges) -> str:
    """How much has changed, in a line."""
    return f"{count(changes.count, 'file')} changed, +{changes.added} −{changes.removed}"


def change_buttons(turn_id: str, changes: TurnChanges) -> tuple[Button, ...]:
    """The buttons of a turn that changed files, without any that could only refuse."""
    buttons = [Button("Diff", actions.DIFF.on(turn_id))]
    if _can_be_undone(changes):
        buttons.append(Button("Undo", actions.UNDO.on(turn_id)))
    return (*buttons, *_ship_buttons(changes))


def money(cost: Cost) -> str:
    """An amount with its currency."""
    return f"{amount(cost.amount)} {clip(cost.currency, 10)}"


def _can_be_undone(changes: TurnChanges) -> bool:
    has_moved_head = bool(changes.after) and head_of(changes.before) != head_of(changes.after)
    return not (has_moved_head or changes.is_overlapped or changes.is_skipped)


def _can_be_retried(turn: Turn) -> bool:
    if turn.kind not in ASKED or not turn.messages or turn.fate_of_input in _GOES_ON:
        return False
    changes = turn.changes
    has_changes = turn.tally.session and changes and changes.may_have_changed
    return not (changes and has_changes) or _can_be_undone(changes)


def _ship_buttons(changes: TurnChanges) -> tuple[Button, ...]:
    if changes.can_ship:
        return (Button("Ship", actions.SHIP, Style.SUGGESTED),)
    return ()


def _retry_button(turn_id: str) -> Button:
    return Button("Retry", actions.RETRY.on(turn_id))


def _with_closing_line(last: Reply, turn: Turn, prefix: str) -> Reply:
    if not turn.tally.session:
        return last
    lines = list(last.small_print)
    if turn.unchecked:
        lines.append(f"⚠️ no checkpoint, so no diff or undo: {cause(turn.unchecked)}")
    has_stopped = turn.result in (Result.FAILED, Result.CANCELLED)
    if (turn.tally.has_output or not has_stopped) and (line := _closing_line(turn, prefix)):
        lines.append(line)
    return replace(last, small_print=tuple(lines))


def _with_changes(last: Reply, turn: Turn, *, is_kept: bool) -> Reply:
    paragraphs = [last.text, *(warning(each).text for each in turn.warnings)]
    if turn.result is Result.FINISHED:
        paragraphs += [each.turn_options.afterword for each in turn.messages]
    changes = turn.changes
    if changes and changes.count and not changes.is_overlapped:
        paragraphs.append(f"📝 **{totals(changes)}**")
        buttons = change_buttons(turn.id, changes) if is_kept else _ship_buttons(changes)
        last = replace(last, buttons=buttons)
    return replace(last, text="\n\n".join(filter(None, paragraphs)))


def _closing_line(turn: Turn, prefix: str) -> str:
    tally = turn.tally
    model = turn.model_label
    if tally.real_model:
        model += f" ({tally.real_model})"
    parts = [_STOPS.get(turn.result, ""), clip(model, 160)]
    parts.append(str(Amounts(credits=tally.credits, tokens=tally.tokens)))
    if tally.cost and (tally.cost.amount or not tally.tokens):
        parts.append(money(tally.cost))
    if tally.context_percent is not None:
        parts.append(f"{tally.context_percent:.0f}% of context")
        if tally.context_percent > _CROWDED_PERCENT:
            parts.append(f"{prefix}compact makes room")
    return dotted(parts)


def _notice(turn: Turn, prefix: str) -> Reply | None:
    """A message that pings the turn's authors, if it went wrong or took long."""
    people = humans_in(turn.authors)
    if not turn.problem:
        is_long = turn.seconds > LONG_TURN_SECONDS
        if turn.result is Result.FINISHED and is_long and not turn.is_compared:
            return Reply(f"finished after {duration(turn.seconds)}.", ping=people)
        return None
    text = f"{cause(turn.problem)}."
    if turn.result is Result.FAILED:
        text = f"The turn failed: {text}"
    if turn.breaks_session:
        text += " The next message starts a fresh session."
    elif turn.has_failed_again:
        text += f" If this goes on, {code(f'{prefix}rotate')} starts the session anew."
    if printed := last_lines(turn.printed):
        text += f"\n{block(printed)}"
    return Reply(f"⚠️ {text}", ping=people)
