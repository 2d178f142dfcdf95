"""What people point at, and what was said earlier: quotations, files, and messages read again."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import aiohttp
import hikari

from kirocord.chat.ports import Discussion, DownloadError
from kirocord.chat.router import PlaceKind
from kirocord.entities import Attachment, Message, Person, Place, Quote, Relation
from kirocord.transports.discord import reading
from kirocord.transports.discord.directory import Channel, Directory, channel_of, name_of
from kirocord.transports.discord.pacer import Pacer, persist, seconds_for

_log = logging.getLogger(__name__)

MAX_REMARKS = 20

_MESSAGES_SEARCHED = 100
# For a lookup that a turn waits for, and can do without.
_BRIEF_SECONDS = 3
# For a picture in an embed, whose size isn't known beforehand.
_MAX_UNSIZED = 10 << 20


@dataclass(frozen=True)
class Archive:
    """Reads from Discord for a message. A needed read is tried for `retry_seconds`."""

    rest: hikari.api.RESTClient
    session: aiohttp.ClientSession
    pacer: Pacer
    directory: Directory
    retry_seconds: float

    def bare(self, message: hikari.PartialMessage, author: Person) -> Message:
        """A message as `chat` takes it, without its quotations."""
        return Message(
            str(message.id),
            author,
            reading.text_of(message, self.directory),
            str(message.channel_id),
            message.created_at.timestamp(),
            attachments=reading.files_of(message),
        )

    async def quotes_in(
        self, channel: Channel, message: hikari.PartialMessage
    ) -> tuple[Quote, ...]:
        """What a message replies to or forwards."""
        if message.message_snapshots:
            original = await self._forwarded_by(message)
            forward = await self._quote(channel, message, original, Relation.FORWARD)
            return (forward,) if forward else ()
        replied_to = message.referenced_message
        reply = replied_to and await self.quote_of(channel, replied_to, Relation.REPLY)
        return (reply,) if reply else ()

    async def discussion(self, place: Place, before: Message) -> Discussion | None:
        """A thread's starter and its last remarks. One that the bot opened itself has neither."""
        if before.id == place.conversation and before.origin != place.conversation:
            return None
        try:
            channel = await self.directory.find(channel_of(place), _BRIEF_SECONDS)
        except hikari.HTTPError as error:
            _log.warning("The discussion in %s could not be read: %s", place.key, error)
            return None
        thread = channel.raw
        if not isinstance(thread, hikari.GuildThreadChannel):
            return None
        if self.directory.is_me(thread.owner_id):
            return None
        starter, remarks = await asyncio.gather(
            self._starter(channel, int(before.id)), self._remarks(channel, int(before.id))
        )
        if starter:
            remarks.insert(0, starter)
        return Discussion(thread.name or "", remarks)

    async def recheck(self, place: Place, message: Message) -> Message | None:
        """A stored message as it is now, if it is still there and still passes the gate."""
        try:
            find = partial(self.directory.find, channel_of(place))
            channel = await persist(find, self.retry_seconds)
            author = await self._readmit(channel, message.author)
            sponsor = message.turn_options.sponsor
            if not author or (sponsor and not await self._readmit(channel, sponsor)):
                return None
            now = await self._fetch_again(message, self.retry_seconds)
        except hikari.NotFoundError:
            return None
        except hikari.HTTPError as error:
            _log.error("A stored message in %s can't be checked: %s", place.key, error)
            return None
        if now and now.edited_timestamp and not reading.is_blank(now):
            return replace(
                self.bare(now, author), quotes=message.quotes, turn_options=message.turn_options
            )
        return replace(message, author=author)

    async def download(self, holder: Message | Quote, attachment: Attachment) -> bytes:
        """Fetch a file. Links expire, and its message, fetched again, has new ones."""
        try:
            try:
                return await self._download(attachment)
            except (aiohttp.ClientResponseError, aiohttp.ClientConnectionError):
                if not (again := await self._fetch_again(holder, _BRIEF_SECONDS)):
                    raise
                files = _files_in(again)
                renewed = next((each for each in files if each.id == attachment.id), attachment)
                return await self._download(renewed)
        except (aiohttp.ClientError, hikari.HTTPError, TimeoutError) as error:
            _log.warning("An attachment could not be downloaded: %s", type(error).__name__)
            raise DownloadError from error

    async def _download(self, attachment: Attachment) -> bytes:
        data = bytearray()
        timeout = aiohttp.ClientTimeout(total=seconds_for(attachment.size or _MAX_UNSIZED))
        # Files come from another server, which has no part in the rate limits.
        request = self.session.get(
            attachment.url, timeout=timeout, raise_for_status=True, middlewares=()
        )
        async with request as response:
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > max(attachment.size, _MAX_UNSIZED):
                    raise DownloadError
        return bytes(data)

    async def _readmit(self, channel: Channel, person: Person) -> Person | None:
        gate = self.directory.gate
        if person.is_a_schedule:
            return person if self.directory.serves(channel) else None
        if person.is_bot:
            return gate.admit_bot(person.id, person.name, channel.gated_channel)
        if channel.kind is PlaceKind.DIRECT:
            return gate.admit(person.id, person.name, None)
        lookup = partial(self.directory.admit_member, channel, int(person.id))
        return await persist(lookup, self.retry_seconds)

    async def _fetch_again(
        self, held: Message | Quote, retry_seconds: float
    ) -> hikari.Message | None:
        """None if it was no message, or the bot may not read history. A deleted one raises."""
        if not held.origin:
            return None
        request = partial(self.rest.fetch_message, int(held.origin), int(held.id))
        with suppress(hikari.ForbiddenError):
            return await self.pacer.send(request, retry_seconds=retry_seconds)
        return None

    async def look_up(self, channel_id: int, message_id: int) -> hikari.Message | None:
        """A message, if Discord gives it at once."""
        request = partial(self.rest.fetch_message, channel_id, message_id)
        with suppress(hikari.HTTPError, TimeoutError):
            async with asyncio.timeout(_BRIEF_SECONDS):
                return await self.pacer.send(request, retry_seconds=_BRIEF_SECONDS)
        return None

    async def _forwarded_by(self, forward: hikari.PartialMessage) -> hikari.User | None:
        """The author of what was forwarded, whom only the original names."""
        source = forward.message_reference
        original = source and source.id and await self.look_up(source.channel_id, source.id)
        return original.author if original else None

    async def _starter(self, thread: Channel, before: int) -> Quote | None:
        """It has its thread's id, and is in the parent channel unless it begins a forum post."""
        if thread.is_private or before == thread.raw.id:
            return None
        parent = int(thread.place.channel)
        with suppress(hikari.HTTPError):
            if not isinstance((await self.directory.find(parent)).raw, hikari.TextableChannel):
                parent = thread.raw.id
        starter = await self.look_up(parent, thread.raw.id)
        if starter:
            return await self.quote_of(thread, starter, Relation.STARTER)
        return None

    async def _remarks(self, thread: Channel, before: int) -> list[Quote]:
        async def fetch_remarks(thread_id: int) -> list[hikari.Message]:
            history = self.rest.fetch_messages(thread_id, before=before).limit(_MESSAGES_SEARCHED)
            return [
                each
                async for each in history
                if reading.author_of(each, self.directory) and each.id != thread_id
            ]

        try:
            request = partial(fetch_remarks, thread.raw.id)
            newest_first = await self.pacer.send(request, retry_seconds=_BRIEF_SECONDS)
        except hikari.HTTPError as error:
            _log.warning("The discussion in %s could not be read: %s", thread.place.key, error)
            return []
        quotes = await asyncio.gather(
            *(self.quote_of(thread, each, Relation.EARLIER) for each in reversed(newest_first))
        )
        return [each for each in quotes if each and not each.is_from_outside][-MAX_REMARKS:]

    async def quote_of(
        self, channel: Channel, message: hikari.PartialMessage, relation: Relation
    ) -> Quote | None:
        """A message with its files, as a quotation. A blank one gives none."""
        quote = await self._quote(channel, message, message.author or None, relation)
        # Whoever forwards something hasn't written it.
        is_forward = message.message_snapshots and relation is not Relation.EARLIER
        return quote and replace(quote, is_from_outside=quote.is_from_outside or bool(is_forward))

    async def _quote(
        self,
        channel: Channel,
        message: hikari.PartialMessage,
        author: hikari.User | None,
        relation: Relation,
    ) -> Quote | None:
        if reading.is_blank(message):
            return None
        parts = reading.parts_of(message)
        text = "\n".join(reading.all_text_of(each, self.directory) for each in parts).strip()
        is_inside = author and await self.directory.is_inside(channel, author, _BRIEF_SECONDS)
        name = name_of(author) if author else "someone elsewhere"
        where = str(message.id), str(message.channel_id)
        return Quote(name, text, relation, not is_inside, _files_in(message), *where)


def _files_in(message: hikari.PartialMessage) -> tuple[Attachment, ...]:
    parts = reading.parts_of(message)
    return tuple(file for each in parts for file in reading.all_files_of(each))
