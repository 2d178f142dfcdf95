"""Reads the forms in which agents ask people something, and writes the answers back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kirocord_acp.events import Answer, Field, PermissionRequest, Question, Takes
from kirocord_acp.wire import Json, dig, items, permission_result, string

_CUSTOM = "_custom"
_TAKES = {"number": Takes.NUMBER, "integer": Takes.INTEGER}


@dataclass(frozen=True)
class Asking:
    """A question, and the responses to its request: when it is answered, and when it is not."""

    question: Question
    answered: Callable[[Sequence[Answer]], Json]
    declined: Json
    cancelled: Json


def from_permission(request: PermissionRequest) -> Asking:
    """For a permission request whose options are only ways to go on."""

    def answered(answers: Sequence[Answer]) -> Json:
        (picked,) = answers
        if not isinstance(picked, tuple):
            return permission_result(None)
        return permission_result(request.options[picked[0]])

    tool = request.tool
    skipped = permission_result(None)
    field = Field("", tuple((each.label, "") for each in request.options))
    text = "\n".join(filter(None, [tool.title.strip("*"), tool.command, *tool.paths, tool.text]))
    return Asking(Question(text, (field,)), answered, skipped, skipped)


def from_kiro(params: Any) -> Asking:
    """For Kiro V3's own question, which takes free text too."""

    def answered(answers: Sequence[Answer]) -> Json:
        (given,) = answers
        text = choices[given[0]][0] if isinstance(given, tuple) else given
        return {"action": "answered", "answer": text}

    options = items(params, "options")
    choices = tuple((string(e) or string(e, "title"), string(e, "description")) for e in options)
    question = Question(string(params, "question"), (Field("", choices, Takes.TEXT),))
    return Asking(question, answered, {"action": "dismissed"}, {"action": "dismissed"})


def from_form(form: Any) -> Asking:
    """For ACP's elicitation, and an MCP server's. One with no fields only wants a yes."""
    found = dig(form, "requestedSchema", "properties")
    schemas = found if isinstance(found, dict) else {}
    names = [n for n in schemas if not (n.endswith(_CUSTOM) and n.removesuffix(_CUSTOM) in schemas)]
    required = items(form, "requestedSchema", "required")
    fields = [_field(name, schemas, is_required=name in required) for name in names]

    def answered(answers: Sequence[Answer]) -> Json:
        pairs = zip(names, answers, strict=False)
        content = dict(_value(name, schemas, each) for name, each in pairs if each is not None)
        return {"action": "accept", "content": content}

    text = "\n".join(filter(None, [string(form, "message"), string(form, "url")]))
    question = Question(text, tuple(fields) or (Field("", (("Accept", ""),)),))
    return Asking(question, answered, {"action": "decline"}, {"action": "cancel"})


def _field(name: str, schemas: Json, *, is_required: bool) -> Field:
    schema = schemas[name]
    options = _options(schemas[name])
    takes = _TAKES.get(string(schema, "type"), Takes.TEXT)
    label = ": ".join(filter(None, [string(schema, "title"), string(schema, "description")]))
    if name + _CUSTOM in schemas:
        takes = Takes.TEXT
    elif options:
        takes = Takes.NOTHING
    return Field(
        label or string(name),
        tuple((title, description) for _, title, description in options),
        takes,
        is_multiple=string(schema, "type") == "array",
        is_required=is_required,
    )


def _options(schema: Any) -> list[tuple[Any, str, str]]:
    """Each choice's value, label and description."""
    if string(schema, "type") == "boolean":
        return [(True, "Yes", ""), (False, "No", "")]
    one = dig(schema, "items") or schema
    titled = [
        (
            each["const"],
            string(each, "title") or string(str(each["const"])),
            string(each, "description"),
        )
        for each in items(one, "oneOf") or items(one, "anyOf")
        if dig(each, "const") is not None
    ]
    values = items(one, "enum")
    labels = items(one, "enumNames")
    labels = labels if len(labels) == len(values) else values
    return titled or [(v, string(str(label)), "") for v, label in zip(values, labels, strict=True)]


def _value(name: str, schemas: Json, answer: tuple[int, ...] | str) -> tuple[str, Any]:
    kind = string(schemas[name], "type")
    if isinstance(answer, tuple):
        values = [_options(schemas[name])[index][0] for index in answer]
        if kind == "array":
            return name, values
        return name, values[0]
    if name + _CUSTOM in schemas:
        return name + _CUSTOM, answer
    converters: dict[str, Callable[[str], Any]] = {"number": float, "integer": int}
    if kind == "array":
        return name, [answer]
    return name, converters.get(kind, str)(answer)
