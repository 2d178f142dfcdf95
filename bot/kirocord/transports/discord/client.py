"""hikari's Gateway bot, set up for this product."""

import logging
from http import HTTPStatus
from types import SimpleNamespace

import aiohttp
import hikari

from kirocord.chat.ports import Meter
from kirocord.config.schema import DiscordConfig


def gateway_bot(config: DiscordConfig) -> hikari.GatewayBot:
    """A bot that asks for and remembers no more than it needs."""
    intents = hikari.Intents.GUILDS | hikari.Intents.GUILD_MESSAGES
    if config.allow_dm:
        intents |= hikari.Intents.DM_MESSAGES
    if config.message_content:
        intents |= hikari.Intents.MESSAGE_CONTENT
    kept = hikari.api.CacheComponents
    cache = hikari.impl.CacheSettings(
        components=kept.GUILD_CHANNELS | kept.GUILD_THREADS | kept.ROLES | kept.ME
    )
    logging.getLogger("asyncio").addFilter(_is_news)
    return hikari.GatewayBot(
        config.bot_token,
        intents=intents,
        cache_settings=cache,
        rest_url=config.api_url.rstrip("/"),
        # The pacer tries again, so that each try counts towards the overall limit.
        max_retries=0,
        auto_chunk_members=False,
        banner=None,
        logs=None,
        suppress_optimization_warning=True,
    )


def count_rate_limits(bot: hikari.GatewayBot, meter: Meter) -> None:
    """Count the 429s of a started bot. hikari waits them out itself, and has no event for them."""

    async def count(
        _session: aiohttp.ClientSession,
        _context: SimpleNamespace,
        end: aiohttp.TraceRequestEndParams,
    ) -> None:
        if end.response.status == HTTPStatus.TOO_MANY_REQUESTS:
            meter.rate_limited()

    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(count)
    trace.freeze()
    assert isinstance(bot.rest, hikari.impl.RESTClientImpl)
    session = bot.rest._client_session  # noqa: SLF001 - GatewayBot takes no session of ours
    assert session
    session.trace_configs.append(trace)


def _is_news(record: logging.LogRecord) -> bool:
    """Drop the fatal close that closing the bot raises once more: it is explained already."""
    return not (record.exc_info and isinstance(record.exc_info[1], hikari.GatewayError))
