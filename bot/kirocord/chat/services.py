"""The parts that all conversations share."""

from dataclasses import dataclass

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.meter import Meter
from kirocord.chat.outlet import Archive, Outlet
from kirocord.chat.policy.approvals import Approvals
from kirocord.chat.policy.budget import Budget
from kirocord.concurrency import Tasks
from kirocord.config.schema import Config
from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.store.store import Store
from kirocord.workspace.base import Workspace
from kirocord_acp.pool import Pool


@dataclass(frozen=True)
class Services:
    """Made once, by the wiring."""

    config: Config
    store: Store
    pool: Pool
    workspace: Workspace
    chooser: Chooser
    budget: Budget
    approvals: Approvals
    secrets: Secrets
    meter: Meter
    tasks: Tasks


@dataclass(frozen=True)
class Venue:
    """A conversation's place, and the ways to reach the people there."""

    place: Place
    outlet: Outlet
    archive: Archive | None = None
