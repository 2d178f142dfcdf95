"""Writes a ship's title, its commit message and the text for its pull request."""

from dataclasses import dataclass

from kirocord.chat.conversation.conversation import Conversation
from kirocord.entities import Message, humans_in
from kirocord.markup import block, clip, shorten
from kirocord.masking import Secrets
from kirocord.store.rewrites import Rewrite
from kirocord.store.turns import StoredTurn, Turns
from kirocord.workspace.shipments import ShipRequest

_MAX_GIVEN_TITLE = 200
_MAX_SUBJECT = 72
_MAX_REQUESTS = 10
_MAX_REQUEST = 2000


@dataclass(frozen=True)
class ShipRequests:
    """Words a ship, from the turns that stand."""

    _turns: Turns
    _secrets: Secrets

    async def write(self, ship: Rewrite, title: str, conversation: Conversation) -> ShipRequest:
        """Credit the people and the models of the turns since the last ship."""
        state = conversation.state
        standing = [e for e in reversed(await self._turns.latest(ship.place)) if not e.fate]
        since = state.last_ship.at if state.last_ship else 0
        recent = [each for each in standing if each.record.started_at > since]
        asked = {each.record.id: await self._messages_of(each) for each in standing}
        authors = [m.author for each in recent for m in asked[each.record.id]]
        names = [clip(e.name, 40) for e in humans_in(authors or state.last_authors) or [ship.by]]
        changing = [each for each in recent if each.changes and each.changes.count]
        models = [e.record.real_model or e.record.model for e in changing or recent]
        thanks = [f"Asked for by {', '.join(dict.fromkeys(names))}."]
        if named := ", ".join(clip(each, 100) for each in dict.fromkeys(models) if each):
            thanks.append(f"Written with {named}.")
        tasks = [m.text for each in asked.values() for m in each if m.is_posted and m.text.strip()]
        thread = await conversation.outlet.describe(ship.place)
        title = clip(title, _MAX_GIVEN_TITLE) or _subject(thread.title, "".join(tasks[:1]))
        # In a block, so that nobody's words can ping anybody on the forge.
        quoted = [shorten(each, _MAX_REQUEST) for each in tasks[:_MAX_REQUESTS]]
        body = block("\n\n".join([*quoted, "\n".join(thanks)]), "text")
        if thread.url:
            body = f"From {thread.url}\n\n{body}"
        texts = (_storable(self._secrets.mask(e)) for e in (title, "\n".join(thanks), body))
        return ShipRequest(ship.name, *texts)

    async def _messages_of(self, turn: StoredTurn) -> list[Message]:
        text = await self._turns.text_of(turn)
        return list(text.messages) if text else []


def _subject(thread_title: str, task: str) -> str:
    """The thread's title, or its task if that title is only the task cut short."""
    longer = clip(task, _MAX_SUBJECT)
    is_cut_short = thread_title.endswith("…") and longer.startswith(thread_title[:-1])
    if is_cut_short or not thread_title:
        return longer or "Work from a conversation"
    return thread_title


def _storable(text: str) -> str:
    """Neither git nor a variable takes a NUL, or half of a surrogate pair."""
    return text.replace("\0", "").encode(errors="replace").decode()
