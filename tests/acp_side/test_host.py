"""The serving end, with the ACP SDK's own WebSocket client as its peer."""

import signal
from contextlib import asynccontextmanager
from socket import create_connection

import aiohttp
import pytest
from acp.connection import Connection
from acp.ws.client import create_websocket_stream
from websockets import InvalidStatus

from standins.discord import payloads
from standins.kiro import OPUS
from standins.remote import CREDENTIALS, TOKEN
from standins.waiting import free_port, until

HANDSHAKE = (
    "GET /acp HTTP/1.1\r\nHost: loopback\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
    f"Authorization: Bearer {TOKEN}\r\n\r\n"
)


class Client:
    def __init__(self, stream):
        self.stream, self.said = stream, ""
        self.connection = Connection(self._handle, stream)

    async def _handle(self, method, params, is_notification):
        if method == "session/request_permission":
            return {"outcome": {"outcome": "selected", "optionId": "allow_once"}}
        self.said += params.get("update", {}).get("content", {}).get("text", "")
        return None

    async def open(self):
        await self.connection.send_request("initialize", {"protocolVersion": 1})
        params = {"cwd": "/the/clients/folder", "mcpServers": []}
        self.session = (await self.connection.send_request("session/new", params))["sessionId"]

    async def request(self, method, **params):
        return await self.connection.send_request(method, {"sessionId": self.session} | params)

    async def prompt(self, text):
        return await self.request("session/prompt", prompt=[{"type": "text", "text": text}])

    async def begin(self, text):
        """A prompt whose answer nobody waits for."""
        params = {"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}
        request = {"jsonrpc": "2.0", "id": text[:20], "method": "session/prompt", "params": params}
        await self.stream.send(request)


@asynccontextmanager
async def session_on(url):
    client = Client(await create_websocket_stream(url, headers=CREDENTIALS))
    try:
        await client.open()
        yield client
    finally:
        await client.connection.close()


async def status_of(url, headers):
    try:
        stream = await create_websocket_stream(url, headers=headers)
    except InvalidStatus as refusal:
        return refusal.response.status_code
    await stream.close()
    return 101


async def until_another_is_served(host):
    before = len(host.kiro.journal("start"))
    async with host.place_taken():
        await until(lambda: len(host.kiro.journal("start")) > before)


async def test_the_sdks_client_switches_model_approves_a_tool_and_gets_the_answer(start_host):
    host = await start_host()
    async with session_on(host.url) as client:
        await client.request("session/set_model", modelId=OPUS)
        result = await client.prompt("[[noise]] [[echo ü🙂]] [[permission]]")
    assert result == {"stopReason": "end_turn"}
    assert client.said == f"ü🙂 decision allow_once answer 1 from {OPUS} done"


@pytest.mark.parametrize("offered", [None, "Bearer wrong", f"Bearer {TOKEN}x", TOKEN, "Bearer ü"])
async def test_without_its_token_a_host_answers_401_and_starts_nothing(start_host, offered):
    host = await start_host()
    assert await status_of(host.url, {"Authorization": offered} if offered else {}) == 401
    async with session_on(host.url):
        assert len(host.kiro.journal("start")) == 1


async def test_past_max_sessions_a_host_answers_503_until_a_connection_ends(start_host):
    host = await start_host(max_sessions=1)
    async with session_on(host.url):
        assert await status_of(host.url, CREDENTIALS) == 503
        assert await status_of(host.url, {}) == 401
    await until_another_is_served(host)


async def test_a_client_that_leaves_during_the_handshake_is_no_error(start_host, caplog):
    host = await start_host(max_sessions=1)
    with create_connection(("127.0.0.1", host.port)) as leaving:
        leaving.sendall(HANDSHAKE.encode())
    await until_another_is_served(host)
    assert not [each for each in caplog.records if each.exc_info]


async def test_the_end_of_a_connection_stops_its_agent_and_children_and_no_other(start_host):
    host = await start_host()
    async with session_on(host.url) as staying:
        own = host.kiro.running()
        async with session_on(host.url) as leaving:
            await leaving.prompt("[[child]]")
            assert len(host.kiro.running()) == 3
        await until(lambda: host.kiro.running() == own)
        await staying.prompt("hello")
    assert staying.said == "answer 1 from auto done"


async def test_an_agent_that_no_longer_reads_is_stopped_with_its_connection(start_host):
    host = await start_host(max_sessions=1)
    async with session_on(host.url) as client:
        await client.begin("[[freeze]]")
        await until(lambda: host.kiro.journal("frozen"))
        await client.begin("more than a pipe holds " * 40_000)
    await until(lambda: not host.kiro.running(), "the agent is still running")
    await until_another_is_served(host)


@pytest.mark.parametrize("directive", ["", "[[flood 16]]"], ids=["idle", "mid-answer"])
async def test_a_heartbeat_frees_the_place_of_a_silent_client(start_host, monkeypatch, directive):
    monkeypatch.setattr("kirocord_acp.host.HEARTBEAT_SECONDS", 1)
    host = await start_host(max_sessions=1)
    # Unlike the SDK's client it asks for no compression, so the flood fills the buffers.
    async with aiohttp.ClientSession(headers=CREDENTIALS) as http:
        socket = await http.ws_connect(host.url)
        prompt = [{"type": "text", "text": f"[[hold]] {directive}"}]
        for method, params in (("session/new", {}), ("session/prompt", {"prompt": prompt})):
            await socket.send_json({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        await socket.receive()
        await host.kiro.prompted()
        host.network.fall_silent()
        host.kiro.release()
        await until(lambda: not host.kiro.running(), "the agent is still running")
        await until_another_is_served(host)


async def test_the_command_serves_its_own_folder_and_environment_until_sigterm(command, kiro):
    address = f"127.0.0.1:{free_port()}"
    command.env["HOST_TOKEN"] = TOKEN
    settings = {"listen": address, "token": "${HOST_TOKEN}"}
    command.launch("host", host=settings, agent={"env": {"PLACE": "the host"}})
    await until(lambda: "Serving the agent" in command.log, lambda: command.log, 60)
    async with aiohttp.request("GET", f"http://{address}/healthz") as health:
        assert health.status == 200
    async with session_on(f"ws://{address}/acp") as client:
        await client.request("session/load", cwd="/the/clients/folder", mcpServers=[])
        command.process.send_signal(signal.SIGTERM)
        assert await command.exit_status() == 0
    assert not kiro.running()
    (start,) = kiro.journal("start")
    assert start["cwd"] == str(command.work.resolve())
    asked = kiro.journal("session/new", "session/load")
    assert [each["params"]["cwd"] for each in asked] == [str(command.work)] * 2
    assert start["env"]["PLACE"] == "the host"
    assert not {TOKEN, payloads.TOKEN} & set(start["env"].values())


async def test_the_command_refuses_to_start_without_a_token(command):
    done = await command.complete("host", host={"listen": f"127.0.0.1:{free_port()}"})
    assert done.returncode == 78
    assert "[host] needs listen and token" in done.stderr
    assert "Traceback" not in done.stderr
