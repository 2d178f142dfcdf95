import pytest

from standins.remote import RemoteHost


@pytest.fixture
async def start_host(tmp_path):
    started = []

    async def start(max_sessions=10):
        host = RemoteHost(tmp_path / f"host{len(started)}")
        await host.start(max_sessions)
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
