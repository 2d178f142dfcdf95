"""Opens and renames threads."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import hikari

from kirocord.chat.ports import NoThreadError
from kirocord.chat.router import PlaceKind
from kirocord.entities import Message, Place
from kirocord.markup import clip, plain
from kirocord.masking import Secrets
from kirocord.transports import pages
from kirocord.transports.discord.directory import Channel, Directory, channel_of
from kirocord.transports.discord.pacer import Pacer, Priority, Request, reason_for

_log = logging.getLogger(__name__)
_Thread = TypeVar("_Thread", bound=hikari.GuildThreadChannel)

_MAX_NAME = 100
# What a phone shows of a name that is only the start of a prompt.
_FIRST_NAME = 50
# An interaction can be answered for 15 minutes.
_RETRY_SECONDS = 600
_ALREADY_HAS_A_THREAD = 160004
_MISSING_PERMISSIONS = 50013
_KINDS = hikari.ChannelType
_FORUMS = (_KINDS.GUILD_FORUM, _KINDS.GUILD_MEDIA)


@dataclass(frozen=True)
class Threads:
    """Opens and renames threads. One that is asked for from inside another is its sibling."""

    rest: hikari.api.RESTClient
    pacer: Pacer
    directory: Directory
    secrets: Secrets

    async def open(self, place: Place, title: str, on: Message | None) -> Place:
        """Open a thread, on the message if that is in the channel itself."""
        permission = "Create Public Threads"
        name = self._name(title, _FIRST_NAME)
        try:
            here = await self.directory.find(channel_of(place), _RETRY_SECONDS)
            parent = await self.directory.find(int(place.channel), _RETRY_SECONDS)
            if parent.kind is PlaceKind.DIRECT or parent.place.conversation:
                raise NoThreadError("the bot opens no threads in this channel")
            if parent.raw.type in _FORUMS:
                permission = "Create Posts"
                thread = await self._post_beside(here, name)
            elif here.is_private:
                permission = "Create Private Threads"
                thread = await self._open_private(parent, name, on)
            elif on and on.origin == place.channel and not place.conversation:
                thread = await self._open_on(parent, name, int(on.id))
            else:
                is_news = parent.raw.type is _KINDS.GUILD_NEWS
                kind = _KINDS.GUILD_NEWS_THREAD if is_news else _KINDS.GUILD_PUBLIC_THREAD
                thread = await self._create(
                    partial(self.rest.create_thread, parent.raw.id, kind, name)
                )
        except hikari.HTTPError as error:
            if isinstance(error, hikari.ForbiddenError) and error.code == _MISSING_PERMISSIONS:
                raise NoThreadError(f"the bot lacks the {permission} permission") from error
            raise NoThreadError(plain(reason_for(error))) from error
        return place.within(str(thread))

    async def rename(self, place: Place, title: str, may_replace: Callable[[str], bool]) -> None:
        """Try once, since Discord allows about two renames in ten minutes."""
        name = self._name(title, _MAX_NAME)
        try:
            thread = (await self.directory.fetch(channel_of(place))).raw
            is_own = isinstance(thread, hikari.GuildThreadChannel) and self.directory.is_me(
                thread.owner_id
            )
            if is_own and thread.name != name and may_replace(thread.name or ""):
                request = partial(self.rest.edit_channel, thread.id, name=name)
                await self.pacer.send(request, Priority.OPTIONAL)
        except hikari.HTTPError as error:
            _log.info("The thread %s was not renamed: %s", place.key, error)

    def _name(self, title: str, length: int) -> str:
        name = clip(self.secrets.mask(title), length)
        while pages.length(name) > _MAX_NAME:
            name = clip(name, len(name) - 1)
        return name or "New conversation"

    async def _open_on(self, parent: Channel, name: str, message: int) -> int:
        try:
            await self._create(
                partial(self.rest.create_message_thread, parent.raw.id, message, name)
            )
        except hikari.BadRequestError as error:
            if error.code != _ALREADY_HAS_A_THREAD:
                raise
        return message

    async def _open_private(self, parent: Channel, name: str, asked: Message | None) -> int:
        kind = _KINDS.GUILD_PRIVATE_THREAD
        thread = await self._create(partial(self.rest.create_thread, parent.raw.id, kind, name))
        if asked:
            request = partial(self.rest.add_thread_member, thread, int(asked.asker.id))
            await self.pacer.send(request, retry_seconds=_RETRY_SECONDS)
        return thread

    async def _post_beside(self, post: Channel, name: str) -> int:
        """A forum may refuse a post that has no tags, so the new one takes its sibling's."""
        tags = post.raw.applied_tag_ids if isinstance(post.raw, hikari.GuildPublicThread) else ()
        forum = int(post.place.channel)
        text = f"Continued from <#{post.raw.id}>."
        return await self._create(
            partial(self.rest.create_forum_post, forum, name, text, tags=tags or hikari.UNDEFINED)
        )

    async def _create(self, request: Request[_Thread]) -> int:
        thread = await self.pacer.send(request, retry_seconds=_RETRY_SECONDS)
        # The Gateway may tell of it only after its first turn has begun.
        self.directory.remember(thread)
        return thread.id
