"""What a turn shows of its work: tools, their failures, and the to-do list."""

from collections.abc import Sequence
from itertools import takewhile

from kirocord.chat.tool_labels import tool_label
from kirocord.markup import block, count, last_lines, plain
from kirocord_acp.events import Checklist, ToolCall

_TOOLS_SHOWN = 3
_FAILURES_SHOWN = 2
_TASKS_SHOWN = 12
_TOOL_MARKS = {"completed": "✓", "failed": "✗"}
_TASK_MARKS = {"completed": "☑", "in_progress": "▶"}


def tool_lines(tools: Sequence[ToolCall], *, is_over: bool) -> list[str]:
    """The latest tools, but for the failures that are shown in full."""
    shown_in_full = {each.id for each in _latest_failures(tools)}
    listed = [each for each in tools if each.id not in shown_in_full]
    unfinished_mark = "■" if is_over else "…"
    lines = [
        f"{_TOOL_MARKS.get(tool.status, unfinished_mark)} {tool_label(tool)}"
        for tool in listed[-_TOOLS_SHOWN:]
    ]
    if len(listed) > _TOOLS_SHOWN:
        lines.insert(0, count(len(listed) - _TOOLS_SHOWN, "earlier tool"))
    return lines


def failures(tools: Sequence[ToolCall]) -> list[str]:
    """The latest failed tools, each with the end of its output."""
    paragraphs = []
    for tool in _latest_failures(tools):
        paragraph = f"❌ {tool_label(tool)} failed"
        if output := last_lines(tool.text, 5, 400):
            paragraph += f"\n{block(output)}"
        paragraphs.append(paragraph)
    return paragraphs


def checklist(listed: Checklist) -> str:
    """The to-do list. A long one starts near the first item that isn't done."""
    tasks = listed.tasks
    done = len(list(takewhile(lambda task: task.status == "completed", tasks)))
    start = max(min(done - 1, len(tasks) - _TASKS_SHOWN), 0)
    shown = tasks[start : start + _TASKS_SHOWN]
    lines = [f"{_TASK_MARKS.get(task.status, '☐')} {plain(task.text, 70)}" for task in shown]
    if start:
        lines.insert(0, f"☑ {start} more")
    if rest := len(tasks) - start - len(shown):
        lines.append(f"☐ {rest} more")
    return "\n".join(lines)


def _latest_failures(tools: Sequence[ToolCall]) -> list[ToolCall]:
    return [each for each in tools if each.status == "failed"][-_FAILURES_SHOWN:]
