"""What people see of a turn: stretches of the agent's output, and the notices between them."""

import asyncio
import mimetypes
from collections.abc import Awaitable
from dataclasses import dataclass, field

from kirocord.chat.ports import Button, File, Outlet, Reply
from kirocord.chat.turns.turn import Turn
from kirocord.chat.wording import turns as words
from kirocord.chat.wording.actions import Action
from kirocord.entities import Place
from kirocord_acp.events import Image, ToolCall


@dataclass
class _Stretch:
    key: str
    pieces: list[str] = field(default_factory=list)
    tools: dict[str, ToolCall] = field(default_factory=dict)
    images: list[File] = field(default_factory=list)

    @property
    def text(self) -> str:
        self.pieces[:] = ["".join(self.pieces)]
        return self.pieces[0]


class Transcript:
    """Streams the stretch in hand. A notice ends it, so that what follows appears below."""

    def __init__(self, outlet: Outlet, place: Place, turn: Turn) -> None:
        self._outlet, self._place, self._turn = outlet, place, turn
        self._about = turn.messages[-1] if turn.messages else None
        self._deliveries: list[Awaitable[None]] = []
        self._stretch: _Stretch | None = None
        self._earlier: list[_Stretch] = []
        self._follows_tool = False

    @property
    def answer(self) -> str:
        return "\n\n".join(filter(None, (each.text.strip() for each in self._earlier)))

    def open(self) -> _Stretch:
        """Show that the agent is at work."""
        if not self._stretch:
            self._stretch = _Stretch(f"{self._turn.id}/{len(self._deliveries)}")
        stretch = self._stretch
        self._outlet.stream(self._place, stretch.key, lambda: self._live(stretch), self._about)
        return stretch

    def write(self, text: str) -> None:
        """Add to the answer."""
        pieces = self._stretch.pieces if self._stretch else []
        # Agents start a new thought after a tool without any white space.
        if self._follows_tool and pieces and pieces[-1][-1:].strip() and text[0].strip():
            text = f"\n\n{text}"
        self._follows_tool = False
        self._current().pieces.append(text)
        self.open()

    def show_tool(self, tool: ToolCall) -> None:
        """List a tool, or bring its line up to date."""
        self._follows_tool |= tool.id not in self._turn.tally.tools
        self._current().tools[tool.id] = tool
        self.open()

    def attach(self, image: Image) -> None:
        """Add an image, which is posted when the stretch ends."""
        name = f"image{mimetypes.guess_extension(image.media_type) or '.png'}"
        self._current().images.append(File(name, image.data))

    def say(self, reply: Reply) -> None:
        """Add a notice."""
        if self._turn.tally.session and not reply.is_update:
            self.finish("")
        self._deliveries.append(self._outlet.say(self._place, reply, self._about))

    def finish(self, closing: str) -> None:
        """End the stretch in hand."""
        if self._stretch or closing:
            stretch, self._stretch = self._current(), None
            self._earlier.append(stretch)
            lines = (*words.tool_summary(stretch.tools), *filter(None, [closing]))
            reply = Reply("", stretch.text, lines, tuple(stretch.images), key=stretch.key)
            self._deliveries.append(self._outlet.say(self._place, reply, self._about))

    async def delivered(self) -> None:
        """Wait until people have all that was said."""
        await asyncio.gather(*self._deliveries)

    def _current(self) -> _Stretch:
        return self._stretch or self.open()

    def _live(self, stretch: _Stretch) -> Reply:
        stop = Button("Stop", Action.STOP.on(self._turn.id))
        buttons = (stop,) if self._turn.tally.session else ()
        lines = tuple(words.tool_summary(stretch.tools))
        return Reply("", stretch.text, lines, buttons=buttons, key=stretch.key)
