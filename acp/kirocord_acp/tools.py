"""Reads tool calls: what each runs, edits or is given, however its agent says so."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kirocord_acp import writes
from kirocord_acp.events import Edit, ToolCall
from kirocord_acp.wire import dig, items, string

_PATH = ("path", "file_path", "targetFile")
_OLD = ("oldStr", "old_str", "old_string", "oldString")
_NEW = ("newStr", "new_str", "new_string", "newString")
_WHOLE = ("text", "content", "file_text")
# Copilot and opencode 1 give these beside the edit itself.
_EDIT_AGAIN = ("fileName", "filepath", "diff")
_REASON = ("__tool_use_purpose", "explanation", "description", "reason", "justification")
_SHELLS = ("sh", "bash", "zsh", "/bin/sh", "/bin/bash", "/bin/zsh", "/usr/bin/bash", "/usr/bin/zsh")
_FENCED = re.compile(r"(?P<fence>`{3,20})[\w-]*\n(?P<inside>.*)\n(?P=fence)", re.DOTALL)
_PLAIN = re.compile(r"""[\w./@+,:='" -]+""")
# Codex's own book-keeping.
_NOISE = (
    "call_id",
    "turn_id",
    "parsed_cmd",
    "available_decisions",
    "proposed_execpolicy_amendment",
)


class Tools:
    """The tool calls of one session, each merged from updates that carry only what changed."""

    def __init__(self, folder: str) -> None:
        self._folder = folder.rstrip("/")
        self._known: dict[str, tuple[ToolCall, Any]] = {}
        self._named_paths: dict[str, set[str]] = {}

    def __contains__(self, tool_id: str) -> bool:
        return tool_id in self._known

    def forget(self) -> None:
        """Keep only the ids, for a late update to be known by."""
        self._known = {each: (ToolCall(each), None) for each in list(self._known)[-1000:]}
        self._named_paths = {}

    def relative(self, path: str) -> str:
        """A path as it is shown."""
        if path := writes.without_scheme(path):
            return posixpath.normpath(path).removeprefix(f"{self._folder}/")
        return ""

    def merge(self, update: Any) -> ToolCall:
        """Take an update, and return the whole call."""
        tool_id = string(update, "toolCallId")
        content = items(update, "content")
        tool, given = self._known.get(tool_id, (ToolCall(tool_id), None))
        new_input = dig(update, "rawInput")
        paths = (self.relative(string(each, "path")) for each in items(update, "locations"))
        tool = replace(
            tool,
            title=string(update, "title").replace(f"{self._folder}/", "") or tool.title,
            kind=string(update, "kind") or tool.kind,
            status=string(update, "status") or tool.status,
            paths=tuple(each for each in paths if each not in ("", self._folder)) or tool.paths,
            edits=tuple(self._edits_in(content)) or tool.edits,
            text=_unfenced(_text_in(content) or _output_in(dig(update, "rawOutput"))) or tool.text,
        )
        if (given := new_input or given) and (new_input or not tool.has_ended):
            tool = self._with_input(tool, given, has_diff=any(self._edits_in(content)))
        named = self._named_paths.setdefault(tool_id, set())
        named |= writes.paths_named_in(update)
        written = sorted(named) if writes.only_writes(tool, given, named) else ()
        tool = replace(tool, written_paths=tuple(written))
        # A finished tool's output may be megabytes, and no later update needs it.
        remembered = replace(tool, text="") if tool.has_ended else tool
        self._known[tool_id] = remembered, given
        return tool

    def _edits_in(self, content: list[Any]) -> Iterator[Edit]:
        for part in content:
            if string(part, "type") == "diff" and (path := self.relative(string(part, "path"))):
                yield Edit(path, string(part, "oldText") or None, string(part, "newText"))

    def _with_input(self, tool: ToolCall, given: Any, *, has_diff: bool) -> ToolCall:
        if not isinstance(given, dict):
            return replace(tool, arguments=_as_json(given))
        rest = {k: v for k, v in given.items() if k not in _NOISE and v not in (None, self._folder)}
        command = ""
        edits = tool.edits
        words = rest.get("command")
        if tool.kind == "execute" and isinstance(words, str | list):
            line = words if isinstance(words, str) else shlex.join(map(str, words))
            command = string(line)
            del rest["command"]
            if rest.get("commands") == [words]:
                del rest["commands"]
        if tool.kind in ("edit", "delete") or edits:
            made = self._edit_from(rest, is_delete=tool.kind == "delete")
            edits = (made,) if made and not (has_diff or edits) else edits
            if edits:
                rest = {k: v for k, v in rest.items() if not self._repeats(edits, k, v)}
        # For any other tool, a description is one of its arguments.
        reason_keys = _REASON if command or edits else _REASON[:2]
        reason = _take(rest, reason_keys) or ""
        rest = {k: v for k, v in rest.items() if v != tool.text and not (v is False and command)}
        arguments = _as_json(rest) if rest else ""
        return replace(tool, command=command, reason=reason, edits=edits, arguments=arguments)

    def _repeats(self, edits: Sequence[Edit], key: str, value: Any) -> bool:
        """Whether an argument says nothing that these edits don't, or is switched off."""
        if isinstance(value, dict):
            return all(self._repeats(edits, *each) for each in value.items())
        if isinstance(value, list):
            return all(self._repeats(edits, key, each) for each in value)
        if key in (*_EDIT_AGAIN, *_OLD, *_NEW, *_WHOLE) or value is False or value is None:
            return key in _EDIT_AGAIN or not isinstance(value, str) or _is_shown(value, edits)
        return isinstance(value, str) and self.relative(value) in {each.path for each in edits}

    def _edit_from(self, given: dict[str, Any], *, is_delete: bool) -> Edit | None:
        """Take the keys that describe an edit out of a tool's input."""
        rest = dict(given)
        path = _take(rest, _PATH)
        old = _take(rest, _OLD)
        new = _take(rest, _NEW)
        new = _take(rest, _WHOLE) if new is None else new
        if not path or (new is None and not is_delete):
            return None
        given.clear()
        given.update(rest)
        return Edit(self.relative(path), old, new)


def plain_words_of(command: str) -> list[str]:
    """The words of a command, without any shell around it. One that needs a shell has none."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", inner] if shell in _SHELLS:
                return plain_words_of(inner)
            case words if _PLAIN.fullmatch(command):
                return words
    return []


def _take(given: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    key = next((each for each in keys if isinstance(given.get(each), str)), None)
    if key is None:
        return None
    return string(given.pop(key))


def _is_shown(text: str, edits: Sequence[Edit]) -> bool:
    return any(text in (side or "") for each in edits for side in (each.old, each.new))


def _unfenced(text: str) -> str:
    """A tool's output without the code fence that some agents put around all of it."""
    found = _FENCED.fullmatch(text.strip())
    if found and f"\n{found['fence']}" not in found["inside"]:
        return found["inside"]
    return text


def _text_in(content: list[Any]) -> str:
    return "\n".join(filter(None, (string(part, "content", "text") for part in content)))


def _output_in(output: Any) -> str:
    if not output:
        return ""
    named = (string(output, key) for key in ("aggregated_output", "output", "error", "message"))
    return string(output) or next(filter(None, named), "") or _as_json(output)


def _as_json(value: Any) -> str:
    # Without indentation it is written in C, which matters for megabytes.
    text = json.dumps(value, ensure_ascii=False)
    if len(text) < 1 << 16:
        text = json.dumps(value, ensure_ascii=False, indent=1)
    return string(text)
