"""Makes a clone of a linked worktree, as schema 7 and earlier had them, with all that it holds."""

import os
import shutil
from functools import partial
from pathlib import Path

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, lines
from kirocord.workspace.removal import remove_folder
from kirocord.workspace.sandbox import Rights, linked_from, submodule_folder
from kirocord.workspace.worktrees.clone import Clone
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.source import BRANCH_PREFIX

# What makes a folder an entry of the project's, and would make no sense in a clone.
_LINKS = ("gitdir", "commondir", "locked", "config.worktree")


def is_due(clone: Clone) -> bool:
    """Whether a worktree is still a linked one, or a kill met its conversion."""
    is_linked = (clone.tree / ".git").is_file() and not clone.marks.has(WorktreeMark.PASSED_REFS)
    return is_linked or clone.marks.has(WorktreeMark.CONVERTING)


async def convert(clone: Clone) -> None:
    """Convert a worktree. Its entry in the project stays whole to the end, so this can repeat."""
    marks = clone.marks
    source = clone.source
    own = clone.tree / ".git"
    draft = clone.tree.with_suffix(".draft") / ".git"
    entry = await source.entry_of(clone.tree)
    if own.is_file():
        if linked_from(own) != entry.resolve() or not entry.exists():
            raise WorkspaceError(f"{clone.tree} is no worktree of this project any more")
        marks.write(WorktreeMark.CONVERTING)
        await _write_draft(clone, entry, draft)
        own.unlink()
    if draft.exists():
        draft.rename(own)
    await remove_folder(draft.parent)
    await clone.git.do(partial(_point_submodules_at, own, entry))
    await _point_submodules_back(clone.git, own, entry)
    await source.register(clone.tree, marks.read(WorktreeMark.OWN_BRANCH))
    await source.unregister(clone.tree, sparing=("HEAD", "gitdir", "commondir"))
    marks.note_use()
    marks.drop(WorktreeMark.CONVERTING)


async def _write_draft(clone: Clone, entry: Path, draft: Path) -> None:
    marks = clone.marks
    source = clone.source
    await remove_folder(draft.parent)
    draft.parent.mkdir()
    drafting = Clone(clone.git.allowed(Rights((draft.parent,))), source, marks)
    await drafting.create(draft)
    # Before schema 7, a branch had no title in its name.
    branch = marks.read(WorktreeMark.OWN_BRANCH) or BRANCH_PREFIX + clone.tree.name
    linked = clone.git.without_hooks()
    head = await linked.resolve("HEAD")
    tip = await source.tip_of(branch)
    if not tip:
        tip = head
        await source.move_branch(branch, tip, was="")
    marks.write(WorktreeMark.OWN_BRANCH, branch)
    marks.write_json(WorktreeMark.PUBLISHED, [tip])
    git = drafting.git.within(clone.tree, GIT_DIR=draft).without_hooks()
    refs = {branch: tip}
    if checked_out := await linked.branch():
        refs[checked_out] = head
    updates = (f"update refs/heads/{name} {commit}" for name, commit in refs.items() if commit)
    await git.run("update-ref", "--stdin", given=lines(updates))
    await git.do(partial(_copy_entry, entry, draft))
    # Once the entry is gone, nothing in the project keeps what is staged or in the reflog.
    packing = ("pack-objects", "--quiet", "--revs", "--non-empty", "--indexed-objects", "--reflog")
    revisions = lines([*filter(None, [head]), f"^{tip}"])
    target = str(draft / "objects/pack/pack")
    await git.run(*packing, target, given=revisions, seconds=CHECKOUT_SECONDS)


def _copy_entry(entry: Path, draft: Path) -> None:
    def left_out(folder: str, names: list[str]) -> list[str]:
        if Path(folder) == entry:
            return [each for each in names if each in _LINKS]
        return []

    shutil.copytree(entry, draft, symlinks=True, ignore=left_out, dirs_exist_ok=True)


def _submodules_in(entry: Path, tree: Path) -> dict[Path, Path]:
    """Each submodule's working tree, by the path of its git folder within the entry."""
    found = {}
    for config in entry.glob("modules/**/config"):
        folder = submodule_folder(config.parent) if config.with_name("objects").is_dir() else None
        if folder and folder.is_relative_to(tree.resolve()) and (folder / ".git").is_file():
            found[config.parent.relative_to(entry)] = folder
    return found


def _point_submodules_at(own: Path, entry: Path) -> None:
    for name, folder in _submodules_in(entry, own.parent).items():
        link = os.path.relpath(own.resolve() / name, folder)
        (folder / ".git").write_bytes(lines([f"gitdir: {link}"]))


async def _point_submodules_back(git: Git, own: Path, entry: Path) -> None:
    for name, folder in _submodules_in(entry, own.parent).items():
        back = os.path.relpath(folder, own.resolve() / name)
        await git.run("config", f"--file={own / name / 'config'}", "core.worktree", back)
