"""The commands and buttons that show changes and take them back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from kirocord.chat import actions
from kirocord.chat.budget import Budget
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.command import Access, Call, Command, Group, Option
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.changes import wording as words
from kirocord.chat.features.changes.diffs import Diffs
from kirocord.chat.features.changes.history import History
from kirocord.chat.features.compare import wording as compare_words
from kirocord.chat.features.compare.results import CandidateResults
from kirocord.chat.features.options import setting_option, suggestions
from kirocord.chat.features.unsettled import UnsettledRewrites
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import MAX_ENTRIES, Reply
from kirocord.chat.table import ButtonHandler, Feature
from kirocord.masking import Secrets
from kirocord.store.rewrites import Rewrite
from kirocord.store.store import Store
from kirocord_acp.catalog import Setting

_REWRITES = ("undo", "redo", "retry")


@dataclass(frozen=True)
class ChangesFeature(Feature):
    """`diff`, `undo`, `redo`, `retry` and `log`. A button gives each the option `turn`."""

    _registry: Registry
    _store: Store
    _settings: Settings
    _chooser: Chooser
    _budget: Budget
    _diffs: Diffs
    _history: History
    _results: CandidateResults
    _unsettled: UnsettledRewrites
    _secrets: Secrets

    def __post_init__(self) -> None:
        self._unsettled.finish_with(self._finish, *_REWRITES)

    def commands(self) -> Iterator[Command]:
        control = partial(Command, access=Access.CONTROL, needs_conversation=True)
        report = partial(Command, is_read_only=True, needs_conversation=True)
        model = setting_option(self._chooser, Setting.MODEL)
        scope = Option("scope", "Everything since the conversation began", words=("all",))
        yield control("retry", "Run the last turn again", Group.COMPARE, self._retry, (model,))
        yield report(
            "diff", "Show what changed", Group.WORK, self._diff, (scope,), verb="show the diff"
        )
        yield control("undo", "Take the last changes back", Group.WORK, self._undo)
        yield control("redo", "Take the last undo back", Group.WORK, self._redo)
        yield report("log", "Attach the last turn", Group.WORK, self._log)

    def buttons(self) -> Iterator[ButtonHandler]:
        commands = {each.name: each for each in self.commands()}
        for action in (actions.DIFF, actions.UNDO, words.REDO):
            yield ButtonHandler(action, commands[action], ("turn",))
        retry = replace(commands["retry"], handler=self._retry_by_button)
        yield ButtonHandler(actions.RETRY, retry, ("turn",))

    async def recover(self, transport: str) -> None:
        await self._unsettled.resume(transport, *_REWRITES)

    async def _diff(self, call: Call) -> Reply:
        await self._registry.settled(call.place)
        state = await self._store.conversations.state(call.place)
        if call["scope"].casefold() == "all":
            return words.diff(await self._diffs.in_all(call.place, state))
        if not call["turn"] and (comparison := await self._results.undecided_in(call.place)):
            return compare_words.diffs(await self._results.of(comparison))
        return words.diff(await self._diffs.of_turn(call.place, state, call["turn"]))

    async def _undo(self, call: Call) -> Reply:
        if undone := await call.run_exclusive(
            partial(self._history.undo, call.person, call["turn"])
        ):
            return words.undone(undone, call.person)
        return words.NOTHING_TO_UNDO

    async def _redo(self, call: Call) -> Reply:
        if redone := await call.run_exclusive(
            partial(self._history.redo, call.person, call["turn"])
        ):
            return words.redone(redone, call.person)
        return words.NOTHING_TO_REDO

    async def _retry_by_button(self, call: Call) -> Reply:
        """Offer the models, and then retry on the one that is picked."""
        if call.picked:
            return await self._retry(
                replace(call, options={**call.options, "model": call.picked[0]})
            )
        models = list(islice(suggestions(self._chooser, call, Setting.MODEL, ""), MAX_ENTRIES))
        if models:
            return words.retry_menu(call["turn"], models)
        return await self._retry(call)

    async def _retry(self, call: Call) -> Reply:
        place = call.place
        pins = self._settings.pins(place)
        model = ""
        label = ""
        if typed := call["model"] or await self._history.last_requested_model(place):
            switch = self._chooser.resolve(place, [call.person], Setting.MODEL, typed)
            if not isinstance(switch, Switch):
                return call.reply(switch)
            pins = {**pins, **switch.pins}
            model = self._chooser.full_name(place, switch)
            label = switch.label
        if gone := self._settings.find_unconfigured(pins):
            raise CannotError(f"this thread's {gone.setting} is no longer configured")
        if refusal := await self._budget.refusal_for(call.person, place):
            return refusal
        retry = partial(self._history.retry, call.person, call["turn"], model)
        if taken_back := await call.run_exclusive(retry):
            return words.retrying(taken_back, label, call.person)
        return words.NOTHING_TO_RETRY

    async def _log(self, call: Call) -> Reply:
        """Attach the turn that runs, or else the last one."""
        await self._registry.settled(call.place)
        conversation = self._registry.awake(call.place)
        if conversation and conversation.turn:
            return words.log(self._secrets.mask_all(conversation.turn.to_text("(still to come)")))
        for turn in await self._store.turns.latest(call.place, 1):
            if text := await self._store.turns.text_of(turn):
                return words.log(text)
        return words.NO_LOG

    async def _finish(self, rewrite: Rewrite) -> None:
        conversation = self._registry.wake(rewrite.place)
        finishing = partial(self._history.finish, rewrite, conversation)
        if outcome := await conversation.run_beside(finishing):
            reply = words.finished_late(outcome, rewrite.by, rewrite.command)
            conversation.outlet.say(rewrite.place, reply)
