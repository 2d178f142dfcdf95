"""Points each real agent at the scripted model, and says how its model calls its tools."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"

_CODEX_SETTINGS = """\
openai_base_url = "{origin}/v1"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false
enable_request_compression = false
"""
_QUIET = {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}}


@dataclass(frozen=True)
class RealAgent:
    preset: str
    program: Path
    env: dict[str, str]
    # A listed model that it doesn't start on, and part of that one's name at the endpoint.
    other: str
    other_at_endpoint: str
    # These give the tool call for a command, and for a new file's path and text.
    run: Callable = field(repr=False)
    write: Callable = field(repr=False)

    def table(self):
        assert self.program.exists(), f"{self.program} is missing: use scripts/check-agents"
        return {"preset": self.preset, "command": str(self.program), "args": None, "env": self.env}


def program(name, *, is_retired=False):
    return TOOLS / ("retired-agents" if is_retired else "agents") / "node_modules/.bin" / name


def _write_settings(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(settings if isinstance(settings, str) else json.dumps(settings))


def _tool(name, *keys, **more):
    return lambda *values: (name, dict(zip(keys, values, strict=True)) | more)


def _claude(path, home, origin):
    env = {"ANTHROPIC_BASE_URL": origin, "ANTHROPIC_API_KEY": "dummy"}
    env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "0"}
    run = _tool("Bash", "command", description="Do it")
    write = _tool("Write", "file_path", "content")
    return RealAgent("claude", path, env, "haiku", "haiku", run, write)


def _codex(path, other, home, origin):
    def run(command):
        return "exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))"

    def write(file, text):
        patch = f"*** Begin Patch\n*** Add File: {file}\n+{text}\n*** End Patch\n"
        return "exec", f"text(await tools.apply_patch({json.dumps(patch)}))"

    _write_settings(home / ".codex/config.toml", _CODEX_SETTINGS.format(origin=origin))
    return RealAgent("codex", path, {"OPENAI_API_KEY": "dummy"}, other, other, run, write)


def _gemini(home, origin):
    settings = _QUIET | {"general": _QUIET["general"] | {"maxAttempts": 1}}
    _write_settings(home / ".gemini/settings.json", settings)
    env = {"GOOGLE_GEMINI_BASE_URL": origin, "GEMINI_API_KEY": "dummy"}
    run = _tool("run_shell_command", "command")
    write = _tool("write_file", "file_path", "content")
    other = "gemini-3.8-flash"
    return RealAgent("gemini", program("gemini"), env, other, other, run, write)


def _opencode(home, origin, *, is_retired=False):
    # Its maker's provider is left on here: it is for the preset to switch that off.
    provider = {"anthropic": {"options": {"baseURL": f"{origin}/v1"}}}
    _write_settings(home / ".config/opencode/opencode.json", {"provider": provider})
    env = {"ANTHROPIC_API_KEY": "dummy", "OPENCODE_PURE": "1", "npm_config_offline": "true"}
    for each in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
        env[f"OPENCODE_DISABLE_{each}"] = "1"
    run = _tool("shell", "command")
    write = _tool("write", "path", "content")
    if is_retired:
        run = _tool("bash", "command", description="Do it")
        write = _tool("write", "filePath", "content")
    path = program("opencode", is_retired=is_retired)
    other = "claude-haiku-4-5"
    return RealAgent("opencode", path, env, f"anthropic/{other}", other, run, write)


def _copilot(home, origin):
    env = {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false", "COPILOT_MODEL": "gpt-4.1"}
    env |= {"COPILOT_PROVIDER_BASE_URL": f"{origin}/v1", "COPILOT_PROVIDER_API_KEY": "dummy"}
    run = _tool("bash", "command", description="Do it")
    write = _tool("create", "path", "file_text")
    return RealAgent("copilot", program("copilot"), env, "", "", run, write)


def _qwen(home, origin):
    access = {"envKey": "OPENAI_API_KEY", "baseUrl": f"{origin}/v1"}
    access |= {"generationConfig": {"maxRetries": 0}}
    providers = {"openai": [{"id": each} | access for each in ("coder-large", "coder-small")]}
    settings = _QUIET | {"model": {"name": "coder-large"}, "modelProviders": providers}
    _write_settings(home / ".qwen/settings.json", settings)
    run = _tool("run_shell_command", "command", is_background=False)
    write = _tool("write_file", "file_path", "content")
    env = {"OPENAI_API_KEY": "dummy"}
    return RealAgent("qwen", program("qwen"), env, "coder-small(openai)", "coder-small", run, write)


# Each takes the agent's home folder and the endpoint's origin.
CURRENT = {
    "claude": partial(_claude, program("claude-agent-acp")),
    "codex": partial(_codex, program("codex-acp"), "gpt-6.2-sol"),
    "gemini": _gemini,
    "opencode": _opencode,
    "copilot": _copilot,
    "qwen": _qwen,
}
RETIRED = {
    "retired-claude": partial(_claude, program("claude-code-acp", is_retired=True)),
    "retired-codex": partial(_codex, program("codex-acp", is_retired=True), "gpt-5.4-mini"),
    "retired-opencode": partial(_opencode, is_retired=True),
}
