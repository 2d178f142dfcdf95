"""Replies to the commands that have no outcome of their own, and tool approvals."""

from collections.abc import Iterable

from kirocord.chat.ports import Button, File, Reply, Style
from kirocord.chat.wording.actions import Action
from kirocord.entities import Person, Place
from kirocord.markup import cause, code, count, name, plain
from kirocord_acp.events import PermissionOption, PermissionRequest, ToolCall

NOTHING_TO_COMPACT = Reply("There is nothing to compact yet.", is_private=True)
TOO_BUSY_TO_COMPACT = Reply("The agent is busy. Compact when this turn has ended.", is_private=True)
COMMAND_FAILED = Reply("That failed inside the bot. Its log has the cause.", is_private=True)

_MAX_PATHS = 5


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


def approval_heading(tool: ToolCall) -> str:
    lines = [f"The agent asks for approval: **{plain(tool.title)}**"]
    lines += [code(path, 150) for path in tool.paths[:_MAX_PATHS]]
    if more := len(tool.paths[_MAX_PATHS:]):
        lines.append(f"… and {count(more, 'more path')}")
    return "\n".join(lines)


def approval(
    key: str, request: PermissionRequest, authors: tuple[Person, ...], prefix: str
) -> Reply:
    """With a prefix, it is answered by command."""
    tool = request.tool
    how = prefix and f"Answer {code(f'{prefix}allow')} or {code(f'{prefix}deny')}."
    parts = (("request.txt", tool.command, "sh"), ("request.diff", tool.diff, "diff"))
    styles = {"allow_once": Style.SUGGESTED}
    styles |= dict.fromkeys(("reject_once", "reject_always"), Style.REFUSING)
    return Reply(
        approval_heading(tool),
        small_print=(how,) if how else (),
        files=tuple(File(file, text.encode(), kind) for file, text, kind in parts if text),
        buttons=tuple(
            Button(each.label, Action.APPROVE.on(key, index), styles.get(each.kind, Style.PLAIN))
            for index, each in enumerate(request.options)
        ),
        ping=authors,
        is_request=True,
        key=key,
    )


def verdict(tool: ToolCall, option: PermissionOption | None, by: Person | None) -> Reply:
    what = code(tool.command or tool.title, 80)
    if not by:
        return Reply(f"{what} expired: nobody decided, so the tool did not run.")
    choice = plain(option.label, 80) if option else "No"
    return Reply(f"{what} **{choice}**, chosen by {name(by)}.")
