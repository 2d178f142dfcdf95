"""What the bot says around a turn."""

from collections.abc import Iterable

from kirocord.chat.ports import Reply
from kirocord.chat.turns.turn import Tally
from kirocord.markup import cause, code, plain
from kirocord_acp.events import ModeChanged, ModelChanged, StopReason

A_FREE_AGENT = "a free agent"
A_HOST = "the agent's host"
ENOUGH_FROM_BOTS = Reply(
    "That was three turns in a row for bots. No more run until a person writes."
)
COMPACTED = Reply("The conversation is compacted.")
INTERNAL_ERROR = "something went wrong inside the bot, and its log has the cause"


def waiting(what: str) -> Reply:
    """For a turn that can't have a session yet."""
    how = ", for up to ten minutes" if what == A_HOST else ". Conversations are served in order"
    return Reply(f"waiting for {what}{how}.")


def back_on(model: str) -> Reply:
    """Says that a temporary switch has ended."""
    which = code(model) if model else "the default model"
    return Reply(f"back on {which}, as that switch has ended.")


def stepping_down(model: str) -> Reply:
    """For the day's first turn on the cheaper model."""
    return Reply(
        f"stepping down to {code(model)}, as the daily budget is nearly spent. "
        "This thread's own model is back at 00:00 UTC."
    )


def fresh_session(*, has_recap: bool) -> Reply:
    """For a session that starts in the middle of a conversation."""
    memory = "a recap of the latest turns" if has_recap else "no recap of what came before"
    return Reply(f"This continues in a fresh session, with {memory}.")


def flaw(reason: StopReason, tally: Tally) -> str:
    """What is wrong with an answer that ended for this reason, if anything."""
    if reason is StopReason.REFUSAL:
        return "the model refused to go on"
    if reason is StopReason.LIMIT:
        return "the answer stopped at a token limit. Ask the agent to continue"
    if tally.has_output or reason is StopReason.DECLINED:
        return ""
    return "the agent's answer was empty"


def overtime(minutes: float) -> str:
    """Why a long turn was stopped."""
    return f"the turn was cancelled: it ran past the limit of {minutes:g} min"


def not_compacted(error: Exception) -> str:
    """Why a compaction didn't happen."""
    return f"could not compact: {error}"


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
    """For a turn that goes on to a fallback."""
    return Reply(f"{code(failed)} is unavailable, so falling back to {code(model)} for this turn.")


def model_changed(change: ModelChanged) -> Reply:
    """For a model that the agent has changed unasked."""
    why = f" ({cause(change.cause)})" if change.cause else ""
    return Reply(
        f"The agent changed the model from {code(change.before)} to {code(change.after)}{why}. "
        "The next turn asks for this conversation's own model again."
    )


def skipped(files: Iterable[tuple[str, str]]) -> Reply:
    """Name the files that the agent won't get."""
    return Reply("\n".join(f"skipped {code(file, 80)}: {why}." for file, why in files))


def worktree_restored(branch: str) -> Reply:
    """For a worktree that had been removed, for lack of use or by hand."""
    where = f" on {code(branch)}" if branch else ""
    return Reply(
        f"This conversation's worktree was gone, and is restored{where} with its files. "
        "Those that git ignores are gone."
    )


def warning(text: str) -> Reply:
    """For something that went wrong beside a turn."""
    return Reply(f"⚠️ {plain(text, 500)}")


def same_folder(links: Iterable[str]) -> str:
    """For a turn that overlaps other threads'. Only public ones are linked."""
    where = ", ".join(filter(None, links)) or "another thread"
    return f"⚠️ This turn shares the same folder with one in {where}, so it has no diff and no undo."


def queue_full(limit: int) -> Reply:
    """For the first message that finds the queue full."""
    return Reply(f"queue is full: {limit} messages wait. More are not taken until this turn ends.")


def not_taken(why: str) -> Reply:
    """For a message that could not be stored."""
    return Reply(f"⚠️ That message was not taken: {cause(why)}. Send it again later.")
