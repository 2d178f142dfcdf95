"""What each agent offers under the operator's naming, and which agent a model's name means."""

from collections.abc import Mapping
from dataclasses import dataclass

from kirocord.agents.catalog import KnownCatalog
from kirocord.agents.profiles import Agent, Agents
from kirocord.config.aliases import AliasFile
from kirocord.models.names import bare
from kirocord.models.offer import Naming, Offer
from kirocord.models.versions import provider_of
from kirocord_acp.catalog import Choices, Setting

NO_NAMING = Naming()


@dataclass(frozen=True)
class Offers:
    """The agents' known catalogs, and the aliases as they are now."""

    _agents: Agents
    _aliases: AliasFile
    _catalogs: Mapping[str, KnownCatalog]

    async def wait(self, typed: str = "", own: Agent | None = None) -> None:
        """Wait until the agent that a model's name means has given its catalog, or failed to."""
        own = own or self._agents.default
        named, _name = self.locate(typed, own)
        await self.known_catalog(named or own).wait()

    def known_catalog(self, agent: Agent) -> KnownCatalog:
        """The catalog that an agent last gave."""
        return self._catalogs[agent.key]

    def of(self, agent: Agent, setting: Setting, choices: Choices, current: str = "") -> Offer:
        """An agent's choices as people see them. Names stay with the current model's provider."""
        if setting is not Setting.MODEL:
            return Offer.of(choices, NO_NAMING, agent.name)
        current = current or self._catalogs[agent.key].default(setting)
        return Offer.of(choices, self._aliases.naming, agent.name, provider_of(current))

    def models(self, agent: Agent) -> Offer | None:
        """An agent's models, if it has ever listed them."""
        choices = self._catalogs[agent.key].choices(Setting.MODEL)
        if choices is None:
            return None
        return self.of(agent, Setting.MODEL, choices)

    def locate(self, typed: str, own: Agent | None) -> tuple[Agent | None, str]:
        """The agent that a model's name or its alias names, if any, and the name without it."""
        text = bare(typed)
        offer = own and self.models(own)
        if offer and offer.by_id(text):
            return None, text
        name, _, suffix = text.rpartition("@")
        if name and (named := self._agents.named(suffix)):
            return named, name
        for entry in self._aliases.naming.aliases.get(text.casefold(), ()):
            _, at_sign, suffix = entry.rpartition("@")
            named = self._agents.named(suffix) if at_sign else None
            entrys_offer = self.models(named) if named else offer
            # An agent that has listed nothing yet is taken at the entry's word.
            if (entrys_offer and entrys_offer.meaning([entry])) or (named and not entrys_offer):
                return named, text
        return None, text

    def meanings(self, own: Agent) -> dict[str, str]:
        """What each alias comes to in a conversation on this agent."""
        found = {}
        for alias in self._aliases.naming.aliases:
            agent = self.locate(alias, own)[0] or own
            choice = (offer := self.models(agent)) and offer.aliases[alias]
            found[alias] = agent.label(choice.id) if choice else ""
        return found
