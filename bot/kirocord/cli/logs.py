"""The log on standard error, as text or as one JSON object a line, with secrets masked."""

import json
import logging
import re
from datetime import UTC, datetime

from kirocord.masking import Secrets

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("text", "json")

# An interaction's token is a part of each address at which it is answered.
_INTERACTION_TOKEN = re.compile(r"(/(?:webhooks|interactions)/\d+/)[\w.=%-]+")


class TextFormatter(logging.Formatter):
    """Writes a record as text, and masks all of it, tracebacks included."""

    def __init__(self, secrets: Secrets) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return _masked(super().format(record), self._secrets)


class JsonFormatter(logging.Formatter):
    """Writes a record as one line, with an audit record's facts as fields."""

    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        """Mask each field by itself, so that a mask can't break the JSON."""
        time = datetime.fromtimestamp(record.created, UTC)
        fields = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        for name, fact in getattr(record, "facts", {}).items():
            fields.setdefault(name, str(fact))
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps({name: _masked(text, self._secrets) for name, text in fields.items()})


def start(secrets: Secrets, level: str, log_format: str = "text") -> None:
    """Send the log, and Python's warnings, to standard error."""
    handler = logging.StreamHandler()
    if log_format == "json":
        handler.setFormatter(JsonFormatter(secrets))
    else:
        handler.setFormatter(TextFormatter(secrets))
    number = logging.getLevelNamesMapping()[level.upper()]
    # Below a warning, the libraries log whole payloads, and so people's messages.
    logging.basicConfig(level=max(number, logging.WARNING), handlers=[handler])
    logging.captureWarnings(capture=True)
    for package in ("kirocord", "kirocord_acp"):
        logging.getLogger(package).setLevel(number)


def _masked(text: str, secrets: Secrets) -> str:
    return _INTERACTION_TOKEN.sub(r"\1[token]", secrets.mask(text))
