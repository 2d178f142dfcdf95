"""The screen of a terminal, where answers are drawn as Markdown above the line being typed."""

import asyncio
from collections.abc import Callable

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.syntax import Syntax
from rich.text import Text

from kirocord.masking import Secrets
from kirocord.transports.console.screen import Screen, printable

# The terminal's own colours, which suit its background.
_THEME = "ansi_dark"
_DRAW_SECONDS = 0.05


class Terminal(Screen):
    """Draws each block of an answer once it is whole. Until then it is `unfinished`."""

    def __init__(
        self, console: Console, prefix: str, secrets: Secrets, on_change: Callable[[], None]
    ) -> None:
        super().__init__(console, prefix, secrets)
        self.unfinished = ""
        self._on_change = on_change
        self._parser = MarkdownIt().enable("table").disable("inline")
        self._drawing: asyncio.TimerHandle | None = None

    def _add_to_answer(self, text: str) -> None:
        self.unfinished += text
        if not self._drawing:
            self._drawing = asyncio.get_running_loop().call_later(_DRAW_SECONDS, self._draw_whole)

    def _end_answer(self) -> None:
        self._draw(self.unfinished)
        self.unfinished = ""
        self._on_change()

    def _code(self, text: str, language: str) -> Text:
        code = Syntax(text, language or "text", theme=_THEME).highlight(text)
        code.rstrip()
        return code

    def _draw_whole(self) -> None:
        self._drawing = None
        # The last line may yet turn out to go on with the block before it.
        lines = self.unfinished.split("\n")
        tokens = self._parser.parse("\n".join(lines[:-1]))
        starts = [each.map[0] for each in tokens if each.map and not each.level]
        if starts[1:]:
            self._draw("\n".join(lines[: starts[-1]]))
            self._console.line()
            self.unfinished = "\n".join(lines[starts[-1] :])
        self._on_change()

    def _draw(self, markdown: str) -> None:
        if markdown.strip():
            self._console.print(_as_in_chat(markdown))


def _as_in_chat(markdown: str) -> Markdown:
    """Keep line breaks and HTML, and show where a link leads."""
    drawing = Markdown("", _THEME, hyperlinks=False)
    parser = MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"])
    drawing.parsed = parser.parse(markdown)
    for token in drawing.parsed:
        for child in token.children or ():
            child.type = "hardbreak" if child.type == "softbreak" else child.type
            # An entity such as &#27; becomes a control character only now.
            child.content = printable(child.content)
    return drawing
