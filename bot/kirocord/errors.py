"""What an operator is told about their set-up, in place of a traceback."""

import os
from dataclasses import dataclass


class SetupError(Exception):
    """Something keeps kirocord from running. The text names the cause and the remedy.

    It may pass by itself, as an outage does, so a supervisor should try again.
    """

    exit_status = 1


class ConfigError(SetupError):
    """A mistake in the set-up, which no restart will mend."""

    exit_status = os.EX_CONFIG


class DiscordRefusedError(SetupError):
    """Discord refused the token or an intent. Asking again uses up the day's connects."""

    exit_status = os.EX_NOPERM


@dataclass(frozen=True)
class Finding:
    """One line of `kirocord doctor`. A failure's or a warning's detail names the remedy."""

    subject: str
    detail: str
    is_failure: bool = False
    is_warning: bool = False
    is_link: bool = False


def explain(error: OSError) -> str:
    """Say which file or folder the system refused, and what to do about it."""
    cause = f"{error.filename or 'A file'} can't be used: {error.strerror}."
    if isinstance(error, PermissionError):
        return f"{cause} Give user {os.geteuid()} access to it and to the folders above it."
    if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
        return f"{cause} Check the path."
    return cause
