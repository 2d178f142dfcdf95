"""Finds a conversation's working folder, on this machine or on a host."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from kirocord.agents.launchers import LocalLauncher, RemoteLauncher
from kirocord.agents.profiles import Agents
from kirocord.chat.choices.defaults import agent_key_of, project_of
from kirocord.chat.choices.settings import Settings
from kirocord.entities import Place
from kirocord.store.state import Location, State
from kirocord.workspace.base import Workspace, WorkspaceError
from kirocord_acp.transports.base import Site

_THIS_MACHINE = ""


@dataclass(frozen=True)
class Locations:
    """Says where a conversation works, and what does its file work. It raises `WorkspaceError`."""

    _agents: Agents
    _launchers: Mapping[str, LocalLauncher | RemoteLauncher]
    _settings: Settings

    def of(self, place: Place, state: State) -> Location:
        """Where a conversation's next turn works. Its worktree may not have been made yet."""
        pins = self._settings.pins(place)
        agent = agent_key_of(pins)
        project = project_of(pins)
        hosts = self._hosts(agent)
        if state.session and state.session.host in hosts:
            host = state.session.host
        else:
            host = max(hosts, key=lambda each: hosts[each])
        return Location(agent, host, Site(project, state.worktrees.get(project, place.key)))

    def workspace(self, location: Location) -> Workspace:
        """What does the file work there."""
        if not self.reaches(location.agent, location):
            raise WorkspaceError("that folder's host is no longer configured")
        return self._launchers[location.agent].workspace_on(location.host)

    def reaches(self, agent: str, location: Location) -> bool:
        """Whether an agent works on the machine that has a folder."""
        return location.host in self._hosts(agent)

    def reachable_hosts(self) -> dict[str, Mapping[str, bool]]:
        """By a remote agent's name and a host's URL, whether that host can be reached."""
        return {
            agent.name: self._hosts(agent.key)
            for agent in self._agents
            if isinstance(self._launchers[agent.key], RemoteLauncher)
        }

    async def clear(self, place: Place, state: State) -> None:
        """Remove a conversation's worktrees and checkpoints, wherever they are."""

        async def forget(workspace: Workspace, site: Site) -> None:
            with suppress(WorkspaceError):
                await workspace.forget(site, place.key)

        workspaces = {
            host: launcher.workspace_on(host)
            for agent, launcher in self._launchers.items()
            for host in self._hosts(agent)
        }
        worktrees = dict.fromkeys(self._settings.projects, "") | dict(state.worktrees)
        sites = [Site(project, worktree) for project, worktree in worktrees.items()]
        await asyncio.gather(
            *(forget(each, site) for each in workspaces.values() for site in sites)
        )

    def _hosts(self, agent: str) -> Mapping[str, bool]:
        """An agent's machines, each with whether it can be reached."""
        if not (launcher := self._launchers.get(agent)):
            raise WorkspaceError("the agent is no longer configured")
        if isinstance(launcher, RemoteLauncher):
            return launcher.hosts.reachable
        return {_THIS_MACHINE: True}
