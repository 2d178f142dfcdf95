"""The one family of errors that an agent can cause. Each one's text is fit to show to people."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class AgentError(Exception):
    """Anything that went wrong with an agent. `output` is what a program printed about it."""

    # What the way in which the agent was started may have to do with it.
    advice = ""

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(cause)
        self.output = output


class ExitedError(AgentError):
    """The agent's process, or the connection to it, is gone."""


class DisconnectedError(ExitedError):
    """The connection to a host is gone, and the agent may be none the worse."""


class TimedOutError(AgentError):
    """The agent didn't answer in time."""


class TooLargeError(AgentError):
    """The agent sent more than a limit allows."""


class SignedOutError(AgentError):
    """The agent has no account to work with."""

    def __init__(self, detail: str, output: str = "") -> None:
        super().__init__(f"the agent is not signed in. It said: {detail}", output)
        self.detail = detail


class RefusedError(AgentError):
    """The agent answered with an error, and is otherwise as it was."""


class UnsupportedError(RefusedError):
    """The agent has no such method."""


class ModelDownError(RefusedError):
    """The model is unavailable or overloaded, so another one might work."""


class OutOfCreditsError(RefusedError):
    """The agent's account has used up its plan, so only another agent might work."""


class PassingError(RefusedError):
    """A rate limit, the network or a lock is in the way for now."""


class BrokenSessionError(RefusedError):
    """The session is gone or holds what the model refuses, so later prompts would fail too."""


class ContextFullError(BrokenSessionError):
    """The session is longer than this model's context."""


class LoadError(AgentError):
    """An earlier session couldn't be opened again."""

    def __init__(self, cause: AgentError) -> None:
        super().__init__(str(cause))
        self.may_pass = isinstance(cause, PassingError | DisconnectedError)


class UnreachableError(AgentError):
    """No connection could be made to a host.

    With another host in reach, this one is tried only for `retry_seconds`.
    """

    def __init__(self, cause: str, retry_seconds: float = math.inf) -> None:
        super().__init__(cause)
        self.retry_seconds = retry_seconds


class HostsFullError(AgentError):
    """Every host that could serve a session is at its limit."""

    def __init__(self, hosts: Collection[str]) -> None:
        super().__init__("the agent's host is full")
        self.hosts = hosts


@contextmanager
def advised(advice: str, kind: type[AgentError] = AgentError) -> Iterator[None]:
    """Add advice to an error of this kind, if one is raised."""
    try:
        yield
    except kind as error:
        error.advice = advice
        raise


def blames_the_session(error: Exception) -> bool:
    """Whether a fresh session might do better. An error of no known kind blames nothing."""
    if isinstance(error, DisconnectedError):
        return False
    return isinstance(error, BrokenSessionError | ExitedError | TimedOutError | TooLargeError)
