"""Puts the store, the pool and `chat` together, and takes them apart in the right order."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from kirocord.agents.catalog import KnownCatalog
from kirocord.agents.launchers import RemoteLauncher
from kirocord.agents.profiles import Agent, Agents
from kirocord.chat.access import idle_globs
from kirocord.chat.choices.offers import Offers
from kirocord.chat.ports import Meter
from kirocord.cli.chat_parts import Chat, Foundation, build_chat
from kirocord.cli.machine import Machine, open_machine
from kirocord.concurrency import Tasks
from kirocord.config.aliases import AliasFile
from kirocord.config.live import LiveConfig
from kirocord.config.schema import Config
from kirocord.errors import SetupError
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.store.store import Store, open_store
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.layout import digest
from kirocord_acp.opener import Opener
from kirocord_acp.pool import Limits, Pool
from kirocord_acp.transports.greeting import printable
from kirocord_acp.transports.processes import ProcessId

_log = logging.getLogger(__name__)

_EXPIRY_SECONDS = 3600


@asynccontextmanager
async def open_chat(
    live: LiveConfig, state: Path | None, secrets: Secrets, meter: Meter
) -> AsyncIterator[Chat]:
    """Run `chat` and its agents. With no state folder, the state is in memory."""
    config = live.current
    tasks = Tasks(StoreError)

    def record(mark: str, family: Collection[ProcessId]) -> None:
        tasks.spawn(store.processes.record(mark, family))

    try:
        async with AsyncExitStack() as stack:
            store = await stack.enter_async_context(
                open_store(state, secrets, config.state.keep_days)
            )
            stack.push_async_callback(tasks.close)
            instance_id = digest(str(state)) if state else ""
            machine = await stack.enter_async_context(open_machine(config, instance_id, record))
            await machine.check()
            machine.follow(live)
            if state:
                await machine.clear_leftovers(await store.processes.recorded())
                await store.processes.clear()
                tasks.spawn(machine.keep_expiring())
            if machine.local_agents:
                tasks.spawn(machine.workspace.keep_fetching())
            chat = await _start(live, machine, store, secrets, meter, tasks)
            stack.push_async_callback(chat.hub.close)
            yield chat
    except StoreError as error:
        raise SetupError(f"In {state}, {error}. Check the disk, or set [state] dir.") from error


async def _start(
    live: LiveConfig, machine: Machine, store: Store, secrets: Secrets, meter: Meter, tasks: Tasks
) -> Chat:
    launchers = {each.key: machine.launcher(each) for each in machine.agents}
    catalogs = {}
    openers = {}
    for agent in machine.agents:
        catalogs[agent.key] = known = KnownCatalog(agent, store.notes, tasks)
        await known.load()
        openers[agent.key] = Opener(
            launchers[agent.key],
            agent.session_config,
            known.learn,
            known.note_failure,
            known.has_models,
        )
    limits = live.current.pool
    pool = Pool(
        openers, Limits(limits.max_sessions, limits.spare_sessions, limits.idle_minutes * 60)
    )
    aliases = AliasFile(live.derive(Config.alias_source))
    offers = Offers(machine.agents, aliases, catalogs)
    chat = build_chat(
        Foundation(
            live,
            machine.agents,
            launchers,
            pool,
            aliases,
            offers,
            store,
            secrets,
            meter,
            machine.transcriber(),
        )
    )
    await _log_folders(machine)
    pool.start()
    tasks.spawn(live.follow())
    tasks.spawn(_follow_aliases(aliases, offers, machine.agents.default))
    tasks.spawn(_warn_of_idle_globs(live, offers, machine.agents))
    tasks.spawn(_expire_turns(store))
    for launcher in launchers.values():
        if isinstance(launcher, RemoteLauncher):
            tasks.spawn(launcher.hosts.watch())
    return chat


async def _log_folders(machine: Machine) -> None:
    folders = []
    for name, project in machine.workspace.projects.items():
        folders.append(str(project.root))
        with suppress(WorkspaceError):
            if machine.local_agents and await machine.workspace.check(name):
                folders[-1] += " (a worktree for each conversation)"
    for agent in machine.agents:
        where = [printable(url) for url in agent.config.urls] or folders
        _log.info("The agent %s works in %s", agent.name, ", ".join(where))


async def _follow_aliases(aliases: AliasFile, offers: Offers, default_agent: Agent) -> None:
    def log_meanings() -> None:
        meanings = offers.meanings(default_agent)
        listed = ", ".join(f"{name} = {each or 'nothing'}" for name, each in meanings.items())
        _log.info("Aliases: %s", listed or "none")

    async def log_when_known() -> None:
        await offers.wait()
        log_meanings()

    await asyncio.gather(log_when_known(), aliases.follow(log_meanings))


async def _warn_of_idle_globs(live: LiveConfig, offers: Offers, agents: Agents) -> None:
    def warn() -> None:
        known = [offers.models(each) for each in agents]
        if all(known):
            for problem in idle_globs(live.current.models, list(filter(None, known))):
                _log.warning("%s", problem)

    for agent in agents:
        await offers.wait(own=agent)
    warn()
    live.changed.connect(warn)


async def _expire_turns(store: Store) -> None:
    while True:
        try:
            await store.turns.expire()
            await store.checks.expire()
        except StoreError as error:
            _log.error("Old turns were not deleted: %s", error)
        await asyncio.sleep(_EXPIRY_SECONDS)
