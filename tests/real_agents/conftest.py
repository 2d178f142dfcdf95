"""Sets up a real agent to call the scripted model. `scripts/check-agents` installs them."""

import socket
from dataclasses import dataclass
from functools import partial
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
    preset: str

    def table(self):
        if not (program := PROGRAMS / self.program).exists():
            pytest.fail(f"{program} is missing: use scripts/check-agents")
        return {"preset": self.preset, "command": str(program), "args": [], "env": self.env}


def _claude(program, home, origin):
    env = {
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return Agent(program, env, "haiku", "claude")


def _codex(home, origin):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(origin=origin))
    return Agent("codex-acp", {"MOCK_KEY": "dummy"}, "gpt-5.4-mini", "codex")


AGENTS = {
    "claude-code-acp": partial(_claude, "claude-code-acp"),
    "claude-agent-acp": partial(_claude, "claude-agent-acp"),
    "codex-acp": _codex,
}


@pytest.fixture
async def endpoint():
    scripted = ModelEndpoint()
    async with scripted.server:
        yield scripted


@pytest.fixture
def programs():
    """Where the agents are installed."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        pytest.fail(f"real agents run only on loopback, not {interfaces}: use scripts/check-agents")
    return PROGRAMS


@pytest.fixture
async def start(programs, command, endpoint):
    """Starts the installed `kirocord run` on real agents, the first as its default."""

    async def start(first, **others):
        agents = {
            k: AGENTS[v](command.folder, endpoint.origin) for k, v in ({"": first} | others).items()
        }
        tables = {name: each.table() for name, each in agents.items()}
        await command.start(agent=tables.pop(""), agents=tables)
        return agents[""]

    yield start
    # A kill would leave the agents running.
    assert await command.stop() == 0


@pytest.fixture(params=AGENTS)
async def agent(request, start):
    return await start(request.param)
