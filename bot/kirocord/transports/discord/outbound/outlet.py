"""`chat`'s outlet, in Discord's terms."""

import asyncio
from collections.abc import Awaitable, Callable

import hikari

from kirocord.chat.ports import Discussion, Mark, Outlet, Reply, ThreadInfo
from kirocord.chat.router import PlaceKind
from kirocord.entities import Attachment, Message, Place, Quote
from kirocord.transports.discord.archive import Archive
from kirocord.transports.discord.directory import Channel, Directory, channel_of
from kirocord.transports.discord.outbound.live_reply import LiveReply
from kirocord.transports.discord.outbound.posted import Poster
from kirocord.transports.discord.outbound.reactions import DiscordReactions
from kirocord.transports.discord.outbound.threads import Threads

# Past this many, replies at rest are left to their receipts.
_REMEMBERED = 256
_LOOKUP_SECONDS = 2


class DiscordOutlet(Outlet):
    """Posts to Discord. A message's origin is its channel, and a slash command has none."""

    has_buttons = True

    def __init__(
        self,
        poster: Poster,
        reactions: DiscordReactions,
        threads: Threads,
        directory: Directory,
        archive: Archive,
        prefix: str,
    ) -> None:
        self.prefix = prefix
        self.has_threads = directory.opens_threads
        self._poster = poster
        self._reactions = reactions
        self._threads = threads
        self._directory = directory
        self._archive = archive
        self._live_replies: dict[str, LiveReply] = {}

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        return self._live_reply(place, reply.key).settle(reply)

    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        self._live_reply(place, key).grow(look)

    def mark(self, message: Message, mark: Mark) -> None:
        if message.origin:
            self._reactions.mark(int(message.origin), int(message.id), mark)

    def retire(self, place: Place, prefix: str) -> Awaitable[None]:
        """The edits keep their order with those replies alone, and hold up no other."""
        known = [key for key in self._live_replies if key.startswith(prefix)]
        edits: list[asyncio.Task[None]] = []

        async def begin() -> None:
            for key in {*known, *await self._poster.stored(prefix)}:
                live_reply = self._live_reply(place, key)
                if live_reply.channel == channel_of(place):
                    edits.append(self._poster.tasks.spawn(live_reply.retire()))

        async def finish(begun: Awaitable[None]) -> None:
            await begun
            await asyncio.gather(*edits)

        begun = self._poster.in_order(channel_of(place), begin)
        return asyncio.shield(self._poster.tasks.spawn(finish(begun)))

    def rename(self, place: Place, title: str, may_replace: Callable[[str], bool]) -> None:
        self._poster.tasks.spawn(self._threads.rename(place, title, may_replace))

    def link(self, place: Place) -> str:
        return f"<#{channel_of(place)}>"

    def command_link(self, name: str) -> str:
        if command_id := self._directory.command_ids.get(name):
            return f"</{name}:{command_id}>"
        return ""

    async def describe(self, place: Place) -> ThreadInfo:
        if not (channel := await self._look_up(place)):
            return ThreadInfo()
        raw = channel.raw
        server = raw.guild_id if isinstance(raw, hikari.GuildChannel) else "@me"
        title = raw.name if channel.kind is PlaceKind.THREAD else ""
        return ThreadInfo(title or "", f"https://discord.com/channels/{server}/{raw.id}")

    async def is_public(self, place: Place) -> bool:
        """A thread that can't be looked up counts as private."""
        channel = await self._look_up(place)
        return channel is not None and not channel.is_private

    async def can_post(self, place: Place) -> bool:
        return not await self._directory.obstacle_in(channel_of(place))

    async def recheck(self, place: Place, message: Message) -> Message | None:
        return await self._archive.recheck(place, message)

    def request_at(self, message: hikari.PartialMessage) -> str:
        """The key of the waiting request that a message shows, if any."""
        waiting = ((key, each) for key, each in self._live_replies.items() if not each.is_at_rest)
        return next((key for key, each in waiting if each.has(message)), "")

    async def open_thread(self, place: Place, title: str, on: Message | None = None) -> Place:
        return await self._threads.open(place, title, on)

    async def download(self, holder: Message | Quote, attachment: Attachment) -> bytes:
        return await self._archive.download(holder, attachment)

    async def discussion(self, place: Place, before: Message) -> Discussion | None:
        return await self._archive.discussion(place, before)

    async def _look_up(self, place: Place) -> Channel | None:
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                return await self._directory.find(channel_of(place))
        except (hikari.HTTPError, TimeoutError):
            return None

    def _live_reply(self, place: Place, key: str) -> LiveReply:
        live_reply = self._live_replies.pop(key, None) or LiveReply(
            self._poster, channel_of(place), key
        )
        if len(self._live_replies) >= _REMEMBERED:
            self._live_replies.pop(
                next((k for k, e in self._live_replies.items() if e.is_at_rest), ""), None
            )
        if key:
            self._live_replies[key] = live_reply
        return live_reply
