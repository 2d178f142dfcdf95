"""Compose and systemd read the shipped files."""

import json
import os
import shutil
from pathlib import Path

import pytest

from deploy import shipped
from deploy.shipped import DOCKER, ROOT, SYSTEMD, TOKENS, call, output
from standins.bot import COMMAND
from standins.discord.payloads import TOKEN

pytestmark = pytest.mark.target


def compose_config(folder, variables):
    (folder / "env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    files = ("--file", DOCKER / "compose.yaml", "--env-file", folder / "env")
    env = {name: os.environ[name] for name in ("PATH", "HOME")}
    return call("docker-compose", *files, "config", "--format=json", env=env)


@pytest.mark.parametrize("key", [{}, {"KIRO_API_KEY": "a-key"}], ids=["signed in", "API key"])
def test_compose_gives_each_container_only_its_own_secrets(tmp_path, key):
    done = compose_config(tmp_path, TOKENS | key)
    assert (done.returncode, done.stderr) == (0, "")
    bot, host = (json.loads(done.stdout)["services"][name] for name in ("bot", "host"))
    assert bot["environment"] == TOKENS
    given = {name: value for name, value in host["environment"].items() if value is not None}
    assert given | {"KIROCORD_AGENT": "kiro"} == shipped.compose_services()["host"].env | key
    assert TOKEN not in json.dumps(host)
    assert Path(host["build"]["context"], host["build"]["dockerfile"]) == DOCKER / "Dockerfile"
    assert Path(host["build"]["context"]) == ROOT


@pytest.mark.parametrize("missing", TOKENS)
def test_compose_names_a_variable_that_is_missing(tmp_path, missing):
    done = compose_config(tmp_path, TOKENS | {missing: ""})
    assert done.returncode != 0
    assert missing in done.stderr


@pytest.fixture
def unit_file(tmp_path):
    """systemd wants the program to exist."""
    file = Path(shutil.copy(SYSTEMD / "kirocord.service", tmp_path))
    file.write_text(file.read_text().replace("/opt/kirocord/bin/kirocord", COMMAND))
    return file


def test_systemd_knows_every_line_of_the_unit_but_those_newer_than_itself(unit_file):
    version = int(output("systemd-analyze", "--version").split()[1])
    too_new = ("'RestartSteps'", "'RestartMaxDelaySec'") if version < 254 else ()
    done = call("systemd-analyze", "verify", unit_file)
    complaints = [line for line in done.stderr.splitlines() if unit_file.name in line]
    assert [line for line in complaints if not any(key in line for key in too_new)] == []
    assert done.returncode == 0, done.stderr


def test_systemd_rates_the_exposure_of_the_unit_at_most_two_of_ten(unit_file):
    done = call("systemd-analyze", "security", "--offline=true", "--threshold=20", unit_file)
    assert done.returncode == 0, done.stdout + done.stderr
