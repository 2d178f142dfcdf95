"""Commands that start, stop and shape the conversation with the agent."""

from functools import partial

from kirocord.chat import outcomes
from kirocord.chat.command import Call, Command, Option
from kirocord.chat.features import wording as words
from kirocord.chat.features.choosing import option_for
from kirocord.chat.ports import Reply
from kirocord.entities import Message, Place, TurnOptions
from kirocord_acp.catalog import Setting


async def _ask(call: Call) -> Reply | None:
    named = {each: call[each] for each in (Setting.PROJECT, Setting.MODEL) if call[each]}

    async def switch_and_send(place: Place, message: Message) -> Reply | None:
        for setting, typed in named.items():
            outcome = await call.hub.switch(place, call.person, setting, typed)
            if not isinstance(outcome, outcomes.Switched):
                return call.reply(outcome)
            call.outlet.say(place, call.reply(outcome))
        return await call.send(place, message)

    if refusal := await call.hub.check(call.place, call.person, named):
        return call.reply(refusal)
    return await call.in_a_thread(call["prompt"], TurnOptions(), switch_and_send)


async def _steer(call: Call) -> Reply | None:
    return await call.submit(call["message"], steers=True)


async def _cancel(call: Call) -> Reply:
    drop_queue = call["scope"].casefold() == "all"
    return call.reply(await call.hub.cancel(call.place, call.person, drop_queue=drop_queue))


async def _rotate(call: Call) -> Reply:
    return words.rotated(call.person, await call.hub.rotate(call.place))


async def _compact(call: Call) -> Reply:
    return await call.hub.compact(call.place, call.person) or words.compacting(call.person)


async def _mute(call: Call, *, is_muted: bool) -> Reply:
    await call.hub.mute(call.place, is_muted=is_muted)
    return words.muted(call.person) if is_muted else words.unmuted(call.person)


async def _approve(call: Call, *, allow: bool) -> Reply | None:
    key = call.hub.oldest_request(call.place, is_question=False)
    number = call["number"]
    picked = (int(number) - 1 if number.isdecimal() and not number[4:] else -1,)
    return call.respond(key, picked if number else allow)


async def _answer(call: Call) -> Reply | None:
    key = call["question"] or call.hub.oldest_request(call.place, is_question=True)
    return call.respond(key, call["text"]) or (None if call.is_visible else words.ANSWER_TAKEN)


async def _shutdown(call: Call) -> Reply:
    call.hub.stop_requested.set()
    return words.shutting_down(call.person)


_PROMPT = Option("prompt", "What to ask the agent", is_required=True)

COMMANDS = (
    Command(
        "ask",
        "Ask the agent",
        _ask,
        (_PROMPT, option_for(Setting.MODEL), option_for(Setting.PROJECT)),
        is_message=True,
    ),
    Command(
        "steer",
        "Correct the running turn",
        _steer,
        (Option("message", "What the agent should do differently", is_required=True),),
        is_control=True,
    ),
    Command(
        "cancel",
        "Stop the turn, or all that waits too",
        _cancel,
        (Option("scope", "Drop the queue too", words=("all",)),),
    ),
    Command(
        "answer",
        "Answer the agent's question",
        _answer,
        (Option("text", "A choice's number, your own words, or skip", is_required=True),),
        is_for_anyone=True,
    ),
    Command(
        "allow",
        "Let the waiting tool run",
        partial(_approve, allow=True),
        (Option("number", "The option to pick"),),
        replaces_a_button=True,
    ),
    Command(
        "deny", "Refuse the waiting tool", partial(_approve, allow=False), replaces_a_button=True
    ),
    Command("rotate", "Start a fresh session", _rotate, needs_conversation=True, is_control=True),
    Command(
        "compact", "Shorten the agent's history", _compact, needs_conversation=True, is_control=True
    ),
    Command(
        "mute", "Answer only mentions here", partial(_mute, is_muted=True), needs_conversation=True
    ),
    Command(
        "unmute", "Answer every message", partial(_mute, is_muted=False), needs_conversation=True
    ),
)
SHUTDOWN = Command("shutdown", "Stop the bot", _shutdown, is_for_owners=True)
