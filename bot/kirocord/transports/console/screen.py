"""`chat`'s outlet, in a terminal or a pipe."""

import asyncio
import re
from collections.abc import Awaitable

from rich.console import Console
from rich.status import Status
from rich.text import Text

from kirocord.chat.outlet import Approval, Reply
from kirocord.chat.wording import commands as words
from kirocord.chat.wording.turns import tool_line
from kirocord.entities import Message, Place
from kirocord.masking import Secrets
from kirocord_acp.events import Image, ToolCall

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MARKUP = re.compile(r"```\w*\n(.*?)\n```|`([^`\n]+)`|\*\*|\\(\W)", re.DOTALL)


def printable(text: str) -> str:
    """The agent's text must not steer the terminal."""
    return _CONTROL.sub("", text)


class Screen:
    """It is its own answer: a terminal shows one at a time."""

    def __init__(self, console: Console, prefix: str, secrets: Secrets) -> None:
        self.prefix = prefix
        self.is_asking = asyncio.Event()
        self._console, self._secrets = console, secrets
        self._progress: Status | None = None
        self._tool_lines: dict[str, str] = {}
        self._is_mid_line = False

    def acknowledge(self, message: Message, *, is_queued: bool) -> None:
        if is_queued:
            self._line("queued", "dim")

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        self._line(reply.text)
        return _done()

    def open_answer(self, place: Place, turn_id: str, about: Message | None) -> "Screen":
        self.show_progress("starting the agent")
        return self

    def ask(self, approval: Approval, about: Message | None) -> None:
        self._line(words.typed_approval(approval.request.tool, self.prefix), "yellow")
        self.is_asking.set()
        approval.verdict.add_done_callback(lambda _: self.is_asking.clear())

    def start(self) -> None:
        self.show_progress("working")

    def write(self, text: str) -> None:
        if text := printable(text):
            self.hide_progress()
            self._console.out(text, end="", highlight=False)
            self._is_mid_line = not text.endswith("\n")

    def show_tool(self, tool: ToolCall) -> None:
        if self._tool_lines.get(tool.id) != (line := tool_line(tool)):
            self._tool_lines[tool.id] = line
            self._line(line, "dim")

    def attach(self, image: Image) -> None:
        self._line(f"(an image of {len(image.data)} bytes, which a terminal can't show)", "dim")

    def finish(self, closing: str) -> Awaitable[None]:
        self._tool_lines.clear()
        self._line(closing, "dim")
        return _done()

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
