"""The full record of a turn's work, for `log`: its thinking, and each tool's input and output."""

from collections.abc import Iterator, Mapping

from kirocord.markup import shorten
from kirocord_acp.events import ToolCall

MAX_LOG_BYTES = 1 << 20

_MAX_PART = 100_000


class Log:
    """Keeps thoughts and the ids of tools, in the order in which they came."""

    def __init__(self) -> None:
        self._entries: list[list[str] | str] = []
        self._room = MAX_LOG_BYTES

    def think(self, text: str) -> None:
        """Add a piece of thinking."""
        if self._room > 0:
            self._room -= len(text)
            if self._entries and isinstance(self._entries[-1], list):
                self._entries[-1].append(text)
            else:
                self._entries.append([text])

    def note_tool(self, tool_id: str) -> None:
        """Note where a new tool came in."""
        self._entries.append(tool_id)

    def text(self, tools: Mapping[str, ToolCall]) -> str:
        """All of it, with the tools as they ended. A long one loses its middle."""
        parts: list[str] = []
        for entry in self._entries:
            if isinstance(entry, str):
                parts += _of(tools[entry])
            else:
                parts += ["## Thinking", "".join(entry)]
        return shorten("\n\n".join(filter(None, parts)), MAX_LOG_BYTES)


def _of(tool: ToolCall) -> Iterator[str]:
    yield f"## Tool: {tool.title} ({tool.status})"
    yield from (tool.reason, tool.command and f"$ {tool.command}", "\n".join(tool.paths))
    yield shorten(tool.arguments, _MAX_PART)
    for edit in tool.edits:
        for side, text in (("before", edit.old), ("after", edit.new)):
            if text:
                yield f"{edit.path}, {side}:\n{shorten(text, _MAX_PART)}"
    yield tool.text and f"Output:\n{tool.text}"
