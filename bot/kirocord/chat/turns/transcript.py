"""What people see of a turn: stretches of the agent's output, and the notices between them."""

import asyncio
import re
from collections.abc import Awaitable
from dataclasses import dataclass, field, replace
from itertools import count

from kirocord.chat import actions
from kirocord.chat.approvals.wording import Audience
from kirocord.chat.outbox import OutboxItem
from kirocord.chat.ports import Button, File, Outlet, Reply
from kirocord.chat.turns import endings, progress
from kirocord.chat.turns.turn import Phase, Turn
from kirocord.entities import Place, humans_in
from kirocord.markup import plain
from kirocord_acp.events import Checklist, ToolCall

_MAX_WARNINGS = 5


@dataclass
class _Stretch:
    """The agent's output between two notices, which is shown as one reply."""

    key: str
    pieces: list[str] = field(default_factory=list)
    tools: dict[str, ToolCall] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    # Something has been posted below it, so what comes next belongs in a new one.
    is_buried: bool = False

    @property
    def text(self) -> str:
        self.pieces[:] = ["".join(self.pieces)]
        return self.pieces[0]

    def reply(self, checklist: str = "", *, is_over: bool) -> Reply:
        """How it looks now."""
        tools = list(self.tools.values())
        text = "\n\n".join(filter(None, [checklist, *progress.failures(tools)]))
        lines = (*progress.tool_lines(tools, is_over=is_over), *self.warnings)
        files = tuple(self.files) if is_over else ()
        return Reply(text, self.text, lines, files, key=self.key)


class Transcript:
    """Shows a turn. It streams the latest stretch, with the checklist and the Stop button.

    Every key starts with the turn's id, by which a later run finds what was posted.
    """

    def __init__(self, outlet: Outlet, place: Place, turn: Turn) -> None:
        self.place = place
        self._outlet = outlet
        self._turn = turn
        self._about = turn.messages[-1] if turn.messages else None
        self._numbers = count()
        self._posted: dict[str, tuple[Reply, asyncio.Future[None]]] = {}
        self._stretches: list[_Stretch] = []
        self._is_open = False
        self._checklist = ""
        self._overlap = ""
        self._needs_paragraph = False
        self._warned: set[str] = set()
        # Tools that have no line, each with whether a failure would give it one.
        self._unlisted: dict[str, bool] = {}

    @property
    def answer(self) -> str:
        return "\n\n".join(filter(None, (each.text.strip() for each in self._stretches)))

    @property
    def audience(self) -> Audience:
        return Audience(humans_in(self._turn.authors), self._outlet.prefix_without_buttons)

    def new_key(self) -> str:
        """A key for one more of this turn's replies."""
        return f"{self._turn.id}/{next(self._numbers)}"

    def open(self) -> None:
        """Show that the agent is at work."""
        self._refresh(self._latest())

    def write(self, text: str, *, starts_message: bool = False) -> None:
        """Add to the answer."""
        stretch = self._latest()
        ending = "".join(each[-2:] for each in stretch.pieces[-2:])[-2:]
        # Agents start a new thought after a tool without any white space.
        is_run_on = self._needs_paragraph and ending[-1:].strip() and text[0].strip()
        if ending and (starts_message or is_run_on):
            text = "\n" * (2 - len(ending) + len(ending.rstrip("\n"))) + text
        self._needs_paragraph = False
        stretch.pieces.append(text)
        self._refresh(stretch)

    def show_tool(self, tool: ToolCall) -> None:
        """List a tool, or bring its line up to date."""
        if tool.id in self._unlisted and not (self._unlisted[tool.id] and tool.status == "failed"):
            return
        is_listed = self._is_open and tool.id in self._stretches[-1].tools
        stretch = self._stretches[-1] if is_listed else self._latest()
        if not is_listed:
            self._needs_paragraph = True
        stretch.tools[tool.id] = tool
        self._refresh(stretch)

    def drop_tool(self, tool_id: str) -> None:
        """Give a tool no line, as something else shows it."""
        self._unlisted[tool_id] = False
        if self._is_open and tool_id in self._stretches[-1].tools:
            del self._stretches[-1].tools[tool_id]
            self._refresh(self._stretches[-1])

    def show_if_it_fails(self, tool_id: str) -> None:
        """Give a dropped tool its line again, should it fail."""
        self._unlisted[tool_id] = True

    def show_checklist(self, checklist: Checklist) -> None:
        """Replace the to-do list."""
        self._checklist = progress.checklist(checklist)
        stretch = self._stretches[-1] if self._is_open else self._latest()
        self._refresh(stretch)

    def show_overlap(self, warning: str) -> None:
        """Replace the line that says whose turns share this one's folder."""
        self._overlap = warning
        if self._is_open and self._turn.is_running:
            self._refresh(self._stretches[-1])

    def warn(self, text: str) -> None:
        """Show a warning, unless the turn has had one that differs only in its figures."""
        kind = re.sub(r"\d+", "", text[:200])
        if kind not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(kind)
            stretch = self._latest()
            stretch.warnings.append(f"⚠️ {plain(text, 240)}")
            self._refresh(stretch)

    def attach(self, *files: File) -> None:
        """Add files, which are posted when the stretch ends."""
        self._latest().files += files

    def say(self, reply: Reply) -> None:
        """Add a notice or a request, or update one."""
        if self._is_open and self._turn.tally.session and not reply.is_update:
            self._stretches[-1].is_buried = True
            # With no Stop button to keep on show, what leads up to the notice can go out first.
            if not self._outlet.has_buttons:
                self._close()
        self._post(reply)

    def close(self) -> None:
        """Take no more. The last stretch is left for `ending`."""
        self._latest()

    def ending(self, *, is_kept: bool) -> list[OutboxItem]:
        """What ends the turn, as far as that is known. It is stored before it is sent."""
        last = self._with_overlap(self._stretches[-1].reply(self._checklist, is_over=True))
        return endings.ended(last, self._turn, self._outlet.prefix, is_kept=is_kept)

    def undelivered(self) -> list[OutboxItem]:
        """What was sent during the turn, and has not arrived yet."""
        pending = (reply for reply, delivery in self._posted.values() if not delivery.done())
        return [OutboxItem(each, self._about) for each in pending]

    def delivered(self) -> Awaitable[object]:
        """What to await until people have all that was sent during the turn."""
        return asyncio.gather(*(delivery for _, delivery in self._posted.values()))

    def _latest(self) -> _Stretch:
        if self._is_open and self._stretches[-1].is_buried:
            self._close()
        if not self._is_open:
            self._is_open = True
            stretch = _Stretch(self.new_key())
            self._stretches.append(stretch)
            running = (each for each in self._turn.tally.tools.values() if not each.has_ended)
            stretch.tools = {each.id: each for each in running if each.id not in self._unlisted}
        return self._stretches[-1]

    def _close(self) -> None:
        """End a stretch in the middle of the turn. Tools that still run go on in the next."""
        stretch = self._stretches[-1]
        self._is_open = False
        stretch.tools = {key: each for key, each in stretch.tools.items() if each.has_ended}
        self._post(stretch.reply(is_over=True))

    def _refresh(self, stretch: _Stretch) -> None:
        def look() -> Reply:
            stop = Button("Stop", actions.STOP.on(self._turn.id))
            # Only once the turn is stored, as no later run would take the button off otherwise.
            is_stored = self._turn.tally.session and self._turn.phase is not Phase.SETTING_UP
            buttons = (stop,) if is_stored else ()
            reply = self._with_overlap(stretch.reply(self._checklist, is_over=False))
            return replace(reply, buttons=buttons)

        self._outlet.stream(self.place, stretch.key, look, self._about)

    def _with_overlap(self, reply: Reply) -> Reply:
        if not self._overlap:
            return reply
        return replace(reply, small_print=(*reply.small_print, self._overlap))

    def _post(self, reply: Reply) -> None:
        reply = replace(reply, key=reply.key or self.new_key())
        delivery = asyncio.ensure_future(self._outlet.say(self.place, reply, self._about))
        self._posted[reply.key] = reply, delivery
