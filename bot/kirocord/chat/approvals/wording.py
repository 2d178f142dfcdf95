"""Approvals and questions, while they wait and once they are settled."""

from dataclasses import dataclass

from kirocord.chat.actions import Action
from kirocord.chat.ports import MAX_ENTRIES, MAX_LABEL, Button, Entry, File, Menu, Reply, Style
from kirocord.chat.turns.progress import tool_label
from kirocord.entities import Person
from kirocord.markup import clip, code, name, plain
from kirocord_acp.events import (
    Answer,
    Field,
    PermissionOption,
    PermissionRequest,
    Question,
    Takes,
    ToolCall,
)

_MAX_PATHS = 8
_MAX_TITLE = 150
_MAX_BUTTONS = 5
_MAX_BUTTON_LABEL = 40
_STYLES = {
    "allow_once": Style.SUGGESTED,
    "reject_once": Style.REFUSING,
    "reject_always": Style.REFUSING,
}


@dataclass(frozen=True, slots=True)
class Audience:
    """Who is asked. With a prefix, they have no buttons and respond by command."""

    people: tuple[Person, ...]
    prefix: str


@dataclass(frozen=True, slots=True)
class Preview:
    """What a tool would do to files: a word for each path, and the diff."""

    effects: dict[str, str]
    diff: str


def approval(key: str, request: PermissionRequest, preview: Preview, to: Audience) -> Reply:
    """A request that shows all that it would allow."""
    tool = request.tool
    options = request.options
    title = "run a command" if tool.command else code(tool.title, _MAX_TITLE)
    lines = [f"approval needed: {title}"]
    if tool.reason:
        lines.append(f"> {plain(tool.reason, 300)}")
    effects = dict.fromkeys(tool.paths, "") | preview.effects
    paths = [f"{effect} {path}".strip() for path, effect in effects.items()]
    is_short = len(paths) <= _MAX_PATHS and all(len(each) <= _MAX_TITLE for each in paths)
    lines += [f"{effects[path]} {code(path)}".strip() for path in effects if is_short]
    # Some agents' titles are all that they say of a command.
    is_cut = not tool.command and tool.title != clip(tool.title, _MAX_TITLE)
    parts = {
        "command.txt": (tool.title if is_cut else tool.command, "sh"),
        "files.txt": ("" if is_short else "\n".join(paths), ""),
        "arguments.json": (tool.arguments, "json"),
        "request.md": ("" if tool.text == tool.reason else tool.text, "md"),
        "request.diff": (preview.diff, "diff"),
    }
    how = [f"{number}. {plain(each.label)}" for number, each in enumerate(options, start=1)]
    how.append(f"Answer {code(f'{to.prefix}allow [number]')} or {code(f'{to.prefix}deny')}.")
    return Reply(
        "\n".join(lines),
        small_print=tuple(how) if to.prefix else (),
        files=tuple(
            File(file, text.encode(), kind) for file, (text, kind) in parts.items() if text
        ),
        buttons=tuple(
            Button(each.label, Action.APPROVE.on(key, index), _STYLES.get(each.kind, Style.PLAIN))
            for index, each in enumerate(options)
        ),
        ping=to.people,
        is_request=True,
        key=key,
    )


def verdict(key: str, tool: ToolCall, option: PermissionOption | None, by: Person | None) -> Reply:
    """The one line that a settled approval shrinks to."""
    if by:
        mark = "✅" if option and option.kind.startswith("allow") else "🚫"
        how = f"{plain(option.label, 40) if option else 'No'}, chosen by {name(by)}"
    else:
        mark = "⌛"
        how = "expired: nobody decided"
    return Reply(f"{mark} {tool_label(tool)} · {how}", key=key, is_update=True)


def question(key: str, asked: Question, number: int, to: Audience) -> Reply:
    """One field of a question, with the ways to answer or skip it."""
    field = asked.fields[number]
    count = len(asked.fields)
    labels = [label for label, _ in field.choices]
    lines = [f"question{f' {number + 1} of {count}' * (count > 1)}:"]
    lines += [plain(each, 1500) for each in asked.text.splitlines()[:40] if each and not number]
    lines += [f"**{plain(field.label, 600)}**"] * bool(field.label)
    is_menu = field.is_multiple or len(labels) > _MAX_BUTTONS
    is_plain = all(len(label) <= _MAX_BUTTON_LABEL and not more for label, more in field.choices)
    if to.prefix or not is_plain or len(labels) > MAX_ENTRIES:
        lines += [
            f"{index}. {plain(label)}{more and f': {plain(more)}'}"
            for index, (label, more) in enumerate(field.choices[:100], start=1)
        ]
    entries = tuple(
        Entry(clip(e, MAX_LABEL) or "…", str(n)) for n, e in enumerate(labels[:MAX_ENTRIES])
    )
    buttons = [Button(each, Action.ANSWER.on(key, index)) for index, each in enumerate(labels)]
    way = (
        f"Send {code(f'{to.prefix}answer')} with"
        if to.prefix
        else "Or reply with"
        if labels
        else "Reply with"
    )
    hint = f"{way} {_takes(field)}{', or skip' * bool(to.prefix)}."
    is_hinted = to.prefix or field.takes is not Takes.NOTHING or len(labels) > MAX_ENTRIES
    return Reply(
        "\n".join(lines),
        small_print=(hint,) if is_hinted else (),
        buttons=(*([] if is_menu else buttons), Button("Skip", Action.SKIP.on(key))),
        menu=Menu(Action.ANSWER.on(key), "Pick", entries, field.is_multiple)
        if is_menu and labels
        else None,
        ping=to.people,
        is_request=True,
        key=key,
    )


def answered(key: str, asked: Question, number: int, answer: Answer, by: Person | None) -> Reply:
    """The one line that a settled question shrinks to."""
    field = asked.fields[number]
    what = plain(field.label if len(asked.fields) > 1 else asked.text or field.label, 120)
    if isinstance(answer, tuple):
        answer = ", ".join(field.choices[index][0] for index in answer)
    how = f"**{plain(answer)}**" if answer else "skipped"
    who = f"by {name(by)}" if by else "as nobody answered"
    return Reply(f"💬 {what} · {how}, {who}", key=key, is_update=True)


def what_it_takes(field: Field) -> str:
    """Why an answer doesn't fit."""
    return f"this question takes {_takes(field)}"


def _takes(field: Field) -> str:
    choices = "the numbers of your choices" if field.is_multiple else "a choice's number"
    other = {
        Takes.TEXT: "your own words",
        Takes.NUMBER: "a number",
        Takes.INTEGER: "a whole number",
    }
    return " or ".join(filter(None, [choices * bool(field.choices), other.get(field.takes)]))
