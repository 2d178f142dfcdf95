"""Puts the store, the pool and `chat` together, and takes them apart in the right order."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from kirocord.agents.catalog import KnownCatalog
from kirocord.agents.launchers import RemoteLauncher
from kirocord.chat.approvals.pending import PendingRequests
from kirocord.chat.budget import Budget
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.defaults import Defaults
from kirocord.chat.choices.offers import Offers
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.conversation.switching import Switching
from kirocord.chat.features.changes.diffs import Diffs
from kirocord.chat.features.changes.history import History
from kirocord.chat.features.compare.comparisons import Comparisons
from kirocord.chat.features.compare.forks import Forks
from kirocord.chat.features.compare.keeping import Rewrites
from kirocord.chat.features.compare.summary import SummaryReader
from kirocord.chat.features.files import Files
from kirocord.chat.features.handoff import Handoff
from kirocord.chat.features.reports.commands import Reports
from kirocord.chat.hub import Hub, Work
from kirocord.chat.ports import Meter
from kirocord.chat.turns.attempts import Attempts
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.overrides import Overrides
from kirocord.chat.turns.runner import Runner
from kirocord.chat.turns.sessions import Sessions
from kirocord.cli.machine import Machine, open_machine
from kirocord.concurrency import Tasks
from kirocord.config.schema import Config
from kirocord.entities import Place
from kirocord.errors import SetupError
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.store.store import Store, open_store
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.layout import digest
from kirocord_acp.opener import Opener
from kirocord_acp.pool import Limits, Pool
from kirocord_acp.transports.processes import ProcessId
from kirocord_acp.transports.websocket import printable

_log = logging.getLogger(__name__)

_EXPIRY_SECONDS = 3600


@asynccontextmanager
async def open_hub(
    config: Config, state: Path | None, secrets: Secrets, meter: Meter
) -> AsyncIterator[tuple[Hub, Store]]:
    """Run `chat` and its agents. With no state folder, the state is in memory."""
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
            if state:
                await machine.clear_leftovers(await store.processes.recorded())
                await store.processes.clear()
                tasks.spawn(machine.keep_expiring())
            hub = await _hub(config, machine, store, secrets, meter, tasks)
            stack.push_async_callback(hub.close)
            yield hub, store
    except StoreError as error:
        raise SetupError(f"In {state}, {error}. Check the disk, or set [state] dir.") from error


async def _hub(
    config: Config, machine: Machine, store: Store, secrets: Secrets, meter: Meter, tasks: Tasks
) -> Hub:
    launchers = {each.key: machine.launcher(each) for each in machine.agents}
    catalogs = {}
    openers = {}
    for agent in machine.agents:
        catalogs[agent.key] = known = KnownCatalog(agent, store.notes, tasks)
        await known.load()
        openers[agent.key] = Opener(
            launchers[agent.key], agent.session_config, known.learn, known.note_failure
        )
    limits = config.pool
    pool = Pool(
        openers, Limits(limits.max_sessions, limits.spare_sessions, limits.idle_minutes * 60)
    )
    offers = Offers(machine.agents, config.alias_file(), catalogs)
    chooser = Chooser(config, offers, Defaults(config, offers, store.conversations), pool)
    hub = _chat(chooser, Locations(launchers, chooser), store, secrets, meter)
    await _log_folders(machine)
    pool.start()
    tasks.spawn(_follow_aliases(offers))
    tasks.spawn(_expire_turns(store))
    for launcher in launchers.values():
        if isinstance(launcher, RemoteLauncher):
            tasks.spawn(launcher.hosts.watch())
    return hub


def _chat(
    chooser: Chooser, locations: Locations, store: Store, secrets: Secrets, meter: Meter
) -> Hub:
    news: asyncio.Queue[Place] = asyncio.Queue()
    limits = chooser.config.budget
    tracker = ChangeTracker(locations, store.turns)
    budget = Budget(limits, store.ledger)
    requests = PendingRequests(news.put_nowait)
    sessions = Sessions(chooser.pool, locations, tracker, chooser, secrets)
    attempts = Attempts(sessions, store.turns, requests, secrets, meter, limits.turn_minutes)
    runner = Runner(attempts, Overrides(chooser), tracker, budget, secrets, meter)
    registry = Registry(store, chooser, sessions, runner, news.put_nowait)
    diffs = Diffs(store.turns, locations, secrets)
    history = History(
        store.turns,
        store.conversations,
        store.rewrites,
        locations,
        tracker,
        diffs,
        secrets,
        news.put_nowait,
    )
    forks = Forks(registry, store, sessions, tracker)
    comparisons = Comparisons(
        registry, store, forks, SummaryReader(registry, store, requests, locations)
    )
    comparisons.follow(news)
    files = Files(store.conversations, locations, secrets)
    rewrites = Rewrites(registry, store, tracker, history, forks, comparisons)
    work = Work(diffs, history, files, forks, comparisons, rewrites, Handoff(store, sessions))
    reports = Reports(registry, store, chooser, sessions, budget, requests, diffs)
    switching = Switching(chooser, sessions)
    return Hub(registry, store.conversations, switching, requests, work, reports, secrets, meter)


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


async def _follow_aliases(offers: Offers) -> None:
    def log_meanings() -> None:
        meanings = offers.meanings(offers.agents.default)
        listed = ", ".join(f"{name} = {each or 'nothing'}" for name, each in meanings.items())
        _log.info("Aliases: %s", listed or "none")

    async def log_when_known() -> None:
        await offers.wait()
        log_meanings()

    await asyncio.gather(log_when_known(), offers.aliases.follow(log_meanings))


async def _expire_turns(store: Store) -> None:
    while True:
        try:
            await store.turns.expire()
        except StoreError as error:
            _log.error("Old turns were not deleted: %s", error)
        await asyncio.sleep(_EXPIRY_SECONDS)
