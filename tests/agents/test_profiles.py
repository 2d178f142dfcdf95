import json
import subprocess

import pytest

from kirocord.agents.presets import PRESETS
from kirocord.agents.profiles import Agents
from kirocord.config import aliases
from kirocord.errors import ConfigError
from kirocord.models.offer import Naming, Offer
from kirocord_acp.catalog import Choice, Choices
from standins.bot import config_in

KEYS = {"KIRO_API_KEY": "k" * 9, "ANTHROPIC_API_KEY": "a" * 9, "OPENAI_API_KEY": "o" * 9}


def agents(**sections):
    return Agents(config_in(".", **sections), KEYS)


def keys_of(agent):
    return [name for name in agent.environment if name in KEYS]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_names_the_agent_and_passes_on_only_its_own_key(preset):
    own = {"kiro": "KIRO", "claude": "ANTHROPIC", "codex": "OPENAI", "qwen": "OPENAI"}.get(preset)
    configured = agents(agent={"preset": preset}, agents={"second": {"preset": preset}})
    assert [each.name for each in configured] == [preset, "second"]
    for agent in configured:
        assert agent.config.command == PRESETS[preset].command
        assert keys_of(agent) == ([f"{own}_API_KEY"] if own else [])


def test_written_keys_win_and_the_remedy_names_what_is_held_back():
    table = {"preset": "gemini", "command": "mine"}
    assert agents(agent=table).default.config.args == ("--acp",)
    agent = agents(agent={"preset": "claude", "inherit_env": "OPENAI_*"}).default
    assert keys_of(agent) == ["OPENAI_API_KEY"]
    assert "The bot has ANTHROPIC_API_KEY, but inherit_env in [agent]" in agent.remedy


def opencode_settings(written):
    table = {"preset": "opencode", "env": {"OPENCODE_CONFIG_CONTENT": written}}
    return json.loads(agents(agent=table).default.environment["OPENCODE_CONFIG_CONTENT"])


def test_a_written_variable_adds_to_the_presets():
    table = {"preset": "claude", "env": {"A": "1"}}
    wanted = {"A": "1", "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false"}
    assert agents(agent=table).default.environment.items() >= wanted.items()
    settings = opencode_settings('{"permission": {"webfetch": "deny"}, "theme": "dark"}')
    assert settings["permission"].items() >= {"webfetch": "deny", "bash": "ask"}.items()
    assert (settings["theme"], settings["disabled_providers"]) == ("dark", ["opencode"])
    assert opencode_settings('{"disabled_providers": []}')["disabled_providers"] == []
    with pytest.raises(ConfigError, match="OPENCODE_CONFIG_CONTENT must be a JSON object"):
        opencode_settings("theme = dark")


@pytest.mark.parametrize("own", [{}, {"CODEX_PATH": "/bin/echo"}])
def test_codex_is_run_with_the_profile_that_asks(own):
    environment = agents(agent={"preset": "codex", "env": own}).default.environment
    environment = {**environment, "KIROCORD_COMMAND": "/bin/echo 'the adapter'"}
    command = [environment["CODEX_PATH"], "app-server"]
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed.startswith("app-server -c" if own else "the adapter cli app-server -c")
    assert 'approvals_reviewer="user"' in printed


@pytest.mark.parametrize(
    ("preset", "asking", "skipping"),
    [
        ("codex", "permission-profile:kirocord", "permission-profile:mine"),
        ("codex", "read-only", "agent"),
        ("copilot", "https://acp/modes#agent", "https://acp/modes#autopilot"),
        ("qwen", "default", "auto"),
    ],
)
def test_a_preset_adds_its_owner_modes_to_the_written_ones(preset, asking, skipping):
    agent = agents(agent={"preset": preset, "owner_modes": "auto*"}).default
    assert (agent.is_for_owners(asking), agent.is_for_owners(skipping)) == (False, True)


def test_a_further_agent_follows_permissions_and_timeouts_but_no_secret():
    first = {"permissions": "deny", "request_timeout_seconds": 7, "env": {"A": "1"}, "token": "t"}
    second = {"command": "wrapper", "request_timeout_seconds": 9}
    agent = agents(agent=first | {"inherit_env": "*"}, agents={"b": second}).named("B")
    assert (agent.config.permissions, agent.config.request_timeout_seconds) == ("deny", 9)
    assert (agent.environment, agent.config.token) == ({}, "")
    assert "kiro" not in agent.remedy.lower()


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        (
            {"default": "Use the default model (currently Sonnet 4.5)", "opus": "", "haiku": ""},
            ["opus", "default", "haiku"],
        ),
        ({"default": "Opus", "opus": "", "sonnet": "", "haiku": ""}, ["opus", "sonnet", "haiku"]),
        (
            dict.fromkeys(
                f"anthropic/claude-{each}"
                for each in ("opus-5", "opus-5-5-fast", "opus-5-5", "sonnet-5", "haiku-5-5")
            ),
            [f"anthropic/claude-{each}" for each in ("opus-5-5", "sonnet-5", "haiku-5-5")],
        ),
        ({"gpt-5.5": "Frontier model"}, [None] * 3),
    ],
    ids=["claude-code-acp", "claude-agent-acp", "opencode", "codex-acp"],
)
def test_the_shipped_aliases_find_each_agents_claude_models(models, expected):
    naming = Naming(aliases.parse(aliases.shipped_file().read_text(), aliases.shipped_file()))
    offer = Offer.of(Choices.of(*(Choice(k, "", v or "") for k, v in models.items())), naming)
    found = [offer.resolve(each) for each in ("opus", "sonnet", "haiku")]
    assert [each and each.id for each in found] == expected
