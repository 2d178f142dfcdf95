"""Agent hosts on loopback, each behind a network that a test can break."""

import asyncio
from contextlib import asynccontextmanager, suppress

import aiohttp

from kirocord.cli import host
from kirocord.config.live import LiveConfig
from kirocord.workspace.remote.client import HostWorkspaces
from kirocord_acp.transports.hosts import Hosts
from standins.bot import IN_PLACE, config_in
from standins.kiro import Kiro
from standins.repository import make_repository
from standins.waiting import free_port, is_listening, until

TOKEN = "the-hosts-own-token"
CREDENTIALS = {"Authorization": f"Bearer {TOKEN}"}


def pointing_at(*hosts, token=TOKEN):
    """The bot's [agent] section."""
    return {"urls": [each.url for each in hosts], "token": token}


def workspace_at(url):
    """A host's workspace, as a bot reaches it."""
    return HostWorkspaces(Hosts([url], TOKEN), {}).on(url)


class Network:
    """A TCP relay."""

    def __init__(self, target_port):
        self._target_port, self._ends, self._relays = target_port, [], []
        self.port = free_port()
        # The statuses that a proxy answers to the next requests for file work or a greeting.
        self.refusals = []
        # New connections are accepted, and what comes on them is swallowed.
        self.is_frozen = False
        self.swallowed = []

    async def start(self):
        """After a cut, it comes back at the same address."""
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", self.port)

    def fall_silent(self):
        """The open connections carry nothing more, and neither end is told."""
        for end in self._ends:
            end.pause_reading()

    async def cut(self):
        """The open connections are reset, and new ones refused."""
        self._server.close()
        for end in self._ends:
            end.abort()
        await asyncio.gather(*self._relays)

    async def _relay(self, client_reader, client_writer):
        self._relays.append(asyncio.current_task())
        self._ends.append(client_writer.transport)
        start = b""
        with suppress(ConnectionError):
            start = await client_reader.read(1 << 16)
        if self.is_frozen:
            self.swallowed.append(start)
            return
        if self.refusals and b" /workspace/" in start:
            client_writer.write(
                b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % self.refusals.pop()
            )
            client_writer.close()
            return
        try:
            host_reader, host_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
        except OSError:
            client_writer.close()
            return
        self._ends.append(host_writer.transport)
        host_writer.write(start)
        await asyncio.gather(_copy(client_reader, host_writer), _copy(host_reader, client_writer))


async def _copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()


class RemoteHost:
    """A `Host` in the test's own event loop. Its Kiro shares no sessions with another's."""

    def __init__(self, folder):
        self.kiro, self.work = Kiro(folder / "kiro"), folder / "work"
        self.work.mkdir()
        self._stop = asyncio.Event()

    async def start(self, max_sessions, **sections):
        self.port, (command, *args) = free_port(), self.kiro.command
        if sections.get("agent", {}).get("isolation") == "worktree" and not any(
            self.work.iterdir()
        ):
            make_repository(self.work)
        sections = {
            "agent": {"command": command, "args": args, "working_dir": str(self.work)}
            | IN_PLACE
            | sections.pop("agent", {}),
            "host": {"listen": f"127.0.0.1:{self.port}", "token": TOKEN},
            "pool": {"max_sessions": max_sessions},
        } | sections
        config = config_in(self.work.parent, **sections)
        self._serving = asyncio.create_task(host.serve(LiveConfig(config.as_host()), self._stop))
        await until(lambda: self._serving.done() or is_listening(self.port))
        self.network = Network(self.port)
        await self.network.start()
        self.origin = f"ws://127.0.0.1:{self.network.port}"
        self.url = f"{self.origin}/acp"

    async def stop(self):
        self._stop.set()
        await self._serving

    @asynccontextmanager
    async def place_taken(self):
        """Wait for a free place, and hold it as another bot would."""
        async with aiohttp.ClientSession(headers=CREDENTIALS) as client:
            async with asyncio.timeout(20):
                while not (socket := await self._connect_if_free(client)):
                    await asyncio.sleep(0.05)
            async with socket:
                yield

    async def _connect_if_free(self, client):
        try:
            return await client.ws_connect(self.url)
        except aiohttp.WSServerHandshakeError as refusal:
            if refusal.status != 503:
                raise
            return None
