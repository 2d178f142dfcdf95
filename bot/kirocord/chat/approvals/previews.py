"""Works out what a tool would do to files, for its approval."""

from dataclasses import replace

from kirocord.chat.approvals.wording import Preview
from kirocord.masking import Secrets
from kirocord.workspace.base import NoSuchFileError, Workspace, WorkspaceError
from kirocord.workspace.git import compare_texts
from kirocord_acp.events import Edit, ToolCall
from kirocord_acp.transports.base import Site


async def of(tool: ToolCall, workspace: Workspace, site: Site, secrets: Secrets) -> Preview:
    """Say which files a tool creates, edits or deletes, and make the diff."""
    effects = {}
    diffs = []
    for asked in tool.edits:
        edit, effects[asked.path] = await _completed(asked, workspace, site, secrets)
        if hunks := await compare_texts(edit.old or "", edit.new or ""):
            if len(tool.edits) > 1:
                diffs.append(f"--- {edit.path}\n+++ {edit.path}")
            diffs.append(hunks)
    return Preview(effects, "\n".join(diffs))


async def _completed(
    edit: Edit, workspace: Workspace, site: Site, secrets: Secrets
) -> tuple[Edit, str]:
    """Agents send a whole new text alike for a new file and for one that they overwrite."""
    if edit.new is None:
        return edit, "deletes"
    if edit.old is not None:
        return edit, "edits"
    try:
        present = await workspace.read(site, edit.path, "", for_an_owner=False)
    except NoSuchFileError:
        return edit, "creates"
    except WorkspaceError:
        return edit, "creates or overwrites"
    return replace(edit, old=secrets.mask(present.decode(errors="replace"))), "overwrites"
