"""The one module that runs git."""

import asyncio
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TypeVar

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.layout import Layout
from kirocord.workspace.programs import ProgramRunner, Running
from kirocord.workspace.sandbox import Rights

SECONDS = 30
CHECKOUT_SECONDS = 600

# For `merge-tree --write-tree`, by which a fork is kept and a thread is shipped.
_OLDEST_VERSION = (2, 38)
_MAX_OUTPUT_BYTES = 128 << 20
# Each of these would leave a process behind.
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
OWN_IDENTITY = {"user.name": "kirocord", "user.email": "kirocord@localhost"}
_FAILED = "git failed: "
_LONG_AGO = "2000-01-01T00:00:00Z"
_T = TypeVar("_T")


class GitError(WorkspaceError):
    """Git ran, and refused."""

    @property
    def complaint(self) -> str:
        """Git's own words."""
        return str(self).removeprefix(_FAILED)


def top_of(folder: Path) -> Path | None:
    """The top of the working tree that a folder is part of, found without running git."""
    if not folder.is_dir():
        return None
    real = folder.resolve()
    for each in (real, *real.parents):
        if os.path.isfile(each / ".git") or os.path.lexists(each / ".git/HEAD"):  # noqa: PTH113
            return each
    return None


def joined(fields: Iterable[str]) -> bytes:
    """Input for a command that was given `-z`."""
    return os.fsencode("".join(f"{field}\0" for field in fields))


def split(output: bytes) -> list[str]:
    """The output of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def lines(items: Iterable[str]) -> bytes:
    """Input for a command that reads one item a line."""
    return os.fsencode("".join(f"{item}\n" for item in items))


@dataclass(frozen=True)
class Git(ProgramRunner):
    """Runs git in one folder, with a clean environment: an agent can write git's settings."""

    def allowed(self, rights: Rights) -> "Git":
        """The same, with these further rights in the sandbox."""
        return replace(self, rights=self.rights | rights)

    def within(self, folder: Path, **variables: str | Path) -> "Git":
        """The same in another folder, with further variables."""
        further = {name: str(value) for name, value in variables.items()}
        return replace(self, folder=folder, environment={**self.environment, **further})

    def configured(self, settings: Mapping[str, str]) -> "Git":
        """The same, with settings that win over those of any file."""
        count = int(self.environment.get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(count + len(settings))}
        for number, (key, value) in enumerate(settings.items(), start=count):
            variables[f"GIT_CONFIG_KEY_{number}"] = key
            variables[f"GIT_CONFIG_VALUE_{number}"] = value
        return self.within(self.folder, **variables)

    def without_hooks(self) -> "Git":
        """The same, running no hook."""
        return self.configured({"core.hooksPath": os.devnull})

    async def run(
        self,
        *arguments: str,
        given: bytes | IO[bytes] = b"",
        into: IO[bytes] | None = None,
        seconds: float = SECONDS,
        accept: Collection[int] = (0,),
        cut_at: int = _MAX_OUTPUT_BYTES,
    ) -> bytes:
        """Run git, and return its output, unless that goes `into` a file."""
        async with self.started(("git", *_SETTINGS, *arguments), given, into) as running:
            await _wait(running, seconds, accept)
            running.output.seek(0)
            output = running.output.read(cut_at)
        if len(output) == _MAX_OUTPUT_BYTES:
            raise WorkspaceError("git printed too much: over 128 MiB")
        return output

    async def messages(self, *arguments: str, seconds: float) -> str:
        """Run git, and return the end of what it says beside its output."""
        async with self.started(("git", *_SETTINGS, *arguments)) as running:
            await _wait(running, seconds, (0,))
            return running.last_words()

    async def text(
        self, *arguments: str, given: bytes = b"", accept: Collection[int] = (0,)
    ) -> str:
        """Run git, and return its output as a line."""
        output = await self.run(*arguments, given=given, accept=accept)
        return os.fsdecode(output).removesuffix("\n")

    async def fields(
        self, *arguments: str, given: bytes = b"", accept: Collection[int] = (0,)
    ) -> list[str]:
        """Run a command that was given `-z`, and return what it lists."""
        return split(await self.run(*arguments, given=given, accept=accept))

    async def do(self, work: Callable[[], _T], *writable: Path) -> _T:
        """Do file work of the bot's own off the event loop, with git's rights and these paths."""
        if self.sandbox:
            return await self.sandbox.do(work, self.rights | Rights(writable))
        return await asyncio.to_thread(work)

    async def commit(self, tree: str, *parents: str) -> str:
        """Make a commit that is on no branch. The same tree and parents give the same one."""
        lineage = (f"-p{parent}" for parent in parents)
        git = self.within(self.folder, GIT_AUTHOR_DATE=_LONG_AGO, GIT_COMMITTER_DATE=_LONG_AGO)
        return await git.configured(OWN_IDENTITY).text("commit-tree", "-m", "Start", *lineage, tree)

    async def merge(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Merge two commits, and touch no file. Return the tree, and the paths that conflict."""
        how = ("--write-tree", "-z", "--name-only", "--no-messages")
        tree, *clashes = await self.fields("merge-tree", *how, ours, theirs, accept=(0, 1))
        # Where a file is in a folder's way, git names it after the side that it is from.
        return tree, sorted({re.sub(r"~[0-9a-f]{40,64}$", "", each) for each in clashes})

    async def merge_trees(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Do as `merge`, for two trees that were made from a third."""
        # Before git 2.40, `merge-tree` finds the base only by ancestry.
        ancestor = await self.commit(base)
        return await self.merge(*[await self.commit(tree, ancestor) for tree in (ours, theirs)])

    async def fast_forward(self, commit: str, *, seconds: float) -> None:
        """Move the branch and its files forward, but over no uncommitted or ignored file."""
        how = ("--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash")
        await self.run("merge", *how, commit, seconds=seconds)

    async def merge_base(self, one: str, other: str) -> str:
        """The latest commit that two have in common, if any."""
        return await self.text("merge-base", one, other, accept=(0, 1))

    async def contains(self, commit: str, ancestor: str) -> bool:
        """Whether a commit is another, or descends from it."""
        return commit == ancestor or await self.merge_base(commit, ancestor) == ancestor

    async def sizes(self, objects: Iterable[str]) -> dict[str, int]:
        """The size of each of these objects, leaving out those that git doesn't have."""
        if not (asked := lines(objects)):
            return {}
        check = "--batch-check=%(objectname) %(objectsize)"
        answers = await self.text("cat-file", "--buffer", check, given=asked)
        pairs = (answer.split() for answer in answers.splitlines())
        return {name: int(size) for name, size in pairs if size.isdecimal()}

    async def settings(self, pattern: str) -> dict[str, str]:
        """The settings whose keys match a regular expression."""
        found = {}
        for each in await self.fields("config", "-z", "--get-regexp", pattern, accept=(0, 1)):
            key, has_value, value = each.partition("\n")
            found[key] = value if has_value else "true"
        return found

    async def resolve(self, revision: str) -> str:
        """An object's id, or nothing if there is no such object."""
        return await self.text("rev-parse", "--verify", "--quiet", revision, accept=(0, 1))

    def is_in_a_repository(self) -> bool:
        """Whether the folder is part of a working tree."""
        return top_of(self.folder) is not None

    async def branch(self) -> str:
        """The branch that is checked out, if any."""
        name = await self.text("symbolic-ref", "--quiet", "HEAD", accept=(0, 1))
        return name.removeprefix("refs/heads/")


async def _wait(running: Running, seconds: float, accept: Collection[int]) -> None:
    status = await running.status_within(seconds)
    if status is None:
        raise WorkspaceError(f"git timed out after {seconds:g} s")
    if status not in accept:
        raise GitError(_FAILED + running.last_words())


async def compare_texts(old: str, new: str) -> str:
    """The hunks of a diff. Python's own `difflib` takes many seconds over a lock file."""
    sides = {"old": old.removesuffix("\n") + "\n", "new": new.removesuffix("\n") + "\n"}
    # This git is not confined, so it runs where no agent can write, and finds no repository.
    with suppress(WorkspaceError, OSError), Layout.default().temporary_folder() as scratch:
        if old and new:
            for side, text in sides.items():
                await asyncio.to_thread(Path(scratch, side).write_text, text, "utf-8")
            environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": os.devnull}
            git = Git(Path(scratch), environment)
            diff = await git.text("diff", "--no-index", "--text", "old", "new", accept=(0, 1))
            hunks = diff[diff.find("\n@@") + 1 :]
            # The line numbers of a single hunk are mostly those of a snippet, not of the file.
            if "\n@@" in hunks:
                return hunks
            return hunks.partition("\n")[2]
    # The same change, if not the shortest way to say it.
    marked = (
        sign + text.removesuffix("\n").replace("\n", f"\n{sign}")
        for sign, text in (("-", old), ("+", new))
        if text
    )
    return "\n".join(marked)


async def check_version(git: Git) -> str:
    """Return git's version, or raise `WorkspaceError` if that is too old."""
    found = re.search(r"(\d+)\.(\d+)\S*", await git.text("--version"))
    if found and (int(found[1]), int(found[2])) < _OLDEST_VERSION:
        needed = ".".join(map(str, _OLDEST_VERSION))
        raise WorkspaceError(f"git {found[0]} is too old: keep and ship need git {needed} or newer")
    return found[0] if found else ""
