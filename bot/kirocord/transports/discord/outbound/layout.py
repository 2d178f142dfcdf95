"""Lays a reply out as Discord messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Final

import hikari
from hikari.impl import MessageActionRowBuilder

from kirocord.chat.ports import Button, File, Menu, Reply, Style
from kirocord.entities import Person, humans_in
from kirocord.markup import block, clip, code
from kirocord.transports import pages
from kirocord.transports.discord.outbound import markdown

MAX_MESSAGES = 10
MESSAGE_LIMIT = 2000

_PAGE_LIMIT = 1900
_INLINE_LIMIT = 1700
_PAGES_WITHOUT_A_FILE = 3
_OPENING_BYTES = 1000
_MAX_FILES = 10
_MAX_UPLOAD = 10 << 20
_MAX_REQUEST = 24 << 20
_MAX_BUTTON_LABEL = 80
_A_ROW = 5
_MAX_ROWS = 5
_STYLES: Final[dict[Style, hikari.components.InteractiveButtonTypesT]] = {
    Style.PLAIN: hikari.ButtonStyle.SECONDARY,
    Style.SUGGESTED: hikari.ButtonStyle.PRIMARY,
    Style.REFUSING: hikari.ButtonStyle.DANGER,
}


@dataclass(frozen=True)
class Post:
    """One message."""

    text: str
    buttons: tuple[Button, ...] = ()
    menu: Menu | None = None
    files: tuple[File, ...] = ()
    ping: tuple[Person, ...] = ()

    @property
    def actions(self) -> list[str]:
        """Those of its menu and its buttons, in order."""
        return [each.action for each in (self.menu, *self._fitting_buttons) if each]

    @property
    def size(self) -> int:
        """The bytes in its files."""
        return sum(len(each.data) for each in self.files)

    @property
    def _fitting_buttons(self) -> tuple[Button, ...]:
        free_rows = _MAX_ROWS - 1 if self.menu else _MAX_ROWS
        return self.buttons[: _A_ROW * free_rows]

    def rows(self) -> list[MessageActionRowBuilder]:
        """Its menu and buttons, as hikari takes them."""
        rows = [_menu_row(self.menu)] if self.menu else []
        for index, button in enumerate(self._fitting_buttons):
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


def lay_out(reply: Reply, *, is_growing: bool = False, no_uploads: str = "") -> list[Post]:
    """The messages for a reply. Past `MAX_MESSAGES`, an answer goes into a file.

    `no_uploads` is the reason for which Discord has refused its files.
    """
    pinged = humans_in(reply.ping)
    pings = (f"<@{each.id}>" for each in pinged)
    text, files = _with_short_files(" ".join([*pings, reply.text]).strip(), reply.files)
    small = list(reply.small_print)
    head = reply.answer
    if len(head) > (MAX_MESSAGES + 1) * _PAGE_LIMIT:
        # It goes into a file, so only its first pages are shown.
        head = head[: (_PAGES_WITHOUT_A_FILE + 1) * _PAGE_LIMIT]
    answer = list(islice(pages.split(markdown.readable(head), _PAGE_LIMIT), MAX_MESSAGES))
    # One message is kept free, for small print that doesn't fit on the last page.
    if len(answer) == MAX_MESSAGES or len(head) < len(reply.answer):
        if is_growing:
            answer = answer[:1]
            small.insert(0, "The whole answer follows in a file.")
        else:
            kept = _PAGES_WITHOUT_A_FILE if no_uploads else 1
            answer = [*answer[:kept], *_ending(reply.answer.rstrip(), kept)]
            files.insert(0, File("answer.md", reply.answer.encode(errors="replace")))
            small = small if no_uploads else ["The whole answer is in a file.", *small]
    if no_uploads:
        text = "\n".join(filter(None, [text, *map(_opening, files)]))
    refused = [each for each in files if no_uploads or len(each.data) > _MAX_UPLOAD]
    if refused:
        names = ", ".join(code(each.name, 40) for each in refused[:_MAX_FILES])
        small.insert(0, f"⚠️ {names} could not be posted: {no_uploads or 'too large'}.")
    texts = _followed_by(answer, text)
    if is_growing and not (texts or small) and reply.buttons:
        small.append("working…")
    texts = _followed_by(texts, "\n".join(f"-# {line}" for line in small))
    first, *more = _batches([each for each in files if each not in refused])
    if first and not texts:
        texts = [""]
    posts = [Post(each, ping=pinged) for each in texts]
    if posts:
        posts[-1:] = [replace(posts[-1], files=first), *(Post("", files=each) for each in more)]
        posts[-1] = replace(posts[-1], buttons=reply.buttons, menu=reply.menu)
    return posts


def text_and_files(posts: Sequence[Post]) -> tuple[list[Post], list[Post]]:
    """The same messages without their files, and further ones with nothing but those."""
    texts = [replace(each, files=(), buttons=(), menu=None) for each in posts if each.text]
    last = posts[-1]
    if last.actions:
        texts = texts or [Post("-# Files follow.")]
        texts[-1] = replace(texts[-1], buttons=last.buttons, menu=last.menu)
    return texts, [Post("", files=each.files) for each in posts if each.files]


def _ending(answer: str, count: int) -> list[str]:
    """About so many pages from an answer's end, which start at a line and say that they do."""
    start = max(len(answer) - count * _INLINE_LIMIT, len(answer) * 3 // 4)
    start = answer.find("\n", start, (start + len(answer)) // 2) + 1 or start
    ending = markdown.readable(pages.unclosed_opening(answer[:start]) + answer[start:])
    first, *rest = list(pages.split(ending, _PAGE_LIMIT))[-count - 1 :] or [""]
    return [f"-# … and the answer ends:\n{first}".rstrip(), *rest]


def _opening(file: File) -> str:
    """The start of a file of code, to stand in for the whole."""
    if file.language is None:
        return ""
    return block(file.data[:_OPENING_BYTES].decode(errors="ignore") + "\n…", file.language)


def _batches(files: Sequence[File]) -> list[tuple[File, ...]]:
    """The files, as many together as one message takes."""
    batches: list[tuple[File, ...]] = [()]
    for file in files:
        together = (*batches[-1], file)
        if len(together) > _MAX_FILES or sum(len(each.data) for each in together) > _MAX_REQUEST:
            batches.append((file,))
        else:
            batches[-1] = together
    return batches


def _followed_by(texts: list[str], more: str) -> list[str]:
    if texts and more and pages.length(joined := f"{texts[-1]}\n{more}") <= MESSAGE_LIMIT:
        return [*texts[:-1], joined]
    return [*texts, *pages.split(more, MESSAGE_LIMIT)]


def _with_short_files(text: str, files: Sequence[File]) -> tuple[str, list[File]]:
    attached = []
    for file in files:
        if file.language is not None and len(file.data) <= 4 * _INLINE_LIMIT:
            longer = f"{text}\n{block(file.data.decode(errors='replace'), file.language)}"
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
