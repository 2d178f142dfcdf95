"""What `kirocord doctor` finds out about the bot's place in Discord."""

from collections.abc import AsyncIterator

import hikari

from kirocord.config.schema import DiscordConfig
from kirocord.errors import Finding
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
_CHAT_CHANNELS = (hikari.GuildTextChannel, hikari.GuildNewsChannel, hikari.GuildForumChannel)


async def examine(config: DiscordConfig) -> AsyncIterator[Finding]:
    async with rest_client(config) as rest:
        application, me = await rest.fetch_application(), await rest.fetch_my_user()
        yield Finding("token", f"signed in as {me.username}")
        yield Finding("invite link", invite_link(application))
        if config.message_content and not application.flags & _MESSAGE_CONTENT:
            yield Finding("intents", INTENT_IS_OFF, is_failure=True)
        else:
            yield Finding("intents", "as configured")
        lacking: dict[str, tuple[str, hikari.Permissions]] = {}
        async for guild in rest.fetch_my_guilds():
            member = await rest.fetch_member(guild, me)
            for channel in await rest.fetch_guild_channels(guild):
                if isinstance(channel, _CHAT_CHANNELS):
                    held = _permissions_in(channel, member, guild.my_permissions)
                    lacking[str(channel.id)] = f"#{channel.name}", _needed(config) & ~held
        for finding in _channel_findings(config, lacking):
            yield finding


def _channel_findings(
    config: DiscordConfig, lacking: dict[str, tuple[str, hikari.Permissions]]
) -> list[Finding]:
    if not lacking:
        return [Finding("channels", "The bot is in no server. Open the invite link.", True)]
    if config.allowed_channels:
        return [_channel_finding(each, lacking.get(each)) for each in config.allowed_channels]
    if usable := sum(not missing for _, missing in lacking.values()):
        return [Finding("channels", f"it has all it needs in {usable} of {len(lacking)}")]
    return [_channel_finding(*each) for each in lacking.items()]


def _channel_finding(channel_id: str, found: tuple[str, hikari.Permissions] | None) -> Finding:
    if not found:
        remedy = "No such channel in the bot's servers. Check allowed_channels, or invite the bot."
        return Finding(f"channel {channel_id}", remedy, is_failure=True)
    name, missing = found
    if not missing:
        return Finding(name, "it has all it needs")
    names = ", ".join(str(each.name).replace("_", " ").title() for each in missing.split())
    return Finding(name, f"Grant the bot's role: {names}.", is_failure=True)


def _needed(config: DiscordConfig) -> hikari.Permissions:
    if config.sessions == "channel":
        return NEEDED_PERMISSIONS & ~THREAD_PERMISSIONS
    return NEEDED_PERMISSIONS


def _permissions_in(
    channel: hikari.PermissibleGuildChannel, member: hikari.Member, held: hikari.Permissions
) -> hikari.Permissions:
    """Overwrites apply in Discord's order: everyone's, the roles' together, the member's."""
    if held & hikari.Permissions.ADMINISTRATOR:
        return hikari.Permissions.all_permissions()
    everyone = {channel.guild_id}
    for ids in (everyone, set(member.role_ids) - everyone, {member.id}):
        overwrites = [each for key, each in channel.permission_overwrites.items() if key in ids]
        for overwrite in overwrites:
            held &= ~overwrite.deny
        for overwrite in overwrites:
            held |= overwrite.allow
    return held
