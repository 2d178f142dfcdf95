"""The names that buttons and menus carry. Old messages keep theirs, so none may change."""

from enum import StrEnum


class Action(StrEnum):
    """The first part of a button's or a menu's action."""

    STOP = "stop"
    APPROVE = "approve"
    ANSWER = "answer"
    SKIP = "skip"
    PICK = "pick"
    PAGE = "page"
    DIFF = "diff"
    UNDO = "undo"
    REDO = "redo"
    RETRY = "retry"
    KEEP = "keep"

    def on(self, *arguments: object) -> str:
        """The whole action, with what it acts on."""
        return ":".join(map(str, (self, *arguments)))
