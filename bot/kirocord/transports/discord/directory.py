"""Looks up channels and people, and says what they are to the bot."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import hikari

from kirocord.chat.access import Gate
from kirocord.chat.router import PlaceKind
from kirocord.entities import Person, Place
from kirocord.transports.discord.pacer import Pacer, is_passing

_K = TypeVar("_K")
_V = TypeVar("_V")

TRANSPORT = "discord"
LOCKED = "this thread is locked"
NOT_A_MEMBER = "the bot isn't in this private thread. Mention it here to add it"

_REMEMBERED = 1000
_MEMBER_SECONDS = 10
_KINDS = hikari.ChannelType
_THREADS = (_KINDS.GUILD_PUBLIC_THREAD, _KINDS.GUILD_PRIVATE_THREAD, _KINDS.GUILD_NEWS_THREAD)
_WITH_THREADS = (_KINDS.GUILD_TEXT, _KINDS.GUILD_NEWS, _KINDS.GUILD_FORUM, _KINDS.GUILD_MEDIA)


@dataclass(frozen=True)
class Channel:
    """A Discord channel of any kind, and the place that it is."""

    kind: PlaceKind
    place: Place
    raw: hikari.PartialChannel

    @property
    def gated_channel(self) -> str | None:
        if self.kind is PlaceKind.DIRECT:
            return None
        return self.place.channel

    @property
    def is_private(self) -> bool:
        return self.raw.type is _KINDS.GUILD_PRIVATE_THREAD

    @property
    def is_locked(self) -> bool:
        raw = self.raw
        if isinstance(raw, hikari.InteractionChannel):
            return bool(raw.thread_metadata and raw.thread_metadata.is_locked)
        return isinstance(raw, hikari.GuildThreadChannel) and raw.metadata.is_locked


def channel_of(place: Place) -> int:
    """The id of the channel or thread in which a place's messages are."""
    return int(place.conversation or place.channel)


def name_of(user: hikari.User) -> str:
    """What a user or a member is called."""
    return user.display_name or user.username


def keep_latest(memory: dict[_K, _V], key: _K, value: _V) -> None:
    """Add to a memory that forgets its oldest entry when it is full."""
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]


class Directory:
    """Fetches what the Gateway's cache lacks: direct channels, archived threads and members."""

    def __init__(
        self, bot: hikari.GatewayBot, pacer: Pacer, gate: Callable[[], Gate], *, opens_threads: bool
    ) -> None:
        self._gate = gate
        # By name, once they are registered.
        self.command_ids: dict[str, int] = {}
        self.opens_threads = opens_threads
        self._bot = bot
        self._pacer = pacer
        self._fetched: dict[int, hikari.PartialChannel] = {}
        self._members: dict[tuple[int, int], tuple[float, hikari.Member | None]] = {}

    @property
    def gate(self) -> Gate:
        return self._gate()

    @property
    def own_id(self) -> int:
        me = self._bot.get_me()
        return me.id if me else 0

    def is_me(self, mentioned: int) -> bool:
        """Whether an id is the bot's, or its managed role's, which people often pick instead."""
        role = self._bot.cache.get_role(mentioned)
        user_id = role.bot_id if role else mentioned
        return user_id == self.own_id

    def name(self, mentioned: int) -> str | None:
        """What a role or a channel is called, if that is known without asking."""
        named = self._bot.cache.get_role(mentioned) or self._known(mentioned)
        return named.name if named else None

    def channel(self, raw: hikari.PartialChannel) -> Channel:
        """Say which place a channel is. One that has no threads is a conversation itself."""
        own = str(raw.id)
        if raw.type in _THREADS:
            assert isinstance(raw, hikari.GuildChannel | hikari.InteractionChannel)
            return Channel(PlaceKind.THREAD, Place(TRANSPORT, str(raw.parent_id), own), raw)
        if raw.type in (_KINDS.DM, _KINDS.GROUP_DM):
            return Channel(PlaceKind.DIRECT, Place(TRANSPORT, own, own), raw)
        has_threads = self.opens_threads and raw.type in _WITH_THREADS
        conversation = "" if has_threads else own
        return Channel(PlaceKind.CHANNEL, Place(TRANSPORT, own, conversation), raw)

    def serves(self, channel: Channel) -> bool:
        """Whether anybody may use the bot there."""
        is_direct = channel.kind is PlaceKind.DIRECT
        if is_direct:
            return self.gate.allow_dm
        return self.gate.serves(channel.place.channel)

    async def find(self, channel_id: int, retry_seconds: float = 0) -> Channel:
        """A channel, from memory if it is there."""
        if known := self._known(channel_id):
            return self.channel(known)
        return await self.fetch(channel_id, retry_seconds)

    async def fetch(self, channel_id: int, retry_seconds: float = 0) -> Channel:
        """A channel as it is now."""
        request = partial(self._bot.rest.fetch_channel, channel_id)
        return self.remember(await self._pacer.send(request, retry_seconds=retry_seconds))

    def remember(self, raw: hikari.PartialChannel) -> Channel:
        """Spare a request for a channel, unless the bot could be shut out of it unnoticed."""
        channel = self.channel(raw)
        if not (channel.is_private or channel.is_locked):
            keep_latest(self._fetched, raw.id, raw)
        return channel

    async def obstacle_in(self, channel_id: int) -> str:
        """Why the bot can't post in a channel. In doubt, nothing stands in the way."""
        try:
            if (await self.find(channel_id)).is_locked:
                return LOCKED
            return ""
        except hikari.HTTPError as error:
            return "" if is_passing(error) else NOT_A_MEMBER

    def admit(
        self, channel: Channel, user: hikari.User, member: hikari.Member | None
    ) -> Person | None:
        """Put somebody through the gate."""
        name = name_of(member or user)
        if user.is_bot:
            return self.gate.admit_bot(str(user.id), name, channel.gated_channel)
        roles = map(str, member.role_ids if member else ())
        return self.gate.admit(str(user.id), name, channel.gated_channel, roles)

    async def admit_fetched(self, channel: Channel, user: hikari.User) -> Person | None:
        """The same for the author of a fetched message, which comes without roles."""
        if user.is_bot or channel.kind is PlaceKind.DIRECT:
            return self.admit(channel, user, None)
        return await self.admit_member(channel, user.id)

    async def admit_member(self, channel: Channel, user_id: int) -> Person | None:
        """The same by id, in a server. Whoever has left it is refused."""
        # An interaction's channel doesn't name its server.
        whole = (
            channel
            if isinstance(channel.raw, hikari.GuildChannel)
            else await self.find(channel.raw.id)
        )
        assert isinstance(whole.raw, hikari.GuildChannel)
        member = await self._pacer.send(partial(self._member, whole.raw.guild_id, user_id))
        if member:
            return self.admit(channel, member.user, member)
        return None

    async def is_inside(self, channel: Channel, user: hikari.User, seconds: float) -> bool:
        """Whether the gate would let a user in, as far as can be learnt in this time."""
        if user.id == self.own_id or self.admit(channel, user, None):
            return True
        try:
            async with asyncio.timeout(seconds):
                return bool(self.gate.roles and await self.admit_fetched(channel, user))
        except (hikari.HTTPError, TimeoutError):
            return False

    async def _member(self, guild_id: int, user_id: int) -> hikari.Member | None:
        expiry, member = self._members.get((guild_id, user_id), (0, None))
        if time.monotonic() >= expiry:
            try:
                member = await self._bot.rest.fetch_member(guild_id, user_id)
            except hikari.NotFoundError:
                member = None
            expiry = time.monotonic() + _MEMBER_SECONDS
            keep_latest(self._members, (guild_id, user_id), (expiry, member))
        return member

    def _known(self, channel_id: int) -> hikari.PartialChannel | None:
        cache = self._bot.cache
        cached = cache.get_thread(channel_id) or cache.get_guild_channel(channel_id)
        return cached or self._fetched.get(channel_id)
