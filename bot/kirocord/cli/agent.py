"""Works out from the configuration which agent to start, where, and with what environment."""

import os
import shutil
import sys
from pathlib import Path

from platformdirs import user_data_path

from kirocord.config.schema import Config
from kirocord.errors import SetupError
from kirocord.masking import Secrets
from kirocord.workspace.base import SharedFolder, Workspace, WorkspaceError
from kirocord.workspace.worktrees import Worktrees, digest
from kirocord_acp.session import Timeouts
from kirocord_acp.transports.environment import inherited
from kirocord_acp.transports.hosts import Hosts
from kirocord_acp.transports.stdio import Program, Recorder


def _forget(_mark: str, _family: object) -> None:
    """Without a store, leftovers are found by their mark alone."""


def environment(config: Config) -> dict[str, str]:
    """No glob in `inherit_env`, and no `${NAME}` in `env`, lets the bot's secrets through."""
    variables = inherited(os.environ, config.agent.inherit_env) | config.agent.env
    mask, secrets = Secrets(*config.secrets).mask, set(config.secrets) - {""}
    return {
        name: value
        for name, value in variables.items()
        if value not in secrets and mask(value) == value
    }


def timeouts(config: Config) -> Timeouts:
    return Timeouts(config.agent.request_timeout_seconds, config.agent.silence_timeout_seconds)


def program(config: Config, owner: str, record: Recorder = _forget) -> Program:
    variables, command = environment(config), config.agent.command
    located = str(config.path(command)) if os.sep in command else command
    if not (found := shutil.which(located, path=variables.get("PATH"))):
        raise SetupError(
            f"The agent's program {command} was not found. Install it (Kiro CLI: "
            "https://kiro.dev/cli), set command in [agent], or try kirocord with --demo."
        )
    return Program([str(Path(found).absolute()), *config.agent.args], variables, owner, record)


def launcher(config: Config, owner: str, record: Recorder = _forget) -> Program | Hosts:
    if config.agent.urls:
        return Hosts(config.agent.urls, config.agent.token)
    return program(config, owner, record)


def as_demo(config: Config, folder: Path) -> Config:
    """It keeps its sessions in its working folder, so it gets one of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    demo = {
        "command": sys.executable,
        "args": ("-P", "-m", "kirocord_acp.demo"),
        "working_dir": str(folder),
        "isolation": "shared",
        "urls": (),
    }
    return config.model_copy(update={"agent": config.agent.model_copy(update=demo)})


def working_folder(config: Config, *, is_remote: bool = False) -> Path:
    if is_remote:
        # Only a name to send: `kirocord host` puts its own folder in its place.
        return config.path(config.agent.working_dir)
    if not config.agent.working_dir:
        folder = _own_folder() / "scratch"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            remedy = "Set working_dir in [agent]"
            raise SetupError(f"{folder} can't be made: {error.strerror}. {remedy}.") from error
        return folder
    folder = config.path(config.agent.working_dir)
    if not folder.is_dir():
        raise SetupError(f"working_dir {folder} is not a folder. Create it, or change [agent].")
    return folder


async def workspace(config: Config) -> Workspace:
    root = working_folder(config, is_remote=bool(config.agent.urls))
    if config.agent.isolation == "shared":
        return SharedFolder(root)
    home = _own_folder() / "worktrees" / digest(str(root.resolve()))
    worktrees = Worktrees(root, home, environment(config))
    try:
        await worktrees.check()
    except WorkspaceError as error:
        raise SetupError(str(error)) from error
    return worktrees


def _own_folder() -> Path:
    """Apart from the state on every system, so that the agent doesn't work beside the store."""
    return user_data_path("kirocord-work")
