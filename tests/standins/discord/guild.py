"""The channels and messages of one server, and what Discord does with a write to them."""

import asyncio
import time
from dataclasses import dataclass, field

from aiohttp import web

from . import payloads, rules
from .gateway import Gateway
from .payloads import APP, Json

EPHEMERAL = 64
REPLY, DEFER_REPLY, DEFER_UPDATE, UPDATE = 4, 5, 6, 7
Files = dict[str, bytes]


class RefusalError(Exception):
    def __init__(self, status: int, code: int, text: str, *, bots_fault: bool = True) -> None:
        self.status, self.code, self.text, self.bots_fault = status, code, text, bots_fault


@dataclass
class Interaction:
    payload: Json
    sent_at: float = field(default_factory=time.monotonic)
    callback: asyncio.Future[Json] = field(default_factory=asyncio.Future)
    original: Json | None = None
    answered_at: float = 0


class Guild:
    def __init__(self) -> None:
        places = (
            payloads.channel(payloads.GENERAL),
            payloads.channel(payloads.OFF_LIMITS),
            payloads.channel(payloads.FORUM, payloads.FORUM_CHANNEL),
        )
        self.channels = {place["id"]: place for place in places}
        self.messages: dict[str, Json] = {}
        self.interactions: dict[str, Interaction] = {}
        self.files: Files = {}
        self.gateway = Gateway(self.channels)
        self.origin = ""
        self.written_at: dict[str, list[tuple[float, str]]] = {}
        self.reactions: dict[str, str] = {}  # The bot's emoji on each message that has had one.
        self.roles: dict[str, list[str]] = {}  # In place of a person's usual ones.
        self.departed: set[str] = set()
        self.added: dict[str, list[str]] = {}  # Whom the bot has added to each thread.
        self.ahead_seconds = 0.0  # How far Discord's clock is ahead of this machine's.
        self.nonce_seconds = 120  # Discord says "a few minutes".
        self._nonces: dict[str, tuple[float, Json]] = {}

    def attach(self, name: str, content: bytes, media_type: str = "text/plain") -> Json:
        file_id = payloads.snowflake()
        self.files[file_id] = content
        url = f"{self.origin}/files/{file_id}/{name}"
        details = {"filename": name, "size": len(content), "content_type": media_type}
        return {"id": file_id, "url": url, "proxy_url": url} | details

    def draft(self, channel_id: str, author_id: str) -> Json:
        """An empty message, dated by Discord's clock."""
        dated = {"id": payloads.snowflake(age=-self.ahead_seconds)}
        return payloads.message(channel_id, author_id) | dated

    async def publish(self, message: Json) -> Json:
        self.messages[message["id"]] = message
        place = self.channels[message["channel_id"]]
        if not message["flags"] & EPHEMERAL:
            place["last_message_id"] = message["id"]
            if "thread_metadata" in place:
                place["thread_metadata"]["archived"] = False
            await self.announce(message)
        return message

    def member(self, user_id: str) -> Json:
        member = payloads.member(user_id)
        return member | {"roles": self.roles.get(user_id, member["roles"])}

    async def announce(self, message: Json, event: str = "MESSAGE_CREATE") -> None:
        place = self.channels[message["channel_id"]]
        extra: Json = {"channel_type": place["type"]}
        if "guild_id" in place:
            extra["guild_id"] = payloads.GUILD
            if "webhook_id" not in message:
                extra["member"] = self.member(message["author"]["id"])
        if payloads.is_visible(place):
            await self.gateway.deliver(message | extra, event)

    async def open_thread(
        self,
        thread_id: str,
        parent_id: str,
        name: str,
        owner_id: str,
        kind: int = payloads.PUBLIC_THREAD,
    ) -> Json:
        if thread_id in self.channels:
            raise RefusalError(400, 160004, "This message already has a thread", bots_fault=False)
        if self.channels[parent_id]["type"] not in (payloads.TEXT, payloads.FORUM_CHANNEL):
            raise RefusalError(400, 50024, "Cannot execute action on this channel type")
        thread = payloads.thread(thread_id, parent_id, name, owner_id, kind)
        self.channels[thread_id] = thread
        if owner_id == APP:
            thread["member"] = payloads.thread_member(thread_id)
        if payloads.is_visible(thread):
            await self.gateway.dispatch("THREAD_CREATE", thread | {"newly_created": True})
        return thread

    async def update_thread(self, thread_id: str, name: str = "", **metadata: bool) -> Json:
        """Rename a thread, or set `locked` or `archived`."""
        thread = self.channels[thread_id]
        thread["name"] = name or thread["name"]
        thread["thread_metadata"] |= metadata
        await self.gateway.dispatch("THREAD_UPDATE", thread)
        return thread

    async def _start_thread(self, parent: Json, body: Json, files: Files) -> Json:
        is_post = parent["type"] == payloads.FORUM_CHANNEL
        if is_post != ("message" in body):
            raise RefusalError(400, 50035, "A forum post has a first message, and no other thread")
        moderated = {each["id"] for each in parent["available_tags"] if each["moderated"]}
        if moderated & set(body.get("applied_tags", ())):
            raise RefusalError(403, 50013, "A moderated tag takes Manage Threads")
        kind = payloads.PUBLIC_THREAD if is_post else body.get("type", payloads.PRIVATE_THREAD)
        thread = await self.open_thread(payloads.snowflake(), parent["id"], body["name"], APP, kind)
        if is_post:
            thread["applied_tags"] = body.get("applied_tags", [])
            first = payloads.message(thread["id"], APP) | {"id": thread["id"]}
            await self.publish(self._fill(first, body["message"], files))
        return thread

    def _react(self, method: str, message_id: str, emoji: str) -> None:
        if message_id not in self.messages:
            raise RefusalError(404, 10008, "Unknown Message", bots_fault=False)
        others = self.reactions.get(message_id, "").replace(emoji, "")
        self.reactions[message_id] = others + emoji if method == "PUT" else others

    async def answer_interaction(self, interaction: Interaction, body: Json, files: Files) -> None:
        if interaction.callback.done():
            raise RefusalError(400, 40060, "Interaction has already been acknowledged")
        if time.monotonic() - interaction.sent_at > 3:
            raise RefusalError(404, 10062, "Unknown interaction: the answer took over 3 s")
        data = body.get("data") or {}
        if body["type"] in (REPLY, DEFER_REPLY):
            draft = payloads.message(interaction.payload["channel_id"], APP) | {"type": 20}
            self._fill(draft, data, files, may_be_empty=body["type"] == DEFER_REPLY)
            interaction.original = await self.publish(draft)
        elif body["type"] in (UPDATE, DEFER_UPDATE):
            interaction.original = self.messages[interaction.payload["message"]["id"]]
            self._fill(interaction.original, data, files)
        interaction.answered_at = time.monotonic()
        interaction.callback.set_result(body)

    def _message_route(self, method: str, message_id: str, body: Json, files: Files) -> Json | None:
        if message_id not in self.messages:
            raise RefusalError(404, 10008, "Unknown Message", bots_fault=False)
        if method == "DELETE":
            del self.messages[message_id]
            return None
        message = self.messages[message_id]
        return self._fill(message, body, files) if method == "PATCH" else message

    def _history(self, channel_id: str, request: web.Request) -> list[Json]:
        after, before = (
            int(request.query.get("after", 0)),
            int(request.query.get("before", 1 << 63)),
        )
        limit = min(int(request.query.get("limit", 50)), 100)
        found = [
            message
            for message in self.messages.values()
            if message["channel_id"] == channel_id
            and after < int(message["id"]) < before
            and not message["flags"] & EPHEMERAL
        ]
        return (found[:limit] if "after" in request.query else found[-limit:])[::-1]

    async def _create_message(self, place: Json, body: Json, files: Files) -> Json:
        if place["type"] == payloads.FORUM_CHANNEL:
            raise RefusalError(400, 50008, "Cannot send messages in a non-text channel")
        if place.get("thread_metadata", {}).get("locked"):
            raise RefusalError(403, 160005, "Thread is locked", bots_fault=False)
        nonce = str(body.get("nonce"))
        expiry, earlier = self._nonces.get(nonce, (0, {}))
        if body.get("enforce_nonce") and time.monotonic() < expiry:
            return earlier
        message = self._fill(self.draft(place["id"], APP), body, files)
        self._nonces[nonce] = time.monotonic() + self.nonce_seconds, message
        return await self.publish(message)

    def _fill(self, message: Json, body: Json, files: Files, *, may_be_empty: bool = False) -> Json:
        is_new = message["id"] not in self.messages  # An edit notifies nobody.
        blank = {"content": "", "embeds": [], "components": [], "flags": 0}
        changes = {key: body[key] or blank[key] for key in blank if key in body}
        changes["flags"] = changes.get("flags", message["flags"]) | message["flags"] & EPHEMERAL
        if files or body.get("attachments", True) in ([], None):
            changes["attachments"] = [self.attach(name, content) for name, content in files.items()]
        if len(files) > 10 or any(len(each) > 10 << 20 for each in files.values()):
            raise RefusalError(413, 40005, "Request entity too large", bots_fault=False)
        if is_empty(message | changes) and not may_be_empty:
            raise RefusalError(400, 50006, "Cannot send an empty message")
        message.update(changes)
        self.written_at.setdefault(message["channel_id"], []).append(
            (time.monotonic(), message["content"])
        )
        if is_new:
            named = (body.get("allowed_mentions") or {}).get("users") or []
            message["mentions"] = [
                payloads.user(str(each)) for each in named if f"<@{each}>" in message["content"]
            ]
        for number, part in enumerate(rules.components(message), start=1):
            part.setdefault("id", number)
        return message


def is_empty(message: Json) -> bool:
    parts = (message["embeds"], message["components"], message["attachments"])
    return not (message["content"].strip() or any(parts))
