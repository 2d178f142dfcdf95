"""Starts an agent in its folder, on this machine or on a host."""

import json
import os
import shlex
import shutil
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kirocord.agents.confinement import Confinement
from kirocord.agents.profiles import Agent
from kirocord.concurrency import Tasks
from kirocord.config.schema import Config
from kirocord.workspace.base import Folder, HostAwayError, OutcomeUnknownError, Workspace
from kirocord.workspace.local import LocalWorkspace
from kirocord.workspace.sandbox import Cell, Rights
from kirocord_acp.errors import AgentError, UnreachableError, advised
from kirocord_acp.transports.base import Launch, Site, Transport
from kirocord_acp.transports.stdio import Program, Recorder

if TYPE_CHECKING:
    from kirocord.workspace.remote.client import HostWorkspaces
    from kirocord_acp.transports.hosts import Hosts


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
    install = f"Install it {agent.preset.install}".strip()
    raise AgentError(
        f"The agent's program {command} was not found. {install}, "
        f"set command in {agent.table}, or try kirocord with --demo."
    )


@dataclass(frozen=True)
class LocalLauncher:
    """Starts an agent's process on this machine."""

    confinement: Confinement
    workspace: LocalWorkspace
    instance_id: str
    record: Recorder
    tasks: Tasks

    async def launch(self, site: Site, host: str) -> Launch:
        """Prepare the folder, and start the agent in it."""
        confinement = self.confinement
        agent = confinement.agent
        command = [locate(agent, confinement.config), *agent.config.args]
        rights = await self.workspace.rights_at(site)
        is_confined = confinement.applies(rights)
        advice = confinement.advice if is_confined else ""
        leftovers = AsyncExitStack()
        try:
            await leftovers.enter_async_context(self.workspace.occupied(site))
            folder = await self.workspace.prepare(site)
            cell = await self._cell(rights, leftovers) if is_confined else Cell()
            environment = {**agent.environment, **cell.variables}
            if agent.preset.wrapped_env:
                environment["KIROCORD_COMMAND"] = shlex.join(command)
            program = Program(command, environment, self.instance_id, self.record)
            with advised(advice):
                transport = await program.launch(Path(folder.path), cell.enter)
        except BaseException:
            self.tasks.spawn(leftovers.aclose())
            raise
        transport.closed.add_done_callback(lambda _: self.tasks.spawn(leftovers.aclose()))
        return _launch(transport, site, folder, advice)

    def workspace_on(self, host: str) -> Workspace:
        """The folders that this agent works in."""
        return self.workspace

    async def _cell(self, in_the_folder: Rights, stack: AsyncExitStack) -> Cell:
        confinement = self.confinement
        confinement.make_paths()
        rights = in_the_folder | confinement.rights()
        try:
            cell = await stack.enter_async_context(confinement.sandbox.cell(rights))
        except OSError as error:
            raise AgentError(f"the sandbox could not be made: {error}") from error
        return replace(cell, variables={**confinement.variables, **cell.variables})


@dataclass(frozen=True)
class RemoteLauncher:
    """Connects to a host, which starts the process when it is first spoken to."""

    hosts: "Hosts"
    workspaces: "HostWorkspaces"

    async def launch(self, site: Site, host: str) -> Launch:
        """Take a place on a host, and have it prepare the folder."""
        transport = await self.hosts.connect(host, asdict(site))
        try:
            _url, greeting = await self.hosts.find(transport.url)
            folder = await self.workspaces.on(transport.url).prepare(site)
        except BaseException as error:
            await transport.close()
            if isinstance(error, HostAwayError | OutcomeUnknownError):
                # Preparing is safe to repeat, so the pool may wait for the host and try again.
                raise UnreachableError(str(error)) from error
            raise
        return _launch(transport, site, folder, greeting.advice if greeting else "")

    def workspace_on(self, host: str) -> Workspace:
        """The folders that this agent works in on a host."""
        return self.workspaces.on(host)


def _launch(transport: Transport, site: Site, folder: Folder, advice: str) -> Launch:
    if not folder.is_worktree:
        site = replace(site, worktree="")
    return Launch(transport, site, folder.path, advice)
