"""Replies to the commands that have no outcome of their own, and tool approvals."""

from collections.abc import Iterable

from kirocord.chat.ports import Reply
from kirocord.entities import Person, Place
from kirocord.markup import cause, code, name, plain

NOTHING_TO_COMPACT = Reply("There is nothing to compact yet.", is_private=True)
TOO_BUSY_TO_COMPACT = Reply("The agent is busy. Compact when this turn has ended.", is_private=True)
NOT_TAKEN = Reply("That message was not taken.", is_private=True)
ANSWER_TAKEN = Reply("Your answer is passed on.", is_private=True)
COMMAND_FAILED = Reply("That failed inside the bot. Its log has the cause.", is_private=True)


def lacks_option(option: str, usage: str) -> Reply:
    return Reply(f"That needs a {option}: {code(usage)}", is_private=True)


def no_thread(why: object) -> Reply:
    return Reply(f"⚠️ No thread could be opened here: {cause(why)}.")


def continued_in(place: Place) -> Reply:
    return Reply(f"Continued in <#{place.conversation}>.", is_private=True)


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


def help_for(commands: Iterable[tuple[str, str]], prefix: str) -> Reply:
    rows = (f"{code(f'{prefix}{usage}')} {summary}" for usage, summary in commands)
    return Reply("\n".join(rows), is_private=True)
