"""Writes a ship's title, its commit message and the text for its pull request."""

from collections.abc import Sequence
from dataclasses import dataclass

from kirocord.chat.conversation.conversation import Conversation
from kirocord.entities import Message, Person, humans_in
from kirocord.markup import block, clip, shorten, storable
from kirocord.masking import Secrets
from kirocord.store.rewrites import Rewrite
from kirocord.store.state import State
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
        """Write the texts. With no title, the thread's is used."""
        latest = await self._turns.latest(ship.place)
        standing = [each for each in reversed(latest) if not each.fate]
        asked = [(each, await self._messages_of(each)) for each in standing]
        messages = [message for _, of_a_turn in asked for message in of_a_turn]
        tasks = [each.text for each in messages if each.is_posted and each.text.strip()]
        thread = await conversation.outlet.describe(ship.place)
        title = clip(title, _MAX_GIVEN_TITLE) or _subject(thread.title, "".join(tasks[:1]))
        thanks = _credits(asked, conversation.state, ship.by)
        texts = (title, thanks, _body(tasks, thanks, thread.url))
        return ShipRequest(ship.name, *(storable(self._secrets.mask(each)) for each in texts))

    async def _messages_of(self, turn: StoredTurn) -> Sequence[Message]:
        text = await self._turns.text_of(turn)
        return text.messages if text else ()


def _credits(
    asked: Sequence[tuple[StoredTurn, Sequence[Message]]], state: State, shipper: Person
) -> str:
    """Name the people and the models of the turns since the last ship."""
    since = state.last_ship.at if state.last_ship else 0
    recent = []
    authors: list[Person] = []
    for turn, messages in asked:
        if turn.record.started_at > since:
            recent.append(turn)
            authors += (each.author for each in messages)
    people = humans_in(authors or state.last_authors) or [shipper]
    names = dict.fromkeys(clip(each.name, 40) for each in people)
    lines = [f"Asked for by {', '.join(names)}."]
    changing = [each for each in recent if each.changes and each.changes.count]
    models = [each.record.real_model or each.record.model for each in changing or recent]
    if named := ", ".join(clip(each, 100) for each in dict.fromkeys(models) if each):
        lines.append(f"Written with {named}.")
    return "\n".join(lines)


def _body(tasks: Sequence[str], thanks: str, thread_url: str) -> str:
    quoted = [shorten(each, _MAX_REQUEST) for each in tasks[:_MAX_REQUESTS]]
    # In a block, so that nobody's words can ping anybody on the forge.
    body = block("\n\n".join([*quoted, thanks]), "text")
    if thread_url:
        return f"From {thread_url}\n\n{body}"
    return body


def _subject(thread_title: str, task: str) -> str:
    """The thread's title, or its task if that title is only the task cut short."""
    longer = clip(task, _MAX_SUBJECT)
    is_cut_short = thread_title.endswith("…") and longer.startswith(thread_title[:-1])
    if is_cut_short or not thread_title:
        return longer or "Work from a conversation"
    return thread_title
