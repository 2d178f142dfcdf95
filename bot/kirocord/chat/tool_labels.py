"""Names a tool call in a line, for a turn's progress, an approval and `status`."""

from kirocord.markup import code
from kirocord_acp.events import ToolCall

_MAX_LENGTH = 80


def tool_label(tool: ToolCall) -> str:
    """What a tool does: its command, or its title and the paths that this leaves out."""
    if tool.command:
        return code(tool.command, _MAX_LENGTH)
    paths = tool.paths or [edit.path for edit in tool.edits]
    unnamed = [path for path in paths if path not in tool.title]
    label = " ".join([tool.title, *unnamed[:1]])
    if len(unnamed) > 1:
        label += f" and {len(unnamed) - 1} more"
    return code(label, _MAX_LENGTH)
