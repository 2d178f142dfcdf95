"""Runs the command on a pseudo-terminal, and reads the screen as a person would."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress

import pyte

from standins.bot import COMMAND
from standins.waiting import until

ENTER, TAB, UP, LEFT, CTRL_C, CTRL_D = "\r", "\t", "\x1b[A", "\x1b[D", "\x03", "\x04"
_COLUMNS, _ROWS = 100, 200


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class Terminal:
    """Tall enough that nothing scrolls away."""

    def __init__(self, command, *arguments):
        self._ours, self._theirs = pty.openpty()
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, _COLUMNS, 0, 0))
        os.set_blocking(self._ours, False)
        self.screen, self.raw = pyte.Screen(_COLUMNS, _ROWS), b""
        self.screen.write_process_input = self.type
        self._stream = pyte.ByteStream(self.screen)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        env = command.env | {"TERM": "xterm"}
        self.process = subprocess.Popen(
            [COMMAND, *arguments], cwd=command.folder, env=env, **streams
        )
        self._text = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def text(self):
        before = len(self.raw)
        with suppress(BlockingIOError):
            while data := os.read(self._ours, 1 << 16):
                self.raw += data
                self._stream.feed(data)
        if len(self.raw) > before:
            rows = (self.screen.buffer[row] for row in sorted(self.screen.buffer))
            lines = ("".join(row[x].data for x in range(max(row, default=0) + 1)) for row in rows)
            self._text = "\n".join(map(str.rstrip, lines)).rstrip()
        return self._text

    def type(self, keys):
        os.write(self._ours, keys.encode())

    async def see(self, pattern):
        await until(lambda: re.search(pattern, self.text, re.DOTALL), lambda: self.text, 30)

    async def exit_status(self):
        await until(lambda: self.text and self.process.poll() is not None, lambda: self.text, 30)
        assert "Traceback" not in self.text
        return self.process.returncode
