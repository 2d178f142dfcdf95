"""Runs an aiohttp application on a configured address."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from kirocord.config.values import Address
from kirocord.errors import SetupError


@asynccontextmanager
async def listening(app: web.Application, address: Address) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host, address.port).start()
        except OSError as error:
            remedy = "Stop what has that address, or change listen"
            raise SetupError(f"Can't listen on {address}: {error.strerror}. {remedy}.") from error
        yield
    finally:
        await runner.cleanup()
