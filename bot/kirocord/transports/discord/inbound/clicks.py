"""Buttons and menus, through the same gate and the same paths as commands."""

from dataclasses import dataclass
from functools import partial
from typing import Final

import hikari

from kirocord.chat.commands import Call
from kirocord.chat.hub import Hub
from kirocord.chat.outcomes import Listing, NotAllowed
from kirocord.chat.outlet import Reply, Verdict
from kirocord.chat.wording.commands import APPROVAL_EXPIRED
from kirocord.entities import Person
from kirocord.transports.discord.directory import Room
from kirocord.transports.discord.inbound.responder import Responder, twice_if_need_be
from kirocord.transports.discord.outbound.components import Action, menu
from kirocord_acp.catalog import Setting


@dataclass(frozen=True)
class Clicks:
    """A click acts on the place that it is made in, as that is now."""

    hub: Hub
    responder: Responder

    async def on_click(self, event: hikari.ComponentInteractionCreateEvent) -> None:
        self.responder.handle(event.interaction, partial(self._act, event.interaction))

    async def _act(
        self, click: hikari.ComponentInteraction, room: Room, person: Person
    ) -> Reply | None:
        hub, place = self.hub, room.place
        call = Call(hub, place, person, self.responder.outlet.prefix)
        match click.custom_id.split(":"):
            case [Action.STOP, turn_id]:
                return call.reply(await hub.cancel(place, person, turn_id=turn_id))
            case [Action.PICK, setting]:
                picked = click.values[0]
                outcome = await hub.switch(place, person, Setting(setting), picked, is_exact=True)
                return call.reply(outcome)
            case [Action.PAGE, setting, page]:
                return self._turn_page(click, call, Setting(setting), int(page))
            case [Action.APPROVE, approval_id, index]:
                return self._approve(click, call, approval_id, int(index))
        return APPROVAL_EXPIRED

    def _turn_page(
        self, click: hikari.ComponentInteraction, call: Call, setting: Setting, page: int
    ) -> Reply | None:
        listing = self.hub.services.chooser.listing(call.place, setting)
        if not isinstance(listing, Listing):
            return call.reply(listing)
        kind: Final = hikari.ResponseType.MESSAGE_UPDATE
        rows = menu(listing, page)
        update = twice_if_need_be(lambda: click.create_initial_response(kind, components=rows))
        self.responder.tasks.spawn(update)
        return None

    def _approve(
        self, click: hikari.ComponentInteraction, call: Call, approval_id: str, index: int
    ) -> Reply | None:
        outcome = self.hub.services.approvals.choose(approval_id, call.person, index)
        if not isinstance(outcome, Verdict):
            return call.reply(outcome) if isinstance(outcome, NotAllowed) else APPROVAL_EXPIRED
        # The outlet edits the question, as it does when one expires.
        kind: Final = hikari.ResponseType.DEFERRED_MESSAGE_UPDATE
        self.responder.tasks.spawn(twice_if_need_be(lambda: click.create_initial_response(kind)))
        return None
