"""Starts, stops and shapes the talk with the agent: `ask`, `steer`, `cancel`, `rotate` and more."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from kirocord.chat import actions
from kirocord.chat.budget import Budget
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.settings import Settings
from kirocord.chat.command import Access, Call, Command, Form, Group, Option
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.options import FILE, PROMPT, setting_option
from kirocord.chat.outcomes import Ambiguous, Cancelled, NotCompacted, Switched, SwitchRequest
from kirocord.chat.ports import Reply
from kirocord.chat.table import ButtonHandler, Feature
from kirocord.entities import Message, Person, Place, TurnOptions
from kirocord.markup import code, count, name
from kirocord_acp.catalog import Setting

_NOT_COMPACTED = {
    NotCompacted.BUSY: "The agent is busy. Compact when this turn has ended.",
    NotCompacted.NO_SESSION: "There is nothing to compact yet.",
}


@dataclass(frozen=True)
class TalkingFeature(Feature):
    """The commands that act on a conversation's turn and session, and the Stop button."""

    _registry: Registry
    _settings: Settings
    _chooser: Chooser
    _budget: Budget

    def commands(self) -> Iterator[Command]:
        model = setting_option(self._chooser, Setting.MODEL, Form.SLASH_ONLY)
        project = setting_option(self._chooser, Setting.PROJECT, Form.SLASH_ONLY)
        yield Command(
            "ask",
            "Ask the agent",
            Group.TALK,
            self._ask,
            (PROMPT, model, project, FILE),
            is_message=True,
        )
        yield Command(
            "steer",
            "Correct the running turn",
            Group.TALK,
            self._steer,
            (Option("message", "What the agent should do differently", is_required=True),),
            access=Access.CONTROL,
        )
        yield _CANCEL
        here = partial(Command, group=Group.TALK, needs_conversation=True)
        yield here("rotate", "Start a fresh session", handler=self._rotate, access=Access.CONTROL)
        yield here(
            "compact", "Shorten the agent's history", handler=self._compact, access=Access.CONTROL
        )
        yield here("mute", "Answer only mentions here", handler=self._mute)
        yield here("unmute", "Answer every message", handler=self._unmute)
        yield Command("shutdown", "Stop the bot", Group.OWNERS, _shut_down, access=Access.OWNERS)

    def buttons(self) -> Iterator[ButtonHandler]:
        yield ButtonHandler(actions.STOP, _CANCEL, ("turn",))

    async def _ask(self, call: Call) -> Reply | None:
        named = {each: call[each] for each in (Setting.PROJECT, Setting.MODEL) if call[each]}
        if refusal := await self._chooser.check(call.place, call.person, named):
            return call.reply(refusal)
        send = partial(_switch_and_send, call, named)
        return await call.in_a_thread(call["prompt"], TurnOptions(), send)

    async def _steer(self, call: Call) -> Reply | None:
        # Before anything else: a correction turns down open approvals, and may stop the turn.
        if refusal := await self._budget.refusal_for(call.person, call.place):
            return refusal
        return await call.submit(call["message"], steers=True)

    async def _rotate(self, call: Call) -> Reply:
        await self._registry.wake(call.place).rotate()
        text = f"rotated by {name(call.person)}. The next message starts a fresh session"
        if model := self._settings.current(call.place, Setting.MODEL):
            text += f" on {code(model)}"
        return Reply(f"{text}.")

    async def _compact(self, call: Call) -> Reply:
        if refusal := await self._registry.wake(call.place).compact(call.person):
            return Reply(_NOT_COMPACTED[refusal], is_private=True)
        return Reply(f"compacting the conversation, as {name(call.person)} asked.")

    async def _mute(self, call: Call) -> Reply:
        await self._registry.wake(call.place).mute(is_muted=True)
        by = name(call.person)
        return Reply(f"muted by {by}. Mention me in each message that is meant for me.")

    async def _unmute(self, call: Call) -> Reply:
        await self._registry.wake(call.place).mute(is_muted=False)
        return Reply(f"unmuted by {name(call.person)}. Messages here need no mention.")


async def _switch_and_send(
    call: Call, named: dict[Setting, str], place: Place, message: Message
) -> Reply | None:
    for setting, typed in named.items():
        outcome = await call.switch(SwitchRequest(place, call.person, setting, typed))
        if not isinstance(outcome, Switched):
            return call.reply(outcome)
        call.outlet.say(place, call.reply(outcome))
    return await call.send(place, message)


async def _cancel(call: Call) -> Reply:
    drop_queue = call["scope"].casefold() == "all"
    outcome = await call.hub.cancel(call.place, drop_queue=drop_queue, turn_id=call["turn"])
    if isinstance(outcome, Ambiguous):
        return call.reply(outcome)
    return _cancelled(outcome, call.person)


async def _shut_down(call: Call) -> Reply:
    call.hub.stop_requested.set()
    return Reply(f"shutting down, as {name(call.person)} asked.")


def _cancelled(outcome: Cancelled, by: Person) -> Reply:
    if not (outcome.had_turn or outcome.dropped):
        return Reply("nothing to cancel.", is_private=True)
    text = f"cancelled by {name(by)}."
    if outcome.dropped:
        text += f" {count(outcome.dropped, 'queued message')} dropped."
    if outcome.still_queued:
        text += f" {count(outcome.still_queued, 'queued message')} will still run."
    if not outcome.is_lasting:
        text += (
            " ⚠️ This could not be saved yet. If the bot stops before its store recovers, "
            "the messages may still run."
        )
    return Reply(text)


_CANCEL = Command(
    "cancel",
    "Stop the turn",
    Group.TALK,
    _cancel,
    (Option("scope", "Drop the queue too", words=("all",)),),
    access=Access.CONTROL,
)
