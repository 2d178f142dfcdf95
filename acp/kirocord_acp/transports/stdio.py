"""An agent as a local process, with everything that it starts."""

import asyncio
import json
import uuid
from asyncio.subprocess import SubprocessStreamProtocol
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import SubprocessError

from kirocord_acp import errors, failures, wire
from kirocord_acp.backoff import Backoff
from kirocord_acp.transports import processes
from kirocord_acp.transports.processes import ProcessId

# All that one read brings is handled at once, so a flood must come in small portions.
_PIPE_BYTES = 8192
_STDERR = 2
_STDERR_TAIL_BYTES = 4096
_STDERR_TAIL_LINES = 3
_STDERR_LAG_SECONDS = 0.05
_EXIT_SECONDS = 1
_DRAIN_SECONDS = 0.25
_LONGEST_LOOK_SECONDS = 60

Recorder = Callable[[str, Collection[ProcessId]], None]


@dataclass(frozen=True)
class Program:
    """Launches local agents.

    `instance_id` names the bot or host that must clear up after a crash. `record` is told of each
    agent's processes.
    """

    command: Sequence[str]
    environment: Mapping[str, str]
    instance_id: str
    record: Recorder = lambda _mark, _family: None

    async def launch(
        self, folder: Path, confine: Callable[[], None] | None = None
    ) -> "StdioTransport":
        """Start one. `confine` is called in the new process, before the agent takes it over."""
        mark = f"{self.instance_id}/{uuid.uuid4().hex}"
        try:
            process, pipes = await asyncio.get_running_loop().subprocess_exec(
                _Pipes,
                *self.command,
                cwd=folder,
                env={**self.environment, processes.MARK: mark},
                start_new_session=True,
                preexec_fn=confine,
                pipesize=_PIPE_BYTES,
            )
        except (OSError, SubprocessError) as error:
            raise errors.AgentError(f"the agent could not be started: {error}") from error
        return StdioTransport(process, pipes, mark, self.record)


class _Pipes(SubprocessStreamProtocol):
    """A process's pipes, which report its exit even while a grandchild holds them open."""

    def __init__(self) -> None:
        super().__init__(wire.MAX_MESSAGE_BYTES, asyncio.get_running_loop())
        self.ending = asyncio.Event()
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self.stderr_tail = b""

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd == _STDERR and isinstance(data, bytes):
            self.stderr_tail = (self.stderr_tail + data)[-_STDERR_TAIL_BYTES:]
        else:
            super().pipe_data_received(fd, data)

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()
        self.ending.set()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.drained.set()


class StdioTransport:
    """Newline-delimited JSON over the agent's standard streams."""

    host = ""

    def __init__(
        self, process: asyncio.SubprocessTransport, pipes: _Pipes, mark: str, record: Recorder
    ) -> None:
        assert pipes.stdin
        assert pipes.stdout
        self.ending = pipes.ending
        self._process = process
        self._pipes = pipes
        self._mark = mark
        self._record = record
        self._stdin = pipes.stdin
        self._stdout = pipes.stdout
        self._overflowed = False
        self._family = processes.identify(process.get_pid())
        record(mark, self._family)
        self.closed = asyncio.create_task(self._keep())

    async def send(self, message: wire.Json) -> None:
        if self.ending.is_set():
            raise ConnectionError
        if message.get("method") == "session/prompt":
            self._pipes.stderr_tail = b""
        self._stdin.write(json.dumps(message).encode() + b"\n")
        await self._stdin.drain()

    async def receive(self) -> wire.Json | None:
        try:
            while line := await self._stdout.readline():
                if message := wire.message_in(line):
                    return await self._with_a_cause(message)
        except ValueError:
            self._overflowed = True
        self.ending.set()
        return None

    async def close(self) -> None:
        self.ending.set()
        await asyncio.shield(self.closed)

    def cause_of_end(self) -> errors.AgentError:
        if self._overflowed:
            return errors.TooLargeError("a line from the agent is too large: over 32 MiB")
        lines = self._pipes.stderr_tail.decode(errors="replace").strip().splitlines()
        last_words = " ".join(lines[-_STDERR_TAIL_LINES:])
        if failures.kind_of(last_words) is errors.SignedOutError:
            return errors.SignedOutError(last_words)
        status = self._process.get_returncode() or 0
        how = f"on signal {-status}" if status < 0 else f"with status {status}"
        if last_words:
            how += f": {last_words}"
        return errors.ExitedError(f"the agent exited {how}")

    async def _with_a_cause(self, message: wire.Json) -> wire.Json:
        """Add what the agent has printed to an error that says nothing. A host passes that on."""
        if wire.lacks_a_cause(message.get("error")):
            await asyncio.sleep(_STDERR_LAG_SECONDS)
            message["error"]["data"] = {"stderr": self._pipes.stderr_tail.decode(errors="replace")}
        return message

    async def _keep(self) -> None:
        pauses = Backoff(first_seconds=1, longest_seconds=_LONGEST_LOOK_SECONDS)
        while not await _happens(self.ending, pauses.next_pause()):
            await self._look_for_descendants()
        await self._look_for_descendants()
        # The end of its input lets a healthy agent save its session.
        self._stdin.close()
        await _happens(self._pipes.exited, _EXIT_SECONDS)
        await processes.stop(self._family, self._mark)
        processes.kill_group(self._process.get_pid())
        await _happens(self._pipes.drained, _DRAIN_SECONDS)
        self._process.close()
        self._record(self._mark, ())

    async def _look_for_descendants(self) -> None:
        family = await asyncio.to_thread(processes.with_descendants, self._family)
        if not family <= self._family:
            self._record(self._mark, family)
        self._family = family


async def _happens(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
