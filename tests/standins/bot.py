"""Runs kirocord between the stand-ins: in this process for speed, or as the installed command."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

from kirocord.cli import process, run
from kirocord.config import loading
from kirocord.config.live import LiveConfig
from kirocord.config.schema import Config
from standins.discord import payloads
from standins.waiting import until

COMMAND = os.environ.get("KIROCORD") or str(Path(sys.executable).with_name("kirocord"))
# Most tests look at the working folder itself.
IN_PLACE = {"isolation": "shared", "sandbox": False}


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, default=str)


def config_in(folder, **sections):
    """A configuration with no file, no transport and no secret."""
    known = {"transports": (), "secrets": (), "environment": {"PATH": os.environ["PATH"]}}
    known |= {"file": None, "is_for_host_alone": "host" in sections, "env_file_values": {}}
    return Config(folder=folder, **known, **sections)


class Setup:
    """A folder with a configuration that points at the stand-ins, and at nothing else."""

    def __init__(self, folder, discord, kiro):
        self.folder, self.discord = folder, discord
        self.work, self.state = folder / "work", folder / "state"
        self.aliases, self.file = folder / "aliases.toml", folder / "kirocord.toml"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
        self.env |= {"DISCORD_BOT_TOKEN": payloads.TOKEN, "SSL_CERT_FILE": os.devnull}
        command, *args = kiro.command
        self.sections = {
            "discord": {
                "api_url": f"{discord.origin}/api/v10",
                "allowed_channels": [payloads.GENERAL, payloads.FORUM],
                "allowed_users": [payloads.MEMBER],
                "allowed_roles": [payloads.TRUSTED_ROLE],
            },
            "agent": {"command": command, "args": args, "working_dir": str(self.work)} | IN_PLACE,
            "state": {"dir": str(self.state)},
        }
        self.work.mkdir(parents=True)
        self._kiro = kiro

    def use_defaults(self):
        """Leave the isolation and the sandbox to the product, as an operator would."""
        self.configure(agent=dict.fromkeys(IN_PLACE) | {"sandbox_writable": [self._kiro.folder]})

    def configure(self, **sections):
        """Sections are merged into the file. None removes a section or a key."""
        for name, section in sections.items():
            merged = self.sections.pop(name, {}) | (section or {})
            if section is not None:
                self.sections[name] = {k: v for k, v in merged.items() if v is not None}
        if "discord" not in self.sections:
            # With no token, nothing can be aimed at the default address.
            self.env.pop("DISCORD_BOT_TOKEN", None)
        lines = []
        for name, section in self.sections.items():
            lines += [f"[{name}]", *(f"{key} = {_toml(value)}" for key, value in section.items())]
        self.file.write_text("\n".join(lines) + "\n")

    async def until_connected(self, sessions_before, check_alive):
        def is_up():
            check_alive()
            if "discord" not in self.sections:
                return True
            return self.discord.gateway.sessions_opened > sessions_before and self.discord.commands

        await until(is_up, "kirocord did not connect and register its commands", 60)


class Bot(Setup):
    """All of `kirocord run` but the signals, in the test's own event loop."""

    task = None

    async def start(self, **sections):
        self.configure(**sections)
        load = partial(loading.load, self.file, self.env, run.USES)
        self.config = LiveConfig(load(), load)
        before, self._stop = self.discord.gateway.sessions_opened, asyncio.Event()
        serving = run.serve(self.config, self.state, process.secrets_in(load()), self._stop)
        self.task = asyncio.create_task(serving)
        await self.until_connected(before, lambda: self.task.done() and self.task.result())

    async def stop(self):
        if task := self.task:
            self.task = None
            self._stop.set()
            await task
            await self.discord.gateway.drop(resumable=False)

    async def restart(self, **sections):
        await self.stop()
        await self.start(**sections)


class Command(Setup):
    """The installed command, as an operator runs it."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.processes = []

    @property
    def log(self):
        return (self.folder / "output.log").read_text(errors="replace")

    def launch(self, *arguments, **sections):
        self.configure(**sections)
        with (self.folder / "output.log").open("ab") as log:
            self.process = subprocess.Popen(
                [COMMAND, *arguments],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.processes.append(self.process)

    async def complete(self, *arguments, typed="", **sections):
        """Run a subcommand that ends by itself."""
        self.configure(**sections)
        options = {"cwd": self.folder, "env": self.env, "capture_output": True, "text": True}
        return await asyncio.to_thread(
            subprocess.run, [COMMAND, *arguments], input=typed, timeout=100, check=False, **options
        )

    async def start(self, *flags, **sections):
        def check_alive():
            assert self.process.poll() is None, self.log[-2000:]

        before = self.discord.gateway.sessions_opened
        self.launch("run", *flags, **sections)
        await self.until_connected(before, check_alive)

    async def exit_status(self):
        await until(lambda: self.process.poll() is not None, "kirocord is still running")
        return self.process.returncode

    async def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = await self.exit_status()
        await self.discord.gateway.drop(resumable=False)
        return status

    def kill_all(self):
        for each in self.processes:
            each.kill()
            each.wait()
