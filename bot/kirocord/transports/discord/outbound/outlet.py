"""`chat`'s outlet, in Discord's terms."""

from collections.abc import Awaitable
from dataclasses import dataclass

import hikari

from kirocord.chat.outlet import Approval, Reply
from kirocord.chat.wording import commands as words
from kirocord.entities import Message, Place
from kirocord.transports import pages
from kirocord.transports.discord.directory import channel_of
from kirocord.transports.discord.outbound import components
from kirocord.transports.discord.outbound.answer import StreamedAnswer
from kirocord.transports.discord.outbound.draft import MESSAGE_LIMIT
from kirocord.transports.discord.outbound.sender import Post, Sender, with_pings
from kirocord.transports.discord.pacer import Priority

TAKEN, QUEUED = "👀", "⏳"

# The rest of a message is for the line that names who chose.
_APPROVAL_LIMIT = 1700


def posts_for(reply: Reply) -> list[Post]:
    *earlier, last = pages.split(with_pings(reply.text, reply.ping), MESSAGE_LIMIT)
    posts = [Post(text, ping=reply.ping) for text in earlier]
    return [*posts, Post(last, components.menu(reply.menu), ping=reply.ping)]


@dataclass(frozen=True)
class DiscordOutlet:
    """A message's origin is the channel that it was sent in. A slash command's has none."""

    sender: Sender
    prefix: str

    def acknowledge(self, message: Message, *, is_queued: bool) -> None:
        if message.origin:
            self.sender.react(int(message.origin), int(message.id), QUEUED if is_queued else TAKEN)

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        async def job() -> None:
            for post in posts_for(reply):
                await self.sender.post(channel_of(place), post)

        return self.sender.in_order(channel_of(place), job)

    def open_answer(self, place: Place, turn_id: str, about: Message | None) -> StreamedAnswer:
        return StreamedAnswer(self.sender, channel_of(place), turn_id)

    def ask(self, approval: Approval, about: Message | None) -> None:
        channel, question = channel_of(approval.place), _question(approval)

        def close(message: int) -> None:
            decided = Post(f"{question.text}\n{words.verdict(approval.verdict.result())}")
            self.sender.in_order(
                channel, lambda: self.sender.edit(channel, message, decided, Priority.REPLY)
            )

        async def job() -> None:
            message = await self.sender.post(channel, question)
            approval.verdict.add_done_callback(lambda _: close(message))

        self.sender.in_order(channel, job)


def _question(approval: Approval) -> Post:
    tool, file = approval.request.tool, None
    heading = with_pings(words.approval_heading(tool), approval.authors)
    text = f"{heading}\n{words.approval_details(tool)}".rstrip()
    if pages.length(text) > _APPROVAL_LIMIT:
        whole = "\n\n".join(filter(None, [tool.title, *tool.paths, tool.command, tool.diff]))
        text = f"{next(pages.split(heading, _APPROVAL_LIMIT))}\nThe whole request is attached."
        name = "request.diff" if tool.diff else "request.txt"
        file = hikari.Bytes(whole.encode(errors="replace"), name)
    return Post(text, components.approval_buttons(approval), file, approval.authors)
