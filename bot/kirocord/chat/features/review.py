"""`review`, which has a model say what is wrong with a thread's changes, or a comparison's.

The review is queued as a message. Its turn runs in a session and a copy of its own.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat.budget import Budget
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.switch import Switch
from kirocord.chat.command import Access, Call, Command, Group
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.features.changes.diffs import Diffs
from kirocord.chat.features.compare.results import CandidateResult, CandidateResults
from kirocord.chat.features.compare.summary import REVIEW
from kirocord.chat.features.options import setting_option
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import Reply
from kirocord.chat.table import ButtonHandler, Feature
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Intent, Message, Place, Quote, Relation, TurnOptions
from kirocord.markup import block, code, dotted, name, shorten
from kirocord.store.comparisons import Comparison
from kirocord.store.turns import Turns
from kirocord_acp.catalog import Setting

_LETTERS = "ABCD"
_MAX_DIFFS = 200_000
_MAX_REQUESTS = 20
_NOTHING_TO_REVIEW = Reply("nothing to review.", is_private=True)
_RULES = (
    "Change nothing. You may read files, with your tool for that or with a plain `cat`. "
    "Every other tool is refused. Be brief, put the gravest first, and name files and lines."
)
_ONE_CHANGE = (
    "Review the change below, which was made for the requests quoted above. Say what is wrong with "
    f"it, or that you found nothing. Your working folder is a copy with the change in it. {_RULES}"
)
_SEVERAL_CHANGES = (
    "Review the candidates below, each of which was made for the request quoted above. Say what is "
    "wrong with each, and end with the one that you would keep and why. Your working folder is a "
    f"copy of the files that they all began from. {_RULES}"
)


@dataclass(frozen=True)
class _Brief:
    """What a reviewer is given, and what people are told after its answer."""

    text: str
    requests: tuple[Quote, ...]
    snapshot: str
    afterword: str = ""


@dataclass(frozen=True)
class ReviewFeature(Feature):
    """The command `review`, and a comparison's Review button."""

    _turns: Turns
    _chooser: Chooser
    _budget: Budget
    _locations: Locations
    _diffs: Diffs
    _results: CandidateResults

    def commands(self) -> Iterator[Command]:
        yield Command(
            "review",
            "Have a model review the changes",
            Group.COMPARE,
            self._review,
            (setting_option(self._chooser, Setting.MODEL),),
            access=Access.CONTROL,
            needs_conversation=True,
        )

    def buttons(self) -> Iterator[ButtonHandler]:
        for command in self.commands():
            yield ButtonHandler(REVIEW, command, ("comparison",))

    async def _review(self, call: Call) -> Reply:
        place = call.place
        switch = None
        if call["model"]:
            resolved = self._chooser.resolve(place, [call.person], Setting.MODEL, call["model"])
            if not isinstance(resolved, Switch):
                return call.reply(resolved)
            switch = resolved
        elif restricted := self._chooser.check_current_model(place, call.person):
            return call.reply(restricted)
        if refusal := await self._budget.refusal_for(call.person, place):
            return refusal
        if not await call.run_exclusive(partial(self._queue, call, switch)):
            return _NOTHING_TO_REVIEW
        on_model = f" on {code(switch.label)}" if switch else ""
        return Reply(f"🔍 reviewing{on_model}, as {name(call.person)} asked.")

    async def _queue(self, call: Call, switch: Switch | None, conversation: Conversation) -> bool:
        """Queue the review, if there is anything to review. This is an exclusive job."""
        place = call.place
        agent = self._chooser.agent_after(place, switch) if switch else None
        location = self._locations.of(place, conversation.state)
        if agent and not self._locations.reaches(agent.key, location):
            raise CannotError("that model's agent works on another machine than this folder's")
        if not (brief := await self._brief(call, conversation)):
            return False
        model = self._chooser.full_name(place, switch) if switch else ""
        options = TurnOptions(
            Intent.REVIEW, model, snapshot=brief.snapshot, afterword=brief.afterword
        )
        message = Message.on_behalf_of(call.person, brief.text, options)
        await conversation.start_over(
            lambda state: state, [replace(message, quotes=brief.requests)], []
        )
        return True

    async def _brief(self, call: Call, conversation: Conversation) -> _Brief | None:
        place = call.place
        if call["comparison"]:
            return await self._of_candidates(await self._results.named(place, call["comparison"]))
        if comparison := await self._results.undecided_in(place):
            return await self._of_candidates(comparison)
        changes = await self._diffs.in_all(place, conversation.state)
        if not changes.count:
            return None
        location = self._locations.of(place, conversation.state)
        snapshot = await self._locations.workspace(location).checkpoint(location.site, place.key)
        text = f"{_ONE_CHANGE}\n\n{block(shorten(changes.patch, _MAX_DIFFS), 'diff')}"
        return _Brief(text, await self._requests_in(place), snapshot)

    async def _of_candidates(self, comparison: Comparison) -> _Brief | None:
        """The candidates under letters, in random order."""
        results = await self._results.of(comparison)
        if any(each.is_at_work for each in results):
            raise CannotError("a model is still at work. Wait for it, or cancel it")
        if not any(each.changes.count for each in results):
            return None
        random.shuffle(results)
        lettered = dict(zip(_LETTERS, results, strict=False))
        parts = (_candidate(letter, each, len(results)) for letter, each in lettered.items())
        text = _without_names("\n\n".join(parts), [each.model for each in results])
        key = dotted(f"**{letter}** is {code(each.model)}" for letter, each in lettered.items())
        # The first is the one that all of them got.
        requests = (await self._requests_in(results[0].fork))[:1]
        return _Brief(f"{_SEVERAL_CHANGES}\n\n{text}", requests, comparison.snapshot, key)

    async def _requests_in(self, place: Place) -> tuple[Quote, ...]:
        """What people asked for in a conversation's turns that stand, oldest first."""
        standing = [each for each in await self._turns.latest(place) if not each.fate]
        messages: list[Message] = []
        for turn in reversed(standing[:_MAX_REQUESTS]):
            if text := await self._turns.text_of(turn):
                messages += text.messages
        return tuple(Quote(e.author.name, e.text, Relation.EARLIER, id=e.id) for e in messages)


def _candidate(letter: str, result: CandidateResult, of_so_many: int) -> str:
    check = result.check_outcome.replace("_", " ") or "was not run"
    heading = f"Candidate {letter}. The project's check {check}."
    if not result.changes.count:
        return f"{heading} It changed nothing."
    return f"{heading}\n{block(shorten(result.changes.patch, _MAX_DIFFS // of_so_many), 'diff')}"


def _without_names(text: str, models: Sequence[str]) -> str:
    """A text in which no model has signed its work. An id such as `auto` may be any word."""
    for model in models:
        model_id = model.partition("@")[0]
        if not model_id.isalpha():
            text = re.sub(re.escape(model_id), "(a model)", text, flags=re.IGNORECASE)
    return text
