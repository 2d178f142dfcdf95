"""Copies a thread's branch from its clone to the project, and tells what would be lost without."""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

from kirocord.workspace import files
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, GitError, lines
from kirocord.workspace.repository import Repository
from kirocord.workspace.sandbox import Rights
from kirocord.workspace.worktrees import submodules
from kirocord.workspace.worktrees.clone import Clone
from kirocord.workspace.worktrees.marks import WorktreeMark, WorktreeMarks
from kirocord.workspace.worktrees.source import ProjectRepository, list_refs

_UNFINISHED_OPERATIONS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")


def last_published(marks: WorktreeMarks) -> str:
    """The commit that the bot last put on a thread's branch in the project."""
    return "".join(marks.read_json(WorktreeMark.PUBLISHED, [])[-1:])


async def move_own_branch(source: ProjectRepository, marks: WorktreeMarks, commit: str) -> None:
    """Move a thread's branch in the project, unless somebody else has moved it."""
    branch = marks.read(WorktreeMark.OWN_BRANCH)
    was = await source.tip_of(branch)
    if was not in ("", commit, *marks.read_json(WorktreeMark.PUBLISHED, [])):
        raise WorkspaceError(f"somebody has moved {branch} there")
    if was != commit:
        # Both, so that after a kill in between neither looks like somebody else's.
        marks.write_json(WorktreeMark.PUBLISHED, [commit, was])
        await source.move_branch(branch, commit, was=was)
    marks.write_json(WorktreeMark.PUBLISHED, [commit])


async def send_commit(git: Git, source: ProjectRepository, commit: str) -> None:
    """Give the project a commit's objects, and its files in Git LFS. No ref moves."""
    revisions = [commit, *(f"^{each}" for each in await source.tips())]
    with TemporaryFile() as pack:
        packing = ("pack-objects", "--quiet", "--revs", "--stdout")
        await git.run(*packing, given=lines(revisions), into=pack, seconds=CHECKOUT_SECONDS)
        await source.receive(pack, commit)
    own = (await Repository.of(git)).common / "lfs/objects"
    project = (await source.repository()).common / "lfs/objects"
    if own.exists() and own != project:
        hashes = await source.lfs_objects_in(commit)
        copying = source.git.allowed(Rights(readable=git.rights.writable))
        await copying.do(partial(_copy_lfs_objects, own, project, hashes))


@dataclass(frozen=True)
class Publisher:
    """Carries a worktree's commits to the project. Nothing else does."""

    clone: Clone

    async def publish(self) -> None:
        """Bring the thread's branch in the project to where the clone's work is."""
        clone = self.clone
        marks = clone.marks
        here = await Repository.of(clone.git)
        refs = await list_refs(clone.git, "refs/heads", "refs/stash")
        branch = here.ref.removeprefix("refs/heads/") if here.ref in refs else ""
        if branch != marks.read(WorktreeMark.BRANCH):
            marks.write(WorktreeMark.BRANCH, branch)
        tip = await self._tip(refs, here.head if branch else "")
        if tip != last_published(marks):
            await send_commit(clone.git, clone.source, tip)
            await move_own_branch(clone.source, marks, tip)
        await self._copy_borrowed_objects(await self._loose_ends(refs, here.head), tip)

    async def would_lose_commits(self) -> bool:
        """Whether removing the clone would lose commits, a stash or a half-done merge."""
        git = self.clone.git
        here = await Repository.of(git)
        if any(os.path.lexists(here.own / each) for each in _UNFINISHED_OPERATIONS):
            return True
        refs = await list_refs(git, "refs/heads", "refs/tags", "refs/stash")
        ends = await self._loose_ends(refs, here.head)
        kept = (f"^{each}" for each in await self.clone.source.tips())
        if await git.run("rev-list", "-1", "--stdin", given=lines([*ends, *kept])):
            return True
        inner = (git.within(git.folder / each) for each in await self._inner_repositories())
        own_commits = ("rev-list", "-1", "--all", "--not", "--remotes", "--tags")
        return any([await each.run(*own_commits) for each in inner])

    async def _tip(self, refs: dict[str, str], checked_out: str) -> str:
        """The thread's branch, or a branch that the agent has made of it and is on."""
        marks = self.clone.marks
        own = refs.get(f"refs/heads/{marks.read(WorktreeMark.OWN_BRANCH)}")
        earlier = own or last_published(marks)
        if checked_out in ("", earlier):
            return earlier
        with suppress(GitError):
            await self.clone.git.run("merge-base", "--is-ancestor", earlier, checked_out)
            return checked_out
        return earlier

    async def _loose_ends(self, refs: dict[str, str], head: str) -> list[str]:
        """The commits that the agent has kept: `HEAD`, the refs that it moved, and its stash."""
        passed = self.clone.marks.read_json(WorktreeMark.PASSED_REFS, {})
        ends = {head} | {value for name, value in refs.items() if passed.get(name) != value}
        if "refs/stash" in refs:
            ends.update((await self.clone.git.text("rev-list", "-g", "refs/stash")).split())
        return sorted(each for each in ends if each.isalnum())

    async def _copy_borrowed_objects(self, ends: Collection[str], tip: str) -> None:
        """Copy what these reach beyond the thread's branch, as the project may prune that."""
        marks = self.clone.marks
        revisions = [*ends, f"^{tip}"]
        if set(ends) - {tip} and revisions != marks.read_json(WorktreeMark.COPIED, []):
            packing = ("pack-objects", "--quiet", "--revs", "--non-empty", ".git/objects/pack/pack")
            await self.clone.git.run(*packing, given=lines(revisions), seconds=CHECKOUT_SECONDS)
            marks.write_json(WorktreeMark.COPIED, revisions)

    async def _inner_repositories(self) -> list[str]:
        git = self.clone.git
        untracked = await git.fields("ls-files", "-z", "--others", "--exclude-standard")
        staged = await git.fields("ls-files", "-z", "--stage")
        found = {each for each in untracked if each.endswith("/")}
        found |= {line.partition("\t")[2] for line in staged if line.startswith("160000 ")}
        found.update(await submodules.paths(git))
        return [each for each in found if (git.folder / each / ".git").exists()]


def _copy_lfs_objects(own: Path, project: Path, hashes: Collection[str]) -> None:
    for name in hashes:
        parts = name[:2], name[2:4]
        target = project.joinpath(*parts, name)
        if target.exists() or not own.joinpath(*parts, name).exists():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            files.open_folder(own, parts) as folder,
            files.open_file(folder, name) as original,
            NamedTemporaryFile(dir=target.parent) as draft,
        ):
            content = hashlib.sha256()
            while piece := original.read(1 << 20):
                content.update(piece)
                draft.write(piece)
            if content.hexdigest() != name:
                raise WorkspaceError(f"its Git LFS object {name[:12]} is damaged")
            draft.flush()
            os.fchmod(draft.fileno(), 0o644)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, target)
