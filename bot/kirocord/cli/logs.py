"""The log on standard error, as text or as one JSON object a line, with secrets masked."""

import json
import logging
from datetime import UTC, datetime

from kirocord.masking import MaskingFormatter, Secrets

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("text", "json")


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
        return json.dumps({name: self._secrets.mask(text) for name, text in fields.items()})


def start(secrets: Secrets, level: str, log_format: str = "text") -> None:
    """Send the log, and Python's warnings, to standard error."""
    handler = logging.StreamHandler()
    if log_format == "json":
        handler.setFormatter(JsonFormatter(secrets))
    else:
        handler.setFormatter(MaskingFormatter(secrets, "%(asctime)s %(levelname)s %(message)s"))
    number = logging.getLevelNamesMapping()[level.upper()]
    # Below a warning, the libraries log whole payloads, and so people's messages.
    logging.basicConfig(level=max(number, logging.WARNING), handlers=[handler])
    logging.captureWarnings(capture=True)
    for package in ("kirocord", "kirocord_acp"):
        logging.getLogger(package).setLevel(number)
