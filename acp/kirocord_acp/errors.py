"""The one family of errors that an agent can cause. Each one's text is fit to show to people."""

import re
from collections.abc import Collection

_SIGNED_OUT = re.compile(
    r"not (logged|signed) in|(sign.?in|authentication).?required|please (log|sign).?in",
    re.IGNORECASE,
)


class AgentError(Exception):
    """Anything that went wrong with an agent. `output` is what a program printed about it."""

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(cause)
        self.output = output


class ExitedError(AgentError):
    """The agent's process, or the connection to it, is gone."""


class TimedOutError(AgentError):
    """The agent didn't answer in time."""


class TooLargeError(AgentError):
    """The agent sent more than a limit allows."""


class SignedOutError(AgentError):
    """The agent has no account to work with."""

    def __init__(self, detail: str) -> None:
        super().__init__(f"the agent is not signed in. It said: {detail}")
        self.detail = detail


class RefusedError(AgentError):
    """The agent answered with an error, and is otherwise as it was."""


class UnsupportedError(RefusedError):
    """The agent has no such method."""


class ModelDownError(RefusedError):
    """The model is unavailable or overloaded, so another one might work."""


class OutOfCreditsError(RefusedError):
    """The agent's account has used up its plan, so only another agent might work."""


class LoadError(AgentError):
    """An earlier session couldn't be opened again."""


class UnreachableError(AgentError):
    """No connection could be made to a host."""


class HostsFullError(AgentError):
    """Every host that could serve a session is at its limit."""

    def __init__(self, hosts: Collection[str]) -> None:
        super().__init__("the agent's host is full")
        self.hosts = hosts


def means_signed_out(text: str) -> bool:
    return _SIGNED_OUT.search(text) is not None
