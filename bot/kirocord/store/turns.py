"""Every turn: its figures for good, and its text and checkpoints for `keep_days`."""

import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from enum import StrEnum, auto
from typing import Any

from pydantic import TypeAdapter

from kirocord.amounts import Amounts
from kirocord.entities import Message, Place, without_message
from kirocord.masking import Secrets
from kirocord.store.database import Database, Statement
from kirocord.store.serialization import parse_or_default
from kirocord.store.state import Location

_DAY = 24 * 3600
_MAX_ANSWER = 1 << 20
_MAX_RECALLED = 100
_HERE = "transport = ? AND conversation = ?"
# Not a copy of its parent's, not a review, and not one whose messages were all refused.
_OWN = f"{_HERE} AND kind NOT IN ('quoted', 'review') AND result NOT IN ('over_budget', 'unheard')"
_RECALLED = (
    f"{_HERE} AND result = 'finished' AND fate != 'retried' AND kind != 'review' AND started_at > ?"
)
# The kinds of turn in which a model works on people's requests.
ASKED_KINDS = "('answer', 'once', 'retry', 'escalation')"


class Fate(StrEnum):
    """What people did with a turn that they didn't want."""

    UNDONE = auto()
    RETRIED = auto()


@dataclass(frozen=True)
class TurnRecord:
    """What is kept of a turn for good. Its fields are the table's columns."""

    id: str
    transport: str
    conversation: str
    kind: str
    phase: str
    result: str
    started_at: float
    # How long the agent worked, without the waits for a session or a person.
    seconds: float = 0
    authors: str = ""
    project: str = ""
    agent: str = ""
    model: str = ""
    session: str = ""
    credits: float | None = None
    usd: float | None = None
    # For a keep that can be undone, the conversation of its fork.
    fork: str = ""
    tokens: float | None = None
    # The agent's own name for the model that answered, if that is none of its catalog's ids.
    real_model: str = ""

    @property
    def spent(self) -> Amounts:
        return Amounts(self.credits, self.usd, self.tokens)


@dataclass(frozen=True)
class TurnChanges:
    """What a turn did to its folder. Without both checkpoints, that isn't known."""

    location: Location
    before: str
    after: str = ""
    count: int = 0
    added: int = 0
    removed: int = 0
    # Another conversation's turn ran there meanwhile.
    is_overlapped: bool = False
    # It deleted something that git ignored, which no count includes.
    has_losses: bool = False
    # A checkpoint failed. Otherwise, one with no `after` still runs, or was cut off by a kill.
    is_skipped: bool = False
    # For a keep, the fork's checkpoint that was merged.
    kept: str = ""
    # The base's commit up to which it only pulled changes, once that is known.
    pulled: str | None = None
    # It is in a worktree, of a project that ships.
    can_ship: bool = False

    @property
    def may_have_changed(self) -> bool:
        return bool(self.count or self.has_losses or not self.after)


@dataclass(frozen=True)
class TurnText:
    """What was asked and answered in a turn, and the log of the work between."""

    messages: Sequence[Message] = ()
    answer: str = ""
    model: str = ""
    log: str = ""


@dataclass(frozen=True)
class StoredTurn:
    """A turn as it is read back."""

    record: TurnRecord
    fate: str
    changes: TurnChanges | None
    may_have_changed: bool
    # What the project's check made of the files that it left, if that has run.
    check_outcome: str = ""


_MESSAGES = TypeAdapter(list[Message])
_CHANGES: TypeAdapter[TurnChanges | None] = TypeAdapter(TurnChanges | None)
_RECORD_COLUMNS = ", ".join(each.name for each in fields(TurnRecord))
_SELECTED = f"fate, footprint, may_have_changed, check_outcome, {_RECORD_COLUMNS}"
_COLUMNS = [*_RECORD_COLUMNS.split(", "), "footprint", "may_have_changed", "fate"]
_UPSERT = (
    f"INSERT INTO turns ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))}) "
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{each} = excluded.{each}' for each in _COLUMNS)}"
)


class Turns:
    """The tables of turns. It reads them, and makes the statements that write them."""

    def __init__(self, database: Database, secrets: Secrets, keep_days: float) -> None:
        self.keep_seconds = keep_days * _DAY
        # It grows with every turn that is saved, for whoever keeps what they have read.
        self.version = 0
        self._database = database
        self._secrets = secrets

    def saving(
        self, record: TurnRecord, turn_text: TurnText, turn_changes: TurnChanges | None
    ) -> list[Statement]:
        """The statements that store a turn as it is now."""
        self.version += 1
        has_run = bool(record.session)
        may_have_changed = bool(
            record.fork or (has_run and turn_changes and turn_changes.may_have_changed)
        )
        left = _CHANGES.dump_json(turn_changes).decode() if turn_changes else ""
        row = _UPSERT, (*astuple(record), left, may_have_changed, "")
        if not self.keep_seconds:
            return [row]
        asked = _MESSAGES.dump_json(
            [each.masked(self._secrets.mask) for each in turn_text.messages]
        )
        texts = asked.decode(), turn_text.answer[-_MAX_ANSWER:], self._secrets.mask(turn_text.log)
        query = "REPLACE INTO turn_texts SELECT number, ?, ?, ? FROM turns WHERE id = ?"
        return [row, (query, (*texts, record.id))]

    def marking(
        self, turn: StoredTurn, fate: Fate | None, *, is_redoable: bool = True
    ) -> Statement:
        """The statement that notes how people took a turn back, or with no fate that it stands."""
        taken_back_at = time.time() if fate and is_redoable else 0
        query = "UPDATE turns SET fate = ?, taken_back_at = ? WHERE id = ?"
        return query, (fate or "", taken_back_at, turn.record.id)

    async def update_changes(self, turn_id: str, turn_changes: TurnChanges) -> None:
        """Store news of a turn's changes, now or as soon as the store recovers."""
        query = "UPDATE turns SET footprint = ?, may_have_changed = ? WHERE id = ?"
        text = _CHANGES.dump_json(turn_changes).decode()
        await self._database.write_or_retry((query, (text, turn_changes.may_have_changed, turn_id)))

    def quoting(self, parent: Place, after: int, fork: Place, length: int) -> list[Statement]:
        """The statements that give a fork copies of its parent's latest turns, for its recap."""
        latest = (
            f"SELECT * FROM turns JOIN turn_texts ON turn = number WHERE {_RECALLED} "
            f"AND number > ? ORDER BY number DESC LIMIT {_MAX_RECALLED}"
        )
        which = (*parent.row, self._oldest_kept, after)
        turns = (
            "INSERT INTO turns (id, transport, conversation, kind, phase, result, started_at, "
            "seconds, authors, project, agent, model, session) "
            "SELECT ? || id, transport, ?, 'quoted', 'delivered', result, started_at, 0, '', '', "
            f"agent, model, '' FROM ({latest}) ORDER BY number"
        )
        texts = (
            "INSERT INTO turn_texts SELECT copy.number, messages, substr(answer, -?), '' "
            f"FROM ({latest}) AS original JOIN turns AS copy ON copy.id = ? || original.id"
        )
        return [(turns, (fork.key, fork.conversation, *which)), (texts, (length, *which, fork.key))]

    def interrupting(self, place: Place) -> Statement:
        """The statement that ends the turns which were still running when the last run stopped."""
        ended = "SET phase = 'ended', result = 'interrupted'"
        return f"UPDATE turns {ended} WHERE {_HERE} AND phase = 'prompted'", place.row

    def forgetting(self, place: Place) -> Statement:
        """The statement that deletes a conversation's text."""
        its_turns = f"SELECT number FROM turns WHERE {_HERE}"
        return f"DELETE FROM turn_texts WHERE turn IN ({its_turns})", place.row

    async def unended(self, place: Place) -> list[str]:
        """The ids of the turns that were still running when the last run stopped."""
        query = f"SELECT id FROM turns WHERE {_HERE} AND phase = 'prompted' ORDER BY number"
        return [turn for (turn,) in await self._database.read(query, *place.row)]

    async def last_number(self) -> int:
        """The number of the latest turn anywhere. Later ones have higher numbers."""
        ((number,),) = await self._database.read("SELECT coalesce(max(number), 0) FROM turns")
        return int(number)

    async def latest(self, place: Place, count: int = _MAX_RECALLED) -> list[StoredTurn]:
        """A conversation's own turns, newest first."""
        return await self._select(place, "ORDER BY number DESC LIMIT ?", count)

    async def changing(self, place: Place) -> list[StoredTurn]:
        """The turns that may have changed files and still have their checkpoints, newest first."""
        condition = "AND may_have_changed AND started_at > ? ORDER BY number DESC"
        return await self._select(place, condition, self._oldest_kept)

    async def taken_back(self, place: Place, turn_id: str = "") -> StoredTurn | None:
        """The turn that `redo` would make again: the one that was last taken back, or this one."""
        condition = (
            "AND fate != '' AND (footprint != '' OR fork != '') "
            "AND iif(? = '', taken_back_at, iif(id = ?, max(taken_back_at, started_at), 0)) > ? "
            "ORDER BY taken_back_at DESC LIMIT 1"
        )
        found = await self._select(place, condition, turn_id, turn_id, self._oldest_kept)
        return next(iter(found), None)

    async def standing_keeps(self, place: Place) -> list[StoredTurn]:
        """The keeps into a conversation that have not been undone, newest first."""
        return await self._select(place, "AND fork != '' AND fate = '' ORDER BY number DESC")

    async def first_in(self, place: Place, project: str) -> StoredTurn | None:
        """The first turn in a project that still has its checkpoints."""
        condition = (
            "AND iif(json_valid(footprint), json_extract(footprint, '$.before'), '') != '' "
            "AND +project = ? AND started_at > ? ORDER BY number LIMIT 1"
        )
        return next(iter(await self._select(place, condition, project, self._oldest_kept)), None)

    async def spent_in(self, place: Place) -> Amounts:
        """What all of a conversation's turns have cost."""
        query = f"SELECT sum(credits), sum(usd), sum(tokens) FROM turns WHERE {_HERE}"
        (sums,) = await self._database.read(query, *place.row)
        return Amounts(*sums)

    async def has_work_since(self, place: Place, moment: float) -> bool:
        """Whether a turn or an undo has changed files that can be shipped, since a moment."""
        condition = (
            "AND may_have_changed AND iif(json_valid(footprint), "
            "json_extract(footprint, '$.can_ship') AND json_extract(footprint, '$.count'), 0) "
            "AND iif(fate = '', started_at > ?, ? BETWEEN started_at AND taken_back_at) LIMIT 1"
        )
        return bool(await self._select(place, condition, moment, moment))

    async def left_open(self, transport: str) -> list[tuple[Place, StoredTurn]]:
        """The turns that the last run did not take a last checkpoint of, each with its place."""
        cut_off = "SELECT id FROM turns WHERE phase = 'prompted' UNION SELECT turn FROM outbox"
        query = (
            f"SELECT channel, {_SELECTED} FROM turns JOIN conversations "
            f"USING (transport, conversation) WHERE id IN ({cut_off}) AND +transport = ?"
        )
        found = []
        for channel, *row in await self._database.read(query, transport):
            turn = _stored_turn(row)
            if turn.changes and not (turn.changes.after or turn.changes.is_skipped):
                found.append((Place(transport, channel, turn.record.conversation), turn))
        return found

    async def text_of(self, turn: StoredTurn) -> TurnText | None:
        """A turn's text, while that is kept."""
        query = (
            "SELECT messages, answer, model, log FROM turns JOIN turn_texts ON turn = number "
            "WHERE id = ? AND started_at > ?"
        )
        return next(iter(await self._texts(query, turn.record.id, self._oldest_kept)), None)

    async def unheard(self, place: Place, session: str, after: int, length: int) -> list[TurnText]:
        """The finished turns that a session knows nothing of, newest first."""
        heard = (
            f"SELECT max(number) FROM turns WHERE {_HERE} AND session = ? "
            f"AND result = 'finished' AND kind IN {ASKED_KINDS}"
        )
        query = (
            "SELECT messages, substr(answer, -?), model FROM turns "
            f"JOIN turn_texts ON turn = number WHERE {_RECALLED} AND session != ? "
            f"AND number > max(?, coalesce(({heard}), 0)) ORDER BY number DESC LIMIT ?"
        )
        recalled = (*place.row, self._oldest_kept)
        values = (length, *recalled, session, after, *place.row, session, _MAX_RECALLED)
        return await self._texts(query, *values)

    async def erase_message(self, transport: str, message_id: str) -> set[str]:
        """Take a message out of all turns that hold or quote it. Return their conversations."""
        query = (
            "SELECT number, conversation, messages FROM turn_messages JOIN turn_texts USING (turn) "
            "JOIN turns ON number = turn WHERE message = ? AND +transport = ?"
        )
        rows = await self._database.read(query, message_id, transport)
        statements = []
        for number, _, stored in rows:
            rest = without_message(parse_or_default(_MESSAGES, stored, []), message_id)
            text = _MESSAGES.dump_json(rest).decode()
            statements.append(("UPDATE turn_texts SET messages = ? WHERE turn = ?", (text, number)))
        if statements:
            await self._database.write_or_retry(*statements)
            await self._database.erase_history()
        return {conversation for _, conversation, _ in rows}

    async def expire(self) -> None:
        """Delete the text that is past `keep_days`."""
        query = (
            "DELETE FROM turn_texts WHERE turn IN (SELECT turn FROM turn_texts "
            "JOIN turns ON number = turn WHERE started_at < ?)"
        )
        await self._database.write((query, (self._oldest_kept,)))
        await self._database.erase_history()

    @property
    def _oldest_kept(self) -> float:
        return time.time() - self.keep_seconds

    async def _select(self, place: Place, rest: str, *values: object) -> list[StoredTurn]:
        query = f"SELECT {_SELECTED} FROM turns WHERE {_OWN} {rest}"
        return list(map(_stored_turn, await self._database.read(query, *place.row, *values)))

    async def _texts(self, query: str, *values: object) -> list[TurnText]:
        rows = await self._database.read(query, *values)
        return [TurnText(parse_or_default(_MESSAGES, asked, []), *rest) for asked, *rest in rows]


def _stored_turn(row: Sequence[Any]) -> StoredTurn:
    fate, turn_changes, may_have_changed, check_outcome, *record = row
    left = parse_or_default(_CHANGES, turn_changes or "null", None)
    return StoredTurn(TurnRecord(*record), fate, left, bool(may_have_changed), check_outcome)
