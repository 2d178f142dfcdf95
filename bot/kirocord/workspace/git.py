"""The one module that runs git, and a project's `setup`: always with a time limit."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TypeVar

from kirocord.workspace.base import WorkspaceError
from kirocord_acp.transports.processes import kill_group

SECONDS = 30
CHECKOUT_SECONDS = 600

_MAX_OUTPUT_BYTES = 128 << 20
_LAST_WORDS_BYTES = 2000
# Each of these would leave a process behind.
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
_IDENTITY = ("-c", "user.name=kirocord", "-c", "user.email=kirocord@localhost")
_T = TypeVar("_T")


class GitError(WorkspaceError):
    """Git ran, and refused."""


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


@dataclass(frozen=True)
class Git:
    """Runs programs in one folder, with a clean environment: the agent can write git's hooks."""

    folder: Path
    environment: Mapping[str, str]

    def within(self, folder: Path, **variables: str | Path) -> "Git":
        """The same in another folder, with further variables."""
        further = {name: str(value) for name, value in variables.items()}
        return replace(self, folder=folder, environment={**self.environment, **further})

    async def run(
        self,
        *arguments: str,
        given: bytes = b"",
        seconds: float = SECONDS,
        accept: Collection[int] = (0,),
        cut_at: int = _MAX_OUTPUT_BYTES,
    ) -> bytes:
        """Run git, and return its output."""
        command = ("git", *_SETTINGS, *arguments)
        status, output, complaint = await self._run(command, given, seconds, cut_at)
        if status not in accept:
            raise GitError(f"git failed: {complaint}")
        if len(output) == _MAX_OUTPUT_BYTES:
            raise WorkspaceError("git printed too much: over 128 MiB")
        return output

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

    async def do(self, work: Callable[[], _T]) -> _T:
        """Do file work of the bot's own in this folder, off the event loop."""
        return await asyncio.to_thread(work)

    async def commit(self, tree: str, *parents: str) -> str:
        """Make a commit that is on no branch, whether or not git knows who the user is."""
        lineage = (f"-p{parent}" for parent in parents)
        return await self.text(*_IDENTITY, "commit-tree", "-m", "Start", *lineage, tree)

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

    async def set_up(self, command: str) -> None:
        """Run the operator's shell command."""
        shell = ("sh", "-c", f"exec >&2; {command}")
        status, _, output = await self._run(shell, b"", CHECKOUT_SECONDS, 0)
        if status:
            raise WorkspaceError(f"the project's setup failed with status {status}", output)

    async def _run(
        self, command: Sequence[str], given: bytes, seconds: float, cut_at: int
    ) -> tuple[int, bytes, str]:
        # Files, not pipes: whatever a hook leaves running would hold a pipe open.
        with ExitStack() as stack:
            try:
                source, output, errors = (stack.enter_context(TemporaryFile()) for _ in range(3))
                source.write(given)
                source.seek(0)
                process = await asyncio.create_subprocess_exec(
                    *command,
                    cwd=self.folder,
                    env={"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **self.environment},
                    stdin=source,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                raise WorkspaceError(f"{command[0]} can't be run: {error}") from error
            try:
                async with asyncio.timeout(seconds):
                    status = await process.wait()
            except TimeoutError:
                raise WorkspaceError(f"{command[0]} timed out after {seconds:g} s") from None
            finally:
                kill_group(process.pid)
                await process.wait()
            output.seek(0)
            errors.seek(max(errors.seek(0, 2) - _LAST_WORDS_BYTES, 0))
            last_words = errors.read().decode(errors="replace").strip()
            return status, output.read(cut_at), last_words


async def compare_texts(old: str, new: str) -> str:
    """The hunks of a diff. Python's own `difflib` takes many seconds over a lock file."""
    sides = {"old": old.removesuffix("\n") + "\n", "new": new.removesuffix("\n") + "\n"}
    with suppress(WorkspaceError, OSError), TemporaryDirectory() as scratch:
        if old and new:
            for side, text in sides.items():
                await asyncio.to_thread(Path(scratch, side).write_text, text, "utf-8")
            git = Git(Path(scratch), {"PATH": os.environ.get("PATH", os.defpath)})
            diff = await git.text("diff", "--no-index", "--text", "old", "new", accept=(0, 1))
            hunks = diff[diff.find("\n@@") + 1 :]
            # The line numbers of a single hunk are mostly those of a snippet, not of the file.
            return hunks if "\n@@" in hunks else hunks.partition("\n")[2]
    # The same change, if not the shortest way to say it.
    marked = (
        sign + text.removesuffix("\n").replace("\n", f"\n{sign}")
        for sign, text in (("-", old), ("+", new))
        if text
    )
    return "\n".join(marked)
