"""What can be told from the shipped files with Python alone."""

import re
import tomllib
from fnmatch import fnmatch

import yaml
from packaging.requirements import Requirement

from deploy import shipped
from deploy.shipped import CHART, DOCKER, HOST_TOKEN, ROOT
from kirocord.config.schema import PRESET_NAMES
from kirocord.errors import ConfigError, DiscordRefusedError
from standins.discord.payloads import TOKEN

DOCKERFILE = (DOCKER / "Dockerfile").read_text()
SECONDS_TO_STOP = 10


def test_the_compose_bot_is_set_up_to_reach_its_host(tmp_path):
    services = shipped.compose_services()
    bot, host = services["bot"].load(tmp_path), services["host"].load(tmp_path)
    assert bot.agent.urls == (f"ws://{services['host'].address}:{host.host.listen.port}/acp",)
    assert bot.agent.token == host.host.token == HOST_TOKEN
    assert bot.pool.max_sessions == host.pool.max_sessions
    assert bot.discord.bot_token == TOKEN


def test_the_compose_host_gets_neither_the_discord_token_nor_a_volume_of_the_bot():
    assert TOKEN not in str(shipped.compose_services()["host"])
    bot, host = (shipped.compose_file()["services"][name] for name in ("bot", "host"))
    assert not {"env_file", "secrets", "volumes_from", "pid", "network_mode"} & host.keys()
    assert [each.split(":")[0] for each in host["volumes"]] == ["./host", "host"]
    assert [each.split(":")[0] for each in bot["volumes"]] == ["./bot", "bot"]


def test_each_health_check_asks_the_port_that_its_container_listens_on(tmp_path):
    services = shipped.compose_services()
    (default,) = re.findall(r"HEALTH_PORT=(\d+)", DOCKERFILE)
    assert {name: int(each.env.get("HEALTH_PORT", default)) for name, each in services.items()} == {
        "bot": services["bot"].load(tmp_path).http.listen.port,
        "host": services["host"].load(tmp_path).host.listen.port,
    }


def test_the_build_context_has_all_that_the_image_copies_and_no_secrets():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    admitted = [line[1:] for line in lines if line.startswith("!")]
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)
    assert "*" in lines
    assert sorted(" ".join(copies).split()) == sorted(admitted)
    assert [each for each in admitted if not (ROOT / each).exists()] == []
    for private in ("deploy/docker/.env", ".env", "kirocord.toml"):
        assert not [each for each in admitted if fnmatch(private, f"{each}*")]


def test_the_unit_keeps_the_state_and_the_work_in_the_folders_that_it_may_write(
    tmp_path, monkeypatch
):
    service = shipped.systemd_service()
    monkeypatch.setenv("HOME", service.home)
    config = service.load(tmp_path)
    assert config.path(config.state.dir).is_relative_to(service.home)
    created = [f"/var/lib/{each}" for each in shipped.unit()["StateDirectory"].split()]
    assert str(config.path(config.agent.working_dir)) in created


def test_the_unit_cannot_restart_a_thousand_times_a_day_and_obeys_shutdown():
    assert 24 * 60 * 60 / int(shipped.unit()["RestartSec"]) < 1000
    assert shipped.unit()["Restart"] == "on-failure"
    final = {str(each.exit_status) for each in (ConfigError, DiscordRefusedError)}
    assert set(shipped.unit()["RestartPreventExitStatus"].split()) == final


def test_the_image_pins_every_dependency_and_can_install_every_preset():
    lines = (ROOT / "deploy/constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for each in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["buzz"]
    ):
        assert pins.get(each.name, "0") in each.specifier, f"pin {each} in deploy/constraints.txt"
    installer = (ROOT / "deploy/install-agents").read_text()
    assert tuple(re.findall(r"(?m)^ +(\w+)\) ", installer)) == PRESET_NAMES


def test_compose_and_systemd_allow_more_time_than_stopping_takes():
    services = shipped.compose_file()["services"].values()
    allowed = [int(each["stop_grace_period"].removesuffix("s")) for each in services]
    assert min(*allowed, int(shipped.unit()["TimeoutStopSec"])) > SECONDS_TO_STOP


def test_the_chart_names_this_release():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]
