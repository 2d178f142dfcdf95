"""Sets up a real agent to call the scripted model. `scripts/check-agents` installs them."""

import socket

import pytest

from standins.model_endpoint import ModelEndpoint
from standins.real_agents import CURRENT, RETIRED


@pytest.fixture
async def endpoint():
    scripted = ModelEndpoint()
    async with scripted.server:
        yield scripted


@pytest.fixture
def set_up(command, endpoint):
    """Writes a real agent's settings, and gives the agent."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        pytest.fail(f"real agents run only on loopback, not {interfaces}: use scripts/check-agents")
    (command.folder / ".gitconfig").write_text("[user]\nname = bot\nemail = bot@example.invalid\n")
    # Some refuse to start with no certificates, although they have no use for any here.
    del command.env["SSL_CERT_FILE"]
    # The default sandbox, and on two cores no spare to compete with the agent.
    command.configure(agent={"sandbox": None}, pool={"spare_sessions": 0})
    return lambda name: (CURRENT | RETIRED)[name](command.folder, endpoint.origin)


@pytest.fixture
async def start(set_up, command):
    """Starts the installed `kirocord run` on real agents, the first as its default."""

    async def start(first, **others):
        agent = set_up(first)
        for name, each in others.items():
            table = set_up(each).table()
            command.configure(agents={name: {k: v for k, v in table.items() if v is not None}})
        await command.start(agent=agent.table())
        return agent

    yield start
    # A kill would leave the agents running.
    assert await command.stop() == 0


@pytest.fixture(params=CURRENT)
async def agent(request, start):
    return await start(request.param)
