"""Replies to the commands that have no outcome of their own, and tool approvals."""

from collections.abc import Iterable, Mapping

from kirocord.chat.ports import Reply
from kirocord.entities import Person
from kirocord.markup import block, cause, code, last_lines, name, plain
from kirocord.workspace.base import NoRepositoryError

NOTHING_TO_COMPACT = Reply("There is nothing to compact yet.", is_private=True)
TOO_BUSY_TO_COMPACT = Reply("The agent is busy. Compact when this turn has ended.", is_private=True)
NOT_TAKEN = Reply("That message was not taken.", is_private=True)
ANSWER_TAKEN = Reply("Your answer is passed on.", is_private=True)
COMMAND_FAILED = Reply("That failed inside the bot. Its log has the cause.", is_private=True)


def lacks_option(option: str, usage: str) -> Reply:
    noun = f"{option} model" if option in ("first", "second") else option
    return Reply(f"That needs a {noun}: {code(usage)}", is_private=True)


def no_thread(why: object) -> Reply:
    return Reply(f"⚠️ No thread could be opened here: {cause(why)}.")


def cannot(command: str, error: Exception) -> Reply:
    """For a command that has changed nothing."""
    if isinstance(error, NoRepositoryError):
        return Reply(
            f"{command} needs a git repository, and this folder is in none.", is_private=True
        )
    verb = {"diff": "show the diff", "file": "attach that"}.get(command, command)
    text = f"cannot {verb}: {plain(str(error), 600).rstrip('.')}."
    printed = last_lines(getattr(error, "output", ""))
    return Reply(f"{text}\n{block(printed)}" if printed else text, is_private=True)


def forbidden(why: Exception) -> Reply:
    """For a path that is not served."""
    return Reply(f"not allowed: {plain(str(why), 300).rstrip('.')}.", is_private=True)


def bad_term(prefix: str) -> Reply:
    """For a switch whose end can't be read."""
    example = code(f"{prefix}model opus for 2 turns")
    return Reply(
        f"That takes a model and a whole number of turns or minutes: {example}", is_private=True
    )


def continued_in(link: str) -> Reply:
    return Reply(f"Continued in {link or 'a new thread'}.", is_private=True)


def mention_needs_prompt(prefix: str) -> Reply:
    return Reply(f"Mention me with a question to open a thread, or send {code(f'{prefix}help')}.")


def asked(by: Person, prompt: str) -> Reply:
    return Reply(f"{name(by)} asked: {plain(prompt, 800)}")


def rotated(by: Person, model: str) -> Reply:
    on_model = f" on {code(model)}" if model else ""
    return Reply(f"rotated by {name(by)}. The next message starts a fresh session{on_model}.")


def compacting(by: Person) -> Reply:
    return Reply(f"compacting the conversation, as {name(by)} asked.")


def muted(by: Person) -> Reply:
    return Reply(f"muted by {name(by)}. Mention me in each message that is meant for me.")


def unmuted(by: Person) -> Reply:
    return Reply(f"unmuted by {name(by)}. Messages here need no mention.")


def shutting_down(by: Person) -> Reply:
    return Reply(f"shutting down, as {name(by)} asked.")


def help_for(groups: Mapping[str, Iterable[tuple[str, str]]], prefix: str) -> Reply:
    """Each job's commands, with how they are typed and what they do."""
    lines = []
    for job, commands in groups.items():
        lines += [f"**{job}**", *(f"{code(prefix + usage)} {what}" for usage, what in commands)]
    return Reply("\n".join(lines), is_private=True)
