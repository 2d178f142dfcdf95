"""Reads a Discord message: who wrote it, whom it addresses and what it says."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import hikari
from hikari.messages import MessageSnapshot

from kirocord.chat.router import Line
from kirocord.entities import Attachment
from kirocord.transports.discord.directory import Channel, Directory, name_of

# A forward holds a snapshot, which has no id and no author.
Written: TypeAlias = hikari.PartialMessage | MessageSnapshot

_MENTION = re.compile(r"<(?P<sign>@[!&]?|#)(?P<id>\d{1,20})>|<a?(?P<emoji>:\w+:)\d+>")
_UNKNOWN = {"#": "unknown-channel", "@&": "unknown-role"}
_STARTS_WITH_MENTION = re.compile(r"\s*(<@[!&]?\d+>|@everyone\b|@here\b)")
_WRITTEN = (hikari.MessageType.DEFAULT, hikari.MessageType.REPLY)


def author_of(message: hikari.PartialMessage, directory: Directory) -> hikari.User | None:
    """The person or the listed bot who wrote a message. No other message concerns the bot."""
    if message.type not in _WRITTEN or not (author := message.author) or author.is_system:
        return None
    is_listed = str(author.id) in directory.gate.bots and author.id != directory.own_id
    if is_listed or not (author.is_bot or message.webhook_id):
        return author
    return None


def mentions_bot(message: hikari.PartialMessage, directory: Directory) -> bool:
    """Whether a message calls the bot, by its user or by its role."""
    mentioned = (*(message.user_mentions_ids or ()), *(message.role_mention_ids or ()))
    return any(map(directory.is_me, mentioned))


def is_blank(message: hikari.PartialMessage) -> bool:
    """Whether there is nothing to read, as when Discord withholds a message's content."""
    return not any(
        e.content or e.attachments or e.embeds or e.components for e in parts_of(message)
    )


def parts_of(message: hikari.PartialMessage) -> list[Written]:
    """The message itself, and what it forwards."""
    return [message, *message.message_snapshots]


def line_of(
    message: hikari.PartialMessage, channel: Channel, directory: Directory, request: str
) -> Line:
    """What the router needs to know."""
    return Line(
        text_of(message, directory),
        channel.kind,
        mentions_bot(message, directory),
        _is_side_talk(message),
        bool(message.attachments),
        request=request,
        is_forward=bool(message.message_snapshots) and not message.content,
        is_from_a_bot=_is_from_a_bot(message),
    )


def text_of(message: hikari.PartialMessage, directory: Directory) -> str:
    """What a message asks. A person's embeds are only previews of links, and don't count."""
    if _is_from_a_bot(message):
        return all_text_of(message, directory)
    return with_names(message.content or "", message.user_mentions or {}, directory)


def all_text_of(message: Written, directory: Directory) -> str:
    """Its text, with that of its embeds and components."""
    texts = [message.content, *(text for each in message.embeds or () for text in _in_embed(each))]
    texts += map(_in_component, _flattened(message.components or ()))
    whole = "\n".join(each for each in texts if each)
    return with_names(whole, message.user_mentions or {}, directory)


def with_names(
    text: str, users: Mapping[hikari.Snowflake, hikari.User], directory: Directory
) -> str:
    """A text without the bot's mention, and with names in place of all other mentions."""

    def readable(found: re.Match[str]) -> str:
        if found["emoji"]:
            return found["emoji"]
        sign = found["sign"]
        mentioned = hikari.Snowflake(found["id"])
        if directory.is_me(mentioned):
            return ""
        name = name_of(users[mentioned]) if mentioned in users else directory.name(mentioned)
        return sign[0] + (name or _UNKNOWN.get(sign, "someone"))

    return _MENTION.sub(readable, text).strip()


def files_of(message: hikari.PartialMessage) -> tuple[Attachment, ...]:
    """The files that go with `text_of`."""
    if _is_from_a_bot(message):
        return all_files_of(message)
    files = as_attachments(message.attachments or ())
    if message.flags and message.flags & hikari.MessageFlag.IS_VOICE_MESSAGE:
        return tuple(replace(each, is_speech=True) for each in files)
    return files


def all_files_of(message: Written) -> tuple[Attachment, ...]:
    """Its attachments, with the pictures and files of its embeds and components.

    Those may be anywhere on the web, so only the copies at Discord's own proxy are fetched.
    """
    media = [each.image.proxy_resource for each in message.embeds or () if each.image]
    for part in _flattened(message.components or ()):
        if isinstance(part, hikari.MediaGalleryComponent):
            media += (each.media.proxy_resource for each in part.items)
        elif isinstance(part, hikari.FileComponent):
            media.append(part.file.proxy_resource)
    copies = (Attachment(e.url.partition("?")[0], e.filename, "", 0, e.url) for e in media if e)
    return (*as_attachments(message.attachments or ()), *copies)


def as_attachments(files: Iterable[hikari.Attachment]) -> tuple[Attachment, ...]:
    """Discord's attachments, as `chat` takes them."""
    return tuple(
        Attachment(str(each.id), each.filename, each.media_type or "", each.size, each.url)
        for each in files
    )


def _is_from_a_bot(message: hikari.PartialMessage) -> bool:
    return bool(message.author and message.author.is_bot)


def _is_side_talk(message: hikari.PartialMessage) -> bool:
    """Whether a message that doesn't mention the bot is for another person.

    A reply to an alert from another bot points the agent at it.
    """
    replied_to = message.referenced_message and message.referenced_message.author
    if replied_to and not replied_to.is_bot and replied_to != message.author:
        return True
    return _STARTS_WITH_MENTION.match(message.content or "") is not None


def _in_embed(embed: hikari.Embed) -> Iterator[str | None]:
    if embed.author:
        yield embed.author.name
    yield from (embed.title, embed.url, embed.description)
    yield from (f"{each.name}: {each.value}" for each in embed.fields)
    if embed.footer:
        yield embed.footer.text


def _in_component(part: hikari.PartialComponent) -> str:
    if isinstance(part, hikari.TextDisplayComponent):
        return part.content
    if isinstance(part, hikari.ButtonComponent) and part.url:
        return f"{part.label or 'Link'}: {part.url}"
    return ""


def _flattened(parts: Iterable[hikari.PartialComponent]) -> Iterator[hikari.PartialComponent]:
    for part in parts:
        yield part
        if isinstance(part, hikari.SectionComponent):
            yield from (*part.components, part.accessory)
        elif isinstance(part, hikari.ActionRowComponent | hikari.ContainerComponent):
            yield from _flattened(part.components)
