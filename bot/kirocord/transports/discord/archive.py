"""Files and earlier messages, fetched when a turn needs them."""

import logging
from dataclasses import dataclass

import aiohttp
import hikari

from kirocord.chat.ports import Discussion, DownloadError
from kirocord.entities import Attachment, Message, Place, Quote
from kirocord.transports.discord import reading
from kirocord.transports.discord.directory import Directory, channel_of
from kirocord.transports.discord.pacer import Pacer

_log = logging.getLogger(__name__)

MAX_REMARKS = 20

_MESSAGES_SEARCHED = 100
_DOWNLOAD_TIME = aiohttp.ClientTimeout(total=60)


@dataclass(frozen=True)
class Archive:
    """A thread that the bot opened itself has no discussion."""

    rest: hikari.api.RESTClient
    pacer: Pacer
    directory: Directory

    async def download(self, message: Message | Quote, attachment: Attachment) -> bytes:
        try:
            try:
                return await _fetch(attachment.url)
            except aiohttp.ClientResponseError:
                return await _fetch(await self._renewed_url(message, attachment))
        except (aiohttp.ClientError, hikari.HTTPError, TimeoutError) as error:
            _log.warning("An attachment could not be downloaded: %s", type(error).__name__)
            raise DownloadError from error

    async def discussion(self, place: Place, before: Message) -> Discussion | None:
        if before.id == place.conversation and before.origin != place.conversation:
            return None
        try:
            return await self._discussion(channel_of(place), int(before.id))
        except hikari.HTTPError as error:
            _log.warning("The discussion in %s could not be read: %s", place.key, error)
            return None

    async def _discussion(self, channel_id: int, before: int) -> Discussion | None:
        channel = await self.directory.find(channel_id)
        thread = channel.raw
        if not isinstance(thread, hikari.GuildThreadChannel) or self.directory.is_me(
            thread.owner_id
        ):
            return None

        async def fetch() -> list[hikari.Message]:
            history = self.rest.fetch_messages(channel_id, before=before).limit(_MESSAGES_SEARCHED)
            return [each async for each in history if reading.is_from_a_person(each)]

        said = [each for each in reversed(await self.pacer.send(fetch)) if each.content]
        people = await self.directory.admit_authors(channel, said)
        remarks = [
            Quote(person.name, reading.text_of(each, self.directory))
            for each in said
            if (person := people[each.author.id])
        ]
        return Discussion(thread.name or "", remarks[-MAX_REMARKS:])

    async def _renewed_url(self, message: Message | Quote, attachment: Attachment) -> str:
        """Links expire, and a message fetched again has new ones."""
        channel, message_id = int(message.origin), int(message.id)
        again = await self.pacer.send(lambda: self.rest.fetch_message(channel, message_id))
        urls = {str(each.id): each.url for each in again.attachments}
        return urls.get(attachment.id, attachment.url)


async def _fetch(url: str) -> bytes:
    async with aiohttp.request("GET", url, timeout=_DOWNLOAD_TIME, raise_for_status=True) as reply:
        return await reply.read()
