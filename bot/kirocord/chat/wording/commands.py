"""Replies to the commands that have no outcome of their own, and tool approvals."""

from collections.abc import Iterable

from kirocord.chat.outlet import Reply, Verdict
from kirocord.entities import Person
from kirocord.markup import block, code, count, name, plain
from kirocord_acp.events import ToolCall

NOTHING_TO_COMPACT = Reply("There is nothing to compact yet.", is_private=True)
TOO_BUSY_TO_COMPACT = Reply("The agent is busy. Compact when this turn has ended.", is_private=True)
NOTHING_TO_APPROVE = Reply("expired: no tool is waiting for approval here.", is_private=True)
APPROVAL_EXPIRED = Reply("expired: the agent no longer waits for this answer.", is_private=True)
COMMAND_FAILED = Reply("That failed inside the bot. Its log has the cause.", is_private=True)

_MAX_PATHS = 5


def ask_needs_prompt(prefix: str) -> Reply:
    return Reply(
        f"Say what to ask: {code(f'{prefix}ask what does this repo do?')}", is_private=True
    )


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


def help_for(commands: Iterable[tuple[str, str, str]], prefix: str) -> Reply:
    rows = (f"{code(f'{prefix}{word} {takes}')} {summary}" for word, takes, summary in commands)
    return Reply("\n".join(rows), is_private=True)


def approval_heading(tool: ToolCall) -> str:
    lines = [f"The agent asks for approval: **{plain(tool.title)}**"]
    lines += [code(path, 150) for path in tool.paths[:_MAX_PATHS]]
    if more := len(tool.paths[_MAX_PATHS:]):
        lines.append(f"… and {count(more, 'more path')}")
    return "\n".join(lines)


def approval_details(tool: ToolCall) -> str:
    parts = ((tool.command, "sh"), (tool.diff, "diff"))
    return "\n".join(block(text, language) for text, language in parts if text)


def typed_approval(tool: ToolCall, prefix: str) -> str:
    how = f"Answer {code(f'{prefix}allow')} or {code(f'{prefix}deny')}."
    return "\n".join(filter(None, [approval_heading(tool), approval_details(tool), how]))


def verdict(given: Verdict) -> str:
    if not given.by:
        return "expired: nobody decided, so the tool did not run."
    choice = plain(given.option.label, 80) if given.option else "No"
    return f"**{choice}**, chosen by {name(given.by)}."
