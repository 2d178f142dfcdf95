"""A turn's last replies, from its end until people have them."""

import time
from collections.abc import Iterable

from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.store.database import Database, Statement
from kirocord.store.receipts import dropping_receipts

_MAX_AGE_SECONDS = 24 * 3600
_HERE = "transport = ? AND conversation = ?"


class Outbox:
    """The table of replies that people have yet to get, as JSON under their turn's id."""

    def __init__(self, database: Database, secrets: Secrets) -> None:
        self._database = database
        self._secrets = secrets

    def holding(self, place: Place, turn: str, bodies: Iterable[str]) -> list[Statement]:
        """The statements that replace a turn's replies."""
        query = (
            "INSERT INTO outbox (transport, conversation, turn, body, stored_at) "
            "VALUES (?, ?, ?, ?, ?)"
        )
        mask = self._secrets.mask
        rows = ((query, (*place.row, turn, mask(each), time.time())) for each in bodies)
        return [_emptying(place, turn), *rows]

    async def held(self, place: Place) -> dict[str, list[str]]:
        """A conversation's replies by turn, in order. A turn that is a day old has none left."""
        query = f"SELECT turn, body, stored_at FROM outbox WHERE {_HERE} ORDER BY position"
        turns: dict[str, list[str]] = {}
        for turn, body, stored_at in await self._database.read(query, *place.row):
            bodies = turns.setdefault(turn, [])
            if stored_at > time.time() - _MAX_AGE_SECONDS:
                bodies.append(body)
        return turns

    async def delivered(self, place: Place, turn: str, settled: Iterable[str]) -> None:
        """Delete a turn's replies, and the receipts whose keys start with any of these."""
        await self._database.write_or_retry(
            _emptying(place, turn),
            ("UPDATE turns SET phase = 'delivered' WHERE id = ?", (turn,)),
            *map(dropping_receipts, settled),
        )
        await self._database.erase_history()


def _emptying(place: Place, turn: str) -> Statement:
    return f"DELETE FROM outbox WHERE {_HERE} AND turn = ?", (*place.row, turn)
