"""The image and the Compose file, on podman."""

import asyncio
import json
import os
import shutil
import stat
import subprocess

import pytest

from deploy.shipped import DOCKER, TOKENS, output
from deploy.slow.build import WITH_CLAUDE, WITH_KIRO
from deploy.slow.manual import pointed_at, shell, steps
from standins.discord.payloads import OWNER, TOKEN
from standins.discord.people import Discord
from standins.kiro import OPUS
from standins.waiting import until

pytestmark = pytest.mark.target

PAGE = "compose.md"
# In a container, 127.0.0.1 is the container. This is on the loopback of the tests' own network.
ADDRESS = "192.0.2.1"
AS_DOCKER = 'docker() { shift; docker-compose "$@"; }\n'


@pytest.fixture
async def discord():
    assert len(json.loads(output("ip", "-json", "link"))) == 1, "use scripts/check-deploy --slow"
    output("ip", "address", "replace", ADDRESS, "dev", "lo")
    server = Discord()
    await server.start(ADDRESS)
    yield server
    await server.stop()
    assert not server.violations


def pin_bridges():
    """A bridge of podman's takes a port's address, and loses it when that container stops."""
    for link in json.loads(output("ip", "-json", "link", "show", "type", "bridge")):
        output("ip", "link", "set", link["ifname"], "address", link["address"])


async def check_health():
    """Without systemd, podman runs a health check only when it is asked to."""
    while True:
        await shell("podman healthcheck run kirocord-host-1 || true; sleep 2")


@pytest.fixture
async def compose(tmp_path, discord):
    folder, socket = shutil.copytree(DOCKER, tmp_path / "docker"), tmp_path / "socket"
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in TOKENS.items()))
    images = {"services": {name: {"image": WITH_KIRO} for name in ("bot", "host")}}
    (folder / "compose.override.yaml").write_text(json.dumps(images))
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "DOCKER_HOST": f"unix://{socket}"}

    async def run(script, **options):
        return await shell(AS_DOCKER + script, cwd=folder, env=env, **options)

    await run(pointed_at(discord, "bot/kirocord.toml"))
    with subprocess.Popen(
        ["podman", "system", "service", "--time=0", env["DOCKER_HOST"]]
    ) as podman:
        checking = asyncio.create_task(check_health())
        try:
            await until(socket.exists)
            yield run
            print(logs := await run("docker compose logs"))
            assert "Traceback" not in logs and TOKEN not in logs
        finally:
            checking.cancel()
            await run("docker compose down --volumes || true")
            podman.terminate()


async def test_it_answers_commits_waits_for_its_host_and_restores(compose, discord, tmp_path):
    async def start(script):
        before = discord.gateway.sessions_opened
        await compose(script)
        await until(lambda: discord.gateway.sessions_opened > before, seconds=90)
        pin_bridges()

    identity = steps(PAGE, "Commits and pushes")[0]
    repository = "cd ~/workspace && git init -q && git commit -q --allow-empty -m Start"
    await compose(f"docker compose run --rm host sh -ec '{identity}{repository}'")
    await start(steps(PAGE, "First answer")[-1])

    tools = "for each in node npm gh rg jq make python; do $each --version >&2 || exit; done"
    work = "touch mine && git add . && git commit -qm Mine && cat /etc/kirocord/kirocord.toml 2>&1"
    thread = await discord.mention(f"[[sh {tools}; {work}]]", by=OWNER)
    await discord.see(thread, "Permission denied.*answer 1 from auto done", seconds=90)
    assert " 4.0G " in await compose("docker compose exec -T host df -h /tmp")

    await compose("docker compose stop host")
    await discord.ask(thread, "anyone there?", "waiting", by=OWNER)
    await compose("docker compose start host")
    await discord.see(thread, "answer 2 from auto done", seconds=90)

    backup, restore = steps(PAGE, "Backup")
    await discord.ask(thread, "!model opus", "model updated", by=OWNER)
    await compose(backup)
    assert stat.S_IMODE((tmp_path / "kirocord.backup").stat().st_mode) == 0o600
    await discord.ask(thread, "!model haiku", "model updated", by=OWNER)
    await start(restore)
    await discord.ask(thread, "again", f"answer 3 from {OPUS} done", by=OWNER)
    assert (await compose("docker compose stop; docker compose ps --all")).count("Exited (0)") == 2


async def test_an_image_without_kiro_opens_a_session_on_the_real_claude_adapter():
    options = f"--rm --network=none --volume {DOCKER}/host:/etc/kirocord:ro"
    variables = "--env KIROCORD_HOST_TOKEN=a-token --env ANTHROPIC_API_KEY=not-a-real-key"
    script = "! command -v kiro-cli && bc --version && kirocord doctor"
    printed = await shell(f"podman run {options} {variables} {WITH_CLAUDE} sh -c '{script}'")
    assert "it opens a session" in printed
