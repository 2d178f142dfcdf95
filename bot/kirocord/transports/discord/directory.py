"""Looks up channels and people, and says what they are to the bot."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import hikari

from kirocord.chat.ports import Gate
from kirocord.chat.router import Kind
from kirocord.entities import Person, Place
from kirocord.transports.discord.pacer import Pacer

TRANSPORT = "discord"

_REMEMBERED = 1000
_THREADS = (
    hikari.ChannelType.GUILD_PUBLIC_THREAD,
    hikari.ChannelType.GUILD_PRIVATE_THREAD,
    hikari.ChannelType.GUILD_NEWS_THREAD,
)


@dataclass(frozen=True, slots=True)
class Channel:
    """A Discord channel of any kind, and the place that it is."""

    kind: Kind
    place: Place
    raw: hikari.PartialChannel

    @property
    def gated_channel(self) -> str | None:
        return None if self.kind is Kind.DIRECT else self.place.channel


def channel_of(place: Place) -> int:
    return int(place.conversation or place.channel)


class Directory:
    """The Gateway's cache lacks direct channels, archived threads and members."""

    def __init__(
        self, bot: hikari.GatewayBot, pacer: Pacer, gate: Gate, *, opens_threads: bool
    ) -> None:
        self.gate = gate
        self._bot, self._pacer, self._opens_threads = bot, pacer, opens_threads
        self._fetched: dict[int, hikari.PartialChannel] = {}

    @property
    def own_id(self) -> int:
        me = self._bot.get_me()
        return me.id if me else 0

    def is_me(self, mentioned: int) -> bool:
        """People often pick the bot's managed role in its place."""
        role = self._bot.cache.get_role(mentioned)
        return self.own_id == (role.bot_id if role else mentioned)

    def channel(self, raw: hikari.PartialChannel) -> Channel:
        own = str(raw.id)
        if raw.type in _THREADS:
            assert isinstance(raw, hikari.GuildChannel | hikari.InteractionChannel)
            return Channel(Kind.THREAD, Place(TRANSPORT, str(raw.parent_id), own), raw)
        if raw.type in (hikari.ChannelType.DM, hikari.ChannelType.GROUP_DM):
            return Channel(Kind.DIRECT, Place(TRANSPORT, own, own), raw)
        return Channel(Kind.CHANNEL, Place(TRANSPORT, own, "" if self._opens_threads else own), raw)

    def serves(self, channel: Channel) -> bool:
        return (
            self.gate.allow_dm
            if channel.kind is Kind.DIRECT
            else self.gate.serves(channel.place.channel)
        )

    async def find(self, channel_id: int) -> Channel:
        cache = self._bot.cache
        cached = cache.get_thread(channel_id) or cache.get_guild_channel(channel_id)
        if not (channel := cached or self._fetched.get(channel_id)):
            channel = await self._pacer.send(lambda: self._bot.rest.fetch_channel(channel_id))
            if len(self._fetched) >= _REMEMBERED:
                self._fetched.clear()
            self._fetched[channel_id] = channel
        return self.channel(channel)

    def admit(
        self, channel: Channel, user: hikari.User, member: hikari.Member | None
    ) -> Person | None:
        name = member.display_name if member else user.global_name or user.username
        roles = map(str, member.role_ids if member else ())
        return self.gate.admit(str(user.id), name, channel.gated_channel, roles)

    async def admit_authors(
        self, channel: Channel, messages: list[hikari.Message]
    ) -> dict[int, Person | None]:
        """For messages from history, which come without roles."""
        users = {each.author.id: each.author for each in messages}
        people = await asyncio.gather(
            *(self.admit_fetched(channel, each) for each in users.values())
        )
        return dict(zip(users, people, strict=True))

    async def admit_fetched(self, channel: Channel, user: hikari.User) -> Person | None:
        if not isinstance(raw := channel.raw, hikari.GuildChannel):
            return self.admit(channel, user, None)
        with suppress(hikari.NotFoundError):
            rest = self._bot.rest
            member = await self._pacer.send(lambda: rest.fetch_member(raw.guild_id, user))
            return self.admit(channel, user, member)
        return None
