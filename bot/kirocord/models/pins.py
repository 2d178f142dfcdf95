"""What a conversation wants a setting to be, and what that comes to in a given catalog."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TypeAlias

from kirocord.models.offer import Offer
from kirocord_acp.catalog import Choice, Setting


class Source(StrEnum):
    """Where a choice comes from."""

    CONVERSATION = "conversation"
    # Chosen here, and an owner's mode, but by a member while nothing needed approval.
    MEMBER = "member"
    CHANNEL = "channel"
    CHANNEL_DEFAULTS = "channel_defaults"
    PROJECT = "project"
    DEFAULT = "default"
    AGENT = "agent"
    # `by_mode` brings it. It is shown, and never stored.
    MODE = "mode"


@dataclass(frozen=True)
class Pin:
    """An id. One from the configuration may be an alias, until its first turn resolves it."""

    value: str = ""
    source: Source = Source.AGENT

    def choice_in(self, offer: Offer) -> Choice | None:
        """The choice that it means in an offer, if any."""
        is_configured = self.source in (Source.CHANNEL_DEFAULTS, Source.PROJECT, Source.DEFAULT)
        if is_configured:
            return offer.resolve(self.value)
        return offer.choices.get(self.value)


Pins: TypeAlias = Mapping[Setting, Pin]


@dataclass(frozen=True)
class TemporarySwitch:
    """A switch that ends by itself: after some turns, or at a time. Its pins are an overlay."""

    made_at: float
    turns: int = 0
    until: float = 0
    pins: Pins = field(default_factory=dict)

    @property
    def is_over(self) -> bool:
        if self.until:
            return self.until <= time.time()
        return self.turns <= 0

    def is_same_as(self, other: "TemporarySwitch | None") -> bool:
        """Whether both come from one request, whatever has become of their pins."""
        return other is not None and other.made_at == self.made_at

    def after_a_turn(self) -> "TemporarySwitch":
        """What is left of it."""
        return replace(self, turns=max(self.turns - 1, 0))


def first_available(offer: Offer, pins: Iterable[Pin]) -> tuple[Pin, str]:
    """The first pin that is on offer, as an id, and a wanted one before it that isn't."""
    missing = ""
    for pin in pins:
        if choice := pin.choice_in(offer):
            return replace(pin, value=choice.id), missing
        if pin.source is not Source.AGENT:
            missing = missing or pin.value
    return Pin(), missing
