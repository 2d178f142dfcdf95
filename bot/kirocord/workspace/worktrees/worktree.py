"""One conversation's worktree: how it is made, given its branch, removed and restored."""

import logging
import re
import textwrap
import unicodedata
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kirocord.workspace.base import Folder, WorkspaceError, printable_name
from kirocord.workspace.checkpoints.checkpoint import Checkpoint
from kirocord.workspace.checkpoints.checkpoints import (
    Checkpoints,
    Subject,
    open_checkpoints,
    relative_names,
)
from kirocord.workspace.checkpoints.store import BASE, LATEST, CheckpointStore
from kirocord.workspace.git import CHECKOUT_SECONDS, Git
from kirocord.workspace.layout import digest
from kirocord.workspace.removal import remove_folder
from kirocord.workspace.repository import Repository
from kirocord.workspace.worktrees import conversion, submodules
from kirocord.workspace.worktrees.clone import Clone
from kirocord.workspace.worktrees.marks import WorktreeMark, WorktreeMarks
from kirocord.workspace.worktrees.publishing import (
    last_published,
    move_own_branch,
    send_commit,
)
from kirocord.workspace.worktrees.source import BRANCH_PREFIX, ProjectRepository

_log = logging.getLogger(__name__)

_SLUG_LENGTH = 40


@dataclass(frozen=True)
class Worktree:
    """Makes and restores one worktree. Give it one call at a time.

    A fork's is made as a removed one is restored: from a commit, and a checkpoint of the files.
    """

    clone: Clone
    store: CheckpointStore
    # The working folder's path below the top.
    prefix: str
    setup: str
    # The bot's own files in the project, which the project's checkpoints leave out.
    excluded: Collection[Path]
    # The id of the process that has to clear up after a kill.
    instance_id: str
    # It is a copy, which is given its files later.
    starts_empty: bool = False

    @property
    def tree(self) -> Path:
        return self.clone.tree

    @property
    def marks(self) -> WorktreeMarks:
        return self.clone.marks

    @property
    def source(self) -> ProjectRepository:
        return self.clone.source

    @property
    def git(self) -> Git:
        """Git in the working folder."""
        return self.clone.git.within(self.tree / self.prefix)

    @property
    def is_whole(self) -> bool:
        """Whether it is there, and was made to the end."""
        return (self.tree / ".git").exists() and not self.marks.has(WorktreeMark.UNFINISHED)

    @property
    def is_stray(self) -> bool:
        """Whether it holds somebody's files, though its git folder is gone."""
        is_ours = (self.tree / ".git").exists() or self.marks.has(WorktreeMark.UNFINISHED)
        return not is_ours and self.tree.exists() and any(self.tree.iterdir())

    def checkpoints(self) -> AbstractAsyncContextManager[Checkpoints]:
        """Open its checkpoints."""
        published = last_published(self.marks)
        return open_checkpoints(Subject(self.git, self.tree, self.store, published=published))

    async def prepare(self, title: str | None) -> Folder:
        """Make it ready. With a title it is a conversation's: it gets a branch, and gives news."""
        await self.make_whole()
        folder = Folder(str(self.git.folder), is_worktree=True, is_in_a_repository=True)
        if title is None:
            return folder
        marks = self.marks
        marks.note_use()
        await self.clone.follow_project()
        if marks.has(WorktreeMark.SPARE):
            await self._branch_off(title)
        folder = replace(
            folder,
            branch=printable_name(marks.read(WorktreeMark.BRANCH)),
            was_restored=marks.has(WorktreeMark.RESTORED),
            warnings=tuple(marks.read_json(WorktreeMark.WARNINGS, [])),
        )
        marks.drop(WorktreeMark.RESTORED, WorktreeMark.WARNINGS)
        return folder

    async def scan_ahead(self) -> None:
        """Read a spare's files, so that its first checkpoint has only to look for changes."""
        if self.marks.has(WorktreeMark.SPARE) and self.is_whole:
            with suppress(WorkspaceError, OSError):
                async with self.checkpoints() as checkpoints:
                    await checkpoints.take_unheld()
                # Git's answer about the repository is kept once it has been given twice.
                await Repository.of(self.clone.git)

    async def make_whole(self) -> None:
        """Make it, restore it or convert it, if that is needed."""
        if conversion.is_due(self.clone) and not self.marks.has(WorktreeMark.UNFINISHED):
            await conversion.convert(self.clone)
        if self.is_whole:
            return
        if self.is_stray:
            raise WorkspaceError(
                f"{self.tree} is no worktree any more. Move it away, and ask again."
            )
        if await self._has_had_a_branch():
            await self._restore()
        else:
            await self._make_spare()

    async def plan_fork(
        self, parent: Checkpoints, git: Git, files: Checkpoint, title: str, start: str
    ) -> None:
        """Give a fork its branch and its first files, from which `make_whole` makes it.

        `start` is the commit that its parent began from.
        """
        self.marks.write(WorktreeMark.FORKING)
        self.marks.write(WorktreeMark.START, start)
        commit = await self._take_files(parent, git, files)
        await self._name_branch(title)
        await move_own_branch(self.source, self.marks, commit)
        self.marks.write(WorktreeMark.BRANCH, self.marks.read(WorktreeMark.OWN_BRANCH))
        self.store.pin(LATEST, files)

    async def fill(self, original: Checkpoints, git: Git, files: Checkpoint) -> None:
        """Give a copy another folder's commit and files."""
        commit = await self._take_files(original, git, files)
        await self.clone.check_out("--force", "--detach", commit)
        await self._write_files(files)

    async def _take_files(self, original: Checkpoints, git: Git, files: Checkpoint) -> str:
        """Fetch the objects of another folder's checkpoint. Return the commit that it is on."""
        commit = files.head or await self.source.empty_commit()
        if not await self.source.has(commit):
            await send_commit(git, self.source, commit)
        async with self.store.locked():
            self.store.create(files.object_format)
            await self.store.borrowing_from(original.store).secure(files, commit)
        return commit

    async def _has_had_a_branch(self) -> bool:
        if self.marks.has(WorktreeMark.SPARE):
            return False
        # Before schema 7, a branch had no title in its name, and no note.
        untitled = BRANCH_PREFIX + self.tree.name
        if not self.marks.has(WorktreeMark.OWN_BRANCH) and await self.source.tip_of(untitled):
            self.marks.write(WorktreeMark.OWN_BRANCH, untitled)
        return self.marks.has(WorktreeMark.OWN_BRANCH)

    async def _make_spare(self) -> None:
        find_start = self.source.empty_commit if self.starts_empty else self.source.start
        start = await find_start()
        self.marks.write(WorktreeMark.SPARE, self.instance_id)
        await self._start_afresh()
        await self.clone.check_out("--force", "--detach", start)
        await self._set_up()
        self.marks.drop(WorktreeMark.UNFINISHED)

    async def _branch_off(self, title: str) -> None:
        """Give a spare its branch, at the commit that the project has come to by now."""
        start = await self.source.start()
        self.marks.write(WorktreeMark.START, start)
        branch = await self._name_branch(title)
        await move_own_branch(self.source, self.marks, start)
        await self.source.register(self.tree, branch)
        git = self.clone.git.without_hooks()
        if start == (await Repository.of(git)).head:
            # Unlike `checkout`, this leaves the index alone, so the checkpoint stays quick.
            await git.run("switch", "--quiet", "--no-track", "-C", branch)
        else:
            await self._move_spare(branch, start)
        self.marks.write(WorktreeMark.BRANCH, branch)
        self.marks.drop(WorktreeMark.SPARE)

    async def _move_spare(self, branch: str, start: str) -> None:
        """Move to a newer commit. What the set-up changed stays, unless that commit changes it."""
        trial = ("read-tree", "--dry-run", "-m", "-u", "HEAD", start)
        try:
            await self.clone.git.run("update-index", "-q", "--refresh", accept=(0, 1))
            await self.clone.git.run(*trial)
        except WorkspaceError:
            await self.clone.check_out("--force", "--no-track", "-B", branch, start)
        else:
            await self.clone.check_out("--no-track", "-B", branch, start)

    async def _name_branch(self, title: str) -> str:
        """Find the worktree's own branch a name that is free, unless it has one."""
        if branch := self.marks.read(WorktreeMark.OWN_BRANCH):
            return branch
        plain = unicodedata.normalize("NFKD", title[: 4 * _SLUG_LENGTH]).lower()
        words = " ".join(re.findall("[a-z0-9]+", plain.encode("ascii", "ignore").decode()))
        slug = next(iter(textwrap.wrap(words, _SLUG_LENGTH)), "thread").replace(" ", "-")
        return await self._take_free_name(f"{BRANCH_PREFIX}{slug}-{self.tree.name[:4]}")

    async def _take_free_name(self, branch: str) -> str:
        while await self.source.tip_of(branch):
            branch += digest(branch)[:4]
        self.marks.write(WorktreeMark.OWN_BRANCH, branch)
        return branch

    async def _restore(self) -> None:
        marks = self.marks
        is_new_fork = marks.has(WorktreeMark.FORKING)
        saved = self.store.pinned(LATEST)
        await self._start_afresh()
        await self._restore_branches(saved)
        is_complete = await self._write_files(saved)
        await self._set_up()
        if is_new_fork:
            async with self.checkpoints() as checkpoints:
                self.store.pin(BASE, await checkpoints.take_unheld())
        else:
            # The files are to be as they were, whatever the set-up has made of them.
            if self.setup:
                is_complete = await self._write_files(saved)
            marks.write(WorktreeMark.RESTORED)
        if not is_complete:
            marks.write(WorktreeMark.INCOMPLETE)
            marks.warn("Some of its files are not as they were: the project has lost their commit.")
        marks.drop(WorktreeMark.UNFINISHED, WorktreeMark.FORKING)
        if is_new_fork and (base := self.store.pinned(BASE)):
            self.store.pin(LATEST, base)

    async def _restore_branches(self, saved: Checkpoint | None) -> None:
        """Bring back the thread's branch, in the project too, and check out what was."""
        marks = self.marks
        source = self.source
        was_on_it = marks.read(WorktreeMark.BRANCH) == marks.read(WorktreeMark.OWN_BRANCH)
        own, tip = await self._claim_own_branch()
        await source.register(self.tree, own)
        branch = marks.read(WorktreeMark.BRANCH)
        head = saved.head if saved else await source.tip_of(branch)
        if was_on_it or not await source.has(head):
            branch = own
            head = tip
        else:
            await self.clone.git.without_hooks().run("update-ref", f"refs/heads/{own}", tip)
        how = ("--no-track", f"-B{branch}") if branch else ("--detach",)
        await self.clone.check_out("--force", *how, head)
        marks.write(WorktreeMark.BRANCH, branch)

    async def _claim_own_branch(self) -> tuple[str, str]:
        """The thread's branch and its commit. One that a person has taken over is left to them."""
        marks = self.marks
        source = self.source
        branch = marks.read(WorktreeMark.OWN_BRANCH)
        in_the_project = await source.tip_of(branch)
        tip = last_published(marks) or in_the_project
        is_there = bool(tip) and tip == in_the_project
        if not (is_there or await source.has(tip)):
            tip = await source.start()
        was_moved = in_the_project not in ("", tip, *marks.read_json(WorktreeMark.PUBLISHED, []))
        if was_moved or await source.is_checked_out(branch, beside=self.tree):
            taken = branch
            branch = await self._take_free_name(taken)
            marks.warn(f"Somebody has worked on {taken}, so this thread goes on in {branch}.")
        await move_own_branch(source, marks, tip)
        return branch, tip

    async def _write_files(self, saved: Checkpoint | None) -> bool:
        """Write a checkpoint's files. Return false if some could not be had."""
        git = self.git
        await git.do(lambda: git.folder.mkdir(parents=True, exist_ok=True))
        if not saved:
            return True
        project = await self.source.repository()
        sparing = relative_names(self.excluded, project.top)
        async with self.checkpoints() as checkpoints:
            try:
                # A submodule that was never fetched isn't one whose files were deleted.
                for path in await submodules.paths(self.clone.git):
                    if not await checkpoints.store.git.resolve(f"{saved.files}:{path}"):
                        sparing.append(f"{path}/")
                return await checkpoints.become(saved, sparing)
            except WorkspaceError as error:
                if await self.source.has(saved.head) or not saved.head:
                    raise
                _log.warning("%s is restored without its files: %s", self.tree, error)
                return False

    async def _start_afresh(self) -> None:
        marks = self.marks
        marks.write(WorktreeMark.UNFINISHED, self.instance_id)
        marks.drop(WorktreeMark.WARNINGS, WorktreeMark.COPIED, WorktreeMark.CONVERTING)
        marks.drop(WorktreeMark.ADVANCING)
        marks.note_use()
        await remove_folder(self.tree)
        self.tree.mkdir()
        self.store.forget_work_in_progress()
        await self.clone.create(self.tree / ".git")

    async def _set_up(self) -> None:
        git = self.git
        await git.do(lambda: git.folder.mkdir(parents=True, exist_ok=True))
        if not self.setup:
            return
        git = git.within(git.folder, KIROCORD_PROJECT_DIR=self.source.git.folder)
        ended = await git.shell(self.setup, CHECKOUT_SECONDS)
        if ended.status != 0:
            raise WorkspaceError(f"the project's setup {ended.failure}", ended.printed[-2000:])
