"""What is stored of a conversation. These are stored as JSON: add fields, with defaults, only."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from kirocord.models.pins import Pin
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Cost
from kirocord_acp.session import SessionRef

Pins: TypeAlias = Mapping[Setting, Pin]


@dataclass(frozen=True, slots=True)
class Preferences:
    """What people have asked for. It is small, and always in memory."""

    pins: Pins = field(default_factory=dict)
    is_joined: bool = False
    is_muted: bool = False


@dataclass(frozen=True, slots=True)
class Record:
    """What has happened so far."""

    session: SessionRef | None = None
    # The pins that the agent last agreed to, to go back to when it refuses a new one.
    accepted: Pins = field(default_factory=dict)
    # Wanted ids that the catalog lacked at the last turn, so that this is said only once.
    missing: tuple[str, ...] = ()
    has_prompted: bool = False
    # What the next prompt must tell the agent about the one before.
    interruption: str = ""
    credits: float | None = None
    total_cost: Cost | None = None
    context_percent: float | None = None
