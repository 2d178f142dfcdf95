"""A lock between processes, which the system gives up when its holder dies."""

import fcntl
import os
from pathlib import Path
from typing import IO


def try_lock(file: Path) -> IO[bytes] | None:
    """Lock a file, or return None if somebody holds it. Closing what is returned unlocks it."""
    opened = os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "rb")
    try:
        fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        opened.close()
        if isinstance(error, BlockingIOError):
            return None
        raise
    return opened
