"""A workspace's arguments, results and refusals as JSON, made from its methods' signatures."""

import inspect
import json
from functools import cache
from typing import Any, cast

from pydantic import ConfigDict, TypeAdapter
from typing_extensions import TypedDict

from kirocord.workspace.base import Workspace, WorkspaceError

METHODS = tuple(name for name in vars(Workspace) if not name.startswith("_"))
MAX_REQUEST_BYTES = 32 << 20
# Names a request, so that the bot can ask whether the host is still at work on it.
REQUEST_HEADER = "Kirocord-Request"

_BYTES = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


def signature(method: str) -> inspect.Signature:
    """The signature of one of a workspace's methods."""
    return inspect.signature(getattr(Workspace, method))


@cache
def arguments_of(method: str) -> TypeAdapter[Any]:
    """What reads and writes a method's arguments, as a tuple of one dictionary."""
    _, *parameters = signature(method).parameters.values()
    fields = {each.name: each.annotation for each in parameters}
    return _adapter(cast("Any", TypedDict)(method, fields, total=False))


@cache
def result_of(method: str) -> TypeAdapter[Any]:
    """What reads and writes a method's result, as a tuple of one."""
    return _adapter(signature(method).return_annotation)


def write_refusal(error: Exception) -> bytes:
    """An error, as the body of a response."""
    output = getattr(error, "output", "")
    return json.dumps(
        {"kind": type(error).__name__, "error": str(error), "output": output}
    ).encode()


def read_refusal(body: bytes) -> WorkspaceError:
    """The error that a host has sent, of the same kind."""
    refusal = json.loads(body)
    kinds = {each.__name__: each for each in WorkspaceError.__subclasses__()}
    kind = kinds.get(refusal["kind"], WorkspaceError)
    return kind(refusal["error"], refusal["output"])


def _adapter(kind: Any) -> TypeAdapter[Any]:
    """In a tuple, as pydantic takes no configuration for a bare dataclass."""
    return TypeAdapter(tuple[kind], config=_BYTES)
