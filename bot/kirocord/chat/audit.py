"""One log line for each decision that people make. It has ids, and no message text."""

import logging

from kirocord.entities import Person, Place

_log = logging.getLogger("kirocord.audit")


def record(event: str, person: Person, place: Place, **what: object) -> None:
    """Log who did what, and where."""
    where = f"{place.transport}:{place.conversation or place.channel}"
    facts = {
        "event": event,
        "person": person.id,
        "place": where,
        **{k: str(v) for k, v in what.items()},
    }
    _log.info("%s", " ".join(f"{k}={v!r}" for k, v in facts.items()), extra={"facts": facts})
