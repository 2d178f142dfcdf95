"""What each agent offers under the operator's naming, and which agent a model's name means."""

from collections.abc import Mapping
from dataclasses import dataclass

from kirocord.agents.catalog import KnownCatalog
from kirocord.agents.profiles import Agent, Agents
from kirocord.config.aliases import AliasFile
from kirocord.models.offer import Naming, Offer, bare
from kirocord_acp.catalog import Choices, Setting

NO_NAMING = Naming()


@dataclass(frozen=True)
class Offers:
    """The agents' known catalogs, and the aliases as they are now."""

    agents: Agents
    aliases: AliasFile
    catalogs: Mapping[str, KnownCatalog]

    async def wait(self, typed: str = "", own: Agent | None = None) -> None:
        """Wait until the agent that a model's name means has given its catalog, or failed to."""
        own = own or self.agents.default
        await self.catalogs[(self.locate(typed, own)[0] or own).key].wait()

    def of(self, agent: Agent, setting: Setting, choices: Choices) -> Offer:
        """An agent's choices as people see them."""
        naming = self.aliases.naming if setting is Setting.MODEL else NO_NAMING
        return Offer.of(choices, naming, agent.name)

    def models(self, agent: Agent) -> Offer | None:
        """An agent's models, if it has ever listed them."""
        choices = self.catalogs[agent.key].choices(Setting.MODEL)
        return None if choices is None else self.of(agent, Setting.MODEL, choices)

    def locate(self, typed: str, own: Agent | None) -> tuple[Agent | None, str]:
        """The agent that a model's name or its alias names, if any, and the name without it."""
        text = bare(typed)
        offer = own and self.models(own)
        if offer and offer.by_id(text):
            return None, text
        name, _, suffix = text.rpartition("@")
        if name and (named := self.agents.named(suffix)):
            return named, name
        for entry in self.aliases.naming.aliases.get(text.casefold(), ()):
            named = self.agents.named(entry.rpartition("@")[2]) if "@" in entry else None
            there = self.models(named) if named else offer
            if there.meaning([entry]) if there else named:
                return named, text
        return None, text

    def meanings(self, own: Agent) -> dict[str, str]:
        """What each alias comes to in a conversation on this agent."""
        found = {}
        for alias in self.aliases.naming.aliases:
            agent = self.locate(alias, own)[0] or own
            choice = (offer := self.models(agent)) and offer.aliases[alias]
            found[alias] = agent.label(choice.id) if choice else ""
        return found
