"""This machine's part of the wiring: its agents, its projects, and how each agent is started."""

import asyncio
import logging
import sys
import uuid
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from platformdirs import user_data_path

from kirocord.agents.catalog import explained
from kirocord.agents.launchers import LocalLauncher, RemoteLauncher, locate
from kirocord.agents.profiles import Agent, Agents
from kirocord.concurrency import Tasks
from kirocord.config.schema import AgentConfig, Config, ProjectConfig
from kirocord.errors import ConfigError, SetupError
from kirocord.masking import Secrets, is_secret_name
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.folders import Project, private_folders
from kirocord.workspace.local import LocalWorkspace
from kirocord.workspace.remote import HostWorkspaces
from kirocord.workspace.sandbox import Sandbox, system_obstacle
from kirocord_acp.errors import AgentError
from kirocord_acp.opener import Opener
from kirocord_acp.session import Session
from kirocord_acp.transports import processes
from kirocord_acp.transports.base import DEFAULT_PROJECT, Site
from kirocord_acp.transports.hosts import Hosts
from kirocord_acp.transports.stdio import Recorder

_log = logging.getLogger(__name__)

_TIDYING_SECONDS = 2
_EXPIRY_SECONDS = 3600


class Machine:
    """What runs here. `owner` marks the processes and spares that a later start must clear."""

    def __init__(self, config: Config, owner: str, record: Recorder, tasks: Tasks) -> None:
        self.config, self.agents = config, Agents(config, config.environment)
        self._owner, self._record, self._tasks = owner, record, tasks
        secrets = [each for each in (config.file, config.env_file, config.state_folder) if each]
        self._sandbox = Sandbox(secrets, private_folders(_own_folder()), owner)
        projects = {
            name: self._project(each)
            for name, each in config.all_projects.items()
            if each.working_dir or name == DEFAULT_PROJECT
        }
        self.workspace = LocalWorkspace(projects, _own_folder(), owner, tasks)

    def launcher(self, agent: Agent, urls: Collection[str] = ()) -> LocalLauncher | RemoteLauncher:
        """How to start an agent. Given some of its URLs, it uses only those."""
        config = self.config
        if not agent.config.urls:
            return self._local_launcher(agent)
        # Only names to send: a kirocord host puts its own folders in their place.
        folders = {
            name: str(config.path(each.working_dir))
            for name, each in config.all_projects.items()
            if each.working_dir or name == DEFAULT_PROJECT
        }
        hosts = Hosts(
            list(urls or agent.config.urls), agent.config.token, agent.config.host_wait_seconds
        )
        return RemoteLauncher(hosts, HostWorkspaces(agent.config.token, folders))

    async def check(self) -> None:
        """Make sure that the default agent can start. The others only fail their own turns."""
        if not self.agents.default.config.urls:
            try:
                await self.workspace.check(DEFAULT_PROJECT)
                locate(self.agents.default, self.config)
            except AgentError as error:
                raise ConfigError(str(error)) from error

    async def clear_leftovers(self, recorded: Collection[processes.ProcessId] = ()) -> None:
        """Stop the processes that this owner's last run left, and remove its spare worktrees."""
        if count := await processes.stop(recorded, f"{self._owner}/"):
            _log.warning("Stopped %d processes that an earlier run left behind", count)
        await self._sandbox.sweep()
        await self.workspace.sweep()

    async def keep_expiring(self) -> None:
        """Drop old attachments and checkpoints every hour, until cancelled."""
        # Even with no days to keep it, a running turn may still need its attachment.
        seconds = max(self.config.state.keep_days * 24 * 3600, _EXPIRY_SECONDS)
        while True:
            await self.workspace.expire(seconds)
            await asyncio.sleep(_EXPIRY_SECONDS)

    def sandbox_obstacle(self, agent: Agent) -> str:
        """Why an agent could not start in the sandbox, in the first project where it could not."""
        writable = self._local_launcher(agent).writable
        usable = (name for name, each in self.workspace.projects.items() if each.root.is_dir())
        obstacles = (self._sandbox.obstacle(writable(Site(name))) for name in usable)
        return next(filter(None, obstacles), "") or system_obstacle()

    @asynccontextmanager
    async def trial_session(
        self, agent: Agent, secrets: Secrets, urls: Collection[str] = ()
    ) -> AsyncIterator[Session]:
        """Open one session outside any pool, to learn what the agent offers."""
        try:
            session = await Opener(self.launcher(agent, urls), agent.habits).open(Site())
        except AgentError as error:
            cause = secrets.mask(explained(error, agent))
            raise SetupError(f"No session could be opened: {cause}") from error
        try:
            yield session
        finally:
            await session.close()

    def _local_launcher(self, agent: Agent) -> LocalLauncher:
        place = self.config, self.workspace, self._sandbox
        return LocalLauncher(agent, *place, self._owner, self._record, self._tasks)

    def _project(self, table: ProjectConfig) -> Project:
        agent = self.agents.named(table.agent) or self.agents.default
        # Any agent can write the hooks that git runs, so git gets no agent's keys.
        environment = {k: v for k, v in agent.environment.items() if not is_secret_name(k)}
        environment[processes.MARK] = f"{self._owner}/git"
        root = self.config.path(table.working_dir) if table.working_dir else self._scratch()
        # A thread can take any agent to any project, so one in the sandbox puts all git there.
        is_wanted = any(each.config.sandbox and not each.config.urls for each in self.agents)
        sandbox = self._sandbox if is_wanted and not system_obstacle() else None
        writable = [self.config.path(each) for each in agent.config.sandbox_writable]
        is_isolated = table.isolation == "worktree"
        return Project(root, is_isolated, table.setup, environment, sandbox, writable)

    def _scratch(self) -> Path:
        folder = _own_folder() / "scratch"
        try:
            if not all(each.config.urls for each in self.agents):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            remedy = "Set working_dir in [agent]"
            raise SetupError(f"{folder} can't be made: {error.strerror}. {remedy}.") from error
        return folder


@asynccontextmanager
async def open_machine(
    config: Config, owner: str = "", record: Recorder = lambda _mark, _family: None
) -> AsyncIterator[Machine]:
    """Set the machine up, and give its file work a moment at the end."""
    tasks = Tasks(WorkspaceError, OSError)
    try:
        yield Machine(config, owner or uuid.uuid4().hex, record, tasks)
    finally:
        await tasks.close(_TIDYING_SECONDS)


def sandbox_obstacle(config: Config) -> str:
    """Why `sandbox = true` would not work for the agents that run here. Empty if it would."""
    machine = Machine(config, "", lambda _mark, _family: None, Tasks())
    local = (each for each in machine.agents if not each.config.urls)
    obstacle = next(filter(None, map(machine.sandbox_obstacle, local)), "")
    return obstacle[:1].upper() + obstacle[1:]


def as_demo(config: Config, folder: Path) -> Config:
    """Put the demo in every agent's place. It keeps its sessions in a folder of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    arguments = ("-P", "-m", "kirocord_acp.demo")
    demo = AgentConfig(name="demo", command=sys.executable, args=arguments, working_dir=str(folder))
    return config.model_copy(update={"agent": demo, "agents": {}, "projects": {}})


def _own_folder() -> Path:
    """Apart from the state on every system, so that the agent doesn't work beside the store."""
    return user_data_path("kirocord-work")
