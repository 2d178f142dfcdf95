"""Responds to the agent's approvals and questions: `allow`, `deny`, `answer` and their buttons."""

from collections.abc import Iterator
from dataclasses import replace

from kirocord.chat import actions
from kirocord.chat.approvals.pending import Grant, Response
from kirocord.chat.command import Access, Call, Command, Group, Option
from kirocord.chat.ports import Reply
from kirocord.chat.table import ButtonHandler, Feature

_MAX_DIGITS = 4
_NO_OPTION = -1


class RespondingFeature(Feature):
    """Passes people's responses to the requests that wait for them."""

    def commands(self) -> Iterator[Command]:
        text = Option("text", "A choice's number, your own words, or skip", is_required=True)
        yield Command(
            "answer",
            "Answer the agent's question",
            Group.TALK,
            _answer,
            (text,),
            is_for_anyone=True,
        )
        yield Command(
            "allow",
            "Let the waiting tool run",
            Group.TALK,
            _allow,
            (Option("number", "The option to pick, or edits for all edits this turn"),),
            access=Access.CONTROL,
            replaces_a_button=True,
        )
        yield Command(
            "deny",
            "Refuse the waiting tool",
            Group.TALK,
            _deny,
            access=Access.CONTROL,
            replaces_a_button=True,
        )

    def buttons(self) -> Iterator[ButtonHandler]:
        approve = Command("approve", "Decide on a tool", Group.TALK, _pick, access=Access.CONTROL)
        yield ButtonHandler(actions.APPROVE, approve, ("key", "index"))
        yield ButtonHandler(actions.ALLOW_EDITS, replace(approve, handler=_allow_edits), ("key",))
        choose = Command("choose", "Pick an answer", Group.TALK, _pick)
        yield ButtonHandler(actions.ANSWER, choose, ("key", "index"))
        yield ButtonHandler(actions.SKIP, Command("skip", "Skip it", Group.TALK, _skip), ("key",))


async def _answer(call: Call) -> Reply | None:
    key = call["question"] or call.hub.oldest_request(call.place, is_question=True)
    refusal = _respond(call, key, call["text"])
    if refusal or call.is_visible:
        return refusal
    return Reply("Your answer is passed on.", is_private=True)


async def _allow(call: Call) -> Reply | None:
    key = call.hub.oldest_request(call.place, is_question=False)
    number = call["number"]
    if not number:
        return _respond(call, key, True)
    if number.casefold() == "edits":
        return _respond(call, key, Grant.EDITS)
    is_a_number = number.isdecimal() and len(number) <= _MAX_DIGITS
    index = int(number) - 1 if is_a_number else _NO_OPTION
    return _respond(call, key, (index,))


async def _allow_edits(call: Call) -> Reply | None:
    return _respond(call, call["key"], Grant.EDITS)


async def _deny(call: Call) -> Reply | None:
    return _respond(call, call.hub.oldest_request(call.place, is_question=False), False)


async def _pick(call: Call) -> Reply | None:
    """Respond with the index that a button carries, or with those picked from a menu."""
    indexes = [call["index"]] if call["index"] else call.picked
    return _respond(call, call["key"], tuple(map(int, indexes)))


async def _skip(call: Call) -> Reply | None:
    return _respond(call, call["key"], None)


def _respond(call: Call, key: str, response: Response) -> Reply | None:
    """Respond to a request. If that counts, the request's own message shows it."""
    if refusal := call.hub.respond(key, call.person, response):
        return call.reply(refusal)
    return None
