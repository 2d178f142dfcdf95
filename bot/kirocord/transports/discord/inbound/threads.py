"""Opens the thread in which a conversation lives."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import hikari

from kirocord.chat.outlet import Reply
from kirocord.entities import Place
from kirocord.markup import cause, clip
from kirocord.masking import Secrets
from kirocord.transports.discord.directory import Room
from kirocord.transports.discord.pacer import Pacer

# Discord's limit is 100, and an emoji counts twice.
_NAME_LENGTH = 50
_ALREADY_HAS_A_THREAD = 160004


class NoThreadError(Exception):
    """Discord wouldn't open one."""

    @property
    def reply(self) -> Reply:
        return Reply(f"⚠️ No thread could be opened here: {cause(self)}.")


@dataclass(frozen=True)
class Threads:
    """A thread is named after its first message."""

    rest: hikari.api.RESTClient
    pacer: Pacer
    secrets: Secrets

    async def open_on(self, room: Room, message_id: int, text: str) -> Place:
        name = self._name(text)
        with _explained():
            try:
                await self.pacer.send(
                    lambda: self.rest.create_message_thread(room.channel.id, message_id, name)
                )
            except hikari.BadRequestError as error:
                if error.code != _ALREADY_HAS_A_THREAD:
                    raise
        return room.place.within(str(message_id))

    async def open_in(self, room: Room, text: str) -> Place:
        kinds, name = hikari.ChannelType, self._name(text)
        is_news = room.channel.type is kinds.GUILD_NEWS
        kind = kinds.GUILD_NEWS_THREAD if is_news else kinds.GUILD_PUBLIC_THREAD
        with _explained():
            thread = await self.pacer.send(
                lambda: self.rest.create_thread(room.channel.id, kind, name)
            )
        return room.place.within(str(thread.id))

    def _name(self, text: str) -> str:
        return clip(self.secrets.mask(text), _NAME_LENGTH) or "New conversation"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except hikari.ForbiddenError as error:
        raise NoThreadError("the bot lacks the Create Public Threads permission") from error
    except hikari.HTTPError as error:
        raise NoThreadError(error.message or "Discord failed") from error
