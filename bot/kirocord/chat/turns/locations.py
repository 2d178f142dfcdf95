"""Finds a conversation's working folder, on this machine or on a host."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product, starmap

from kirocord.agents.launchers import LocalLauncher, RemoteLauncher
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.defaults import agent_key_of, project_of
from kirocord.entities import Place
from kirocord.store.state import Location, State
from kirocord.workspace.base import Workspace, WorkspaceError
from kirocord_acp.transports.base import Site


@dataclass(frozen=True)
class Locations:
    """The workspaces, in a conversation's terms. Any call may raise `WorkspaceError`."""

    launchers: Mapping[str, LocalLauncher | RemoteLauncher]
    chooser: Chooser

    def of(self, place: Place, state: State) -> Location:
        """Where a conversation's next turn works. Its worktree may not have been made yet."""
        pins = self.chooser.pins(place)
        agent = agent_key_of(pins)
        project = project_of(pins)
        hosts = self._hosts(agent)
        own = state.session.host if state.session else None
        host = own if own is not None and own in hosts else max(hosts, key=hosts.__getitem__)
        return Location(agent, host, Site(project, state.worktrees.get(project, place.key)))

    def workspace(self, at: Location) -> Workspace:
        """What does the file work there."""
        if not self.reaches(at.agent, at):
            raise WorkspaceError("that folder's host is no longer configured")
        return self.launchers[at.agent].workspace_on(at.host)

    def reaches(self, agent: str, at: Location) -> bool:
        """Whether an agent works on the machine that has a folder."""
        return at.host in self._hosts(agent)

    async def clear(self, place: Place, state: State) -> None:
        """Remove a conversation's worktrees and checkpoints, wherever they are."""
        workspaces = {
            host: launcher.workspace_on(host)
            for agent, launcher in self.launchers.items()
            for host in self._hosts(agent)
        }
        projects = dict.fromkeys(self.chooser.defaults.projects, "") | dict(state.worktrees)

        async def clear(workspace: Workspace, site: Site) -> None:
            with suppress(WorkspaceError):
                await workspace.forget(site, place.key)

        await asyncio.gather(
            *starmap(clear, product(workspaces.values(), starmap(Site, projects.items())))
        )

    def _hosts(self, agent: str) -> Mapping[str, bool]:
        """An agent's machines, each with whether it can be reached."""
        if not (launcher := self.launchers.get(agent)):
            raise WorkspaceError("the agent is no longer configured")
        return launcher.hosts.reachable if isinstance(launcher, RemoteLauncher) else {"": True}
