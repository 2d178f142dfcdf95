"""`chat`'s outlet, in Discord's terms."""

import asyncio
from collections.abc import Awaitable, Callable

import hikari

from kirocord.chat.ports import Discussion, Mark, Outlet, Reply
from kirocord.entities import Attachment, Message, Place, Quote
from kirocord.transports.discord.archive import Archive
from kirocord.transports.discord.directory import Directory, channel_of
from kirocord.transports.discord.outbound.live_reply import Showing, Stage
from kirocord.transports.discord.outbound.reactions import Reactions
from kirocord.transports.discord.outbound.threads import Threads

# Past this many, replies at rest are left to their receipts.
_REMEMBERED = 256
_LOOKUP_SECONDS = 2


class DiscordOutlet(Outlet):
    """Posts to Discord. A message's origin is its channel, and a slash command has none."""

    has_buttons = True

    def __init__(
        self,
        stage: Stage,
        reactions: Reactions,
        threads: Threads,
        directory: Directory,
        archive: Archive,
        prefix: str,
    ) -> None:
        self.prefix, self.has_threads = prefix, directory.opens_threads
        self._stage, self._reactions, self._threads = stage, reactions, threads
        self._directory, self._archive = directory, archive
        self._showings: dict[str, Showing] = {}

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        return self._showing(place, reply.key).settle(reply)

    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        self._showing(place, key).grow(look)

    def mark(self, message: Message, mark: Mark) -> None:
        if message.origin:
            self._reactions.mark(int(message.origin), int(message.id), mark)

    def retire(self, place: Place, prefix: str) -> Awaitable[None]:
        """The edits keep their order with those replies alone, and hold up no other."""
        known = [key for key in self._showings if key.startswith(prefix)]
        edits: list[asyncio.Task[None]] = []

        async def begin() -> None:
            for key in {*known, *await self._stage.stored(prefix)}:
                showing = self._showing(place, key)
                if showing.channel == channel_of(place):
                    edits.append(self._stage.tasks.spawn(showing.retire()))

        async def finish(begun: Awaitable[None]) -> None:
            await begun
            await asyncio.gather(*edits)

        begun = self._stage.in_order(channel_of(place), begin)
        return asyncio.shield(self._stage.tasks.spawn(finish(begun)))

    def rename(self, place: Place, title: str, may_replace: Callable[[str], bool]) -> None:
        self._stage.tasks.spawn(self._threads.rename(place, title, may_replace))

    def link(self, place: Place) -> str:
        return f"<#{channel_of(place)}>"

    async def is_public(self, place: Place) -> bool:
        """In doubt it isn't."""
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                return not (await self._directory.find(channel_of(place))).is_private
        except (hikari.HTTPError, TimeoutError):
            return False

    async def can_post(self, place: Place) -> bool:
        return not await self._directory.obstacle_in(channel_of(place))

    async def recheck(self, place: Place, message: Message) -> Message | None:
        return await self._archive.recheck(place, message)

    def request_at(self, message: hikari.PartialMessage) -> str:
        """The key of the waiting request that a message shows, if any."""
        waiting = ((key, each) for key, each in self._showings.items() if not each.is_at_rest)
        return next((key for key, each in waiting if each.has(message)), "")

    async def open_thread(self, place: Place, title: str, on: Message | None = None) -> Place:
        return await self._threads.open(place, title, on)

    async def download(self, holder: Message | Quote, attachment: Attachment) -> bytes:
        return await self._archive.download(holder, attachment)

    async def discussion(self, place: Place, before: Message) -> Discussion | None:
        return await self._archive.discussion(place, before)

    def _showing(self, place: Place, key: str) -> Showing:
        showing = self._showings.pop(key, None) or Showing(self._stage, channel_of(place), key)
        if len(self._showings) >= _REMEMBERED:
            self._showings.pop(
                next((k for k, e in self._showings.items() if e.is_at_rest), ""), None
            )
        if key:
            self._showings[key] = showing
        return showing
