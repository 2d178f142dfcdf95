"""What a conversation asks of its working folder, and the simplest way to give it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


class WorkspaceError(Exception):
    """The folder can't be used. The text names the cause and the remedy."""


class Workspace(Protocol):
    """Conversations are named by their keys."""

    @property
    def root(self) -> Path: ...

    def folder(self, key: str) -> Path: ...

    def branch(self, key: str) -> str:
        """Empty if it has none of its own."""

    async def prepare(self, key: str) -> bool:
        """Make sure that the folder is there. Return whether it had to be restored."""

    async def remove(self, key: str) -> None: ...


@dataclass(frozen=True)
class SharedFolder:
    """All conversations edit one folder."""

    root: Path

    def folder(self, key: str) -> Path:
        return self.root

    def branch(self, key: str) -> str:
        return ""

    async def prepare(self, key: str) -> bool:
        return False

    async def remove(self, key: str) -> None:
        return
