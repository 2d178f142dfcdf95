"""Commands for the work itself: changes, files, the agent's own commands, and the terminal."""

from collections.abc import Iterable

from kirocord.chat.command import Call, Command, Form, Option
from kirocord.chat.features.changes import wording as words
from kirocord.chat.ports import MAX_LABEL, Entry, Reply
from kirocord.entities import Intent, TurnOptions
from kirocord.markup import clip
from kirocord.models.offer import bare, name_in


async def _diff(call: Call) -> Reply:
    if call["scope"].casefold() == "all":
        return words.diff(await call.hub.diff_all(call.place))
    return words.diff(await call.hub.diff(call.place, call["turn"]))


async def _undo(call: Call) -> Reply:
    outcome = await call.hub.undo(call.place, call.person, call["turn"])
    return words.undone(outcome, call.person) if outcome else words.NOTHING_TO_UNDO


async def _redo(call: Call) -> Reply:
    outcome = await call.hub.redo(call.place, call.person, call["turn"])
    return words.redone(outcome, call.person) if outcome else words.NOTHING_TO_REDO


async def _file(call: Call) -> Reply:
    return Reply(files=(await call.hub.file(call.place, call.person, bare(call["path"])),))


async def _paths(call: Call, typed: str) -> Iterable[Entry]:
    paths = await call.hub.paths(call.place, call.person, typed)
    return (Entry(each, each) for each in paths if len(each) <= MAX_LABEL)


async def _log(call: Call) -> Reply:
    turn_text = await call.hub.last_exchange(call.place)
    return words.log(turn_text) if turn_text else words.NO_LOG


async def _run(call: Call) -> Reply | None:
    if not call["name"]:
        commands = call.hub.agent_commands(call.place, call.person)
        return words.agent_commands(commands, call.outlet.prefix)
    found = call.hub.agent_command(call.place, call.person, bare(name_in(call["name"])))
    if not isinstance(found, str):
        return call.reply(found)
    return await call.submit(call["arguments"], TurnOptions(Intent.COMMAND, command=found))


async def _names(call: Call, typed: str) -> Iterable[Entry]:
    text = typed.strip("/ ").casefold()
    fitting = (
        e for e in call.hub.agent_commands(call.place, call.person) if text in e.id.casefold()
    )
    return (
        Entry(clip(" · ".join(filter(None, [each.id, each.description])), MAX_LABEL), each.id)
        for each in sorted(fitting, key=lambda each: each.id.casefold().index(text))
        if len(each.id) <= MAX_LABEL
    )


async def _resume(call: Call) -> Reply:
    if not (session_id := bare(call["id"])):
        return words.sessions(await call.hub.sessions(call.place), call.outlet.prefix)
    await call.hub.resume(call.place, session_id)
    return words.resumed(session_id, call.person)


async def _release(call: Call) -> Reply:
    return words.released(await call.hub.release(call.place), call.person)


COMMANDS = (
    Command(
        "diff",
        "Show what changed",
        _diff,
        (Option("scope", "Everything since the conversation began", words=("all",)),),
        needs_conversation=True,
    ),
    Command("undo", "Take the last changes back", _undo, needs_conversation=True, is_control=True),
    Command("redo", "Take the last undo back", _redo, needs_conversation=True, is_control=True),
    Command(
        "file",
        "Attach a file",
        _file,
        (Option("path", "Its path in the working folder", is_required=True, suggest=_paths),),
        needs_conversation=True,
    ),
    Command("log", "Attach the last turn in full", _log, needs_conversation=True),
    Command(
        "run",
        "Run a command of the agent's",
        _run,
        (
            Option("name", "The command, prompt or skill", Form.WORD, suggest=_names),
            Option("arguments", "What to give it"),
        ),
    ),
)
OWNERS = (
    Command(
        "resume",
        "Take over a terminal's session",
        _resume,
        (Option("id", "The session's id. With none, they are listed"),),
        needs_conversation=True,
        is_for_owners=True,
    ),
    Command(
        "release",
        "Hand the session to a terminal",
        _release,
        needs_conversation=True,
        is_for_owners=True,
    ),
)
