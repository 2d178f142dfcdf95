"""`chat`'s outlet on standard output, as a pipe needs it: text that is only ever added to."""

import asyncio
import re
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from kirocord.chat.ports import Mark, Outlet, Reply
from kirocord.concurrency import completed
from kirocord.entities import Message, Place
from kirocord.masking import Secrets
from kirocord.transports import plain

TRANSPORT = "console"

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MARKUP = re.compile(
    r"```(?P<language>[\w+#-]*)\n(?P<block>.*?)\n```|`(?P<span>[^`\n]+)`|\*\*|\\(?P<escaped>\W)",
    re.DOTALL,
)


def printable(text: str) -> str:
    """The agent's text must not steer the terminal."""
    return _CONTROL.sub("", text)


class Screen(Outlet):
    """Prints replies, and of a growing one only what is new.

    Only `place` streams. A side conversation's replies are printed whole, under its title.
    """

    def __init__(self, console: Console, prefix: str, secrets: Secrets) -> None:
        self.prefix = prefix
        # A name of its own, so that two consoles never share a worktree.
        self.place = Place(TRANSPORT, TRANSPORT, uuid.uuid4().hex)
        self.side_titles: dict[Place, str] = {}
        self.is_asking = asyncio.Event()
        self._console = console
        self._secrets = secrets
        self._printed = Reply()
        self._speaker = self.place
        self._requests: set[str] = set()
        self._is_mid_line = False

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        if not (reply.is_interim or reply.is_empty):
            self._turn_to(place)
            is_streamed = reply.key and reply.key == self._printed.key
            if is_streamed:
                self._print_growth(reply)
            elif reply.answer.strip():
                self._end_answer()
                self._add_to_answer(printable(self._secrets.mask(reply.answer)))
            rest = Reply(files=reply.files) if is_streamed else replace(reply, answer="")
            style = "yellow" if reply.is_request else ""
            self._line(plain.as_text(rest), style)
        self._note_request(reply)
        return completed(None)

    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        if place == self.place:
            if key != self._printed.key:
                self._printed = Reply(key=key)
            self._print_growth(look())

    def mark(self, message: Message, mark: Mark) -> None:
        if mark is Mark.QUEUED:
            self._line("queued", "dim")

    async def open_thread(self, place: Place, title: str, on: Message | None = None) -> Place:
        side = place.within(uuid.uuid4().hex)
        self.side_titles[side] = title
        return side

    def _note_request(self, reply: Reply) -> None:
        if reply.is_request:
            self._requests.add(reply.key)
            self.is_asking.set()
        else:
            self._requests.discard(reply.key)
            if not self._requests:
                self.is_asking.clear()

    def _turn_to(self, place: Place) -> None:
        if place != self._speaker:
            self._speaker = place
            self._line("")
            title = printable(self._secrets.mask(self.side_titles.get(place, "")))
            self._console.print(Text(f"\n── {title}".rstrip(), "bold"), soft_wrap=True)

    def _print_growth(self, reply: Reply) -> None:
        printed = self._printed
        self._printed = reply
        if not reply.is_empty:
            self._turn_to(self.place)
        self._add_to_answer(printable(reply.answer[len(printed.answer) :]))
        for paragraph in reply.text.split("\n\n"):
            if paragraph not in printed.text:
                self._line(paragraph)
        for line in reply.small_print:
            if line not in printed.small_print:
                self._line(line, "dim")

    def _line(self, markdown: str, style: str = "") -> None:
        self._end_answer()
        if markdown:
            text = self._styled(printable(self._secrets.mask(markdown)))
            self._console.print(text, style=style, soft_wrap=True)

    def _styled(self, markdown: str) -> Text:
        """The little Markdown that the bot's own wording uses, with its line breaks kept."""
        text = Text()
        position = 0
        for found in _MARKUP.finditer(markdown):
            text.append(markdown[position : found.start()])
            if found["block"]:
                text.append(self._code(found["block"].replace("`\u200b", "`"), found["language"]))
            text.append(found["span"] or "", "cyan").append(found["escaped"] or "")
            position = found.end()
        return text.append(markdown[position:])

    # What a terminal does better

    def _add_to_answer(self, text: str) -> None:
        if text:
            self._console.out(text, end="", highlight=False)
            self._is_mid_line = not text.endswith("\n")

    def _end_answer(self) -> None:
        if self._is_mid_line:
            self._is_mid_line = False
            self._console.line()

    def _code(self, text: str, language: str) -> Text:
        return Text(text)
