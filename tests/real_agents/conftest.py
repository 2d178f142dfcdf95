"""Sets up a real agent to call the scripted model. `scripts/check-agents` installs them."""

import socket
from dataclasses import dataclass
from pathlib import Path

import pytest

from standins.model_endpoint import ModelEndpoint

PROGRAMS = Path(__file__).parents[2] / ".tools/agents/node_modules/.bin"

CODEX_CONFIG = """\
model_provider = "mock"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false

[model_providers.mock]
name = "mock"
base_url = "{origin}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""


@dataclass(frozen=True)
class Agent:
    """`other` is a listed model that the agent doesn't start on."""

    program: str
    env: dict[str, str]
    other: str


def _claude(home, origin):
    env = {
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return Agent("claude-code-acp", env, other="haiku")


def _codex(home, origin):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(origin=origin))
    return Agent("codex-acp", {"MOCK_KEY": "dummy"}, other="gpt-5.4-mini")


@pytest.fixture
async def endpoint():
    scripted = ModelEndpoint()
    async with scripted.server:
        yield scripted


@pytest.fixture(params=[_claude, _codex], ids=["claude-code-acp", "codex-acp"])
async def agent(request, command, endpoint):
    """The installed `kirocord run`, connected, on this agent."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        pytest.fail(f"real agents run only on loopback, not {interfaces}: use scripts/check-agents")
    chosen = request.param(command.folder, endpoint.origin)
    program = PROGRAMS / chosen.program
    if not program.exists():
        pytest.fail(f"{program} is missing: use scripts/check-agents")
    await command.start(agent={"command": str(program), "args": [], "env": chosen.env})
    yield chosen
    # A kill would leave the agents running.
    assert await command.stop() == 0
