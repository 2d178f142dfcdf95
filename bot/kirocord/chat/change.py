"""A change of model, effort or mode, on its way through a conversation."""

import asyncio
from dataclasses import dataclass, field

from kirocord.chat.choices.chooser import Pick
from kirocord.chat.outcomes import Effect, NotSaved, NotSwitched, Switched
from kirocord.chat.stored import Stored
from kirocord.store.database import StoreError
from kirocord_acp.errors import AgentError
from kirocord_acp.pool import Pool
from kirocord_acp.session import Session


@dataclass(eq=False)
class Change:
    """`before` is filled in when its turn comes, as another change may be ahead of it."""

    pick: Pick
    before: str = ""
    restarts: bool = False
    error: AgentError | None = None
    is_accepted: bool = False
    outcome: asyncio.Future[Switched | NotSwitched | NotSaved] = field(
        default_factory=asyncio.Future
    )

    async def send(self, session: Session, pool: Pool, key: str) -> None:
        """Ask the agent, and give back its session."""
        try:
            await session.choose(self.pick.setting, self.pick.id)
            self.is_accepted = True
        except AgentError as error:
            self.error = error
        finally:
            pool.release(key)

    async def conclude(self, stored: Stored, effect: Effect = Effect.NOW) -> None:
        pick = self.pick
        if self.error:
            refusal = NotSwitched(pick.setting, pick.id, self.error, self.before, self.restarts)
            self.outcome.set_result(refusal)
            return
        try:
            await stored.pin(pick.setting, pick.pin, is_accepted=self.is_accepted)
        except StoreError as error:
            self.outcome.set_result(NotSaved(str(error)))
            return
        effect = Effect.RESTARTS if self.restarts else effect
        self.outcome.set_result(
            Switched(pick.setting, pick.id, self.before, effect, pick.is_hidden)
        )
