import pytest

from standins.remote import pointing_at
from standins.repository import make_repository


@pytest.fixture(params=["here", "on a host"])
async def folder_and_agent(request, start_host, bot, kiro):
    """A started bot whose agent works in a repository, beside it or on a host."""
    if request.param == "here":
        await bot.start()
        return make_repository(bot.work), kiro
    host = await start_host()
    await bot.start(agent=pointing_at(host))
    return make_repository(host.work), host.kiro
