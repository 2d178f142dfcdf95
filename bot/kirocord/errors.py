"""What an operator is told about their set-up, in place of a traceback."""

from dataclasses import dataclass


class SetupError(Exception):
    """Something that the operator must fix. The text names the cause and the remedy."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of `kirocord doctor`. A failure's detail names the remedy."""

    subject: str
    detail: str
    is_failure: bool = False
