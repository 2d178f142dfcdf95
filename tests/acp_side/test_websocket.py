"""The bot's end of one connection: to the ACP SDK's own server, and to a host that fails."""

import asyncio
import socket

import pytest
import uvicorn
from acp import schema
from acp.http.asgi import create_asgi_app

from kirocord_acp.errors import ExitedError
from kirocord_acp.rpc import Rpc
from kirocord_acp.transports.websocket import WebSocketTransport
from kirocord_acp.wire import MAX_MESSAGE_BYTES
from standins.remote import TOKEN, pointing_at
from standins.waiting import until

NO_SPARE = {"spare_sessions": 0}


class SdkAgent:
    """Written on the SDK's typed interface, which validates all that the bot sends."""

    def __init__(self, connection):
        self._connection, self._model, self._count = connection, "small", 0

    def _options(self):
        values = [schema.SessionConfigSelectOption(value=v, name=v) for v in ("small", "large")]
        fields = {"id": "model", "name": "Model", "category": "model", "type": "select"}
        return [
            schema.SessionConfigOptionSelect(current_value=self._model, options=values, **fields)
        ]

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        return schema.NewSessionResponse(session_id="only", config_options=self._options())

    async def set_config_option(self, config_id, session_id, value, **_):
        self._model = value
        return schema.SetSessionConfigOptionResponse(config_options=self._options())

    async def prompt(self, session_id, prompt, **_):
        self._count += 1
        text = f"answer {self._count} from {self._model} done"
        if "too much" in prompt[-1].text:
            text = "x" * MAX_MESSAGE_BYTES
        update = schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))
        await self._connection.session_update(session_id=session_id, update=update)
        return schema.PromptResponse(stop_reason="end_turn")


@pytest.fixture
async def sdk_server():
    config = uvicorn.Config(create_asgi_app(SdkAgent), log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.url = f"ws://127.0.0.1:{listener.getsockname()[1]}/acp"
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        yield server
        server.should_exit = True
        await serving


async def test_the_bot_converses_and_switches_on_the_sdks_server(sdk_server, bot, discord):
    await bot.start(agent=pointing_at(sdk_server))
    thread = await discord.converse()
    await discord.ask(thread, "!model large", "model updated to large .was small.")
    await discord.ask(thread, "again", "answer 2 from large done.*-# large")
    await bot.stop()
    await until(lambda: not sdk_server.server_state.connections, "a connection was left open")


async def test_a_message_past_the_limit_from_a_server_fails_only_its_turn(sdk_server, bot, discord):
    await bot.start(agent=pointing_at(sdk_server))
    thread = await discord.converse()
    await discord.ask(thread, "too much", "failed: .*too large: over 32 MiB")
    await discord.ask(thread, "next", "from small done.*-# small")


async def test_a_line_past_the_limit_on_a_host_fails_only_its_turn(start_host, bot, discord):
    await bot.start(agent=pointing_at(await start_host()), pool=NO_SPARE)
    other = await discord.mention("[[hold]]")
    # Past aiohttp's own limit, and within ours.
    thread = await discord.converse(f"[[tool-output {5 << 20}]]")
    too_much = f"[[tool-output {MAX_MESSAGE_BYTES}]]"
    await discord.ask(thread, too_much, "failed: .*too large: over 32 MiB")
    await discord.ask(thread, "next", r"answer \d from auto done")
    assert "fresh session" not in discord.text_in(thread)
    assert "failed" not in discord.text_in(other)
    await discord.ask(other, "!status", "busy")


async def test_a_wrong_token_gets_the_remedy_and_the_bot_goes_on(start_host, bot, discord):
    host = await start_host()
    await bot.start(agent=pointing_at(host, token="not-the-hosts-token"))
    thread = await discord.mention("hello")
    shown = await discord.see(thread, rf"{host.origin} refused the token: set \[agent\] token")
    assert "not-the-hosts-token" not in shown
    await discord.ask(thread, "!model", "catalog not loaded yet.*refused the token")
    assert not host.kiro.journal("start")


async def test_a_signed_out_agent_on_a_host_is_explained_until_it_signs_in(
    start_host, bot, discord
):
    host = await start_host()
    host.kiro.set(signed_out=True)
    await bot.start(agent=pointing_at(host))
    thread = await discord.mention("hello")
    await discord.see(thread, "not signed in. To sign in.*You are not logged in")
    host.kiro.set(signed_out=False)
    await discord.ask(thread, "again", "answer 1 from auto done")


async def test_an_agents_exit_is_reported_with_its_status_and_host(start_host, bot, discord):
    host = await start_host()
    await bot.start(agent=pointing_at(host))
    thread = await discord.converse()
    await discord.ask(thread, "[[crash]]", f"exited with status 3 .on {host.origin}")
    await discord.ask(thread, "next", "answer 2 from auto done")


async def test_a_host_that_shuts_down_mid_turn_says_so(start_host, bot, discord):
    host = await start_host()
    await bot.start(agent=pointing_at(host))
    thread = await discord.mention("[[hold]]")
    await host.kiro.prompted()
    await host.stop()
    await discord.see(thread, f"failed: the agent exited, as its host shut down .on {host.origin}")


async def test_a_heartbeat_ends_a_turn_on_a_silent_connection(
    start_host, bot, discord, monkeypatch
):
    monkeypatch.setattr("kirocord_acp.transports.websocket.HEARTBEAT_SECONDS", 1)
    host = await start_host()
    await bot.start(agent=pointing_at(host))
    thread = await discord.mention("[[hold]]")
    await host.kiro.prompted()
    host.network.fall_silent()
    await discord.see(thread, f"failed: .*the connection to {host.origin} was lost")


async def test_a_heartbeat_ends_a_large_send_into_a_silent_connection(start_host, monkeypatch):
    monkeypatch.setattr("kirocord_acp.transports.websocket.HEARTBEAT_SECONDS", 1)
    host = await start_host()
    rpc = Rpc(await WebSocketTransport.connect(host.url, TOKEN, {}), None, seconds=15)
    host.network.fall_silent()
    with pytest.raises(ExitedError, match="was lost"):
        await rpc.request("initialize", {"more than the buffers hold": "x" * (16 << 20)})
