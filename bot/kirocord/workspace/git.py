"""The one module that runs git, and a project's `setup`: with a time limit, and in the sandbox."""

import asyncio
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import SubprocessError
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, TypeVar

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.sandbox import Cell, Sandbox, git_folders
from kirocord_acp.transports import processes

SECONDS = 30
CHECKOUT_SECONDS = 600

_MAX_OUTPUT_BYTES = 128 << 20
_LAST_WORDS_BYTES = 2000
# Each of these would leave a process behind.
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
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
class Bounds:
    """What may be written in the sandbox, besides the project's git folder."""

    sandbox: Sandbox
    project: Path
    # The conversation's own folder. A hook may be a neighbour's, so this is not for programs.
    ground: Path
    writable: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Git:
    """Runs programs in one folder, with a clean environment: the agent can write git's hooks."""

    folder: Path
    environment: Mapping[str, str]
    bounds: Bounds | None = None

    def writing(self, *paths: Path, ground: Path | None = None) -> "Git":
        """The same, with leave to write these too."""
        if not (old := self.bounds):
            return self
        new = replace(old, ground=ground or old.ground, writable=(*old.writable, *paths))
        return replace(self, bounds=new)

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
        if bounds := self.bounds:
            return await bounds.sandbox.do(work, (bounds.ground, *bounds.writable))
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
        status, _, output = await self._run(shell, b"", CHECKOUT_SECONDS, 0, may_daemonise=True)
        if status:
            raise WorkspaceError(f"the project's setup failed with status {status}", output)

    async def _run(
        self,
        command: Sequence[str],
        given: bytes,
        seconds: float,
        cut_at: int,
        *,
        may_daemonise: bool = False,
    ) -> tuple[int, bytes, str]:
        mark = f"{self.environment.get(processes.MARK, '')}/{uuid.uuid4().hex}"
        async with AsyncExitStack() as stack:
            try:
                cell = await self._cell(stack)
                # Files, not pipes: whatever a hook leaves running would hold a pipe open.
                source, output, errors = (stack.enter_context(_stream(cell)) for _ in range(3))
                source.write(given)
                source.seek(0)
                process = await asyncio.create_subprocess_exec(
                    *command,
                    cwd=self.folder,
                    env={**_QUIET, **self.environment, **cell.variables, processes.MARK: mark},
                    stdin=source,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                    preexec_fn=cell.enter,
                )
            except (OSError, SubprocessError) as error:
                raise WorkspaceError(f"{command[0]} can't be run: {error}") from error
            try:
                async with asyncio.timeout(seconds):
                    status = await process.wait()
            except TimeoutError:
                raise WorkspaceError(f"{command[0]} timed out after {seconds:g} s") from None
            finally:
                await _stop(process, mark, may_daemonise=may_daemonise)
            output.seek(0)
            errors.seek(max(errors.seek(0, 2) - _LAST_WORDS_BYTES, 0))
            last_words = errors.read().decode(errors="replace").strip()
            return status, output.read(cut_at), last_words

    async def _cell(self, stack: AsyncExitStack) -> Cell:
        if not (bounds := self.bounds):
            return Cell()
        writable = *git_folders(top_of(bounds.project)), *bounds.writable
        return await stack.enter_async_context(bounds.sandbox.cell(writable))


def _stream(cell: Cell) -> IO[bytes]:
    """A file for a standard stream, where a script may open it again as `/dev/stderr`."""
    return TemporaryFile("a+b", dir=cell.variables.get("TMPDIR"))


async def _stop(process: asyncio.subprocess.Process, mark: str, *, may_daemonise: bool) -> None:
    try:
        # Asked to stop, git removes its lock files. Killed, it would leave them.
        if process.returncode is None or may_daemonise:
            await processes.stop((), mark)
    finally:
        processes.kill_group(process.pid)
        await process.wait()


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
