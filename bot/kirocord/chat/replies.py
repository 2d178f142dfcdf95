"""The replies that many commands share. A change is announced in the open; a refusal is private."""

from collections.abc import Sequence
from typing import assert_never

from kirocord.chat import outcomes
from kirocord.chat.choices import wording as choice_words
from kirocord.chat.ports import Reply
from kirocord.entities import Attachment, Person
from kirocord.markup import block, cause, code, count, last_lines, name, plain
from kirocord.workspace.base import NoRepositoryError

NOT_TAKEN = Reply("That message was not taken.", is_private=True)
COMMAND_FAILED = Reply("That failed inside the bot. Its log has the cause.", is_private=True)


def describe(outcome: outcomes.Outcome, asker: Person, prefix: str) -> Reply:
    """Put an outcome into words."""
    if isinstance(outcome, outcomes.Switched):
        return Reply(choice_words.switched(outcome, asker))
    if isinstance(outcome, outcomes.NotSwitched):
        return Reply(choice_words.not_switched(outcome))
    return Reply(_refusal(outcome, prefix), is_private=True)


def lacks_option(noun: str, usage: str) -> Reply:
    """The reply to a command that lacks a required option."""
    return Reply(f"That needs a {noun}: {code(usage)}", is_private=True)


def cannot(command: str, verb: str, error: Exception) -> Reply:
    """The reply to a command that has failed, and changed nothing."""
    if isinstance(error, NoRepositoryError):
        text = f"{command} needs a git repository, and this folder is in none."
    else:
        text = f"cannot {verb}: {plain(str(error), 600).rstrip('.')}."
    if printed := last_lines(getattr(error, "output", "")):
        text += f"\n{block(printed)}"
    return Reply(text, is_private=True)


def not_known_yet(command: str, error: Exception) -> Reply:
    """The reply to a command that may or may not have taken effect."""
    why = plain(str(error), 300).rstrip(".")
    return Reply(
        f"⏳ The outcome of this {command} is not known yet: {why}. I will say when it is."
    )


def not_finished(command: str, error: Exception) -> Reply:
    """The notice that a command which was broken off can't be finished."""
    why = plain(str(error), 600).rstrip(".")
    return Reply(f"⚠️ The {command} that was broken off could not be finished: {why}.")


def forbidden(why: Exception) -> Reply:
    """The reply for a path that is not served."""
    return Reply(f"not allowed: {plain(str(why), 300).rstrip('.')}.", is_private=True)


def no_thread(why: object) -> Reply:
    """The reply when a thread could not be opened."""
    return Reply(f"⚠️ No thread could be opened here: {cause(why)}.")


def continued_in(link: str) -> Reply:
    """The reply to a slash command that has opened a thread."""
    return Reply(f"Continued in {link or 'a new thread'}.", is_private=True)


def mention_needs_prompt(prefix: str) -> Reply:
    """The reply to a mention with no words."""
    return Reply(f"Mention me with a question to open a thread, or send {code(f'{prefix}help')}.")


def asked(by: Person, prompt: str, files: Sequence[Attachment]) -> Reply:
    """Shows the others a prompt that came by a slash command."""
    attached = tuple(f"📎 {code(each.name)}" for each in files)
    return Reply(f"{name(by)} asked: {plain(prompt, 800)}", small_print=attached)


def did_you_mean(command: str) -> Reply:
    """The reply to a slip in a command's name."""
    return Reply(f"No such command: did you mean {code(command)}?", is_private=True)


def missed(number: int) -> Reply:
    """The notice of messages that came too late to be run."""
    return Reply(
        f"missed {count(number, 'message')} while offline. Commands and old messages are not run "
        "late: send again what you still want."
    )


def _refusal(
    outcome: outcomes.Refusal | outcomes.Ambiguous | outcomes.NotSaved | outcomes.Undecided,
    prefix: str,
) -> str:
    match outcome:
        case outcomes.Unknown():
            return choice_words.unknown(outcome, prefix)
        case outcomes.NothingOffered(setting):
            return choice_words.nothing_offered(setting)
        case outcomes.NotLoaded():
            return choice_words.not_loaded(outcome)
        case outcomes.NotAllowed(""):
            return "not allowed: only owners can do that."
        case outcomes.NotAllowed(restricted):
            return f"not allowed: {code(restricted)} is restricted."
        case outcomes.Ambiguous(sessions):
            return (
                f"ambiguous: {sessions} sessions in this channel fit, so nothing changed. "
                "Send it in the thread that you mean."
            )
        case outcomes.NeedsConversation():
            return "This channel has no session of its own. Use that command in a thread."
        case outcomes.NotConfigured(setting, gone):
            return choice_words.not_configured(setting, gone, prefix)
        case outcomes.NotUnderstood(why):
            return f"Not taken: {why}."
        case outcomes.Expired():
            return "expired: the agent no longer waits for that answer."
        case outcomes.NotSaved(why):
            return f"Nothing changed: {cause(why)}."
        case _:
            assert_never(outcome)
