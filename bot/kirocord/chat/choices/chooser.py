"""Answers every question about choices from memory, so that none waits for an agent."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from kirocord.chat import outcomes
from kirocord.chat.choices.known import KnownCatalog
from kirocord.chat.outcomes import Listing
from kirocord.config.aliases import RESET, AliasFile
from kirocord.config.schema import Config
from kirocord.entities import Person, Place
from kirocord.models.globs import matches
from kirocord.models.offer import Naming, Offer, bare
from kirocord.models.pins import Pin, Plan, Source, first_available
from kirocord.store.conversations import Conversations, Preferences
from kirocord_acp.catalog import Choice, Selection, Setting
from kirocord_acp.pool import Pool

_NO_NAMING = Naming()


@dataclass(frozen=True, slots=True)
class Pick:
    """A valid request: the pin to store, and the id that it comes to."""

    setting: Setting
    pin: Pin
    id: str
    is_hidden: bool = False
    is_reset: bool = False


@dataclass(frozen=True)
class Chooser:
    """A place's catalog is its live session's, or else the one last seen."""

    config: Config
    aliases: AliasFile
    known: KnownCatalog
    conversations: Conversations
    pool: Pool

    def preferences(self, place: Place) -> Preferences:
        """A conversation that isn't stored yet would start with its channel's default."""
        stored = self.conversations.preferences(place)
        return stored or Preferences({Setting.MODEL: next(self._defaults(place), Pin())})

    def plan(self, place: Place, setting: Setting, pin: Pin, selection: Selection) -> Plan:
        pins = [pin] if pin.value else []
        if setting is Setting.MODEL:
            known = self.known.selection(setting) or Selection()
            pins += self._defaults(place) if pin.source is not Source.AGENT else ()
            agents_own = selection.default or known.default or selection.current
        else:
            agents_own = selection.current or selection.default
        return first_available(self.offer(setting, selection), [*pins, Pin(agents_own)])

    def offer(self, setting: Setting, selection: Selection) -> Offer:
        naming = self.aliases.naming if setting is Setting.MODEL else _NO_NAMING
        return Offer.of(selection.choices, naming)

    def listing(self, place: Place, setting: Setting) -> Listing | outcomes.Refusal:
        if setting is not Setting.MODEL and not place.conversation:
            return outcomes.NeedsConversation()
        pin = self.preferences(place).pins.get(setting, Pin())
        if (selection := self._selection(place, setting)) is None:
            if self.known.selection(Setting.MODEL):
                return outcomes.NotLoaded("the agent has not run on this model yet")
            return outcomes.NotLoaded(self.known.why_unknown, pin.value)
        if not selection.choices:
            return outcomes.NothingOffered(setting)
        plan = self.plan(place, setting, pin, selection)
        return Listing(setting, self.offer(setting, selection), plan, not place.conversation)

    def current(self, place: Place, setting: Setting) -> str:
        listing = self.listing(place, setting)
        return listing.plan.id if isinstance(listing, Listing) else ""

    def suggestions(self, listing: Listing, person: Person, typed: str) -> Iterator[Choice]:
        offer, current = listing.offer, listing.plan.choice
        if bare(typed):
            found = offer.search(typed)
        else:
            first = [current] if current and not offer.is_hidden(current) else []
            found = chain(first, (each for each in offer.visible if each is not current))
        return (each for each in found if self.may_choose(person, listing.setting, each.id))

    def pick(
        self, place: Place, person: Person, setting: Setting, typed: str, *, is_exact: bool = False
    ) -> Pick | outcomes.Refusal:
        """An exact name comes from a menu, where an alias of the same spelling must not match."""
        if not person.may_control:
            return outcomes.NotAllowed()
        listing = self.listing(place, setting)
        if not isinstance(listing, Listing):
            return listing
        if choice := listing.offer.exactly(typed) if is_exact else listing.offer.resolve(typed):
            pin = Pin(choice.id, Source.CONVERSATION)
            pick = Pick(setting, pin, choice.id, listing.offer.is_hidden(choice))
        elif bare(typed).casefold() == RESET and not is_exact:
            pick = self._reset(place, setting)
        else:
            return outcomes.Unknown(bare(typed), listing)
        is_exempt = pick.is_reset and setting is Setting.MODEL
        if is_exempt or self.may_choose(person, setting, pick.id):
            return pick
        return outcomes.NotAllowed(pick.id)

    def may_choose(self, person: Person, setting: Setting, choice_id: str) -> bool:
        if person.is_owner or setting is Setting.EFFORT:
            return True
        if setting is Setting.MODE:
            agent = self.config.agent
            return agent.permissions == "allow" or not matches(choice_id, agent.owner_modes)
        return all(
            person.id in allowed or not person.roles.isdisjoint(allowed)
            for glob, allowed in self.config.models.restrict.items()
            if matches(choice_id, [glob])
        )

    async def set_channel_default(self, place: Place, pick: Pick) -> outcomes.Switched:
        before = self.current(place, Setting.MODEL)
        await self.conversations.set_channel_model(place, "" if pick.is_reset else pick.id)
        effect = outcomes.Effect.NEW_THREADS
        return outcomes.Switched(pick.setting, pick.id, before, effect, pick.is_hidden)

    def _reset(self, place: Place, setting: Setting) -> Pick:
        selection = self._selection(place, setting) or Selection()
        known = self.known.selection(setting, self.current(place, Setting.MODEL)) or Selection()
        defaults = list(self._defaults(place)) if setting is Setting.MODEL else []
        if not place.conversation:
            defaults = [pin for pin in defaults if pin.source is not Source.CHANNEL]
        agents_own = Pin(selection.default or known.default)
        plan = first_available(self.offer(setting, selection), [*defaults, agents_own])
        return Pick(setting, plan.pin, plan.id, is_reset=True)

    def _selection(self, place: Place, setting: Setting) -> Selection | None:
        session = self.pool.live(place.key)
        model = self.current(place, Setting.MODEL) if setting is Setting.EFFORT else ""
        if session and model in ("", session.catalog[Setting.MODEL].current):
            return session.catalog[setting]
        return self.known.selection(setting, model)

    def _defaults(self, place: Place) -> Iterator[Pin]:
        models = self.config.models
        pins = (
            Pin(self.conversations.channel_model(place), Source.CHANNEL),
            Pin(models.channel_defaults.get(place.channel, ""), Source.CHANNEL_DEFAULTS),
            Pin(models.default, Source.DEFAULT),
        )
        return (pin for pin in pins if pin.value)
