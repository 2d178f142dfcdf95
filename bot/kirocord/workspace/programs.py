"""Runs one program to its end: with a time limit, in the sandbox, and leaving no process behind."""

import asyncio
import fcntl
import os
import shutil
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from subprocess import SubprocessError
from tempfile import TemporaryFile
from typing import IO

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.sandbox import Cell, Rights, Sandbox
from kirocord.workspace.spawning import Process, spawn
from kirocord_acp.transports import processes
from kirocord_acp.transports.base import close_whatever_comes

MAX_PRINTED_BYTES = 1 << 20

_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
_LOWEST_PRIORITY = 19
_MAX_FILE_BYTES = 16 << 20
_TRIMMING_SECONDS = 0.2
_LAST_WORDS_BYTES = 2000


@dataclass(frozen=True)
class Ended:
    """How a shell command ended, and the end of what it printed. With no status, it timed out."""

    status: int | None
    printed: str

    @property
    def failure(self) -> str:
        if self.status is None:
            return "timed out"
        return f"failed with status {self.status}"


@dataclass(frozen=True)
class Running:
    """A program that has been started, and the files that take its two outputs."""

    process: Process
    output: IO[bytes]
    errors: IO[bytes]
    mark: str

    async def status_within(self, seconds: float) -> int | None:
        """Wait for the exit status, but no longer than this."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self.process.wait()
        return None

    def last_words(self) -> str:
        """The end of what it has written to its standard error."""
        return _end_of(self.errors, _LAST_WORDS_BYTES).decode(errors="replace").strip()

    async def stop(self, *, may_have_daemons: bool) -> None:
        """End it, and all that it has started."""
        try:
            # Asked to stop, git removes its lock files. Killed, it would leave them.
            if not self.process.has_ended or may_have_daemons:
                await processes.stop(self._family(), self.mark)
        finally:
            processes.kill_group(self.process.pid)
            await self.process.wait()

    def _family(self) -> set[processes.ProcessId]:
        # Once it has ended, its pid may be another's.
        if not self.process.has_ended:
            return processes.identify(self.process.pid)
        return set()


@dataclass(frozen=True)
class ProgramRunner:
    """Runs programs in one folder, with one environment and one set of rights."""

    folder: Path
    environment: Mapping[str, str]
    sandbox: Sandbox | None = None
    rights: Rights = field(default_factory=Rights)

    async def shell(self, command: str, seconds: float, *, is_low_priority: bool = False) -> Ended:
        """Run one of the operator's shell commands."""
        words = ("sh", "-c", f"exec >&2; {command}")
        async with self.started(words, is_shell=True, is_low_priority=is_low_priority) as running:
            tail = _Tail(running.errors)
            trimming = asyncio.create_task(tail.keep_trimming())
            try:
                status = await running.status_within(seconds)
            finally:
                trimming.cancel()
            return Ended(status, tail.text())

    @asynccontextmanager
    async def started(
        self,
        command: Sequence[str],
        given: bytes | IO[bytes] = b"",
        into: IO[bytes] | None = None,
        *,
        is_shell: bool = False,
        is_low_priority: bool = False,
    ) -> AsyncIterator[Running]:
        """Start a program, and stop it at the end."""
        mark = f"{self.environment.get(processes.MARK, '')}/{uuid.uuid4().hex}"
        async with AsyncExitStack() as stack:
            try:
                cell = await self._cell(stack)
                # Files, not pipes: whatever a hook leaves running would hold a pipe open.
                source, output, errors = (stack.enter_context(_stream(cell)) for _ in range(3))
                if isinstance(given, bytes):
                    source.write(given)
                else:
                    source = given
                source.seek(0)
                environment = {**_QUIET, **self.environment, **cell.variables, processes.MARK: mark}
                words = [self._locate(command[0]), *command[1:]]
                streams = source, into or output, errors
                process = await spawn(words, self.folder, environment, streams, cell.enter)
            except (OSError, SubprocessError) as error:
                raise WorkspaceError(f"{command[0]} can't be run: {error}") from error
            running = Running(process, output, errors, mark)
            try:
                if is_low_priority:
                    _lower_priority(process.pid)
                process.open_gate()
                yield running
            finally:
                await close_whatever_comes(partial(running.stop, may_have_daemons=is_shell))

    def _locate(self, program: str) -> str:
        written = self.folder / program if os.sep in program else program
        if found := shutil.which(written, path=self.environment.get("PATH", os.defpath)):
            return str(found)
        raise FileNotFoundError("there is no such program")

    async def _cell(self, stack: AsyncExitStack) -> Cell:
        if not self.sandbox:
            return Cell()
        return await stack.enter_async_context(self.sandbox.cell(self.rights))


def _end_of(file: IO[bytes], length: int) -> bytes:
    """The last bytes of a file that a program writes."""
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), length, max(size - length, 0))


class _Tail:
    """Keeps the end of a program's output, so that one which never stops can't fill the disk."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._earlier = b""

    def text(self) -> str:
        printed = self._earlier + _end_of(self._file, MAX_PRINTED_BYTES)
        return printed[-MAX_PRINTED_BYTES:].decode(errors="replace").strip()

    async def keep_trimming(self) -> None:
        while True:
            await asyncio.sleep(_TRIMMING_SECONDS)
            if os.fstat(self._file.fileno()).st_size > _MAX_FILE_BYTES:
                self._earlier = _end_of(self._file, MAX_PRINTED_BYTES)
                self._file.truncate(0)


def _stream(cell: Cell) -> IO[bytes]:
    """A file for a standard stream, where a script may open it again as `/dev/stderr`."""
    file = TemporaryFile(dir=cell.variables.get("TMPDIR"))  # noqa: SIM115 - the caller closes it
    # Or a program would write on at its old place, after the file has been emptied.
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


def _lower_priority(pid: int) -> None:
    os.setpriority(os.PRIO_PROCESS, pid, _LOWEST_PRIORITY)
    # Linux may weigh each session as a whole, whatever the priority of its processes.
    with suppress(OSError):
        Path(f"/proc/{pid}/autogroup").write_text(str(_LOWEST_PRIORITY))
