"""What a conversation wants a setting to be, and what that comes to in a given catalog."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from kirocord.models.offer import Offer
from kirocord_acp.catalog import Choice, Setting


class Source(StrEnum):
    """Where a choice comes from."""

    CONVERSATION = "conversation"
    CHANNEL = "channel"
    CHANNEL_DEFAULTS = "channel_defaults"
    DEFAULT = "default"
    AGENT = "agent"


@dataclass(frozen=True, slots=True)
class Pin:
    """An id. One from the configuration may be an alias, until its first turn resolves it."""

    value: str = ""
    source: Source = Source.AGENT

    def choice_in(self, offer: Offer) -> Choice | None:
        is_configured = self.source in (Source.CHANNEL_DEFAULTS, Source.DEFAULT)
        return offer.resolve(self.value) if is_configured else offer.choices.get(self.value)


@dataclass(frozen=True, slots=True)
class Plan:
    """The choice to use, if any can be named, and a wanted one that the catalog lacks."""

    choice: Choice | None
    source: Source = Source.AGENT
    missing: str = ""

    @property
    def id(self) -> str:
        return self.choice.id if self.choice else ""

    @property
    def pin(self) -> Pin:
        return Pin(self.id, self.source)


def first_available(offer: Offer, pins: Iterable[Pin]) -> Plan:
    missing = ""
    for pin in pins:
        if choice := pin.choice_in(offer):
            return Plan(choice, pin.source, missing)
        if pin.source is not Source.AGENT:
            missing = missing or pin.value
    return Plan(None, missing=missing)


Pins: TypeAlias = Mapping[Setting, Pin]
