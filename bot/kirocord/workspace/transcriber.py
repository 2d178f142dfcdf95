"""Turns speech into text, with the operator's own program."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.layout import Layout
from kirocord.workspace.programs import Ended, ProgramRunner

_SECONDS = 300
_MAX_TEXT_BYTES = 100 << 10


@dataclass(frozen=True)
class Transcriber:
    """Runs `[voice] transcribe`, one at a time, as each run may load a model."""

    _command: Sequence[str]
    _runner: ProgramRunner
    _layout: Layout
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_set_up(self) -> bool:
        return bool(self._command)

    async def text_of(self, audio: bytes) -> str:
        """What was said, or raise `WorkspaceError`."""
        try:
            async with self._lock:
                with self._layout.temporary_folder() as folder:
                    file = Path(folder, "voice.ogg")
                    await asyncio.to_thread(file.write_bytes, audio)
                    return await self._run(file)
        except OSError as error:
            raise WorkspaceError(f"the audio could not be saved: {error.strerror}") from error

    async def _run(self, file: Path) -> str:
        words = [each.replace("{file}", str(file)) for each in self._command]
        async with self._runner.started(words, is_shell=True, is_low_priority=True) as running:
            status = await running.status_within(_SECONDS)
            printed = os.pread(running.output.fileno(), _MAX_TEXT_BYTES, 0)
            errors = running.last_words()
        if status != 0:
            raise WorkspaceError(f"the transcriber {Ended(status, errors).failure}", errors)
        if not (text := printed.decode(errors="replace").strip()):
            raise WorkspaceError("the transcriber printed nothing", errors)
        return text
