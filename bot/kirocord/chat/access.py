"""The one gate that every message, command and click passes."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from kirocord.agents.profiles import Agent
from kirocord.config.schema import ModelsConfig
from kirocord.entities import Person
from kirocord.models.offer import Offer
from kirocord.models.pins import Pin, Source
from kirocord_acp.catalog import Choice, Choices


@dataclass(frozen=True)
class Gate:
    """Decides who may use the bot, and where. With no channels listed, it serves them all."""

    owners: Collection[str]
    users: Collection[str] = ()
    roles: Collection[str] = ()
    channels: Collection[str] = ()
    allow_everyone: bool = False
    allow_dm: bool = False
    owner_only_controls: bool = False
    bots: Collection[str] = ()

    def __str__(self) -> str:
        groups = {
            "owners": self.owners,
            "users": self.users,
            "roles": self.roles,
            "bots": self.bots,
        }
        who = [f"{name} {', '.join(ids)}" for name, ids in groups.items() if ids]
        if self.allow_everyone:
            who.append("everyone else")
        where = f"channels {', '.join(self.channels)}" if self.channels else "every channel"
        if self.allow_dm:
            where += " and in DMs"
        return f"open to {'; '.join(who)}, in {where}"

    def serves(self, channel: str) -> bool:
        """Whether the bot works in a channel."""
        return not self.channels or channel in self.channels

    def admit(
        self, person_id: str, name: str, channel: str | None, roles: Iterable[str] = ()
    ) -> Person | None:
        """Let a person in, or not. A direct message has no channel."""
        is_owner = person_id in self.owners
        held = frozenset(roles)
        is_listed = is_owner or person_id in self.users
        if channel is None:
            is_admitted = self.allow_dm and is_listed
        else:
            is_allowed = is_listed or self.allow_everyone or not held.isdisjoint(self.roles)
            is_admitted = is_allowed and self.serves(channel)
        if not is_admitted:
            return None
        return Person(person_id, name, held, is_owner, is_owner or not self.owner_only_controls)

    def key_that_would_admit(self, channel: str | None, *, is_bot: bool) -> str:
        """The configuration key that keeps somebody out who is not admitted here."""
        if channel is None and not self.allow_dm:
            return "allow_dm"
        if channel is not None and not self.serves(channel):
            return "allowed_channels"
        return "allowed_bots" if is_bot else "allowed_users"

    def admit_bot(self, bot_id: str, name: str, channel: str | None) -> Person | None:
        """Let a bot or a webhook in, if it is listed by its own id. It controls nothing."""
        is_admitted = bot_id in self.bots and channel is not None and self.serves(channel)
        if is_admitted:
            return Person(bot_id, name, may_control=False, is_bot=True)
        return None


def may_use_model(person: Person, models: ModelsConfig, offer: Offer, model: Choice) -> bool:
    """Whether `restrict` lets someone pick a model."""
    if person.is_owner:
        return True
    return all(
        person.id in allowed or not person.roles.isdisjoint(allowed)
        for key, allowed in models.restrict.items()
        if offer.is_covered(model, key)
    )


def permitted_modes(agent: Agent, wanted: Pin, own: str, offered: Choices) -> list[Pin]:
    """The modes to try, in order. One that skips approval needs an owner or `mode` behind it."""
    is_vouched = wanted.source is Source.CONVERSATION or not agent.is_for_owners(wanted.value)
    safe = (each for each in (own, *(mode.id for mode in offered)) if not agent.is_for_owners(each))
    pins = [Pin(agent.config.mode, Source.DEFAULT), *map(Pin, (*agent.preset.modes, *safe))]
    if is_vouched:
        pins.insert(0, wanted)
    return [each for each in pins if each.value]


def idle_globs(models: ModelsConfig, offers: Collection[Offer]) -> Iterator[str]:
    """A warning for each `restrict` or `hide` glob that matches no model, and so does nothing."""
    for glob in models.restrict:
        if not any(offer.is_covered(each, glob) for offer in offers for each in offer.choices):
            yield f"{glob} in [models] restrict matches no model."
    for glob in models.hide:
        if not any(offer.would_hide(glob) for offer in offers):
            yield f"{glob} in [models] hide matches no model."
