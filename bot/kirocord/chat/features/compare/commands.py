"""Commands that try a task on other models, and learn from the results."""

import re
from dataclasses import replace

from kirocord.chat.command import Call, Command, Form, Option
from kirocord.chat.features.changes import wording as work
from kirocord.chat.features.choosing import option_for
from kirocord.chat.features.compare import wording as forks
from kirocord.chat.outcomes import CannotError, Forked, TakenBack
from kirocord.chat.ports import Reply
from kirocord.entities import Intent, Message, Place, TurnOptions
from kirocord_acp.catalog import Setting

_CANDIDATES = ("first", "second", "third", "fourth")


async def _once(call: Call) -> Reply | None:
    model = call.hub.name_model(call.place, call.person, call["model"])
    if not isinstance(model, str):
        return call.reply(model)
    return await call.submit(call["prompt"], TurnOptions(Intent.ONCE, model))


async def _retry(call: Call) -> Reply:
    hub = call.hub
    place = call.place
    typed = call["model"] or await hub.model_last_asked_for(place)
    model = typed and hub.name_model(place, call.person, typed)
    if not isinstance(model, str):
        return call.reply(model)
    outcome = await hub.retry(place, call.person, model, call["turn"])
    if not isinstance(outcome, TakenBack):
        return outcome or work.NOTHING_TO_RETRY
    return work.retrying(outcome, model and hub.label_of(place, model), call.person)


async def _fork(call: Call) -> Reply:
    if not call.outlet.has_threads:
        raise CannotError("this chat has no threads to go on in")
    outcome = await call.hub.fork(call.place, call.person, call["model"])
    return (
        forks.forked(outcome, call.person) if isinstance(outcome, Forked) else call.reply(outcome)
    )


def _read_comparison(text: str) -> dict[str, str]:
    """The models are the first word, in which spaces may follow the commas."""
    listed = re.match(r"\s*((?:[^\s,]*,\s*)*\S*)", text)
    assert listed
    models = [each.strip() for each in listed[1].split(",") if each.strip()]
    named = dict(zip(_CANDIDATES, models, strict=False))
    return named | {"prompt": text[listed.end() :].strip(), "more": ",".join(models[len(named) :])}


async def _compare(call: Call) -> Reply | None:
    if call["more"]:
        raise CannotError("that takes two to four models")
    models = []
    for typed in filter(None, (call[each] for each in _CANDIDATES)):
        if not isinstance(model := call.hub.name_model(call.place, call.person, typed), str):
            return call.reply(model)
        if model in models:
            raise CannotError(f"{call.hub.label_of(call.place, model)} is named twice")
        models.append(model)

    async def compare(place: Place, message: Message) -> Reply | None:
        refusal = await call.hub.compare(place, message, models)
        return call.reply(refusal) if refusal else None

    return await call.in_a_thread(call["prompt"], TurnOptions(), compare)


async def _keep(call: Call) -> Reply:
    hub = call.hub
    place = call.place
    outlet = call.outlet
    if call["fork"] or call["model"]:
        place = await hub.fork_of(place, call["fork"], call["model"])
    outcome = await hub.keep(place, call.person)
    reply = forks.kept(outcome, call.person.name, outlet.link(place))
    if outcome.parent == call.place:
        return reply
    outlet.say(outcome.parent, reply)
    return forks.gone_home(outlet.link(outcome.parent))


async def _scores(call: Call) -> Reply:
    return await call.hub.scores(call.place)


_MODEL = option_for(Setting.MODEL, form=Form.REST)
_PROMPT = Option("prompt", "What to ask the agent", is_required=True)


def _candidate(name: str, *, is_required: bool = False) -> Option:
    return replace(_MODEL, name=name, summary=f"The {name} model", is_required=is_required)


COMMANDS = (
    Command(
        "once",
        "One message on another model",
        _once,
        (replace(_MODEL, form=Form.WORD, is_required=True), _PROMPT),
        is_message=True,
    ),
    Command(
        "retry",
        "Undo the last turn, run it again",
        _retry,
        (_MODEL,),
        needs_conversation=True,
        is_control=True,
    ),
    Command("fork", "Go on in a new thread", _fork, (_MODEL,), needs_conversation=True),
    Command(
        "compare",
        "One task on 2 to 4 models",
        _compare,
        (
            _candidate("first", is_required=True),
            _candidate("second", is_required=True),
            _PROMPT,
            _candidate("third"),
            _candidate("fourth"),
        ),
        syntax=("<model>,<model> <prompt>", _read_comparison),
    ),
    Command(
        "keep",
        "Bring a fork's result home",
        _keep,
        (replace(_MODEL, summary="Outside the fork: which model of the last comparison"),),
        needs_conversation=True,
        is_control=True,
    ),
    Command("scores", "How each model has done here", _scores),
)
