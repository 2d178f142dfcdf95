"""What a turn shows of its work: tools, their failures, and the to-do list."""

from collections.abc import Sequence

from kirocord.markup import block, code, count, last_lines, plain
from kirocord_acp.events import Checklist, ToolCall

_TOOLS_SHOWN = 3
_FAILURES_SHOWN = 2
_TASKS_SHOWN = 12
_TASK_MARKS = {"completed": "☑", "in_progress": "▶"}


def tool_label(tool: ToolCall) -> str:
    """What a tool does: its command, or its title and the paths that this leaves out."""
    paths = [
        each for each in tool.paths or [edit.path for edit in tool.edits] if each not in tool.title
    ]
    more = f" and {len(paths) - 1} more" * (len(paths) > 1)
    return code(tool.command or f"{tool.title} {paths[0] + more if paths else ''}", 80)


def tool_lines(tools: Sequence[ToolCall], *, is_over: bool) -> list[str]:
    """The latest tools, but for the failures that are shown in full."""
    failures = {each.id for each in _latest_failures(tools)}
    listed = [each for each in tools if each.id not in failures]
    marks = {"completed": "✓", "failed": "✗"}
    lines = [
        f"{marks.get(e.status, '■' if is_over else '…')} {tool_label(e)}"
        for e in listed[-_TOOLS_SHOWN:]
    ]
    earlier = len(listed) - len(lines)
    return [count(earlier, "earlier tool"), *lines] if earlier else lines


def failures(tools: Sequence[ToolCall]) -> list[str]:
    """The latest failed tools, each with the end of its output."""
    printed = ((each, last_lines(each.text, 5, 400)) for each in _latest_failures(tools))
    return [f"❌ {tool_label(each)} failed" + (end and f"\n{block(end)}") for each, end in printed]


def checklist(listed: Checklist) -> str:
    """The to-do list. A long one starts near the first item that isn't done."""
    tasks = listed.tasks
    done = next((n for n, each in enumerate(tasks) if each.status != "completed"), len(tasks))
    start = max(min(done - 1, len(tasks) - _TASKS_SHOWN), 0)
    shown = tasks[start : start + _TASKS_SHOWN]
    lines = [f"{_TASK_MARKS.get(each.status, '☐')} {plain(each.text, 70)}" for each in shown]
    rest = len(tasks) - start - len(shown)
    return "\n".join([*[f"☑ {start} more"] * bool(start), *lines, *[f"☐ {rest} more"] * bool(rest)])


def _latest_failures(tools: Sequence[ToolCall]) -> list[ToolCall]:
    return [each for each in tools if each.status == "failed"][-_FAILURES_SHOWN:]
