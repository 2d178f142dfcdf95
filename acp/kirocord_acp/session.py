"""One ACP session, on an agent process of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from kirocord_acp import errors, kiro, wire
from kirocord_acp.catalog import Catalog, Setting
from kirocord_acp.dialects import Dialects
from kirocord_acp.events import Content, Event, Listener, StopReason, Text
from kirocord_acp.exchange import Exchange
from kirocord_acp.options import Options
from kirocord_acp.rpc import Rpc
from kirocord_acp.transports.base import Launch
from kirocord_acp.updates import Updates

_CLIENT_INFO = {"name": "kirocord", "version": version("kirocord")}
_LATE_CATALOG_SECONDS = 2
_COMPACTION_START_SECONDS = 2


@dataclass(frozen=True, slots=True)
class SessionRef:
    """What it takes to open a session again. The host is empty for a local agent."""

    id: str
    host: str = ""


@dataclass(frozen=True, slots=True)
class Habits:
    """One agent's time limits, and the ways to sign in that it has a key for."""

    request_seconds: float
    silence_seconds: float
    sign_in: Sequence[str] = ()


class Session:
    """One session. Call `open` first and `close` last, as the pool does."""

    def __init__(
        self,
        launch: Launch,
        habits: Habits,
        on_catalog: Callable[[Catalog], None],
        on_event: Callable[[Event], None],
    ) -> None:
        self.site, self.folder = launch.site, launch.folder
        self._transport, self._habits, self._on_catalog = launch.transport, habits, on_catalog
        self._options = Options(self._catalog_changed)
        self._updates = Updates(self._options, on_event)
        self._rpc = Rpc(launch.transport, self._updates.handle, habits.request_seconds)
        self._capabilities: Any = None
        self._has_models = asyncio.Event()
        self._is_open = False

    @property
    def ref(self) -> SessionRef:
        return SessionRef(self._updates.session_id, self._transport.host)

    @property
    def catalog(self) -> Catalog:
        return self._options.catalog

    @property
    def is_alive(self) -> bool:
        return not self._transport.ending.is_set()

    @property
    def takes_images(self) -> bool:
        return bool(wire.dig(self._capabilities, "promptCapabilities", "image"))

    async def open(self, earlier: SessionRef | None) -> None:
        """Continue the earlier session if this agent can, else start a new one."""
        methods = iter(await self._initialize())
        while True:
            try:
                await self._create_or_reopen(earlier)
                break
            except errors.SignedOutError:
                if not await self._authenticate(methods):
                    raise
        with suppress(TimeoutError):
            async with asyncio.timeout(_LATE_CATALOG_SECONDS):
                await self._has_models.wait()
        self._dialects = Dialects(self._rpc, self._options, self.ref.id)
        await self._dialects.ask_for_extras()
        self._is_open = True
        self._on_catalog(self.catalog)

    async def choose(self, setting: Setting, choice_id: str) -> None:
        """Return once the agent has agreed. Most accept any id and fail only at the next prompt."""
        if self.catalog.current[setting] == choice_id:
            return
        try:
            await self._dialects.choose(setting, choice_id)
        except errors.TimedOutError:
            # It could still take effect in the middle of a later turn. A load starts clean.
            if self._reopening_method:
                await self.close()
            raise

    async def switch_off_auto_approval(self) -> None:
        await self._dialects.switch_off_auto_approval()

    async def prompt(self, parts: Sequence[Content], listener: Listener) -> StopReason:
        return await self._run(self._send_prompt(parts), listener)

    async def compact(self, listener: Listener) -> StopReason:
        if kiro.has_compact_method(self._capabilities):
            request = self._rpc.request_patiently(kiro.COMPACT, {"sessionId": self.ref.id})
            return await self._run(request, listener)
        if self._updates.has_compact_command:
            return await self._run(self._send_compact_command(), listener)
        raise errors.UnsupportedError("this agent has no compaction of its own")

    def cancel(self) -> None:
        """Stop the running turn, and the process too if the agent doesn't."""
        if self._updates.exchange:
            self._updates.exchange.cancel()

    async def wait_for_end(self) -> None:
        await self._transport.ending.wait()

    async def close(self) -> None:
        await self._rpc.close()

    @property
    def _reopening_method(self) -> str:
        if wire.dig(self._capabilities, "sessionCapabilities", "resume") is not None:
            return "session/resume"
        return "session/load" if wire.dig(self._capabilities, "loadSession") else ""

    async def _initialize(self) -> list[str]:
        """Shake hands. Return the ways to sign in that need no person."""
        hello = {
            "protocolVersion": wire.PROTOCOL_VERSION,
            "clientCapabilities": {},
            "clientInfo": _CLIENT_INFO,
        }
        result = await self._rpc.request("initialize", hello)
        if (theirs := result.get("protocolVersion")) != wire.PROTOCOL_VERSION:
            cause = f"the agent speaks ACP version {theirs}, and kirocord {wire.PROTOCOL_VERSION}"
            raise errors.AgentError(cause)
        self._capabilities = result.get("agentCapabilities")
        offered = {
            wire.string(e, "id"): wire.string(e, "type") for e in wire.items(result, "authMethods")
        }
        by_key = (method for method, kind in offered.items() if kind == "env_var")
        return [each for each in dict.fromkeys([*self._habits.sign_in, *by_key]) if each in offered]

    async def _authenticate(self, methods: Iterator[str]) -> bool:
        for method in methods:
            with suppress(errors.RefusedError, errors.SignedOutError):
                await self._rpc.request("authenticate", {"methodId": method})
                return True
        return False

    async def _create_or_reopen(self, earlier: SessionRef | None) -> None:
        params = {"cwd": self.folder, "mcpServers": []}
        if earlier and earlier.host == self._transport.host and self._reopening_method:
            await self._reopen(self._reopening_method, params, earlier.id)
        else:
            await self._create(params)

    async def _create(self, params: wire.Json) -> None:
        self._options.untouched = set(Setting)
        result = await self._rpc.request("session/new", params)
        if not (session_id := wire.string(result, "sessionId")):
            raise errors.AgentError("the agent opened a session without an id")
        self._updates.session_id = session_id
        self._options.read_session(result)

    async def _reopen(self, method: str, params: wire.Json, session_id: str) -> None:
        self._updates.session_id = session_id
        try:
            result = await self._rpc.request(method, params | {"sessionId": session_id})
        except errors.SignedOutError:
            raise
        except errors.AgentError as error:
            raise errors.LoadError(str(error)) from error
        self._options.read_session(result)

    async def _run(self, request: Awaitable[wire.Json], listener: Listener) -> StopReason:
        exchange = Exchange(self._rpc, self.ref.id, listener, self._habits.silence_seconds)
        self._updates.exchange = exchange
        try:
            return await exchange.run(request)
        finally:
            self._updates.exchange = None

    async def _send_prompt(self, parts: Sequence[Content]) -> wire.Json:
        params = {"sessionId": self.ref.id, "prompt": [wire.block_of(part) for part in parts]}
        return await self._rpc.request_patiently("session/prompt", params)

    async def _send_compact_command(self) -> wire.Json:
        progress: asyncio.Queue[bool] = asyncio.Queue()
        self._updates.compacting = progress
        try:
            result = await self._send_prompt([Text("/compact")])
            # Kiro V2 goes on after the prompt returns, and never answers one sent meanwhile.
            with suppress(TimeoutError):
                async with asyncio.timeout(_COMPACTION_START_SECONDS) as deadline:
                    while self._updates.compacts_in_background and await progress.get():
                        deadline.reschedule((deadline.when() or 0) + self._habits.request_seconds)
            return result
        finally:
            self._updates.compacting = None

    def _catalog_changed(self) -> None:
        if self.catalog.choices[Setting.MODEL]:
            self._has_models.set()
        if self._is_open:
            self._on_catalog(self.catalog)
