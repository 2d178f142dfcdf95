"""Decides a review's tool requests, about which nobody is asked."""

from collections.abc import Awaitable, Callable, Sequence

from kirocord_acp.events import PermissionOption, PermissionRequest, ToolCall
from kirocord_acp.tools import plain_words_of


async def allow_only_reads(
    request: PermissionRequest, are_inside: Callable[[Sequence[str]], Awaitable[bool]]
) -> PermissionOption | None:
    """Allow a read inside the working folder, and refuse all else."""
    paths = _paths_read_by(request.tool)
    return request.once(allow=bool(paths) and await are_inside(paths))


def _paths_read_by(tool: ToolCall) -> Sequence[str]:
    """The paths of a tool that only reads. Any other has none."""
    if tool.edits:
        return ()
    if tool.kind in ("read", "search") and not tool.command:
        return tool.paths
    # Codex has no other way to read. A further argument could name another folder to run in.
    match plain_words_of(tool.command):
        case ["cat", *files] if not (tool.arguments or any(e.startswith("-") for e in files)):
            return files
    return ()
