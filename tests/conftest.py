"""Every test also fails on what Discord or Kiro would have refused, and on an unhandled error."""

import logging
import os

import pytest
from hypothesis import settings

from standins.bot import Bot, Command
from standins.discord.payloads import TOKEN
from standins.discord.people import Discord
from standins.kiro import Kiro, model
from standins.remote import RemoteHost
from standins.repository import make_repository

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_DATA_HOME", "XDG_STATE_HOME", "DISCORD_BOT_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    # Nothing on loopback needs the system's certificates, and loading them is a third of a test.
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)


@pytest.fixture
async def discord():
    server = Discord()
    await server.start()
    yield server
    await server.stop()
    assert not server.violations


@pytest.fixture
def kiro(tmp_path):
    agent = Kiro(tmp_path / "kiro")
    yield agent
    agent.kill_all()
    assert not agent.journal("overlap"), "a prompt was sent while another ran"


@pytest.fixture(params=["v2", "v3"])
def each_engine(request, kiro):
    kiro.set(engine=request.param)


@pytest.fixture
async def bot(tmp_path, discord, kiro, caplog):
    caplog.set_level(logging.INFO, "kirocord")
    running = Bot(tmp_path / "bot", discord, kiro)
    yield running
    await running.stop()
    assert not kiro.running(), "an agent outlives the bot"
    records = [*caplog.get_records("call"), *caplog.records]
    assert not [each for each in records if each.exc_info and each.levelno >= logging.ERROR]


@pytest.fixture
def command(tmp_path, discord, kiro):
    installed = Command(tmp_path / "command", discord, kiro)
    yield installed
    installed.kill_all()
    if installed.processes:
        print(installed.log[-3000:])
        assert TOKEN not in installed.log
        assert "Traceback" not in installed.log


@pytest.fixture
async def start_host(tmp_path):
    started = []

    async def start(max_sessions=10, **sections):
        host = RemoteHost(tmp_path / f"host{len(started)}")
        await host.start(max_sessions, **sections)
        started.append(host)
        return host

    yield start
    outliving = []
    for host in started:
        await host.network.cut()
        await host.stop()
        outliving += host.kiro.running()
        host.kiro.kill_all()
    assert not outliving, "an agent outlives its host"


@pytest.fixture
def other(tmp_path):
    """A second agent, with models of its own."""
    agent = Kiro(tmp_path / "other")
    agent.set(engine="v3", catalog=[model("gpt-5.4"), model("gpt-5.4-mini")])
    yield agent
    agent.kill_all()


@pytest.fixture
def repository(bot):
    return make_repository(bot.work)
