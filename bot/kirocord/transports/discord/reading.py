"""Reads a Discord message: who wrote it, whom it addresses and what it says."""

import re

import hikari

from kirocord.chat.router import Line
from kirocord.entities import Attachment, Message, Person, Quote
from kirocord.transports.discord.directory import Channel, Directory

_MENTION = re.compile(r"<@[!&]?(\d+)>")
_STARTS_WITH_MENTION = re.compile(r"\s*(<@[!&]?\d+>|@everyone\b|@here\b)")
_WRITTEN = (hikari.MessageType.DEFAULT, hikari.MessageType.REPLY)


def is_from_a_person(message: hikari.Message) -> bool:
    author = message.author
    return message.type in _WRITTEN and not (
        author.is_bot or author.is_system or message.webhook_id
    )


def mentions_bot(message: hikari.Message, directory: Directory) -> bool:
    mentioned = (*(message.user_mentions_ids or ()), *(message.role_mention_ids or ()))
    return any(map(directory.is_me, mentioned))


def is_side_talk(message: hikari.Message, directory: Directory) -> bool:
    """For a message that doesn't mention the bot."""
    replied_to = message.referenced_message and message.referenced_message.author
    if replied_to and replied_to.id not in (directory.own_id, message.author.id):
        return True
    return _STARTS_WITH_MENTION.match(message.content or "") is not None


def text_of(message: hikari.PartialMessage, directory: Directory) -> str:
    """Without the bot's mention, and with names in place of other people's."""
    users = message.user_mentions or {}

    def readable(found: re.Match[str]) -> str:
        if directory.is_me(mentioned := hikari.Snowflake(found[1])):
            return ""
        return f"@{_name(users[mentioned])}" if mentioned in users else found[0]

    return _MENTION.sub(readable, message.content or "").strip()


def line_of(message: hikari.Message, channel: Channel, directory: Directory) -> Line:
    return Line(
        text_of(message, directory),
        channel.kind,
        mentions_bot(message, directory),
        is_side_talk(message, directory),
        bool(message.attachments),
        replies_to=str(message.referenced_message.id) if message.referenced_message else "",
    )


def for_chat(message: hikari.Message, author: Person, directory: Directory) -> Message:
    quotes: tuple[Quote, ...] = ()
    if (quoted := message.referenced_message) and quoted.author and quoted.content:
        quotes = (Quote(_name(quoted.author), text_of(quoted, directory)),)
    attachments = tuple(
        Attachment(str(each.id), each.filename, each.media_type or "", each.size, each.url)
        for each in message.attachments
    )
    text, sent_at = text_of(message, directory), message.created_at.timestamp()
    return Message(
        str(message.id), author, text, str(message.channel_id), sent_at, quotes, attachments
    )


def _name(user: hikari.User) -> str:
    return user.global_name or user.username
