"""The commands and buttons that try a task on other models, and bring a result home."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.switch import Switch
from kirocord.chat.command import Access, Call, Command, Group, Option, Syntax
from kirocord.chat.conversation.overheard import OverheardMessages
from kirocord.chat.features.compare import wording as words
from kirocord.chat.features.compare.comparisons import Comparisons
from kirocord.chat.features.compare.forks import Forks
from kirocord.chat.features.compare.keeping import Keeping
from kirocord.chat.features.compare.results import CandidateResults
from kirocord.chat.features.compare.spending import ComparisonBudget
from kirocord.chat.features.compare.summary import DIFFS, KEEP
from kirocord.chat.features.options import FILE, PROMPT, setting_option
from kirocord.chat.outcomes import CannotError, Refusal
from kirocord.chat.ports import Reply
from kirocord.chat.table import ButtonHandler, Feature
from kirocord.entities import Message, Place, TurnOptions
from kirocord.models.names import take_names
from kirocord_acp.catalog import Setting

_ORDINALS = ("first", "second", "third", "fourth")


@dataclass(frozen=True)
class CompareFeature(Feature):
    """`fork`, `compare` and `keep`."""

    _chooser: Chooser
    _overheard: OverheardMessages
    _forks: Forks
    _comparisons: Comparisons
    _keeping: Keeping
    _results: CandidateResults
    _budget: ComparisonBudget

    def commands(self) -> Iterator[Command]:
        yield Command(
            "fork",
            "Go on in a new thread",
            Group.COMPARE,
            self._fork,
            (setting_option(self._chooser, Setting.MODEL),),
            access=Access.CONTROL,
            needs_conversation=True,
        )
        first, second, third, fourth = map(self._candidate_option, _ORDINALS)
        yield Command(
            "compare",
            "One task on 2 to 4 models",
            Group.COMPARE,
            self._compare,
            (first, second, PROMPT, third, fourth, FILE),
            access=Access.CONTROL,
            syntax=Syntax("<model>,<model> <prompt>", _read_models_and_prompt),
        )
        yield self._keep_command()

    def buttons(self) -> Iterator[ButtonHandler]:
        yield ButtonHandler(KEEP, self._keep_command(), ("fork",))
        diffs = Command(
            "diff", "Show each model's changes", Group.WORK, self._diffs, verb="show the diff"
        )
        yield ButtonHandler(DIFFS, diffs, ("comparison",))

    async def recover(self, transport: str) -> None:
        await self._comparisons.recover(transport)
        await self._keeping.recover(transport)

    def is_busy(self, place: Place) -> bool:
        return self._comparisons.is_under_way(place)

    async def cancel(self, place: Place) -> bool:
        return await self._comparisons.cancel(place)

    async def until_idle(self, place: Place) -> None:
        await self._comparisons.until_settled(place)

    def forget_message(self, message_id: str) -> None:
        self._comparisons.withdraw(message_id)

    async def close(self) -> None:
        await self._comparisons.close()

    def _candidate_option(self, ordinal: str) -> Option:
        return replace(
            setting_option(self._chooser, Setting.MODEL),
            name=ordinal,
            summary=f"The {ordinal} model",
            noun=f"{ordinal} model",
            is_required=ordinal in _ORDINALS[:2],
        )

    def _keep_command(self) -> Command:
        summary = "Outside the fork: which model of the last comparison"
        return Command(
            "keep",
            "Bring a fork's result home",
            Group.COMPARE,
            self._keep,
            (replace(setting_option(self._chooser, Setting.MODEL), summary=summary),),
            access=Access.CONTROL,
            needs_conversation=True,
        )

    async def _fork(self, call: Call) -> Reply:
        if not call.outlet.has_threads:
            raise CannotError("this chat has no threads to go on in")
        switch = None
        if call["model"]:
            switches = self._resolve(call, [call["model"]])
            if not isinstance(switches, list):
                return call.reply(switches)
            switch = switches[0]
        elif refusal := self._chooser.check_current_model(call.place, call.person):
            return call.reply(refusal)
        forked = await call.run_exclusive(partial(self._forks.fork, call.person, switch))
        return words.forked(forked, call.person)

    async def _compare(self, call: Call) -> Reply | None:
        if call["more"]:
            raise CannotError("that takes two to four models")
        switches = self._resolve(call, [call[each] for each in _ORDINALS if call[each]])
        if not isinstance(switches, list):
            return call.reply(switches)
        models = [self._chooser.full_name(call.place, each) for each in switches]
        for switch, model in zip(switches, models, strict=True):
            if models.count(model) > 1:
                raise CannotError(f"{switch.label} is named twice")
        if refusal := await self._budget.refusal_for(call.person, call.place, switches):
            return refusal
        start = partial(self._start_comparison, call, models)
        return await call.in_a_thread(call["prompt"], TurnOptions(), start)

    async def _start_comparison(
        self, call: Call, models: Sequence[str], thread: Place, message: Message
    ) -> Reply | None:
        """Start a comparison in its thread. The summary follows by itself."""
        call = replace(call, place=thread)
        switches = self._resolve(call, models)
        if not isinstance(switches, list):
            return call.reply(switches)
        await call.hub.join(thread)
        request = self._overheard.quoted_in(thread, message)
        await call.run_exclusive(partial(self._comparisons.start, request, switches))
        return None

    def _resolve(self, call: Call, names: Sequence[str]) -> list[Switch] | Refusal:
        switches = []
        for name in names:
            switch = self._chooser.resolve(call.place, [call.person], Setting.MODEL, name)
            if not isinstance(switch, Switch):
                return switch
            switches.append(switch)
        return switches

    async def _diffs(self, call: Call) -> Reply:
        comparison = await self._results.named(call.place, call["comparison"])
        return words.diffs(await self._results.of(comparison))

    async def _keep(self, call: Call) -> Reply:
        call.let_next_start()
        fork = call.place
        if call["fork"]:
            fork = call.place.within(call["fork"])
        elif call["model"]:
            label = self._chooser.label_of(call.place, call["model"])
            fork = await self._comparisons.fork_named(call.place, label)
        kept = await self._keeping.keep(fork, call.person)
        reply = words.kept(kept, call.person.name, call.outlet.link(fork))
        if kept.parent == call.place:
            return reply
        call.outlet.say(kept.parent, reply)
        return words.gone_home(call.outlet.link(kept.parent))


def _read_models_and_prompt(text: str) -> dict[str, str]:
    models, prompt = take_names(text)
    options = dict(zip(_ORDINALS, models, strict=False))
    options["more"] = ",".join(models[len(_ORDINALS) :])
    options["prompt"] = prompt
    return options
