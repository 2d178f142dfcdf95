"""A worktree's own git folder: how it is made, checked out, and kept up with the project.

Its agent can write all of it, so git and file work in it are confined as that agent is.
"""

import json
import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kirocord.markup import last_lines
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, GitError, lines
from kirocord.workspace.repository import Repository
from kirocord.workspace.worktrees import submodules
from kirocord.workspace.worktrees.marks import WorktreeMark, WorktreeMarks
from kirocord.workspace.worktrees.source import ProjectRepository, list_refs

_log = logging.getLogger(__name__)

_CHECKOUT = ("checkout", "--quiet", "--no-recurse-submodules")
# What the project's settings may say of its own checkout.
_OVERRIDES = "[core]\n\tsparseCheckout = false\n"
_SYMBOLIC = "ref: "


@dataclass(frozen=True)
class Clone:
    """A worktree's repository. It borrows the project's objects, settings and hooks."""

    git: Git
    source: ProjectRepository
    marks: WorktreeMarks

    @property
    def tree(self) -> Path:
        return self.marks.tree

    async def create(self, git_folder: Path) -> None:
        """Write a git folder with the project's refs, and no files checked out."""
        project = await self.source.repository()
        refs = await self.source.refs_to_pass_on()
        # A condition on the git folder's path, which may have set these, no longer matches.
        identity = await self.source.git.settings(r"^user\.")
        git = self.git.within(self.tree, GIT_DIR=git_folder, GIT_DEFAULT_REF_FORMAT="files")
        await git.run("init", "--quiet", "--template=", f"--object-format={project.object_format}")
        await git.do(partial(_borrow, project, git_folder, refs, identity))
        self.marks.write_json(WorktreeMark.PASSED_REFS, refs)

    async def check_out(self, *what: str) -> None:
        """Check a commit out, with its submodules. A side step that fails leaves a warning."""
        await self._check_out_files(*_CHECKOUT, *what)
        project = await self.source.repository()
        for warning in await submodules.check_out(self.git, project.top):
            self.marks.warn(warning)

    async def follow_project(self) -> None:
        """Pass on the project's new hooks, and the refs that have moved there."""
        project = await self.source.repository()
        try:
            if self._lacks_links(project):
                await self.git.do(partial(_link_shared_files, project.common, self.tree / ".git"))
            await self._pass_refs_on()
        except (GitError, OSError) as error:
            _log.warning("%s could not follow its project: %s", self.tree, error)

    def _lacks_links(self, project: Repository) -> bool:
        own = self.tree / ".git"
        return any(not os.path.lexists(own / each) for each in _shared_files(project.common))

    async def _check_out_files(self, *checkout: str) -> None:
        try:
            await self.git.run(*checkout, seconds=CHECKOUT_SECONDS)
        except GitError as error:
            cause = last_lines(error.complaint, 2, 200) or "it said nothing"
        else:
            return
        without_hooks = self.git.without_hooks()
        try:
            await without_hooks.run(*checkout, "--force", seconds=CHECKOUT_SECONDS)
            self.marks.warn(f"The post-checkout hook failed: {cause}")
        except GitError:
            without_lfs = without_hooks.within(self.tree, GIT_LFS_SKIP_SMUDGE="1")
            await without_lfs.run(*checkout, "--force", seconds=CHECKOUT_SECONDS)
            self.marks.warn(f"Some files in Git LFS could not be fetched: {cause}")

    async def _pass_refs_on(self) -> None:
        wanted = await self.source.refs_to_pass_on()
        passed: dict[str, str] = self.marks.read_json(WorktreeMark.PASSED_REFS, {})
        if wanted == passed:
            return
        own = await list_refs(self.git)
        checked_out = f"refs/heads/{await self.git.branch()}"
        deletions = []
        updates = []
        for name in {name for name, _ in wanted.items() ^ passed.items()}:
            was = passed.get(name, "")
            now = wanted.get(name, "")
            has_own_commits = name.startswith("refs/heads/") and own.get(name, was) not in (
                was,
                now,
            )
            if name == checked_out or has_own_commits:
                continue
            if not now:
                del passed[name]
                deletions.append(f"delete {name}")
            else:
                passed[name] = now
                if not now.startswith(_SYMBOLIC):
                    updates.append(f"update {name} {now}")
        # Apart, as a deleted ref may make room for a new one.
        for commands in filter(None, (deletions, updates)):
            changing = ("update-ref", "--no-deref", "--stdin")
            await self.git.without_hooks().run(*changing, given=lines(commands))
        self.marks.write_json(WorktreeMark.PASSED_REFS, passed)


def _borrow(
    project: Repository, git_folder: Path, refs: Mapping[str, str], identity: Mapping[str, str]
) -> None:
    (git_folder / "objects/info/alternates").write_bytes(lines([f"{project.common}/objects"]))
    config = git_folder / "config"
    # The project's settings come first, so that the clone's own win.
    settings = [f"[include]\n\tpath = {_quoted(str(project.common / 'config'))}\n"]
    settings += [config.read_text(errors="surrogateescape"), _OVERRIDES, "[user]\n"]
    for key, value in identity.items():
        if key.count(".") == 1:
            settings.append(f"\t{key.removeprefix('user.')} = {_quoted(value)}\n")
    config.write_text("".join(settings), errors="surrogateescape")
    with suppress(FileNotFoundError):
        shutil.copyfile(project.common / "shallow", git_folder / "shallow")
    packed = []
    for name, value in refs.items():
        if value.startswith(_SYMBOLIC):
            (git_folder / name).parent.mkdir(parents=True, exist_ok=True)
            (git_folder / name).write_bytes(lines([value]))
        else:
            packed.append(f"{value} {name}")
    (git_folder / "packed-refs").write_bytes(lines(packed))
    _link_shared_files(project.common, git_folder)


def _shared_files(project: Path) -> list[str]:
    """What a clone links to in the project's git folder."""
    hooks = (f"hooks/{each.name}" for each in project.glob("hooks/*") if each.suffix != ".sample")
    wanted = ("info/exclude", "info/attributes", "git-crypt", *hooks)
    return [each for each in wanted if (project / each).exists()]


def _link_shared_files(project: Path, git_folder: Path) -> None:
    """Link each file by itself, so that a tool can still install hooks of its own beside them."""
    for folder in ("hooks", "info"):
        (git_folder / folder).mkdir(exist_ok=True)
    for name in _shared_files(project):
        with suppress(FileExistsError):
            (git_folder / name).symlink_to(project / name)


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)
