"""Lays a reply out as Discord messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Final

import hikari
from hikari.impl import MessageActionRowBuilder

from kirocord.chat.ports import Button, File, Menu, Reply, Style
from kirocord.entities import Person
from kirocord.markup import block, clip
from kirocord.transports import pages
from kirocord.transports.discord.outbound import markdown

MAX_MESSAGES = 10
MESSAGE_LIMIT = 2000

_PAGE_LIMIT = 1900
_INLINE_LIMIT = 1700
_MAX_BUTTON_LABEL = 80
_A_ROW = 5
_STYLES: Final[dict[Style, hikari.components.InteractiveButtonTypesT]] = {
    Style.PLAIN: hikari.ButtonStyle.SECONDARY,
    Style.SUGGESTED: hikari.ButtonStyle.PRIMARY,
    Style.REFUSING: hikari.ButtonStyle.DANGER,
}


@dataclass(frozen=True, slots=True)
class Post:
    """One message."""

    text: str
    buttons: tuple[Button, ...] = ()
    menu: Menu | None = None
    files: tuple[File, ...] = ()
    ping: Sequence[Person] = ()

    def rows(self) -> list[MessageActionRowBuilder]:
        """Its menu and buttons, as hikari takes them."""
        rows = [_menu_row(self.menu)] if self.menu else []
        for index, button in enumerate(self.buttons[: _A_ROW * (_A_ROW - len(rows))]):
            if index % _A_ROW == 0:
                rows.append(MessageActionRowBuilder())
            rows[-1].add_interactive_button(
                _STYLES[button.style],
                button.action,
                label=clip(button.label, _MAX_BUTTON_LABEL) or f"Option {index + 1}",
                is_disabled=not button.is_enabled,
            )
        return rows

    def uploads(self) -> hikari.UndefinedOr[list[hikari.Bytes]]:
        """Its files, always as bytes: hikari would open a string as a path or a URL."""
        return [hikari.Bytes(each.data, each.name) for each in self.files] or hikari.UNDEFINED


def lay_out(reply: Reply, *, is_growing: bool = False) -> list[Post]:
    """The messages for a reply. Past `MAX_MESSAGES`, an answer goes into a file."""
    pings = (f"<@{each.id}>" for each in reply.ping)
    text, files = _with_short_files(" ".join([*pings, reply.text]).strip(), reply.files)
    small = list(reply.small_print)
    head = reply.answer[: (MAX_MESSAGES + 1) * _PAGE_LIMIT]
    answer = list(islice(pages.split(markdown.readable(head), _PAGE_LIMIT), MAX_MESSAGES))
    # One message is kept free, for small print that doesn't fit on the last page.
    if len(answer) == MAX_MESSAGES or len(head) < len(reply.answer):
        answer = answer[:1]
        small.insert(0, f"The whole answer {'follows' if is_growing else 'is'} in a file.")
        files = files if is_growing else [File("answer.md", reply.answer.encode()), *files]
    texts = _followed_by(answer, text)
    if is_growing and not (texts or small) and reply.buttons:
        small.append("working…")
    texts = _followed_by(texts, "\n".join(f"-# {line}" for line in small))
    posts = [Post(each, ping=reply.ping) for each in texts or [""] * bool(files)]
    if posts:
        posts[-1] = replace(posts[-1], buttons=reply.buttons, menu=reply.menu, files=tuple(files))
    return posts


def _followed_by(texts: list[str], more: str) -> list[str]:
    if texts and more and pages.length(joined := f"{texts[-1]}\n{more}") <= MESSAGE_LIMIT:
        return [*texts[:-1], joined]
    return [*texts, *pages.split(more, MESSAGE_LIMIT)]


def _with_short_files(text: str, files: Sequence[File]) -> tuple[str, list[File]]:
    attached = []
    for file in files:
        if file.language is not None and len(file.data) <= 4 * _INLINE_LIMIT:
            longer = f"{text}\n{block(file.data.decode(), file.language)}"
            if pages.length(longer) <= _INLINE_LIMIT:
                text = longer
                continue
        attached.append(file)
    return text, attached


def _menu_row(menu: Menu) -> MessageActionRowBuilder:
    row = MessageActionRowBuilder()
    select = row.add_text_menu(
        menu.action,
        placeholder=menu.placeholder,
        max_values=len(menu.entries) if menu.is_multiple else 1,
    )
    for each in menu.entries:
        select.add_option(each.label, each.value, description=each.description or hikari.UNDEFINED)
    return row
