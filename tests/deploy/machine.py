"""Runs shipped services as plain processes, with their folders moved and every address loopback."""

import os
import shlex
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from deploy.shipped import CONFIG_FOLDER, DOCKER, output
from standins.bot import COMMAND
from standins.waiting import free_port, until


class Instance:
    """Its configuration is laid out, and replaced, as the kubelet does for a ConfigMap."""

    def __init__(self, folder, service):
        self.folder, self.service, self.port = folder, service, free_port()
        self.home, self.etc = folder / "home", folder / "etc"
        self.process = None
        self.home.mkdir(parents=True)
        self.etc.mkdir()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def mount(self, files):
        version = self.etc / f"..{len(list(self.etc.iterdir()))}"
        version.mkdir()
        for name, text in files.items():
            (version / name).write_text(text)
        (self.etc / "..next").symlink_to(version.name)
        (self.etc / "..next").replace(self.etc / "..data")
        for name in files:
            if not (self.etc / name).is_symlink():
                (self.etc / name).symlink_to(f"..data/{name}")
        self.files = files

    async def start(self, path, sign_of_life):
        def moved(argv):
            folders = {CONFIG_FOLDER: self.etc, self.service.home: self.home}
            for old, new in folders.items():
                argv = [each.replace(old, str(new)) for each in argv]
            return argv

        def is_up():
            assert self.process.poll() is None, self.log
            return sign_of_life in self.log

        if not self.process:
            for argv in self.service.before:
                output(*moved(argv))
        env = self.service.env | {"PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8"}
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                moved(self.service.argv), env=env, cwd=self.etc, stdout=log, stderr=log
            )
        await until(is_up, lambda: self.log, 60)

    async def exit_status(self, seconds=10):
        await until(lambda: self.process.poll() is not None, "it is still running", seconds)
        return self.process.returncode


class Machine:
    def __init__(self, folder, discord, kiro):
        self.folder, self.discord, self.instances = folder, discord, []
        self._addresses, self._journal = {}, kiro.folder
        (programs := folder / "bin").mkdir(parents=True)
        (programs / "kirocord").symlink_to(Path(COMMAND).absolute())
        (programs / "paced-start").symlink_to(DOCKER / "paced-start")
        (programs / "kiro-cli").write_text(f"#!/bin/sh\nexec {shlex.join(kiro.command)}\n")
        (programs / "kiro-cli").chmod(0o755)
        self._path = f"{programs}:{os.defpath}"

    async def host(self, service):
        host, listen = self._add(service), service.load(self.folder).host.listen
        assert listen.host == "0.0.0.0", "the bot could not reach it from another container"
        loopback = self._addresses[f"{service.address}:{listen.port}"] = f"127.0.0.1:{host.port}"
        text = service.files["kirocord.toml"].replace(str(listen), loopback)
        host.mount(service.files | {"kirocord.toml": self._with_journal(text)})
        await host.start(self._path, "Serving the agent")
        return host

    async def bot(self, service):
        bot, config = self._add(service), service.load(self.folder)
        text = service.files["kirocord.toml"]
        assert text.count("[discord]\n") == 1
        text = text.replace(
            "[discord]\n", f'[discord]\napi_url = "{self.discord.origin}/api/v10"\n'
        )
        text = self._with_journal(text)
        for address in (urlsplit(url).netloc for url in config.agent.urls):
            text = text.replace(address, self._addresses[address])
        if config.http.listen:
            text = text.replace(str(config.http.listen), f"127.0.0.1:{bot.port}")
        bot.mount(service.files | {"kirocord.toml": text})
        await self.connect(bot)
        return bot

    async def connect(self, bot):
        await self.discord.gateway.drop(resumable=False)
        await bot.start(self._path, "Connected to Discord")

    def kill_all(self):
        for each in self.instances:
            if each.process:
                each.process.kill()
                each.process.wait()

    def _with_journal(self, text):
        """Let the stand-in for Kiro write its journal from the sandbox."""
        return text.replace("[agent]\n", f'[agent]\nsandbox_writable = ["{self._journal}"]\n')

    def _add(self, service):
        self.instances.append(Instance(self.folder / str(len(self.instances)), service))
        return self.instances[-1]
