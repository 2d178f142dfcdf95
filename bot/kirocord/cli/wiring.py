"""Puts the store, the pool and `chat` together, and takes them apart in the right order."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.known import KnownCatalog
from kirocord.chat.hub import Hub
from kirocord.chat.meter import Meter
from kirocord.chat.policy.approvals import Approvals
from kirocord.chat.policy.budget import Budget
from kirocord.chat.services import Services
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

_log = logging.getLogger(__name__)


@asynccontextmanager
async def open_hub(
    config: Config, state: Path | None, secrets: Secrets, meter: Meter
) -> AsyncIterator[Hub]:
    """With no state folder, the state is in memory."""
    background = Tasks()
    try:
        async with open_store(state) as store:
            services = await _services(config, state, store, secrets, meter)
            hub = Hub(services)
            services.pool.start()
            background.spawn(_follow_aliases(services.chooser))
            try:
                yield hub
            finally:
                await background.close()
                await hub.close()
    except StoreError as error:
        raise SetupError(f"In {state}, {error}. Check the disk, or set [state] dir.") from error


async def _services(
    config: Config, state: Path | None, store: Store, secrets: Secrets, meter: Meter
) -> Services:
    tasks = Tasks(StoreError)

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
    pool = Pool(Opener(launcher, agent.timeouts(config), known.learn), limits, workspace.root)
    pool.on_failed_start = known.note_failure
    chooser = Chooser(config, aliases, known, store.conversations, pool)
    budget, approvals = Budget(config.budget, store.ledger), Approvals(config.agent)
    return Services(
        config, store, pool, workspace, chooser, budget, approvals, secrets, meter, tasks
    )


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
