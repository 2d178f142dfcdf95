"""The names that buttons and menus carry. Old messages keep theirs, so none may change.

These are the ones that a turn shows. A feature names its other buttons itself.
"""


class Action(str):
    """The first part of a button's or a menu's id."""

    __slots__ = ()

    def on(self, *arguments: object) -> str:
        """The whole id, with what it acts on."""
        return ":".join(map(str, (self, *arguments)))


STOP = Action("stop")
APPROVE = Action("approve")
ANSWER = Action("answer")
SKIP = Action("skip")
DIFF = Action("diff")
UNDO = Action("undo")
RETRY = Action("retry")
SHIP = Action("ship")
ALLOW_EDITS = Action("edits")
