"""Reads what deploy/ ships into one shape: a program with its environment and configuration."""

import re
import shlex
import subprocess
from configparser import ConfigParser
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from kirocord.cli import host, run
from kirocord.config import loading
from standins.discord.payloads import TOKEN

ROOT = Path(__file__).parents[2]
DOCKER, SYSTEMD, CHART = (ROOT / "deploy" / each for each in ("docker", "systemd", "helm/kirocord"))
HOST_TOKEN = "a-token-for-the-hosts"
TOKENS = {"DISCORD_BOT_TOKEN": TOKEN, "KIROCORD_HOST_TOKEN": HOST_TOKEN}
SECRETS = {
    "kirocord-discord": {"DISCORD_BOT_TOKEN": TOKEN},
    "kirocord-host": {"KIROCORD_HOST_TOKEN": HOST_TOKEN},
    "kiro": {"KIRO_API_KEY": "a-key-for-kiro"},
}
CONFIG_FOLDER = "/etc/kirocord"


@dataclass
class Service:
    argv: list[str]
    env: dict[str, str]
    files: dict[str, str]
    address: str = ""
    home: str = "/home/kirocord"
    before: list[list[str]] = field(default_factory=list)

    def load(self, folder):
        file = folder / "kirocord.toml"
        file.write_text(self.files[file.name])
        uses = host.USES if "host" in self.argv else run.USES
        return loading.load(file, self.env, uses)


def call(*argv, **options):
    """A program that is not installed is an error."""
    return subprocess.run(argv, capture_output=True, text=True, check=False, timeout=100, **options)


def output(*argv, **options):
    done = call(*argv, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compose_file():
    return yaml.safe_load((DOCKER / "compose.yaml").read_text())


def compose_services():
    """As they run when .env holds both tokens."""

    def service(name, entry):
        env = {"KIROCORD_AGENT": "kiro"} | {
            key: re.sub(r"\$\{(\w+)[^}]*\}", lambda found: TOKENS[found[1]], value)
            for key, value in entry["environment"].items()
            if value is not None
        }
        mounts = {each.split(":")[1]: each.split(":")[0] for each in entry["volumes"]}
        files = {each.name: each.read_text() for each in (DOCKER / mounts[CONFIG_FOLDER]).iterdir()}
        from_image = [["mkdir", "/home/kirocord/workspace"]]
        return Service(entry["command"], env, files, name, before=from_image)

    return {name: service(name, entry) for name, entry in compose_file()["services"].items()}


def unit():
    parser = ConfigParser(interpolation=None)
    parser.read_string((SYSTEMD / "kirocord.service").read_text())
    return parser["Service"]


def systemd_service():
    program, *arguments = shlex.split(unit()["ExecStart"])
    folders = [f"/var/lib/{each}" for each in unit()["StateDirectory"].split()]
    return Service(
        [Path(program).name, *arguments],
        {"DISCORD_BOT_TOKEN": TOKEN},
        {"kirocord.toml": (SYSTEMD / "kirocord.toml").read_text()},
        home=folders[0],
        before=[["mkdir", "-p", *folders]],
    )


def helm(*arguments, values, kubeconfig="/dev/null"):
    values = {"image": {"repository": "kirocord"}} | values
    options = ("--kubeconfig", kubeconfig, "--values", "-")
    return call("helm", *arguments, *options, input=yaml.safe_dump(values))


def render(**values):
    """The chart's objects, by kind and name."""
    done = helm("template", "kirocord", CHART, values=values)
    assert done.returncode == 0, done.stderr
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(done.stdout) if o}


def pods(objects, role):
    """The StatefulSet's pods, each at the address that the cluster would give it."""
    name = f"kirocord-{role}"
    spec = objects["StatefulSet", name]["spec"]
    assert objects["Service", spec["serviceName"]]["spec"]["clusterIP"] == "None"
    pod = spec["template"]["spec"]
    (container,) = pod["containers"]
    mount = next(each for each in container["volumeMounts"] if each["mountPath"] == CONFIG_FOLDER)
    volume = next(each for each in pod["volumes"] if each["name"] == mount["name"])
    env = {}
    for each in container.get("envFrom", []):
        env |= SECRETS[each["secretRef"]["name"]]
    for each in container["env"]:
        source = each.get("valueFrom", {}).get("secretKeyRef")
        env[each["name"]] = SECRETS[source["name"]][source["key"]] if source else each["value"]
    return [
        Service(
            container["args"],
            env,
            objects["ConfigMap", volume["configMap"]["name"]]["data"],
            f"{name}-{ordinal}.{spec['serviceName']}",
            before=[each["args"] for each in pod.get("initContainers", [])],
        )
        for ordinal in range(spec["replicas"])
    ]
