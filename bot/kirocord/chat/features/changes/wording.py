"""The words for a diff, a log, and changes that were taken back."""

from collections.abc import Sequence
from dataclasses import replace

from kirocord.chat import actions
from kirocord.chat.actions import Action
from kirocord.chat.features.changes.history import TakenBack
from kirocord.chat.ports import Button, Entry, File, Menu, Reply
from kirocord.chat.turns.endings import totals
from kirocord.chat.turns.log import MAX_LOG_BYTES
from kirocord.entities import Person
from kirocord.markup import as_many_as_fit, code, name, shorten
from kirocord.store.turns import TurnText
from kirocord.workspace.base import Change, Changes

REDO = Action("redo")

NO_CHANGES = Reply("no changes.")
NOTHING_TO_UNDO = Reply("nothing to undo.", is_private=True)
NOTHING_TO_REDO = Reply("nothing to redo.", is_private=True)
NOTHING_TO_RETRY = Reply("nothing to retry.", is_private=True)
NO_LOG = Reply("There is no turn whose log is kept.", is_private=True)

_MAX_FILES = 10
_EFFECTS = {"added": "new", "deleted": "deleted"}


def diff(changes: Changes) -> Reply:
    """The files, and then the diff."""
    if not changes.count:
        return NO_CHANGES
    patch = File("changes.diff", changes.patch.encode(errors="replace"), "diff")
    text = "\n".join([f"**{totals(changes)}**", *_files(changes)])
    if not changes.patch:
        return Reply(text)
    return Reply(text, files=(patch,))


def undone(outcome: TakenBack, by: Person) -> Reply:
    """The files that are as they were again."""
    what = _rewritten(outcome) or _without_files(outcome)
    return Reply(
        "\n".join([f"↩️ undone by {name(by)}: {what}.", *_caveats(outcome)]),
        small_print=_shared_folder_note(outcome),
        buttons=(Button("Redo", REDO.on(outcome.turn_id)),),
    )


def redone(outcome: TakenBack, by: Person) -> Reply:
    """The files that are as a turn left them again."""
    lines = [f"↪️ redone by {name(by)}: {_rewritten(outcome) or _without_files(outcome)}."]
    buttons: tuple[Button, ...] = ()
    if outcome.replaced_turn:
        lines.append("That attempt is back, in place of the other one.")
        buttons = (Button("Use the other attempt", REDO.on(outcome.replaced_turn)),)
    return Reply("\n".join([*lines, *_caveats(outcome)]), buttons=buttons)


def finished_late(outcome: TakenBack, by: Person, command: str) -> Reply:
    """For an `undo`, a `redo` or a `retry` that was broken off, and is now finished."""
    reply = redone(outcome, by) if command == "redo" else undone(outcome, by)
    text = f"{reply.text} A restart or a silent host had broken this {command} off."
    if command == "retry":
        text += " The turn was not run again: ask for that once more."
    return replace(reply, text=text)


def retrying(outcome: TakenBack, model: str, by: Person) -> Reply:
    """For a turn that runs again."""
    on_model = f" on {code(model)}" if model else ""
    text = f"🔁 retrying{on_model}, as {name(by)} asked."
    if files := _rewritten(outcome):
        text += f" Taken back: {files}."
    return Reply("\n".join([text, *_caveats(outcome)]), small_print=_shared_folder_note(outcome))


def retry_menu(turn_id: str, models: Sequence[Entry]) -> Reply:
    """What the Retry button offers."""
    menu = Menu(actions.RETRY.on(turn_id), "Pick a model", tuple(models))
    return Reply("Retry on which model? The thread keeps its own.", menu=menu, is_private=True)


def log(turn_text: TurnText) -> Reply:
    """A turn in full, as a file."""
    asked = (f"# Asked by {each.author.name}\n\n{each.text}" for each in turn_text.messages)
    parts = [*asked, turn_text.log, f"# Answer from {turn_text.model}\n\n{turn_text.answer}\n"]
    text = "\n\n".join(filter(None, parts))
    length = MAX_LOG_BYTES
    while len(data := shorten(text, length).encode(errors="replace")) > MAX_LOG_BYTES:
        length = min(length, len(text)) * MAX_LOG_BYTES // len(data) - 100
    return Reply("The last turn, in full.", files=(File("turn.md", data),))


def _rewritten(outcome: TakenBack) -> str:
    """The files that were rewritten, as many as a message has room for. Deleted ones come first."""
    changes = outcome.rewound.changes
    deleted = [f"{code(each.path)} (deleted)" for each in changes.files if each.effect == "deleted"]
    changed = [code(each.path) for each in changes.files if each.effect != "deleted"]
    return ", ".join(as_many_as_fit([*deleted, *changed], changes.count, changes.count, room=1000))


def _without_files(outcome: TakenBack) -> str:
    if outcome.kept_model:
        return f"the keep of {code(outcome.kept_model)}"
    return "no file changes"


def _caveats(outcome: TakenBack) -> list[str]:
    """What git ignored, and so could not be put back."""

    def named(paths: Sequence[str]) -> str:
        return ", ".join(as_many_as_fit(map(code, paths), len(paths), _MAX_FILES, room=250))

    lines = []
    if lost := outcome.rewound.changes.lost:
        lines.append(f"⚠️ The turn deleted {named(lost)}, which git ignored. I can't bring it back.")
    if left := outcome.rewound.left:
        lines.append(f"Left in place, as git ignored it before the turn moved it: {named(left)}.")
    return lines


def _shared_folder_note(outcome: TakenBack) -> tuple[str, ...]:
    if outcome.is_in_a_shared_folder and outcome.rewound.changes.count:
        return ("A person's edits in this folder during the turn go too. `redo` brings them back.",)
    return ()


def _files(changes: Changes) -> list[str]:
    return as_many_as_fit(map(_file, changes.files), changes.count, _MAX_FILES)


def _file(change: Change) -> str:
    path = code(change.path)
    if change.old_path:
        path = f"{code(change.old_path)} → {path}"
    lines = f"+{change.added} −{change.removed}"
    if change.is_binary:
        lines = "binary"
    elif change.is_too_large:
        lines = "too large to count"
    return f"{path} {lines} {_EFFECTS.get(change.effect, '')}".rstrip()
