"""Starts an agent in its folder, on this machine or on a host."""

import json
import os
import shutil
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from kirocord.agents.profiles import Agent
from kirocord.concurrency import Tasks
from kirocord.config.schema import Config
from kirocord.workspace.base import Folder, Workspace
from kirocord.workspace.local import LocalWorkspace
from kirocord.workspace.remote import HostWorkspaces
from kirocord.workspace.sandbox import Cell, Sandbox
from kirocord_acp.errors import AgentError
from kirocord_acp.transports.base import Launch, Site, Transport
from kirocord_acp.transports.hosts import Hosts
from kirocord_acp.transports.stdio import Program, Recorder


def locate(agent: Agent, config: Config) -> str:
    """Find an agent's program, or raise `AgentError` with the remedy."""
    command = agent.config.command
    written = str(config.path(command)) if os.sep in command else command
    if found := shutil.which(written, path=agent.environment.get("PATH")):
        return str(Path(found).absolute())
    if os.sep in command and os.access(written, os.F_OK):
        raise AgentError(f"The agent's program {written} can't be run. Make it an executable file.")
    program, *arguments = command.split()
    if arguments:
        apart = f"command = {json.dumps(program)} and args = {json.dumps(arguments)}"
        raise AgentError(
            f"The agent's program {command} was not found. If that includes its arguments, "
            f"write {apart} in {agent.table}."
        )
    how = f" {agent.preset.install}" if agent.preset else ""
    raise AgentError(
        f"The agent's program {command} was not found. Install it{how}, "
        f"set command in {agent.table}, or try kirocord with --demo."
    )


@dataclass(frozen=True)
class LocalLauncher:
    """Starts a process here. `owner` is whoever must clear up after a crash."""

    agent: Agent
    config: Config
    workspace: LocalWorkspace
    sandbox: Sandbox
    owner: str
    record: Recorder
    tasks: Tasks

    async def launch(self, site: Site, host: str) -> Launch:
        """Prepare the folder, and start the agent in it."""
        command = [locate(self.agent, self.config), *self.agent.config.args]
        if self.agent.config.sandbox:
            self.sandbox.check(self.writable(Site(site.project)))
            self._make_own_paths()
        leftovers = AsyncExitStack()
        leftovers.push_async_callback(self.workspace.remove_spare, site)
        try:
            folder = await self.workspace.prepare(site)
            cell = await self._cell(site, leftovers)
            environment = {**self.agent.environment, **cell.variables}
            program = Program(command, environment, self.owner, self.record)
            transport = await program.launch(Path(folder.path), cell.enter)
        except BaseException:
            self.tasks.spawn(leftovers.aclose())
            raise
        transport.closed.add_done_callback(lambda _: self.tasks.spawn(leftovers.aclose()))
        return _launch(transport, site, folder)

    def writable(self, site: Site) -> tuple[Path, ...]:
        """What the agent may write in the sandbox, besides its temporary folder."""
        return *self.workspace.writable(site), *self._own_paths(), *self.agent.settings

    def workspace_on(self, host: str) -> Workspace:
        """The folders that this agent works in."""
        return self.workspace

    async def _cell(self, site: Site, stack: AsyncExitStack) -> Cell:
        if not self.agent.config.sandbox:
            return Cell()
        try:
            return await stack.enter_async_context(self.sandbox.cell(self.writable(site)))
        except OSError as error:
            raise AgentError(f"the sandbox could not be made: {error}") from error

    def _own_paths(self) -> list[Path]:
        return [*self.agent.folders, *map(self.config.path, self.agent.config.sandbox_writable)]

    def _make_own_paths(self) -> None:
        """Make those that are missing, as the agent can't from inside the sandbox."""
        for path in self._own_paths():
            with suppress(OSError):
                path.mkdir(mode=0o700, parents=True)
        for path in self.agent.settings:
            with suppress(OSError):
                path.touch(mode=0o600, exist_ok=False)
                path.write_text("{}")


@dataclass(frozen=True)
class RemoteLauncher:
    """Connects to a host, which starts the process when it is first spoken to."""

    hosts: Hosts
    workspaces: HostWorkspaces

    async def launch(self, site: Site, host: str) -> Launch:
        """Take a place on a host, and have it prepare the folder."""
        transport = await self.hosts.connect(host, asdict(site))
        try:
            workspace = await self.workspaces.greet(transport.host)
            return _launch(transport, site, await workspace.prepare(site))
        except BaseException:
            await transport.close()
            raise

    def workspace_on(self, host: str) -> Workspace:
        """The folders that this agent works in on a host."""
        return self.workspaces.on(host)


def _launch(transport: Transport, site: Site, folder: Folder) -> Launch:
    return Launch(
        transport, site if folder.is_worktree else replace(site, worktree=""), folder.path
    )
