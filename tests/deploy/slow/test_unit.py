"""The unit, under a real systemd in a machine of its own."""

import subprocess

import psutil
import pytest

from deploy.shipped import output
from deploy.slow.build import RELEASE, SERVER
from deploy.slow.manual import pointed_at, shell, steps
from standins.discord.payloads import OWNER, TOKEN
from standins.kiro import OPUS
from standins.waiting import until

pytestmark = pytest.mark.target

PAGE, CONFIG = "systemd.md", "/etc/kirocord/kirocord.toml"
# A real server has these calls, and nspawn's own filter leaves them out.
WITH_LANDLOCK = (
    "--system-call-filter=landlock_create_ruleset landlock_add_rule landlock_restrict_self"
)
# A clone at the last release, whose origin has moved on to this checkout.
CLONE = f"""
git config --global user.name test && git config --global user.email test@example.invalid
cd /src/old && git init -q && git add . && git commit -qm Old && git tag {RELEASE}
git clone -q . /clone && mv .git ../new && cd ../new && git add . && git commit -qm New
git -C /clone remote set-url origin /src/new
"""
# The first step of the changelog's roll-back.
RESTORE_OLD_STORE = f"""
systemctl stop kirocord
sudo -iu kirocord /opt/kirocord/bin/kirocord restore --config {CONFIG} \\
  state/before-upgrade-7.sqlite3
"""


class Server:
    def __init__(self, init, discord):
        self._enter = ("nsenter", "--all", f"--target={init}", "env", "-i", "HOME=/root")
        self._discord = discord

    async def run(self, script, **options):
        path = "PATH=/usr/local/bin:/usr/sbin:/usr/bin"
        return await shell(f"cd /clone || true\n{script}", *self._enter, path, **options)

    async def install(self):
        await self.run(steps(PAGE, "First answer")[0])
        await self.run(pointed_at(self._discord, CONFIG))
        await self.run(f"echo DISCORD_BOT_TOKEN={TOKEN} > /etc/kirocord/secrets.env")
        await self.run("sudo -iu kirocord git init -q workspace")

    async def follow(self, script):
        """Run steps that start the bot, and wait until it has connected."""
        before = self._discord.gateway.sessions_opened
        printed = await self.run(script)
        await until(lambda: self._discord.gateway.sessions_opened > before, seconds=90)
        return printed

    async def unit(self, *names):
        return [(await self.run(f"systemctl show -P {each} kirocord")).strip() for each in names]


@pytest.fixture
async def server(discord):
    container = output("podman", "create", SERVER, "true").strip()
    root = output("podman", "mount", container).strip()
    options = ("--register=no", "--keep-unit", "--console=passive", "--resolv-conf=off", "--boot")
    nspawn = psutil.Popen(
        ["systemd-nspawn", *options, WITH_LANDLOCK, "--directory", root], stdin=subprocess.DEVNULL
    )
    try:
        (init,) = await until(lambda: [e for e in nspawn.children() if e.name() == "systemd"])
        machine = Server(init.pid, discord)
        await machine.run("until systemctl is-active -q multi-user.target; do sleep 0.2; done")
        await machine.run(CLONE)
        yield machine
        print(journal := await machine.run("journalctl -u kirocord"))
        assert "Traceback" not in journal and TOKEN not in journal
    finally:
        nspawn.terminate()
        nspawn.wait()
        output("podman", "rm", "--force", container)


async def test_it_answers_from_the_sandbox_restores_and_fails_on_a_bad_file(server, discord):
    await server.run("git pull")
    await server.install()
    assert "on, for kiro-cli" in await server.run(steps(PAGE, "First answer")[-1])
    assert discord.gateway.sessions_opened == 1, "it was started before it had connected"
    work = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m Mine && echo COMMITTED"
    (pid,) = await server.unit("MainPID")
    look = f"cat ~/state/kirocord.sqlite3 {CONFIG} /proc/{pid}/environ 2>&1"
    thread = await discord.converse(f"[[sh {work}]] [[sh {look}]]", by=OWNER)
    # The unit's ProtectProc hides the entry altogether.
    refusals = "sqlite3: Permission denied.*toml: Permission denied.*environ: No such file"
    await discord.see(thread, f"COMMITTED.*{refusals}")

    backup, restore = steps(PAGE, "Backup")
    await discord.ask(thread, "!model opus", "model updated", by=OWNER)
    await server.run(backup)
    await discord.ask(thread, "!model haiku", "model updated", by=OWNER)
    await server.follow(restore)
    await discord.ask(thread, "again", f"answer 2 from {OPUS} done", by=OWNER)

    await server.run(f"echo oops >> {CONFIG}; systemctl restart kirocord", status=1)
    assert await server.unit("ActiveState", "ExecMainStatus", "NRestarts") == ["failed", "78", "0"]
    await server.follow(f"sed -i '$d' {CONFIG}; systemctl start kirocord")
    await discord.ask(thread, "!shutdown", "shutting down", by=OWNER)
    await server.run("while systemctl is-active -q kirocord; do sleep 0.2; done")
    assert await server.unit("Result", "NRestarts") == ["success", "0"]


async def test_the_last_release_is_upgraded_and_rolled_back(server, discord):
    await server.install()
    await server.follow("systemctl start kirocord")
    thread = await discord.converse(by=OWNER)
    await discord.ask(thread, "!model opus", "model updated", by=OWNER)
    (upgrade,) = steps(PAGE, "Upgrade")
    await server.follow(upgrade)
    await discord.ask(thread, "upgraded", f"answer 2 from {OPUS} done", by=OWNER)
    await discord.ask(thread, "!agent", "agent: kiro-cli", by=OWNER)
    await discord.ask(thread, "!model haiku", "model updated", by=OWNER)
    await server.run(RESTORE_OLD_STORE)
    await server.follow(upgrade.replace("git pull", f"git checkout {RELEASE}"))
    await discord.ask(thread, "rolled back", f"answer 3 from {OPUS} done", by=OWNER)
    assert "0.1.0" in await server.run("/opt/kirocord/bin/pip show kirocord")
