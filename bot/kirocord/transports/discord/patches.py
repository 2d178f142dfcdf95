"""All that reaches into hikari's private parts. Each patch has a test of its own."""

# ruff: noqa: SLF001

import asyncio
import logging
import time
from contextlib import AbstractAsyncContextManager, nullcontext

import aiohttp
import hikari
from hikari.impl import buckets, entity_factory, shard
from hikari.internal import data_binding, routes

from kirocord.transports.discord.pacer import is_uploading

_log = logging.getLogger(__name__)

_RESUME_TRIES = 3
_HIDDEN_CHANNEL = 1 << 17
# Discord's docs say to reconnect after these, and hikari gives up.
_ALSO_RECONNECTABLE = {
    hikari.ShardCloseCode.UNKNOWN_OPCODE,
    hikari.ShardCloseCode.NOT_AUTHENTICATED,
    hikari.ShardCloseCode.ALREADY_AUTHENTICATED,
}


def patch_gateway() -> None:
    """Put our classes in the place of hikari's. Call it before a bot is made."""
    shard._RECONNECTABLE_CLOSE_CODES |= _ALSO_RECONNECTABLE
    shard.GatewayShardImpl = _Shard  # type: ignore[misc]
    entity_factory.EntityFactoryImpl = _EntityFactory  # type: ignore[misc]


def patch_rest(bot: hikari.GatewayBot, session: aiohttp.ClientSession) -> None:
    """Give a bot our connections and our rate limits. `GatewayBot` takes neither."""
    rest = bot.rest
    assert isinstance(rest, hikari.impl.RESTClientImpl)
    rest._client_session = session
    rest._client_session_owner = False
    rest._bucket_manager = _Buckets(rest._bucket_manager.max_rate_limit)


class _Shard(shard.GatewayShardImpl):
    """A shard that goes back to the main Gateway. hikari tries a dead resume address for ever."""

    _failed_resumes = 0

    async def _connect(self) -> tuple[asyncio.Task[None], ...]:
        if self._failed_resumes == _RESUME_TRIES:
            _log.warning("Discord's resume address doesn't answer, so a new session is opened")
            self._failed_resumes = 0
            self._resume_gateway_url = None
            self._session_id = None
            self._seq = None
        if self._resume_gateway_url:
            self._failed_resumes += 1
        tasks = await super()._connect()
        if self._handshake_event and self._handshake_event.is_set():
            self._failed_resumes = 0
        return tasks


class _EntityFactory(entity_factory.EntityFactoryImpl):
    """A parser that skips a channel which it can't read. hikari would drop its whole server."""

    def deserialize_channel(
        self,
        payload: data_binding.JSONObject,
        *,
        guild_id: hikari.UndefinedOr[hikari.Snowflake] = hikari.UNDEFINED,
    ) -> hikari.PartialChannel:
        if (payload.get("flags") or 0) & _HIDDEN_CHANNEL:
            raise hikari.UnrecognisedEntityError("the bot can't view this channel")
        try:
            return super().deserialize_channel(payload, guild_id=guild_id)
        except (KeyError, TypeError, ValueError) as error:
            raise hikari.UnrecognisedEntityError(f"a channel is unreadable: {error!r}") from error


class _Buckets(buckets.RESTBucketManager):
    """Rate limits in this machine's time. hikari compares Discord's time with the machine's."""

    # What is added to Discord's time. It includes the way of one reply.
    _offset: float | None = None

    def acquire_bucket(
        self, compiled_route: routes.CompiledRoute, authentication: str | None
    ) -> AbstractAsyncContextManager[None]:
        # An upload would hold the channel's bucket, and with it the text, for as long as it takes.
        if is_uploading():
            return nullcontext()
        return super().acquire_bucket(compiled_route, authentication)

    def update_rate_limits(
        self,
        compiled_route: routes.CompiledRoute,
        authentication: str | None,
        bucket_header: str,
        remaining_header: int,
        limit_header: int,
        reset_at: float,
        reset_after: float,
    ) -> None:
        offset = time.time() + reset_after - reset_at
        # It must stay put, as hikari knows a window again by its end, to a twentieth of a second.
        if self._offset is None or not self._offset - 0.1 < offset < self._offset + 1:
            self._offset = offset
        super().update_rate_limits(
            compiled_route,
            authentication,
            bucket_header,
            remaining_header,
            limit_header,
            reset_at + self._offset,
            reset_after,
        )
