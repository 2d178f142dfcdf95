"""One ACP session, on an agent process of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kirocord_acp import copilot, errors, kiro, wire
from kirocord_acp.catalog import SESSION_SETTINGS, Catalog, Choice, Setting
from kirocord_acp.dialects import Dialects
from kirocord_acp.events import Allowance, Content, Cost, Event, Listener, Steered, StopReason, Text
from kirocord_acp.exchange import Exchange
from kirocord_acp.inbox import Inbox
from kirocord_acp.options import Options
from kirocord_acp.rpc import Rpc
from kirocord_acp.transports.base import Launch
from kirocord_acp.transports.greeting import RELEASE
from kirocord_acp.updates import Compacting

_HELLO = {
    "protocolVersion": wire.PROTOCOL_VERSION,
    "clientCapabilities": {
        "elicitation": {"form": {}},
        "session": {"notices": {}},
        "_meta": {"kiro": kiro.CLIENT_FLAGS},
    },
    "clientInfo": {"name": "kirocord", "version": RELEASE},
}
_LATE_CATALOG_SECONDS = 2
_COMPACTION_START_SECONDS = 2


@dataclass(frozen=True)
class SessionRef:
    """What it takes to open a session again. The host is empty for a local agent."""

    id: str
    host: str = ""


@dataclass(frozen=True)
class SessionConfig:
    """One agent's time limits, and the ways to sign in that it has a key for."""

    request_seconds: float
    silence_seconds: float
    sign_in: Sequence[str] = ()
    # If it lists no model, it has no account to work with.
    needs_models: bool = False


class Session:
    """One session. Call `open` first and `close` last, as the pool does."""

    def __init__(
        self,
        launch: Launch,
        session_config: SessionConfig,
        on_catalog: Callable[[Catalog], None],
        on_event: Callable[[Event], None],
    ) -> None:
        self.site = launch.site
        self.folder = launch.folder
        self._transport = launch.transport
        self._config = session_config
        self._on_catalog = on_catalog
        self._options = Options(self._catalog_changed)
        self._inbox = Inbox(self._options, launch.folder, self._new_exchange, on_event)
        self._rpc = Rpc(launch.transport, self._inbox.handle, session_config.request_seconds)
        self._advice = launch.advice
        self._hello: Any = None
        self._copilots_tokens = copilot.TokenCounter()
        self._has_models = asyncio.Event()

    @property
    def ref(self) -> SessionRef:
        return SessionRef(self._inbox.updates.session_id, self._transport.host)

    @property
    def catalog(self) -> Catalog:
        return self._options.catalog

    @property
    def program(self) -> str:
        """The name and version that the agent gives for itself."""
        parts = (wire.string(self._hello, "agentInfo", key) for key in ("name", "version"))
        return " ".join(filter(None, parts))

    @property
    def has_models(self) -> bool:
        return self._has_models.is_set()

    @property
    def cost_when_loaded(self) -> Cost | None:
        return self._inbox.cost_when_loaded

    @property
    def is_alive(self) -> bool:
        return not self._transport.ending.is_set()

    @property
    def is_in_a_turn(self) -> bool:
        return self._inbox.exchange is not None

    @property
    def takes_images(self) -> bool:
        return bool(self._can("promptCapabilities", "image"))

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
        if self._config.needs_models and not self.has_models:
            raise errors.SignedOutError("no models are available")
        self._dialects = Dialects(self._rpc, self._options, self.ref.id)
        await self._dialects.ask_for_extras()
        self._inbox.is_open = True
        self._on_catalog(self.catalog)

    async def choose(self, setting: Setting, choice_id: str) -> None:
        """Switch, and return once the agent has agreed. Most accept any id, and fail later."""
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
        """Have the agent ask before it acts, where that is an option apart from its mode."""
        await self._dialects.switch_off_auto_approval()

    async def prompt(self, parts: Sequence[Content], listener: Listener) -> StopReason:
        """Run a turn."""
        with errors.advised(self._advice, errors.SignedOutError):
            return await self._run(lambda: self._send_prompt(parts), listener)

    async def follow(self, listener: Listener) -> StopReason:
        """Follow the turn that the agent has begun by itself, if there is one."""

        async def over(exchange: Exchange) -> wire.Json:
            ending = asyncio.create_task(self.wait_for_end())
            quiet = asyncio.create_task(exchange.until_over())
            try:
                await asyncio.wait([ending, quiet], return_when=asyncio.FIRST_COMPLETED)
            finally:
                ending.cancel()
                quiet.cancel()
            if self.is_alive:
                return quiet.result()
            return await self._rpc.fail()

        exchange = self._inbox.exchange
        if not exchange:
            return StopReason.FINISHED
        return await self._follow(exchange, over(exchange), listener)

    async def compact(self, listener: Listener) -> StopReason:
        """Run the agent's own compaction as a turn."""
        if kiro.has_compact_method(self._can()):
            return await self._run(lambda: kiro.compact(self._rpc, self.ref.id), listener)
        if self.catalog.commands.get("compact"):
            return await self._run(self._send_compact_command, listener)
        raise errors.UnsupportedError("this agent has no compaction of its own")

    async def steer(self, text: str) -> bool:
        """Send a message into the running turn. Only `Steered` says that it was taken up."""
        params = {"sessionId": self.ref.id}
        exchange = self._inbox.exchange
        with suppress(errors.AgentError):
            if exchange and wire.dig(self._hello, "_meta", "steering", "supported"):
                # Or an agent whose turn has just ended would start another by itself.
                how = {"_meta": {"steering": {"idleBehavior": "promptRequired"}}}
                message = params | how | {"prompt": [wire.block_of(Text(text))]}
                if (await self._rpc.request("_session/steering", message)).get(
                    "outcome"
                ) != "injected":
                    return False
                exchange.hear(Steered(text))
                return True
            return bool(exchange) and await kiro.steer(self._rpc, self.ref.id, text)
        return False

    async def drop_steering(self) -> None:
        """Withdraw the messages that the agent has not taken up, before a later turn does."""
        with suppress(errors.AgentError):
            await kiro.drop_steering(self._rpc, self.ref.id)

    async def allowance(self) -> Allowance | None:
        """How much of its plan the account has used, if the agent tells at once."""
        is_v2 = self._inbox.updates.is_kiro_v2
        with suppress(errors.AgentError):
            if is_v2 or self._can("_meta", "kiro") is not None:
                return await kiro.fetch_allowance(self._rpc, self.ref.id, is_v2=is_v2)
        return None

    async def siblings(self) -> list[Choice]:
        """The agent's sessions for this folder, each with its title and when it was last used."""
        is_standard = self._can("sessionCapabilities", "list") is not None
        if not (is_standard or self._inbox.updates.is_kiro_v2):
            raise errors.UnsupportedError("this agent doesn't list its sessions")
        method = "session/list" if is_standard else kiro.LIST_SESSIONS
        listed = wire.items(await self._rpc.request(method, {"cwd": self.folder}), "sessions")
        return [
            Choice(
                wire.string(e, "sessionId"), wire.string(e, "title"), wire.string(e, "updatedAt")
            )
            for e in listed
        ]

    def cancel(self) -> None:
        """Stop the running turn, and the process too if the agent doesn't."""
        if self._inbox.exchange:
            self._inbox.exchange.cancel()

    async def wait_for_end(self) -> None:
        """Wait until the process ends, or is being stopped."""
        await self._transport.ending.wait()

    async def close(self) -> None:
        """Stop the process, and return when it is gone."""
        await self._rpc.close()

    def _can(self, *path: str) -> Any:
        return wire.dig(self._hello, "agentCapabilities", *path)

    @property
    def _reopening_method(self) -> str:
        if self._can("sessionCapabilities", "resume") is not None:
            return "session/resume"
        if self._can("loadSession"):
            return "session/load"
        return ""

    async def _initialize(self) -> list[str]:
        """Shake hands. Return the ways to sign in that need no person."""
        self._hello = hello = await self._rpc.request("initialize", _HELLO)
        if (theirs := hello.get("protocolVersion")) != wire.PROTOCOL_VERSION:
            cause = f"the agent speaks ACP version {theirs}, and kirocord {wire.PROTOCOL_VERSION}"
            raise errors.AgentError(cause)
        self._inbox.updates.is_copilot = wire.string(hello, "agentInfo", "name") == copilot.NAME
        offered = {
            wire.string(e, "id"): wire.string(e, "type") for e in wire.items(hello, "authMethods")
        }
        by_key = (method for method, kind in offered.items() if kind == "env_var")
        return [each for each in dict.fromkeys([*self._config.sign_in, *by_key]) if each in offered]

    async def _authenticate(self, methods: Iterator[str]) -> bool:
        for method in methods:
            with suppress(errors.RefusedError, errors.SignedOutError):
                await self._rpc.request("authenticate", {"methodId": method})
                return True
        return False

    async def _create_or_reopen(self, earlier: SessionRef | None) -> None:
        params = {"cwd": self.folder, "mcpServers": []}
        updates = self._inbox.updates
        if (
            earlier
            and earlier.id
            and earlier.host == self._transport.host
            and self._reopening_method
        ):
            updates.session_id = earlier.id
            try:
                result = await self._rpc.request(
                    self._reopening_method, params | {"sessionId": earlier.id}
                )
            except errors.SignedOutError:
                raise
            except errors.AgentError as error:
                raise errors.LoadError(error) from error
        else:
            self._options.untouched = set(SESSION_SETTINGS)
            result = await self._rpc.request("session/new", params)
            if not (session_id := wire.string(result, "sessionId")):
                raise errors.AgentError("the agent opened a session without an id")
            updates.session_id = session_id
        self._options.read_session(result)

    def _new_exchange(self) -> Exchange:
        return Exchange(self._rpc, self.ref.id, self._config.silence_seconds)

    async def _run(
        self, send: Callable[[], Awaitable[wire.Json]], listener: Listener
    ) -> StopReason:
        # A second prompt during a turn goes wrong on nearly every agent.
        if await self.follow(listener) is StopReason.CANCELLED:
            return StopReason.CANCELLED
        return await self._follow(self._inbox.begin(), send(), listener)

    async def _follow(
        self, exchange: Exchange, request: Awaitable[wire.Json], listener: Listener
    ) -> StopReason:
        try:
            return await exchange.run(request, listener)
        finally:
            self._inbox.end()

    async def _send_prompt(self, parts: Sequence[Content]) -> wire.Json:
        params = {"sessionId": self.ref.id, "prompt": [wire.block_of(part) for part in parts]}
        result = await self._rpc.request_patiently("session/prompt", params)
        if self._inbox.updates.is_copilot:
            return self._copilots_tokens.for_the_turn(result)
        return result

    async def _send_compact_command(self) -> wire.Json:
        progress: asyncio.Queue[Compacting] = asyncio.Queue()
        self._inbox.compacting = progress
        seconds = float(_COMPACTION_START_SECONDS)
        try:
            result = await self._send_prompt([Text("/compact")])
            # Kiro V2 goes on after the prompt returns, and never answers one sent meanwhile.
            while self._inbox.updates.is_kiro_v2:
                status = await asyncio.wait_for(progress.get(), seconds)
                if status.failure:
                    raise errors.RefusedError(status.failure)
                if status.is_done:
                    break
                seconds = self._config.request_seconds
        except TimeoutError:
            raise errors.RefusedError("the agent never said that it was done") from None
        finally:
            self._inbox.compacting = None
        return result

    def _catalog_changed(self) -> None:
        if self.catalog.choices[Setting.MODEL]:
            self._has_models.set()
        if self._inbox.is_open:
            self._on_catalog(self.catalog)
