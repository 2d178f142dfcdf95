"""How approvals and questions look, while they wait and once they are settled."""

from dataclasses import dataclass, replace

from kirocord.chat import actions
from kirocord.chat.ports import MAX_ENTRIES, MAX_LABEL, Button, Entry, File, Menu, Reply, Style
from kirocord.chat.tool_labels import tool_label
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

ALL_EDITS = "all edits this turn"
_MAX_ALLOWED = 3
_MAX_PATHS = 8
_MAX_TITLE = 150
_MAX_BUTTONS = 5
_MAX_BUTTON_LABEL = 40
_STYLES = {
    "allow_once": Style.SUGGESTED,
    "reject_once": Style.REFUSING,
    "reject_always": Style.REFUSING,
}
_TYPED_ANSWERS = {
    Takes.TEXT: "your own words",
    Takes.NUMBER: "a number",
    Takes.INTEGER: "a whole number",
}


@dataclass(frozen=True)
class Audience:
    """The people who are asked. With a prefix, they have no buttons and respond by command."""

    people: tuple[Person, ...]
    prefix: str


@dataclass(frozen=True)
class Preview:
    """What a tool would do to files: a word for each path, and the diff."""

    effects: dict[str, str]
    diff: str


@dataclass(frozen=True)
class AllowedSummary:
    """The one line for all that people have allowed in a turn."""

    key: str = ""
    people: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    has_all_edits: bool = False

    def adding(self, key: str, by: Person, what: str) -> "AllowedSummary":
        """The same with one more request. The line keeps the key of the first."""
        people = tuple(dict.fromkeys([*self.people, name(by)]))
        summary = replace(self, key=self.key or key, people=people)
        if what == ALL_EDITS:
            return replace(summary, has_all_edits=True)
        return replace(summary, tools=(*self.tools, what))

    def reply(self) -> Reply:
        """The line. It names the latest requests, and counts the others."""
        parts = [ALL_EDITS] if self.has_all_edits else []
        parts += self.tools[-_MAX_ALLOWED:]
        if len(self.tools) > _MAX_ALLOWED:
            parts.append(f"and {len(self.tools) - _MAX_ALLOWED} more")
        return Reply(f"🔓 allowed by {', '.join(self.people)}: {', '.join(parts)}", key=self.key)


def approval(
    key: str, request: PermissionRequest, preview: Preview, to: Audience, *, is_a_plain_edit: bool
) -> Reply:
    """A request that shows all that it would allow."""
    text, files = _tool_in_full(request.tool, preview)
    buttons = tuple(
        Button(option.label, actions.APPROVE.on(key, index), _STYLES.get(option.kind, Style.PLAIN))
        for index, option in enumerate(request.options)
    )
    if is_a_plain_edit:
        buttons = (*buttons, Button("Allow edits this turn", actions.ALLOW_EDITS.on(key)))
    hints = []
    if to.prefix:
        hints = [f"{n}. {plain(option.label)}" for n, option in enumerate(request.options, start=1)]
        hints.append(f"Answer {code(f'{to.prefix}allow [number]')} or {code(f'{to.prefix}deny')}.")
        if is_a_plain_edit:
            hints.append(f"{code(f'{to.prefix}allow edits')} allows {ALL_EDITS}.")
    return Reply(
        text,
        small_print=tuple(hints),
        files=files,
        buttons=buttons,
        ping=to.people,
        is_request=True,
        key=key,
    )


def allowed_tool(tool: ToolCall, option: PermissionOption) -> str:
    """What was allowed, with the option's name if that reaches further than this once."""
    if option.kind == "allow_once":
        return tool_label(tool)
    return f"{tool_label(tool)} ({plain(option.label, 40)})"


def refused(key: str, tool: ToolCall, option: PermissionOption | None, by: Person) -> Reply:
    """The one line that a refused approval shrinks to."""
    label = plain(option.label, 40) if option else "No"
    text = f"🚫 {tool_label(tool)} · {label}, chosen by {name(by)}"
    return Reply(text, key=key, is_update=True)


def approval_expired(key: str, tool: ToolCall) -> Reply:
    """The one line that an approval shrinks to when nobody has decided."""
    return Reply(f"⌛ {tool_label(tool)} · expired: nobody decided", key=key, is_update=True)


def question(key: str, asked: Question, number: int, to: Audience) -> Reply:
    """One field of a question, with the ways to answer or skip it."""
    field = asked.fields[number]
    labels = [label for label, _ in field.choices]
    skip = Button("Skip", actions.SKIP.on(key))
    reply = Reply(
        _question_text(asked, number, to),
        small_print=_how_to_answer(field, to),
        buttons=(skip,),
        ping=to.people,
        is_request=True,
        key=key,
    )
    if labels and (field.is_multiple or len(labels) > _MAX_BUTTONS):
        entries = tuple(
            Entry(clip(label, MAX_LABEL) or "…", str(index))
            for index, label in enumerate(labels[:MAX_ENTRIES])
        )
        return replace(reply, menu=Menu(actions.ANSWER.on(key), "Pick", entries, field.is_multiple))
    buttons = (Button(label, actions.ANSWER.on(key, index)) for index, label in enumerate(labels))
    return replace(reply, buttons=(*buttons, skip))


def answered(key: str, asked: Question, number: int, answer: Answer, by: Person | None) -> Reply:
    """The one line that a settled question shrinks to."""
    field = asked.fields[number]
    subject = field.label
    if len(asked.fields) == 1 and asked.text:
        subject = asked.text
    if isinstance(answer, tuple):
        answer = ", ".join(field.choices[index][0] for index in answer)
    how = f"**{plain(answer)}**" if answer else "skipped"
    who = f"by {name(by)}" if by else "as nobody answered"
    return Reply(f"💬 {plain(subject, 120)} · {how}, {who}", key=key, is_update=True)


def what_it_takes(field: Field) -> str:
    """Why an answer doesn't fit."""
    return f"this question takes {_takes(field)}"


def _tool_in_full(tool: ToolCall, preview: Preview) -> tuple[str, tuple[File, ...]]:
    """A request's text, and the files that hold whatever is too long for that."""
    title = "run a command" if tool.command else code(tool.title, _MAX_TITLE)
    lines = [f"approval needed: {title}"]
    if tool.reason:
        lines.append(f"> {plain(tool.reason, 300)}")
    parts = []
    if tool.command:
        parts.append(("command.txt", tool.command, "sh"))
    elif tool.title != clip(tool.title, _MAX_TITLE):
        # Some agents' titles are all that they say of a command.
        parts.append(("command.txt", tool.title, "sh"))
    effects = dict.fromkeys(tool.paths, "") | preview.effects
    paths = [f"{effect} {path}".strip() for path, effect in effects.items()]
    if len(paths) <= _MAX_PATHS and all(len(each) <= _MAX_TITLE for each in paths):
        lines += [f"{effect} {code(path)}".strip() for path, effect in effects.items()]
    else:
        parts.append(("files.txt", "\n".join(paths), ""))
    parts.append(("arguments.json", tool.arguments, "json"))
    if tool.text != tool.reason:
        parts.append(("request.md", tool.text, "md"))
    parts.append(("request.diff", preview.diff, "diff"))
    files = tuple(File(file, text.encode(), language) for file, text, language in parts if text)
    return "\n".join(lines), files


def _question_text(asked: Question, number: int, to: Audience) -> str:
    field = asked.fields[number]
    lines = ["question:"]
    if len(asked.fields) > 1:
        lines = [f"question {number + 1} of {len(asked.fields)}:"]
    if number == 0:
        lines += [plain(line, 1500) for line in asked.text.splitlines()[:40] if line]
    if field.label:
        lines.append(f"**{plain(field.label, 600)}**")
    buttons_say_all = len(field.choices) <= MAX_ENTRIES and all(
        len(label) <= _MAX_BUTTON_LABEL and not description for label, description in field.choices
    )
    if to.prefix or not buttons_say_all:
        for index, (label, description) in enumerate(field.choices[:100], start=1):
            line = f"{index}. {plain(label)}"
            if description:
                line += f": {plain(description)}"
            lines.append(line)
    return "\n".join(lines)


def _how_to_answer(field: Field, to: Audience) -> tuple[str, ...]:
    if to.prefix:
        return (f"Send {code(f'{to.prefix}answer')} with {_takes(field)}, or skip.",)
    if field.takes is Takes.NOTHING and len(field.choices) <= MAX_ENTRIES:
        return ()
    if field.choices:
        return (f"Or reply with {_takes(field)}.",)
    return (f"Reply with {_takes(field)}.",)


def _takes(field: Field) -> str:
    ways = []
    if field.choices and field.is_multiple:
        ways.append("the numbers of your choices")
    elif field.choices:
        ways.append("a choice's number")
    if field.takes in _TYPED_ANSWERS:
        ways.append(_TYPED_ANSWERS[field.takes])
    return " or ".join(ways)
