"""Puts the store, the pool and `chat` together, and takes them apart in the right order."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.known import KnownCatalog
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.hub import Hub
from kirocord.chat.policy.approvals import Approvals
from kirocord.chat.policy.budget import Budget
from kirocord.chat.ports import Meter
from kirocord.chat.reports import Reports
from kirocord.chat.turns.runner import Runner
from kirocord.chat.turns.sessions import Sessions
from kirocord.cli import agent
from kirocord.concurrency import Tasks
from kirocord.config.schema import Config
from kirocord.errors import SetupError
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.store.store import Store, open_store
from kirocord.workspace.worktrees import digest
from kirocord_acp.catalog import Setting
from kirocord_acp.opener import Opener
from kirocord_acp.pool import Limits, Pool
from kirocord_acp.transports.processes import ProcessId
from kirocord_acp.transports.stdio import Program
from kirocord_acp.transports.websocket import printable

_log = logging.getLogger(__name__)


@asynccontextmanager
async def open_hub(
    config: Config, state: Path | None, secrets: Secrets, meter: Meter
) -> AsyncIterator[tuple[Hub, Store]]:
    """With no state folder, the state is in memory."""
    background = Tasks(StoreError)
    try:
        async with open_store(state) as store:
            hub = await _hub(config, state, store, secrets, meter, background)
            try:
                yield hub, store
            finally:
                await hub.close()
                await background.close()
    except StoreError as error:
        raise SetupError(f"In {state}, {error}. Check the disk, or set [state] dir.") from error


async def _hub(
    config: Config, state: Path | None, store: Store, secrets: Secrets, meter: Meter, tasks: Tasks
) -> Hub:
    def record(mark: str, family: Collection[ProcessId]) -> None:
        tasks.spawn(store.processes.record(mark, family))

    aliases, workspace = config.alias_file(), await agent.workspace(config)
    owner = digest(str(state)) if state else uuid.uuid4().hex
    launcher = agent.launcher(config, owner, record)
    if state and isinstance(launcher, Program):
        await launcher.clear_leftovers(await store.processes.recorded())
        await store.processes.clear()
    known = KnownCatalog(store.notes, tasks)
    await known.load()
    # A session's folder is fixed at its start, so no spare could serve a worktree.
    spares = config.pool.spare_sessions if config.agent.isolation == "shared" else 0
    limits = Limits(config.pool.max_sessions, spares, config.pool.idle_minutes * 60)
    pool = Pool(
        Opener(launcher, agent.timeouts(config), known.learn, known.note_failure),
        limits,
        workspace.root,
    )
    chooser = Chooser(config, aliases, known, store.conversations, pool)
    budget, approvals = Budget(config.budget, store.ledger), Approvals(config.agent)
    sessions = Sessions(pool, workspace, chooser)
    runner = Runner(sessions, chooser, budget, approvals, secrets, meter)
    registry = Registry(store, chooser, sessions, runner)
    reports = Reports(registry, store, chooser, pool, workspace, budget)
    worktrees = " (a worktree for each conversation)" if workspace.branch("") else ""
    where = [printable(url) for url in config.agent.urls] or [f"{workspace.root}{worktrees}"]
    _log.info("The agent works in %s", ", ".join(where))
    pool.start()
    tasks.spawn(_follow_aliases(chooser))
    return Hub(registry, store.conversations, chooser, approvals, reports, meter)


async def _follow_aliases(chooser: Chooser) -> None:
    def log_meanings() -> None:
        if models := chooser.known.selection(Setting.MODEL):
            aliases = chooser.offer(Setting.MODEL, models).aliases
            meanings = (
                f"{name} = {each.id if each else 'nothing'}" for name, each in aliases.items()
            )
            _log.info("Aliases: %s", ", ".join(meanings) or "none")

    async def log_when_known() -> None:
        await chooser.known.wait()
        log_meanings()

    await asyncio.gather(log_when_known(), chooser.aliases.follow(log_meanings))
