"""`chat`'s outlet, in Buzz's terms."""

import asyncio
import uuid
from collections.abc import Awaitable, Sequence

from kirocord.chat.outlet import Approval, Reply
from kirocord.chat.wording import commands as words
from kirocord.chat.wording.turns import tool_summary
from kirocord.concurrency import Lanes, Tasks
from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord.transports import pages
from kirocord.transports.buzz.events import Kind, reply_tags
from kirocord.transports.buzz.relay import Relay
from kirocord_acp.events import Image, ToolCall

# At three bytes a character, a page stays well within the 64 KiB that relays commonly take.
_PAGE_LIMIT = 15_000
_TYPING_SECONDS = 3


class BuzzOutlet:
    """A message's origin is its thread's root, and empty at the top level."""

    prefix = "!"

    def __init__(self, relay: Relay, owner: Person, secrets: Secrets, tasks: Tasks) -> None:
        self._relay, self._owner, self._secrets, self._tasks = relay, owner, secrets, tasks
        self._lanes = Lanes(tasks)

    def acknowledge(self, message: Message, *, is_queued: bool) -> None:
        """Typing shows that the agent is at work."""

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        tags = [*_tags(place, about), *(["p", each.id] for each in reply.ping)]

        async def job() -> None:
            for page in pages.split(self._secrets.mask(reply.text), _PAGE_LIMIT):
                # Or the same reply twice in a second would be one event.
                unique = ["nonce", uuid.uuid4().hex[:16], "0"]
                await self._relay.publish(Kind.MESSAGE, page, [*tags, unique])

        return asyncio.shield(self._lanes.run(place.channel, job))

    def open_answer(self, place: Place, turn_id: str, about: Message | None) -> "WholeAnswer":
        typing = self._tasks.spawn(self._type(_tags(place, about)))
        return WholeAnswer(self, place, about, typing)

    def ask(self, approval: Approval, about: Message | None) -> None:
        def tell_if_expired(_verdict: object) -> None:
            if not (verdict := approval.verdict.result()).by:
                self.say(approval.place, Reply(words.verdict(verdict)), about)

        question = words.typed_approval(approval.request.tool, self.prefix)
        self.say(approval.place, Reply(question, ping=[self._owner]), about)
        approval.verdict.add_done_callback(tell_if_expired)

    async def _type(self, tags: Sequence[list[str]]) -> None:
        while True:
            await self._relay.publish(Kind.TYPING, "", tags, is_fleeting=True)
            await asyncio.sleep(_TYPING_SECONDS)


class WholeAnswer:
    """Clients don't show edits, so an answer is sent when it is complete."""

    def __init__(
        self, outlet: BuzzOutlet, place: Place, about: Message | None, typing: asyncio.Task[None]
    ) -> None:
        self._outlet, self._place, self._about, self._typing = outlet, place, about, typing
        self._pieces: list[str] = []
        self._tools: dict[str, ToolCall] = {}

    def start(self) -> None:
        """Typing has begun already."""

    def write(self, text: str) -> None:
        self._pieces.append(text)

    def show_tool(self, tool: ToolCall) -> None:
        self._tools[tool.id] = tool

    def attach(self, image: Image) -> None:
        self._pieces.append("\n(an image, which can't be posted here)\n")

    def finish(self, closing: str) -> Awaitable[None]:
        self._typing.cancel()
        text, tools = pages.closed("".join(self._pieces)).rstrip(), tool_summary(self._tools)
        # A closing line alone isn't worth a message.
        whole = f"{text}\n\n" + "\n".join([*tools, closing]) if text or tools else ""
        return self._outlet.say(self._place, Reply(whole.strip()), self._about)


def _tags(place: Place, about: Message | None) -> list[list[str]]:
    root = "" if place.conversation == place.channel else place.conversation
    thread = reply_tags(about.origin, about.id) if about else reply_tags(root, root)
    return [["h", place.channel], *thread]
