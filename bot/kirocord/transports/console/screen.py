"""`chat`'s outlet, in a terminal or a pipe."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from rich.console import Console
from rich.status import Status
from rich.text import Text

from kirocord.chat.ports import Mark, Outlet, Reply
from kirocord.entities import Message, Place
from kirocord.masking import Secrets
from kirocord.transports import plain

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MARKUP = re.compile(r"```\w*\n(.*?)\n```|`([^`\n]+)`|\*\*|\\(\W)", re.DOTALL)


def printable(text: str) -> str:
    """The agent's text must not steer the terminal."""
    return _CONTROL.sub("", text)


class Screen(Outlet):
    """Prints replies, and of a growing one only what is new."""

    def __init__(self, console: Console, prefix: str, secrets: Secrets) -> None:
        self.prefix = prefix
        self.is_asking = asyncio.Event()
        self._console, self._secrets = console, secrets
        self._progress: Status | None = None
        self._printed = Reply()
        self._is_mid_line = False

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        if reply.key and reply.key == self._printed.key:
            self._print_growth(reply)
            reply = Reply(files=reply.files)
        self._line(plain.as_text(reply), "yellow" if reply.is_request else "")
        if reply.is_request:
            self.is_asking.set()
        elif reply.is_update:
            self.is_asking.clear()
        return _done()

    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        if key != self._printed.key:
            self._printed = Reply(key=key)
        if (reply := look()).is_empty:
            self.show_progress("working" if reply.buttons else "starting the agent")
        self._print_growth(reply)

    def mark(self, message: Message, mark: Mark) -> None:
        if mark is Mark.QUEUED:
            self._line("queued", "dim")

    def _print_growth(self, reply: Reply) -> None:
        if text := printable(reply.answer[len(self._printed.answer) :]):
            self.hide_progress()
            self._console.out(text, end="", highlight=False)
            self._is_mid_line = not text.endswith("\n")
        for paragraph in reply.text.split("\n\n"):
            if paragraph not in self._printed.text:
                self._line(paragraph)
        for line in reply.small_print:
            if line not in self._printed.small_print:
                self._line(line, "dim")
        self._printed = reply

    def show_prompt(self) -> None:
        if self._console.is_terminal:
            self.hide_progress()
            self._console.print("› ", style="bold green", end="")

    def show_progress(self, text: str) -> None:
        self.hide_progress()
        if self._console.is_terminal:
            self._progress = self._console.status(f"{text}…")
            self._progress.start()

    def hide_progress(self) -> None:
        if self._progress:
            self._progress.stop()
            self._progress = None

    def _line(self, markdown: str, style: str = "") -> None:
        self.hide_progress()
        if self._is_mid_line:
            self._is_mid_line = False
            self._console.line()
        if markdown:
            text = _styled(printable(self._secrets.mask(markdown)))
            self._console.print(text, style=style, soft_wrap=True)


def _styled(markdown: str) -> Text:
    """The little Markdown that the bot's own wording uses, with its line breaks kept."""
    text, position = Text(), 0
    for found in _MARKUP.finditer(markdown):
        text.append(markdown[position : found.start()])
        text.append(found[1] or found[2] or found[3] or "", style="" if found[3] else "cyan")
        position = found.end()
    return text.append(markdown[position:])


def _done() -> Awaitable[None]:
    return asyncio.ensure_future(asyncio.sleep(0))
