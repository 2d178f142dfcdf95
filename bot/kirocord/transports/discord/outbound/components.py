"""Buttons and menus. Their ids say all that a click needs, so they outlive a restart."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Final, TypeAlias

import hikari
from hikari.impl import MessageActionRowBuilder

from kirocord.chat.outcomes import Listing
from kirocord.chat.outlet import Approval
from kirocord.chat.wording.choices import label
from kirocord.markup import clip
from kirocord.models.offer import handle_of

MAX_OPTIONS = 25
MAX_LABEL = 100

_MAX_BUTTON_LABEL = 80
_BUTTONS_A_ROW = 5

Rows: TypeAlias = Sequence[MessageActionRowBuilder]


class Action(StrEnum):
    """The first part of a custom id."""

    STOP = "stop"
    APPROVE = "approve"
    PICK = "pick"
    PAGE = "page"

    def id_for(self, *arguments: object) -> str:
        return ":".join(map(str, (self, *arguments)))


def stop_button(turn_id: str) -> Rows:
    row = MessageActionRowBuilder()
    style: Final = hikari.ButtonStyle.SECONDARY
    return [row.add_interactive_button(style, Action.STOP.id_for(turn_id), label="Stop")]


def approval_buttons(approval: Approval) -> Rows:
    rows: list[MessageActionRowBuilder] = []
    for index, option in enumerate(approval.request.options[: _BUTTONS_A_ROW**2]):
        if index % _BUTTONS_A_ROW == 0:
            rows.append(MessageActionRowBuilder())
        rows[-1].add_interactive_button(
            hikari.ButtonStyle.PRIMARY
            if option.kind == "allow_once"
            else hikari.ButtonStyle.DANGER
            if option.kind.startswith("reject")
            else hikari.ButtonStyle.SECONDARY,
            Action.APPROVE.id_for(approval.id, index),
            label=clip(option.label, _MAX_BUTTON_LABEL) or f"Option {index + 1}",
        )
    return rows


def menu(listing: Listing | None, page: int = 0) -> Rows:
    if not (listing and (choices := listing.offer.visible)):
        return []
    last = (len(choices) - 1) // MAX_OPTIONS
    page = min(max(page, 0), last)
    where = f" (page {page + 1} of {last + 1})" if last else ""
    row = MessageActionRowBuilder()
    select = row.add_text_menu(
        Action.PICK.id_for(listing.setting), placeholder=f"Switch the {listing.setting}{where}"
    )
    for choice in choices[page * MAX_OPTIONS : (page + 1) * MAX_OPTIONS]:
        select.add_option(
            label(choice, listing.offer, MAX_LABEL),
            handle_of(choice.id),
            description=clip(choice.description, MAX_LABEL) or hikari.UNDEFINED,
        )
    if not last:
        return [row]
    arrows = MessageActionRowBuilder()
    for text, target in (("‹ Previous", page - 1), ("Next ›", page + 1)):
        arrows.add_interactive_button(
            hikari.ButtonStyle.SECONDARY,
            Action.PAGE.id_for(listing.setting, target),
            label=text,
            is_disabled=not 0 <= target <= last,
        )
    return [row, arrows]
