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
from kirocord_acp.session import SessionRef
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
        host = self._id_of(state.host)
        if not self._may_reach(agent, host):
            hosts = self._hosts(agent)
            host = self._id_of(max(hosts, key=lambda each: hosts[each]))
        return Location(agent, host, Site(project, state.worktrees.get(project, place.key)))

    def workspace(self, location: Location) -> Workspace:
        """What does the file work there."""
        if not self._may_reach(location.agent, location.host):
            raise WorkspaceError("that folder's host is no longer configured")
        return self._launchers[location.agent].workspace_on(location.host)

    def reaches(self, agent: str, location: Location) -> bool:
        """Whether an agent is known to work on the machine that has a folder."""
        launcher = self._launcher(agent)
        if isinstance(launcher, RemoteLauncher):
            return launcher.hosts.has(self.machine_of(location))
        return location.host == _THIS_MACHINE

    def machine_of(self, location: Location) -> str:
        """A name for a folder's machine, which is the same by whichever agent it is reached."""
        return self._id_of(location.host)

    def session_on(self, agent: str, host: str) -> SessionRef | None:
        """What asks an agent for a new session on a host, unless it doesn't work there."""
        machine = self._id_of(host)
        if machine and self._may_reach(agent, machine):
            return SessionRef("", machine)
        return None

    async def give_up_on_silent_hosts(self, place: Place, state: State) -> bool:
        """End a conversation's waits for a host that is silent. Return whether there were any."""
        sites = [Site(project, place.key) for project in self._settings.projects]
        sites += [Site(project, worktree) for project, worktree in state.worktrees.items()]
        if state.fork and state.fork.origin:
            sites.append(state.fork.origin.site)
        giving_up = (each.workspaces.give_up_if_silent(sites) for each in self._remote_launchers())
        return any(await asyncio.gather(*giving_up))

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
            self._id_of(host): launcher.workspace_on(host)
            for agent, launcher in self._launchers.items()
            for host in self._hosts(agent)
        }
        worktrees = dict.fromkeys(self._settings.projects, "") | dict(state.worktrees)
        sites = [Site(project, worktree) for project, worktree in worktrees.items()]
        await asyncio.gather(
            *(forget(each, site) for each in workspaces.values() for site in sites)
        )

    def _launcher(self, agent: str) -> LocalLauncher | RemoteLauncher:
        if not (launcher := self._launchers.get(agent)):
            raise WorkspaceError("the agent is no longer configured")
        return launcher

    def _remote_launchers(self) -> list[RemoteLauncher]:
        return [each for each in self._launchers.values() if isinstance(each, RemoteLauncher)]

    def _hosts(self, agent: str) -> Mapping[str, bool]:
        """An agent's machines, each with whether it can be reached."""
        launcher = self._launcher(agent)
        if isinstance(launcher, RemoteLauncher):
            return launcher.hosts.reachable
        return {_THIS_MACHINE: True}

    def _may_reach(self, agent: str, host: str) -> bool:
        launcher = self._launcher(agent)
        if isinstance(launcher, RemoteLauncher):
            return launcher.hosts.may_have(host)
        return host == _THIS_MACHINE

    def _id_of(self, host: str) -> str:
        for launcher in self._remote_launchers():
            host = launcher.hosts.id_of(host)
        return host
