"""The message command "Ask the agent": a form, and then `ask` with that message quoted."""

import logging
from dataclasses import replace
from functools import partial

import hikari
from hikari.impl import ModalActionRowBuilder

from kirocord.chat.ports import Reply
from kirocord.chat.router import Invocation, Router
from kirocord.concurrency import completed
from kirocord.entities import Message, Place, Relation
from kirocord.transports.discord.archive import Archive
from kirocord.transports.discord.directory import Directory, keep_latest
from kirocord.transports.discord.inbound.interactions import Interactions
from kirocord.transports.discord.pacer import with_known_errors

_log = logging.getLogger(__name__)

NAME = "Ask the agent"

_FORM = "ask:"
_MAX_PROMPT = 4000
_UNREADABLE = Reply("I can no longer read that message. Press it again.", is_private=True)


class LongPresses:
    """Takes the press and its form. Both pass the gate."""

    def __init__(
        self, interactions: Interactions, router: Router, directory: Directory, archive: Archive
    ) -> None:
        self._interactions = interactions
        self._router = router
        self._directory = directory
        self._archive = archive
        # The form has no trace of its message, and without Message Content a fetch is blank.
        self._pressed: dict[int, hikari.Message] = {}

    async def on_press(self, press: hikari.CommandInteraction) -> None:
        """Answer with the form. That must be the first answer, so nothing here waits."""
        channel = self._directory.channel(press.channel)
        is_admitted = self._directory.admit(channel, press.user, press.member)
        if not (is_admitted and press.resolved and press.target_id) or channel.is_locked:
            # The usual path refuses it, and says why.
            self._interactions.take(press, lambda _place, _message: completed(_UNREADABLE))
            return
        keep_latest(self._pressed, press.target_id, press.resolved.messages[press.target_id])
        row = ModalActionRowBuilder().add_text_input(
            "prompt",
            "What should it do with this message?",
            style=hikari.TextInputStyle.PARAGRAPH,
            max_length=_MAX_PROMPT,
        )
        try:
            show = partial(press.create_modal_response, NAME, f"{_FORM}{press.target_id}", row)
            await with_known_errors(show)
        except hikari.HTTPError as error:
            _log.error("A long press in %s got no form: %s", channel.place.key, error)

    async def on_form(self, event: hikari.ModalInteractionCreateEvent) -> None:
        """Take a form that has been filled in."""
        form = event.interaction
        if form.custom_id.removeprefix(_FORM).isdecimal():
            self._interactions.take(form, partial(self._ask, form))

    async def _ask(
        self, form: hikari.ModalInteraction, place: Place, message: Message
    ) -> Reply | None:
        target_id = int(form.custom_id.removeprefix(_FORM))
        target = self._pressed.get(target_id) or await self._archive.look_up(
            form.channel_id, target_id
        )
        if not target:
            return _UNREADABLE
        if target.thread and (obstacle := await self._directory.obstacle_in(target_id)):
            return Reply(f"Nothing was done, as {obstacle}.", is_private=True)
        channel = self._directory.channel(form.channel)
        if quote := await self._archive.quote_of(channel, target, Relation.REPLY):
            message = replace(message, quotes=(quote,))
        prompt = "".join(field.value for row in form.components for field in row.components)
        asking = Invocation(self._router.commands["ask"], {"prompt": prompt.strip()})
        pointed_at = replace(message, id=str(target_id), origin=str(form.channel_id))
        return await self._router.call(place, message, asking, pointed_at)
