import pytest

from kirocord.agents.profiles import PRESETS, Agents
from kirocord.config import aliases
from kirocord.models.offer import Naming, Offer
from kirocord_acp.catalog import Choice, Choices
from standins.bot import config_in

KEYS = {"KIRO_API_KEY": "k" * 9, "ANTHROPIC_API_KEY": "a" * 9, "OPENAI_API_KEY": "o" * 9}


def agents(**sections):
    return Agents(config_in(".", **sections), KEYS)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_names_the_agent_and_passes_on_only_its_own_key(preset):
    own = {"kiro": "KIRO", "claude": "ANTHROPIC", "codex": "OPENAI"}.get(preset)
    configured = agents(agent={"preset": preset}, agents={"second": {"preset": preset}})
    assert [each.name for each in configured] == [preset, "second"]
    for agent in configured:
        assert agent.config.command == PRESETS[preset].command
        assert list(agent.environment) == ([f"{own}_API_KEY"] if own else [])


def test_written_keys_win_and_the_remedy_names_what_is_held_back():
    table = {"preset": "gemini", "command": "mine"}
    assert agents(agent=table).default.config.args == ("--acp",)
    agent = agents(agent={"preset": "claude", "inherit_env": "OPENAI_*"}).default
    assert list(agent.environment) == ["OPENAI_API_KEY"]
    assert "The bot has ANTHROPIC_API_KEY, but inherit_env in [agent]" in agent.remedy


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
