"""Opens and renames threads."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import hikari

from kirocord.chat.ports import NoThreadError
from kirocord.chat.router import PlaceKind
from kirocord.entities import Message, Place
from kirocord.markup import clip, plain
from kirocord.masking import Secrets
from kirocord.transports import pages
from kirocord.transports.discord.connections import Clock
from kirocord.transports.discord.directory import Channel, Directory, channel_of
from kirocord.transports.discord.pacer import Pacer, Priority, Request
from kirocord.transports.discord.remedies import BLOCKED_BY_AUTOMOD, reason_for

_log = logging.getLogger(__name__)
_Thread = TypeVar("_Thread", bound=hikari.GuildThreadChannel)

_MAX_NAME = 100
# What a phone shows of a name that is only the start of a prompt.
_FIRST_NAME = 50
# An interaction can be answered for 15 minutes.
_RETRY_SECONDS = 600
_ALREADY_HAS_A_THREAD = 160004
_NEUTRAL_NAME = "New conversation"
_KINDS = hikari.ChannelType
_FORUMS = (_KINDS.GUILD_FORUM, _KINDS.GUILD_MEDIA)


@dataclass(frozen=True)
class Threads:
    """Opens and renames threads. One that is asked for from inside another is its sibling."""

    rest: hikari.api.RESTClient
    pacer: Pacer
    directory: Directory
    clock: Clock
    secrets: Secrets
    _opened: deque[int] = field(default_factory=lambda: deque(maxlen=100))

    async def open(self, place: Place, title: str, on: Message | None) -> Place:
        """Open a thread, on the message if that is in the channel itself."""
        permission = "Create Public Threads"
        try:
            here = await self.directory.find(channel_of(place), _RETRY_SECONDS)
            parent = await self.directory.find(int(place.channel), _RETRY_SECONDS)
            if parent.kind is PlaceKind.DIRECT or parent.place.conversation:
                raise NoThreadError("the bot opens no threads in this channel")
            if parent.raw.type in _FORUMS:
                permission = "Create Posts"
            elif here.is_private:
                permission = "Create Private Threads"
            try:
                thread = await self._open(here, parent, self._name(title, _FIRST_NAME), on)
            except hikari.ClientHTTPResponseError as error:
                if error.code not in BLOCKED_BY_AUTOMOD:
                    raise
                thread = await self._open(here, parent, _NEUTRAL_NAME, on)
        except hikari.HTTPError as error:
            raise NoThreadError(plain(reason_for(error, permission))) from error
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
        return name or _NEUTRAL_NAME

    async def _open(self, here: Channel, parent: Channel, name: str, on: Message | None) -> int:
        if parent.raw.type in _FORUMS:
            return await self._post_beside(here, parent, name)
        if here.is_private:
            return await self._open_private(parent, name, on)
        if on and on.origin == parent.place.channel and not here.place.conversation:
            return await self._open_on(parent, name, int(on.id))
        is_news = parent.raw.type is _KINDS.GUILD_NEWS
        kind = _KINDS.GUILD_NEWS_THREAD if is_news else _KINDS.GUILD_PUBLIC_THREAD
        request = partial(self.rest.create_thread, parent.raw.id, kind, name)
        return await self._create_once(parent, name, request)

    async def _open_on(self, parent: Channel, name: str, message: int) -> int:
        request = partial(self.rest.create_message_thread, parent.raw.id, message, name)
        self._opened.append(message)
        try:
            await self._create(request)
        except hikari.BadRequestError as error:
            if error.code != _ALREADY_HAS_A_THREAD:
                raise
        return message

    async def _open_private(self, parent: Channel, name: str, asked: Message | None) -> int:
        creating = partial(
            self.rest.create_thread, parent.raw.id, _KINDS.GUILD_PRIVATE_THREAD, name
        )
        thread = await self._create_once(parent, name, creating)
        if asked and not asked.asker.is_a_schedule:
            request = partial(self.rest.add_thread_member, thread, int(asked.asker.id))
            await self.pacer.send(request, retry_seconds=_RETRY_SECONDS)
        return thread

    async def _post_beside(self, post: Channel, forum: Channel, name: str) -> int:
        """A forum may refuse a post that has no tags, so the new one takes its sibling's."""
        applied = post.raw.applied_tag_ids if isinstance(post.raw, hikari.GuildPublicThread) else ()
        # Setting one of these takes Manage Threads.
        moderated = [each.id for each in getattr(forum.raw, "available_tags", ()) if each.moderated]
        tags = [each for each in applied if each not in moderated]
        text = f"Continued from <#{post.raw.id}>." if post.place.conversation else name
        request = partial(
            self.rest.create_forum_post, forum.raw.id, name, text, tags=tags or hikari.UNDEFINED
        )
        return await self._create_once(forum, name, request)

    async def _create_once(self, parent: Channel, name: str, request: Request[_Thread]) -> int:
        """Discord takes no nonce here, so each further try first looks for an earlier one's."""

        has_tried = False

        async def create_thread(_parent_id: int) -> hikari.GuildThreadChannel:
            nonlocal has_tried
            made = await self._find_made(parent, name, began) if has_tried else None
            has_tried = True
            thread = made or await request()
            self._opened.append(thread.id)
            return thread

        began = self.clock.id_before_now()
        return await self._create(partial(create_thread, parent.raw.id))

    async def _find_made(
        self, parent: Channel, name: str, since: int
    ) -> hikari.GuildThreadChannel | None:
        assert isinstance(parent.raw, hikari.GuildChannel)
        with suppress(hikari.ForbiddenError, hikari.NotFoundError):
            for thread in await self.rest.fetch_active_threads(parent.raw.guild_id):
                is_new = thread.id > since and thread.id not in self._opened
                is_alike = thread.parent_id == parent.raw.id and thread.name == name
                if is_new and is_alike and self.directory.is_me(thread.owner_id):
                    return thread
        return None

    async def _create(self, request: Request[_Thread]) -> int:
        thread = await self.pacer.send(request, retry_seconds=_RETRY_SECONDS)
        # The Gateway may tell of it only after its first turn has begun.
        self.directory.remember(thread)
        return thread.id
