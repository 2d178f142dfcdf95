"""Gathers what the reporting commands show. Nothing here changes anything."""

from dataclasses import dataclass

from kirocord.agents.launchers import RemoteLauncher
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.outcomes import Load
from kirocord.chat.policy.budget import Budget
from kirocord.chat.ports import Reply
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.wording import reports as words
from kirocord.entities import Place
from kirocord.store.ledger import today
from kirocord.store.store import Store
from kirocord_acp.catalog import Setting


@dataclass(frozen=True)
class Reports:
    """Reads the store and the conversations, once the steps in their line are done."""

    registry: Registry
    store: Store
    chooser: Chooser
    sessions: Sessions
    budget: Budget

    async def status(self, place: Place) -> Reply:
        """A conversation's settings and state."""
        await self.registry.settled(place)
        state, chooser = await self.store.conversations.state(place), self.chooser
        conversation = self.registry.awake(place)
        status = words.Status(
            settings={setting: chooser.current(place, setting) for setting in Setting},
            is_busy=bool(conversation and conversation.is_busy),
            queued=len(conversation.queue.waiting) if conversation else 0,
            is_muted=chooser.defaults.preferences(place).is_muted,
            state=state,
            folder=await self.sessions.describe(place, state),
            alias_problem=chooser.offers.aliases.problem,
        )
        return words.status(status)

    async def usage(self, place: Place) -> Reply:
        """What has been spent today and this month."""
        await self.registry.settled(place)
        month = await self.store.ledger.month_until(today())
        return words.usage(month, self.budget.limits, await self.sessions.allowance(place))

    def load(self) -> Load:
        """How busy the bot is."""
        pool = self.sessions.pool
        hosts = {
            agent.name: launcher.hosts.reachable
            for agent in self.chooser.offers.agents
            if isinstance(launcher := self.sessions.launchers[agent.key], RemoteLauncher)
        }
        return Load(self.registry.queued, pool.size, pool.leased, pool.limits.max_sessions, hosts)
