"""The turn that answers messages, on a fallback model if it must."""

from collections.abc import Iterator, Sequence

from kirocord.chat.services import Services
from kirocord.chat.turns.prompt import Prompt
from kirocord.chat.turns.turn import Owner, Turn
from kirocord.chat.wording import turns as words
from kirocord.entities import Message, authors_of
from kirocord.store.records import Record
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import ModelDownError, RefusedError
from kirocord_acp.events import Content, StopReason
from kirocord_acp.session import Session


class Answering(Turn):
    """Messages from people past their budget are left out, and the rest go through."""

    def __init__(self, services: Services, owner: Owner, messages: Sequence[Message]) -> None:
        super().__init__(services, owner, authors_of(messages), messages)
        self._prompt = Prompt(messages)

    async def _prepare(self) -> bool:
        if exhausted := await self._services.budget.check(self.reporter.authors):
            self.reporter.say(words.budget_reached(exhausted))
            stopped = {person.id for person in exhausted.people}
            self._prompt = Prompt([each for each in self.messages if each.author.id not in stopped])
            self.reporter.authors = authors_of(self._prompt.messages)
        prompt, archive = self._prompt, self._owner.venue.archive
        if prompt.messages and archive:
            await prompt.fetch_files(archive)
            if not self._owner.stored.record.has_prompted:
                prompt.discussion = await archive.discussion(self._place, prompt.messages[0])
        return bool(prompt.messages)

    async def _exchange(self, session: Session, before: Record) -> tuple[StopReason, str]:
        if not session.takes_images:
            self._prompt.refuse_images()
        if skipped := self._prompt.skipped():
            self.reporter.say(words.skipped(skipped))
            self.reporter.open()
        reason = await self._prompt_with_fallback(session, self._prompt.parts(before.interruption))
        return reason, words.flaw(reason, self.reporter.tally)

    async def _prompt_with_fallback(self, session: Session, parts: Sequence[Content]) -> StopReason:
        fallbacks = self._fallbacks(session, self.reporter.tally.model)
        while not self.stop_cause:
            try:
                return await session.prompt(parts, self.reporter)
            except ModelDownError:
                # A tool may have had effects, which a second run would repeat.
                if self.reporter.tally.tools or not await self._fall_back(session, fallbacks):
                    raise
        return StopReason.CANCELLED

    async def _fall_back(self, session: Session, fallbacks: Iterator[str]) -> bool:
        for model in fallbacks:
            try:
                await session.choose(Setting.MODEL, model)
            except RefusedError:
                continue
            self.reporter.say(words.falling_back(self.reporter.tally.model, model))
            self.reporter.start(model)
            return True
        return False

    def _fallbacks(self, session: Session, failed: str) -> Iterator[str]:
        chooser, tried = self._services.chooser, {failed}
        offer = chooser.offer(Setting.MODEL, session.catalog[Setting.MODEL])
        for choice in filter(None, map(offer.resolve, self._services.config.models.fallback)):
            authors = self.reporter.authors
            is_allowed = all(chooser.may_choose(each, Setting.MODEL, choice.id) for each in authors)
            if is_allowed and choice.id not in tried:
                tried.add(choice.id)
                yield choice.id
