"""What `kirocord doctor` finds out about the bot's place in Discord."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import hikari

from kirocord.config.schema import DiscordConfig
from kirocord.errors import Finding, SetupError
from kirocord.transports.discord.account import (
    INTENT_IS_OFF,
    NEEDED_PERMISSIONS,
    THREAD_PERMISSIONS,
    invite_link,
    rest_client,
)

_MESSAGE_CONTENT = (
    hikari.ApplicationFlags.MESSAGE_CONTENT_INTENT
    | hikari.ApplicationFlags.MESSAGE_CONTENT_INTENT_LIMITED
)
_WITH_POSTS = (hikari.GuildForumChannel, hikari.GuildMediaChannel)
_WITH_VOICE = (hikari.GuildVoiceChannel, hikari.GuildStageChannel)
_ANSWER_SECONDS = 30


@dataclass(frozen=True)
class _Server:
    """A server that the bot is in. Its channels are those that the bot can see."""

    guild: hikari.OwnGuild
    me: hikari.Member
    channels: dict[str, hikari.PermissibleGuildChannel]
    roles: dict[str, hikari.Role]

    def permissions_in(self, channel: hikari.PermissibleGuildChannel) -> hikari.Permissions:
        """Overwrites apply in Discord's order: everyone's, the roles' together, the member's."""
        held = self.guild.my_permissions
        if held & hikari.Permissions.ADMINISTRATOR:
            return hikari.Permissions.all_permissions()
        everyone = {self.guild.id}
        for ids in (everyone, set(self.me.role_ids) - everyone, {self.me.id}):
            overwrites = [each for key, each in channel.permission_overwrites.items() if key in ids]
            for overwrite in overwrites:
                held &= ~overwrite.deny
            for overwrite in overwrites:
                held |= overwrite.allow
        return held


async def examine(config: DiscordConfig) -> AsyncIterator[Finding]:
    """Check the token, the application's settings, the channels and the listed ids."""
    async with rest_client(config) as rest:
        application = await rest.fetch_application()
        me = await rest.fetch_my_user()
        yield Finding("token", f"signed in as {me.username}")
        yield Finding("invite link", invite_link(application), is_link=True)
        if config.message_content and not application.flags & _MESSAGE_CONTENT:
            yield Finding("intents", INTENT_IS_OFF, is_failure=True)
        else:
            yield Finding("intents", "as configured")
        yield _interactions(config, await _endpoint_url(config))
        servers = [await _server(rest, each, me) async for each in rest.fetch_my_guilds()]
        if not servers:
            remedy = "The bot is in no server. Open the invite link."
            yield Finding("channels", remedy, is_failure=True)
            return
        for channel_id in config.allowed_channels:
            yield await _listed_channel(rest, config, servers, channel_id)
        if not config.allowed_channels:
            for finding in _every_channel(config, servers):
                yield finding
        async for finding in _listed_ids(rest, config, servers):
            yield finding


async def _server(
    rest: hikari.api.RESTClient, guild: hikari.OwnGuild, me: hikari.OwnUser
) -> _Server:
    channels = {
        str(each.id): each
        for each in await rest.fetch_guild_channels(guild)
        if isinstance(each, hikari.PermissibleGuildChannel)
    }
    roles = {str(each.id): each for each in await rest.fetch_roles(guild)}
    return _Server(guild, await rest.fetch_member(guild, me), channels, roles)


async def _endpoint_url(config: DiscordConfig) -> str:
    """Read the one field of the application that hikari drops."""
    url = f"{config.api_url.rstrip('/')}/applications/@me"
    headers = {
        "Authorization": f"Bot {config.bot_token}",
        "User-Agent": f"DiscordBot ({hikari.__url__}, {hikari.__version__})",
    }
    timeout = aiohttp.ClientTimeout(_ANSWER_SECONDS)
    try:
        async with (
            aiohttp.ClientSession(headers=headers, timeout=timeout, trust_env=True) as session,
            session.get(url, raise_for_status=True) as response,
        ):
            return (await response.json()).get("interactions_endpoint_url") or ""
    except (aiohttp.ClientError, TimeoutError) as error:
        raise SetupError(f"The application's settings can't be read: {error}") from error


def _interactions(config: DiscordConfig, url: str) -> Finding:
    field = "Interactions Endpoint URL, under General Information in the Developer Portal"
    if config.interactions == "gateway" and url:
        remedy = f'Clear the {field}, or set interactions = "http".'
        return Finding("commands", f"They go to {url}, not the Gateway. {remedy}", is_warning=True)
    if config.interactions == "http" and not url:
        remedy = f"Start the bot, and set the {field}, to its /interactions."
        return Finding("commands", f"They still come by the Gateway. {remedy}", is_warning=True)
    return Finding("commands", f"they come by {url or 'the Gateway'}")


async def _listed_channel(
    rest: hikari.api.RESTClient, config: DiscordConfig, servers: list[_Server], channel_id: str
) -> Finding:
    for server in servers:
        if channel := server.channels.get(channel_id):
            return _channel(config, server, channel)
    try:
        other = await rest.fetch_channel(int(channel_id))
    except hikari.ForbiddenError:
        remedy = "The bot can't see it. Grant its role View Channel, or invite it to that server."
    except (hikari.NotFoundError, hikari.BadRequestError):
        remedy = "No such channel. Check allowed_channels."
    else:
        if isinstance(other, hikari.GuildThreadChannel):
            remedy = f"This is a thread, which follows its channel. List {other.parent_id}."
        else:
            remedy = "This is not a server's channel. For direct messages, set allow_dm."
    return Finding(f"channel {channel_id}", remedy, is_failure=True)


def _every_channel(config: DiscordConfig, servers: list[_Server]) -> Iterator[Finding]:
    findings = [
        _channel(config, server, channel)
        for server in servers
        for channel in server.channels.values()
        if not isinstance(channel, hikari.GuildCategory)
    ]
    if usable := sum(not each.is_failure for each in findings):
        yield Finding("channels", f"it has all it needs in {usable} of {len(findings)}")
    else:
        remedy = "The bot can see none. Grant its role View Channel."
        yield from findings or [Finding("channels", remedy, is_failure=True)]


def _channel(
    config: DiscordConfig, server: _Server, channel: hikari.PermissibleGuildChannel
) -> Finding:
    needed = NEEDED_PERMISSIONS
    remedy = ""
    if isinstance(channel, _WITH_POSTS + _WITH_VOICE) or config.sessions == "channel":
        needed &= ~THREAD_PERMISSIONS
    if isinstance(channel, _WITH_VOICE):
        # Its chat has no threads, and its history takes the right to join the call.
        needed = needed & ~hikari.Permissions.SEND_MESSAGES_IN_THREADS | hikari.Permissions.CONNECT
    if isinstance(channel, hikari.GuildCategory):
        remedy = "This is a category. List the channels in it."
    elif missing := needed & ~server.permissions_in(channel):
        names = ", ".join(str(each.name).replace("_", " ").title() for each in missing.split())
        remedy = f"Grant the bot's role: {names}."
    return Finding(f"#{channel.name}", remedy or "it has all it needs", is_failure=bool(remedy))


async def _listed_ids(
    rest: hikari.api.RESTClient, config: DiscordConfig, servers: list[_Server]
) -> AsyncIterator[Finding]:
    """Ids all look alike, and one in the wrong list silently lets nobody in."""
    roles = {key: role for server in servers for key, role in server.roles.items()}
    for key in ("owners", "allowed_users", "allowed_bots"):
        for each in getattr(config, key):
            if role := roles.get(each):
                remedy = "This takes users' ids, and allowed_roles takes roles'."
                yield Finding(key, f"{each} is the role {role.name}. {remedy}", is_failure=True)
    for each in config.allowed_roles:
        if each not in roles:
            problem = f"{each} is no role in the bot's servers. Copy the role's id again."
            for server in servers:
                with suppress(hikari.NotFoundError, hikari.BadRequestError):
                    member = await rest.fetch_member(server.guild, int(each))
                    problem = f"{each} is the user {member.username}. Move it to allowed_users."
            yield Finding("allowed_roles", problem, is_failure=True)
