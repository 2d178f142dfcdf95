"""Changes a session's settings in whichever dialect its agent speaks."""

from contextlib import suppress

from kirocord_acp import kiro
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError, RefusedError, TimedOutError, UnsupportedError
from kirocord_acp.options import Options
from kirocord_acp.rpc import Rpc
from kirocord_acp.wire import items

_OWN_METHODS = {
    Setting.MODE: ("session/set_mode", "modeId"),
    Setting.MODEL: ("session/set_model", "modelId"),
}


class Dialects:
    """A setting is either a config option, or has a method of its own."""

    def __init__(self, rpc: Rpc, options: Options, session_id: str) -> None:
        self._rpc = rpc
        self._options = options
        self._session_id = session_id
        self._is_config_option: dict[Setting, bool] = {}
        self._has_kiro_commands = False

    async def ask_for_extras(self) -> None:
        """Kiro V2 keeps credit rates and effort levels out of its catalog."""
        if self._options.config_ids or not self._options.catalog.choices[Setting.MODEL]:
            return
        with suppress(RefusedError, TimedOutError):
            self._options.set_rates(await kiro.fetch_rates(self._rpc, self._session_id))
            self._has_kiro_commands = True
            await self._refresh_efforts()

    async def choose(self, setting: Setting, choice_id: str) -> None:
        """Change a setting, and return once the agent has agreed."""
        before = self._options.catalog.current[setting]
        self._options.untouched.discard(setting)
        # Unknown until the agent answers. If it never does, the next turn sends its choice again.
        self._options.set_current(setting, "")
        try:
            await self._send(setting, choice_id)
        except RefusedError:
            self._options.set_current(setting, self._options.catalog.current[setting] or before)
            raise
        self._options.set_current(setting, choice_id)
        if setting is Setting.MODEL and self._has_kiro_commands:
            await self._refresh_efforts()

    async def switch_off_auto_approval(self) -> None:
        """Switch Kiro's autopilot off, if it is on."""
        if not self._options.auto_approves:
            return
        try:
            if not await self._set_config_option(kiro.AUTOPILOT, "off"):
                self._options.auto_approves = False
            if self._options.auto_approves:
                raise RefusedError("it stayed on")
        except RefusedError as error:
            cause = f"the agent's auto-approval could not be switched off: {error}"
            raise AgentError(cause) from error

    async def _send(self, setting: Setting, choice_id: str) -> None:
        as_option = self._is_config_option.get(setting, setting in self._options.config_ids)
        try:
            await self._send_as(setting, choice_id, as_option=as_option)
        except UnsupportedError:
            await self._send_as(setting, choice_id, as_option=not as_option)
            self._is_config_option[setting] = not as_option

    async def _send_as(self, setting: Setting, choice_id: str, *, as_option: bool) -> None:
        if as_option:
            config_id = self._options.config_ids.get(setting, setting.value)
            is_reported = await self._set_config_option(config_id, choice_id)
            current = self._options.catalog.current[setting]
            if is_reported and current not in (choice_id, ""):
                raise RefusedError(f"the agent kept {current}")
        elif setting is Setting.EFFORT:
            await kiro.set_effort(self._rpc, self._session_id, choice_id)
        else:
            method, key = _OWN_METHODS[setting]
            await self._rpc.request(method, {"sessionId": self._session_id, key: choice_id})

    async def _set_config_option(self, config_id: str, value: str) -> bool:
        """Whether the agent reported its options back."""
        params = {"sessionId": self._session_id, "configId": config_id, "value": value}
        result = await self._rpc.request("session/set_config_option", params)
        if reported := items(result, "configOptions"):
            self._options.read_config(reported)
        return bool(reported)

    async def _refresh_efforts(self) -> None:
        levels = []
        with suppress(RefusedError, TimedOutError):
            levels = await kiro.fetch_efforts(self._rpc, self._session_id)
        self._options.set_efforts(levels)
