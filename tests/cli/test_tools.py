import json
import re

from standins.discord import payloads
from standins.kiro import HAIKU, OPUS, SONNET


async def test_models_prints_json_and_plain_text(command):
    command.aliases.write_text('[aliases]\nbest = "*opus*"\nnone = "gpt-*"\n')
    report = await command.complete("models", "--json", discord=None)
    assert json.loads(report.stdout) == {
        "current": "auto",
        "models": ["auto", OPUS, SONNET, HAIKU],
        "aliases": {"best": OPUS, "none": None},
    }
    assert f"{OPUS}\t2.2×\tOpus 4.6\n" in (await command.complete("models")).stdout


async def test_init_overwrites_nothing(command):
    command.aliases.write_text("mine")
    done = await command.complete("init", "--config", "other.toml")
    assert "[discord]" in (command.folder / "other.toml").read_text()
    assert command.aliases.read_text() == "mine"
    assert "aliases.toml exists" in done.stdout


async def test_doctor_passes_a_good_setup_beside_a_running_bot(command):
    await command.start()
    done = await command.complete("doctor")
    assert done.returncode == 0, done.stdout
    assert re.search(rf"oauth2/authorize\?client_id={payloads.APP}", done.stdout)


async def test_doctor_names_every_failure_with_its_remedy(command, discord, kiro):
    kiro.set(signed_out=True)
    command.aliases.write_text("[aliases]\noops")
    discord.has_content_intent = False
    denial = {"id": payloads.BOT_ROLE, "type": 0, "allow": "0", "deny": str(1 << 35)}
    discord.channels[payloads.GENERAL]["permission_overwrites"] = [denial]
    channels = {"allowed_channels": [payloads.GENERAL, "5"]}
    done = await command.complete("doctor", discord=channels, agent={"isolation": "worktree"})
    failures = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    remedies = [
        "line 2",
        "git init",
        "kiro-cli login",
        "Message Content",
        "Create Public Threads",
        "No such",
    ]
    assert done.returncode == 1
    assert all(remedy in line for remedy, line in zip(remedies, failures, strict=True))


async def test_doctor_checks_the_agent_without_a_token(command):
    done = await command.complete("doctor", models={"default": "gpt"}, discord=None)
    assert "gpt in [models] is none of the agent's" in done.stdout
    assert "DISCORD_BOT_TOKEN is not set" in done.stdout
