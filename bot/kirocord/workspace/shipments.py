"""What a conversation asks of a ship, and what it is told."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ShipRequest:
    """The words for a ship. `key` names it, for asking later what became of it."""

    key: str
    title: str
    # The rest of the commit's message.
    credits: str
    # The start of what `after_ship` gets as a pull request's text.
    body: str


@dataclass(frozen=True)
class ShipTarget:
    """The branch that a ship moves, and the project's ref for it. With no remote it is local."""

    remote: str
    branch: str
    ref: str


@dataclass(frozen=True)
class Shipment:
    """A commit that has been shipped, and the size of what it brought."""

    key: str
    title: str
    target: ShipTarget
    base: str
    commit: str
    count: int
    added: int
    removed: int
    is_checked: bool
    # What the remote and `after_ship` have printed.
    links: tuple[str, ...] = ()
    # How `after_ship` fell short, if it is still owed, and the end of its output.
    after_ship_failure: str = ""
    after_ship_output: str = ""


@dataclass(frozen=True)
class BaseStatus:
    """How a folder stands to its project's base. With no name, the project has none."""

    name: str = ""
    behind: int = 0
    fetch_failure: str = ""
