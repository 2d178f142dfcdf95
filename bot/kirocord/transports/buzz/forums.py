"""Knows which channels are forums, where an answer is a comment below a post."""

from contextlib import suppress

from pydantic import TypeAdapter

from kirocord.store.database import StoreError
from kirocord.store.notes import Notes
from kirocord.store.serialization import parse_or_default
from kirocord.transports.buzz.events import Event, EventKind

_NOTE = "buzz:forums"
_POSTS = TypeAdapter(dict[str, str])


class Forums:
    """By forum, the post in which the agent was last addressed. It outlasts a restart."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._latest_posts: dict[str, str] = {}

    async def load(self) -> None:
        """Read what earlier runs have learnt."""
        self._latest_posts = parse_or_default(_POSTS, await self._notes.get(_NOTE) or "{}", {})

    def latest_post(self, channel: str) -> str:
        """The id of that post, or nothing for a channel that is no forum."""
        return self._latest_posts.get(channel, "")

    async def learn(self, channel: str, event: Event) -> None:
        """Take note of a message that addresses the agent."""
        post = "" if event.kind == EventKind.MESSAGE else event.root or event.id
        if post != self.latest_post(channel):
            self._latest_posts[channel] = post
            with suppress(StoreError):
                await self._notes.set(_NOTE, _POSTS.dump_json(self._latest_posts).decode())
