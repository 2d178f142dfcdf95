"""Removes a folder that an agent has worked in."""

import asyncio
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


async def remove_folder(folder: Path) -> None:
    """Remove a folder with all that it holds, as far as the system allows."""
    await asyncio.to_thread(_remove, folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        _make_writable(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _make_writable(folder: Path) -> None:
    """Some tools leave read-only folders, as Go does in its module cache."""
    with suppress(OSError):
        for _, _, _, handle in os.fwalk(folder):
            os.fchmod(handle, stat.S_IRWXU)
