"""This machine's part of the wiring: its agents, its projects, and how each agent is started."""

import asyncio
import logging
import os
import sys
import uuid
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from kirocord.agents.catalog import explained
from kirocord.agents.confinement import Confinement
from kirocord.agents.launchers import LocalLauncher, RemoteLauncher, locate
from kirocord.agents.profiles import Agent, Agents, expand_paths
from kirocord.cli import process
from kirocord.concurrency import Tasks
from kirocord.config.live import LiveConfig
from kirocord.config.schema import AgentConfig, Config, ProjectConfig
from kirocord.config.values import expanded
from kirocord.errors import ConfigError, SetupError
from kirocord.masking import Secrets, is_secret_name, without_secrets
from kirocord.store.backup import state_files
from kirocord.workspace.base import Workspace, WorkspaceError
from kirocord.workspace.folders import Project
from kirocord.workspace.layout import Layout
from kirocord.workspace.local import LocalWorkspace
from kirocord.workspace.programs import ProgramRunner
from kirocord.workspace.sandbox import Rights, Sandbox, system_obstacle
from kirocord.workspace.secret_files import PERSONAL_SECRETS
from kirocord.workspace.transcriber import Transcriber
from kirocord_acp.errors import AgentError
from kirocord_acp.opener import Opener
from kirocord_acp.session import Session
from kirocord_acp.transports import processes
from kirocord_acp.transports.base import DEFAULT_PROJECT, Site
from kirocord_acp.transports.stdio import Recorder

_log = logging.getLogger(__name__)

_DEMO_CHECK = "! grep -sn FIXME demo.txt && echo no FIXME is left"
_TOKEN_VARIABLES = ("DISCORD_BOT_TOKEN", "BUZZ_PRIVATE_KEY")
_TIDYING_SECONDS = 2
_HOUR = 3600
_DAY = 24 * _HOUR


class Machine:
    """The agents and folders of this machine. `instance_id` marks what a later start clears."""

    def __init__(self, config: Config, instance_id: str, record: Recorder, tasks: Tasks) -> None:
        self.config = config
        self._current: Callable[[], Config] = lambda: config
        # The agents that run unconfined as long as only owners use them, each with the obstacle.
        self._unconfined: list[tuple[Agent, str]] = []
        self.agents = Agents(config, config.environment)
        self.layout = Layout(config.data_folder) if config.data_folder else Layout.default()
        self._instance_id = instance_id
        self._record = record
        self._tasks = tasks
        self._secrets = [each for each in (config.file, config.env_file) if each]
        personal = expand_paths(PERSONAL_SECRETS, config.environment)
        # What conversations that share the scratch folder leave there is not for the others.
        personal.append(self.layout.scratch)
        hidden = *self._secrets, config.state_folder
        self._sandbox = Sandbox(hidden, personal, self.layout, instance_id)
        self._roots = {
            name: config.path(each.working_dir) if each.working_dir else self._scratch()
            for name, each in config.all_projects.items()
            if each.working_dir or name == DEFAULT_PROJECT
        }
        projects = {name: self._project(name, root) for name, root in self._roots.items()}
        self.workspace = LocalWorkspace(projects, self.layout, instance_id, tasks)

    @property
    def local_agents(self) -> list[Agent]:
        return [each for each in self.agents if not each.config.urls]

    def launcher(self, agent: Agent, urls: Collection[str] = ()) -> LocalLauncher | RemoteLauncher:
        """How to start an agent. Given some of its URLs, it uses only those."""
        if not agent.config.urls:
            confinement = self.confinement(agent)
            return LocalLauncher(
                confinement, self.workspace, self._instance_id, self._record, self._tasks
            )
        from kirocord.workspace.remote.client import HostWorkspaces
        from kirocord_acp.transports.hosts import Hosts

        # Only names to send: a kirocord host puts its own folders in their place.
        folders = {
            name: str(self.config.path(self.config.all_projects[name].working_dir))
            for name in self._roots
        }
        hosts = Hosts(
            list(urls or agent.config.urls), agent.config.token, agent.config.host_wait_seconds
        )
        return RemoteLauncher(hosts, HostWorkspaces(hosts, folders))

    def confinement(self, agent: Agent) -> Confinement:
        """A local agent's sandbox."""
        roots = list(self._roots.values())
        return Confinement(
            agent, self.config, self._sandbox, roots, lambda: self._current().serves_owners_alone
        )

    async def check(self) -> None:
        """Make sure that the default agent can start, and that none is left open unasked.

        Any other fault of the other agents only fails their own turns.
        """
        if not self.agents.default.config.urls:
            try:
                await self.workspace.check(DEFAULT_PROJECT)
                locate(self.agents.default, self.config)
            except AgentError as error:
                raise ConfigError(str(error)) from error
        for agent in self.local_agents:
            if agent.config.sandbox == "auto" and (obstacle := await self.sandbox_obstacle(agent)):
                if self.confinement(agent).is_required:
                    raise ConfigError(unconfined_refusal(agent, obstacle))
                _log.warning("The agent %s is not confined, as %s", agent.name, obstacle)
                self._unconfined.append((agent, obstacle))

    def follow(self, live: LiveConfig) -> None:
        """Take the keys that can change from the current configuration. Call it after `check`."""

        def vetted(config: Config) -> Config:
            if self._unconfined and not config.serves_owners_alone:
                raise ConfigError(unconfined_refusal(*self._unconfined[0]))
            return config

        self._current = live.derive(vetted)

    def transcriber(self) -> Transcriber:
        """What runs `[voice] transcribe`, in the configuration's folder."""
        command = [
            str(expanded(each)) if each.startswith("~/") else each
            for each in self.config.voice.transcribe
        ]
        runner = ProgramRunner(self.config.folder, self.operators_environment())
        return Transcriber(command, runner, self.layout)

    async def clear_leftovers(self, recorded: Collection[processes.ProcessId] = ()) -> None:
        """Stop the processes that this instance's last run left, and tidy its folders."""
        if count := await processes.stop(recorded, f"{self._instance_id}/"):
            _log.warning("Stopped %d processes that an earlier run left behind", count)
        await self._sandbox.sweep()
        await self.workspace.sweep()

    async def keep_expiring(self) -> None:
        """Free the disk of old checkpoints and worktrees, now and every hour, until cancelled."""
        keep_seconds = self.config.state.keep_days * _DAY
        worktree_seconds = self.config.state.worktree_days * _DAY
        await self.workspace.expire(keep_seconds, worktree_seconds)
        while True:
            await asyncio.sleep(_HOUR)
            # Even with no days to keep them, a running turn needs its checkpoint and attachments.
            await self.workspace.expire(max(keep_seconds, _HOUR), worktree_seconds)

    async def sandbox_obstacle(self, agent: Agent) -> str:
        """Why an agent can't be confined in a new conversation of some project. Empty if it can."""
        own = self.confinement(agent).rights()
        for name in self.workspace.projects:
            try:
                rights = await self.workspace.rights_at(Site.trial(name))
            except WorkspaceError:
                rights = Rights()
            if obstacle := self._sandbox.obstacle(rights | own):
                return obstacle
        return ""

    @asynccontextmanager
    async def trial_session(
        self, agent: Agent, secrets: Secrets, url: str = ""
    ) -> AsyncIterator[tuple[Session, Workspace]]:
        """Open one session outside any pool, to learn what the agent offers."""
        launcher = self.launcher(agent, [url] if url else [])
        site = Site.trial(DEFAULT_PROJECT)
        try:
            if not agent.config.urls:
                await self.workspace.check(DEFAULT_PROJECT)
        except WorkspaceError:
            # No worktree can be made, which says nothing about the agent.
            site = Site()
        try:
            session = await Opener(launcher, agent.session_config).open(site)
        except AgentError as error:
            cause = secrets.mask(explained(error, agent))
            raise SetupError(f"No session could be opened: {cause}") from error
        try:
            yield session, launcher.workspace_on(session.ref.host)
        finally:
            await session.close()
            if not agent.config.urls:
                await self.workspace.remove_spare(site)

    def operators_environment(self) -> dict[str, str]:
        """The bot's variables without its own tokens, for the operator's own commands."""
        environment = without_secrets(self.config.environment, self.config.secrets)
        for name in _TOKEN_VARIABLES:
            environment.pop(name, None)
        environment[processes.MARK] = f"{self._instance_id}/operator"
        return environment

    def _project(self, name: str, root: Path) -> Project:
        table = self.config.all_projects[name]
        agent = self.agents.named(table.agent) or self.agents.default
        # Any agent can write the hooks that git runs, and the tests, so those get no agent's keys.
        environment = {
            variable: value
            for variable, value in agent.environment.items()
            if not (is_secret_name(variable) or variable in agent.preset.json_env)
        }
        environment[processes.MARK] = f"{self._instance_id}/git"
        project = Project(
            root,
            table.isolation,
            table.setup,
            environment,
            own_paths=self._own_paths(),
            settings=lambda: self._current().all_projects[name],
            operators_environment=self.operators_environment(),
            secrets=process.secrets_in(self.config),
        )
        # A thread can take any agent to any project, so one in the sandbox puts all git there.
        confinements = [self.confinement(each) for each in self.local_agents]
        if not any(each.is_wanted for each in confinements) or system_obstacle():
            return project
        confinement = self.confinement(agent)
        rights = confinement.common_rights()
        if self._sandbox.obstacle(rights):
            # The agent is refused, or runs unconfined. Git needs none of what is in the way.
            rights = Rights()
        confinement.make_common_folders()
        return replace(
            project,
            environment={**environment, **confinement.variables},
            sandbox=self._sandbox,
            rights=rights,
            needs_sandbox=any(each.is_required for each in confinements),
        )

    def _own_paths(self) -> set[Path]:
        """The bot's own files and folders, both where they are named and where those lead."""
        state = self.config.state_folder
        paths = *self._secrets, state, *state_files(state), self.layout.home
        named = {Path(os.path.realpath(each.parent), each.name) for each in paths}
        return named | {Path(os.path.realpath(each)) for each in paths}

    def _scratch(self) -> Path:
        folder = self.layout.scratch
        try:
            if self.local_agents:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            remedy = "Set working_dir in [agent]"
            raise SetupError(f"{folder} can't be made: {error.strerror}. {remedy}.") from error
        return folder


@asynccontextmanager
async def open_machine(
    config: Config, instance_id: str = "", record: Recorder = lambda _mark, _family: None
) -> AsyncIterator[Machine]:
    """Set the machine up, and give its file work a moment at the end."""
    tasks = Tasks(WorkspaceError, OSError)
    try:
        yield Machine(config, instance_id or uuid.uuid4().hex, record, tasks)
    finally:
        await tasks.close(_TIDYING_SECONDS)


def unconfined_refusal(agent: Agent, obstacle: str) -> str:
    """Why a bot that serves more people than its owners doesn't start."""
    return (
        f"The agent {agent.name} can't be confined, as {obstacle} Without the sandbox, whoever may "
        f"prompt it can read the bot's secrets. To accept that, write sandbox = false in "
        f"{agent.table}."
    )


def as_demo(config: Config) -> Config:
    """Put the demo in every agent's place, in the scratch folder."""
    arguments = ("-P", "-m", "kirocord_acp.demo")
    # It runs no command and obeys no prompt, so there is nothing to confine.
    demo = AgentConfig(name="demo", command=sys.executable, args=arguments, sandbox=False)
    projects = {DEFAULT_PROJECT: ProjectConfig(check=_DEMO_CHECK)}
    return config.model_copy(update={"agent": demo, "agents": {}, "projects": projects})
