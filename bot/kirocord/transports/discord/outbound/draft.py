"""What an answer should look like by now, as a list of messages."""

from itertools import islice

from kirocord.chat.wording.turns import tool_summary
from kirocord.transports import pages
from kirocord.transports.discord.outbound import tables
from kirocord_acp.events import ToolCall

MAX_MESSAGES = 10
MESSAGE_LIMIT = 2000

_PAGE_LIMIT = 1900


class Draft:
    """Past `MAX_MESSAGES`, the pages stay as they are and the whole text becomes a file."""

    def __init__(self) -> None:
        self.is_too_long = False
        self._pieces: list[str] = []
        self._tools: dict[str, ToolCall] = {}
        self._pages: list[str] = []

    @property
    def text(self) -> str:
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def write(self, text: str) -> None:
        self._pieces.append(text)

    def show_tool(self, tool: ToolCall) -> None:
        self._tools[tool.id] = tool

    def messages(self, closing: str | None) -> list[str]:
        """With no closing, the agent is still at work."""
        if not self.is_too_long:
            self._paginate()
        small = tool_summary(self._tools)
        if self.is_too_long:
            small.append(f"The whole answer {'follows' if closing is None else 'is'} in a file.")
        if closing is None and not (self._pages or small):
            small.append("working…")
        tail = "\n".join(f"-# {line}" for line in [*small, closing] if line)
        last = f"{self._pages[-1]}\n{tail}".rstrip() if self._pages else tail
        if pages.length(last) > MESSAGE_LIMIT:
            return [*self._pages, tail]
        return [*self._pages[:-1], last] if last else []

    def _paginate(self) -> None:
        head = self.text[: (MAX_MESSAGES + 1) * _PAGE_LIMIT]
        found = list(islice(pages.split(tables.readable(head), _PAGE_LIMIT), MAX_MESSAGES))
        # One message is kept free, for a closing line that doesn't fit on the last page.
        self.is_too_long = len(found) == MAX_MESSAGES or len(head) < len(self.text)
        self._pages = found[: max(len(self._pages), 1)] if self.is_too_long else found
