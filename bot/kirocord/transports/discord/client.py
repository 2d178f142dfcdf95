"""hikari's Gateway bot, set up for this product."""

import logging

import hikari

from kirocord.config.schema import DiscordConfig
from kirocord.transports.discord.connections import proxy_settings
from kirocord.transports.discord.patches import patch_gateway


def gateway_bot(config: DiscordConfig) -> hikari.GatewayBot:
    """A bot that asks for and remembers no more than it needs."""
    wanted = hikari.Intents
    intents = wanted.GUILDS | wanted.GUILD_MESSAGES | wanted.GUILD_MESSAGE_TYPING
    if config.allow_dm:
        intents |= wanted.DM_MESSAGES | wanted.DM_MESSAGE_TYPING
    if config.message_content:
        intents |= wanted.MESSAGE_CONTENT
    kept = hikari.api.CacheComponents
    cache = hikari.impl.CacheSettings(
        components=kept.GUILD_CHANNELS | kept.GUILD_THREADS | kept.ROLES | kept.ME
    )
    patch_gateway()
    logging.getLogger("asyncio").addFilter(_is_news)
    return hikari.GatewayBot(
        config.bot_token,
        intents=intents,
        cache_settings=cache,
        proxy_settings=proxy_settings(),
        rest_url=config.api_url.rstrip("/"),
        # The pacer tries again, for as long as each request is worth.
        max_retries=0,
        auto_chunk_members=False,
        banner=None,
        logs=None,
        suppress_optimization_warning=True,
    )


def _is_news(record: logging.LogRecord) -> bool:
    """Drop the fatal close that closing the bot raises once more: it is explained already."""
    return not (record.exc_info and isinstance(record.exc_info[1], hikari.GatewayError))
