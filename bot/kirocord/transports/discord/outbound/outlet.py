"""`chat`'s outlet, in Discord's terms."""

from collections.abc import Awaitable, Callable

import hikari

from kirocord.chat.ports import Discussion, Mark, NoThreadError, Outlet, Reply
from kirocord.entities import Attachment, Message, Place, Quote
from kirocord.transports.discord.archive import Archive
from kirocord.transports.discord.directory import Directory, channel_of
from kirocord.transports.discord.outbound.sender import Sender
from kirocord.transports.discord.outbound.showing import Showing

REACTIONS = {Mark.QUEUED: "⏳", Mark.RUNNING: "👀"}


class DiscordOutlet(Outlet):
    """Posts to Discord. A message's origin is its channel, and a slash command has none."""

    has_buttons = True

    def __init__(self, sender: Sender, directory: Directory, archive: Archive, prefix: str) -> None:
        self.prefix = prefix
        self._sender, self._directory, self._archive = sender, directory, archive
        self._unsettled: dict[str, Showing] = {}

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        showing = self._unsettled.pop(reply.key, None) or Showing(self._sender, channel_of(place))
        if reply.is_request:
            self._unsettled[reply.key] = showing
        return showing.settle(reply)

    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        if key not in self._unsettled:
            self._unsettled[key] = Showing(self._sender, channel_of(place))
        self._unsettled[key].grow(look)

    def mark(self, message: Message, mark: Mark) -> None:
        if message.origin and mark in REACTIONS:
            self._sender.react(int(message.origin), int(message.id), REACTIONS[mark])

    def request_at(self, message_id: str) -> str:
        return next((k for k, each in self._unsettled.items() if each.has(int(message_id))), "")

    async def open_thread(self, place: Place, title: str, on: Message | None = None) -> Place:
        try:
            parent = await self._directory.find(int(place.channel))
            thread = await self._sender.open_thread(parent.raw, title, int(on.id) if on else None)
        except hikari.ForbiddenError as error:
            raise NoThreadError("the bot lacks the Create Public Threads permission") from error
        except hikari.HTTPError as error:
            raise NoThreadError(error.message or "Discord failed") from error
        return place.within(str(thread))

    async def download(self, holder: Message | Quote, attachment: Attachment) -> bytes:
        return await self._archive.download(holder, attachment)

    async def discussion(self, place: Place, before: Message) -> Discussion | None:
        return await self._archive.discussion(place, before)
