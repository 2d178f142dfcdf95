"""Puts the agent's questions to people, whatever `permissions` says. No answer is made up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

from kirocord.chat.approvals import wording as words
from kirocord.chat.approvals.pending import (
    Decision,
    PendingRequest,
    PendingRequests,
    RequestDisplay,
    RequestScope,
    Response,
)
from kirocord.chat.outcomes import NotUnderstood, Undecided
from kirocord.entities import Person
from kirocord_acp.events import Answer, Field, Question, Takes

_NUMBER_LIST = re.compile(r"(\d{1,4}\b[\s,.]*)+")


class PendingQuestion(PendingRequest[Answer]):
    """One field of a question, which waits for an answer."""

    is_question = True

    def __init__(self, key: str, scope: RequestScope, field: Field) -> None:
        super().__init__(key, scope)
        self._field = field

    def decide(self, person: Person, response: Response) -> Decision[Answer] | Undecided:
        answer: Answer | NotUnderstood = NotUnderstood(words.what_it_takes(self._field))
        if isinstance(response, str):
            answer = understand(self._field, response)
        elif response is None or (
            isinstance(response, tuple) and _are_choices(self._field, response)
        ):
            answer = response
        if isinstance(answer, NotUnderstood):
            return answer
        return Decision(answer, person)


@dataclass(frozen=True)
class Questions:
    """Asks one turn's questions."""

    _pending: PendingRequests
    _scope: RequestScope
    _display: RequestDisplay

    async def ask(self, question: Question) -> list[Answer] | None:
        """Ask the fields one after another. Return None if a required one gets no answer."""
        self._display.drop_tool(question.tool_id)
        self._display.show_if_it_fails(question.tool_id)
        answers: list[Answer] = []
        is_attended = True
        for number, field in enumerate(question.fields):
            answer = None
            if is_attended and (decision := await self._ask_field(question, number)):
                answer = decision.value
            else:
                is_attended = False
            if answer is None and field.is_required:
                return None
            answers.append(answer)
        return answers

    async def _ask_field(self, question: Question, number: int) -> Decision[Answer] | None:
        key = self._display.new_key()
        request = PendingQuestion(key, self._scope, question.fields[number])
        try:
            self._display.say(words.question(key, question, number, self._display.audience))
            await self._pending.wait(request)
        finally:
            if decision := request.decision:
                reply = words.answered(key, question, number, decision.value, decision.by)
            else:
                reply = words.answered(key, question, number, None, None)
            self._display.say(reply)
        return decision


def understand(field: Field, text: str) -> Answer | NotUnderstood:
    """Read a typed answer: numbers of choices, a choice's label, `skip`, or free text."""
    text = text.strip()
    if _NUMBER_LIST.fullmatch(text):
        indexes = [int(each) - 1 for each in re.findall(r"\d+", text)]
        if _are_choices(field, indexes):
            return tuple(dict.fromkeys(indexes))
    labels = [label.casefold() for label, _ in field.choices]
    if text.casefold() in labels:
        return (labels.index(text.casefold()),)
    if text.casefold() == "skip":
        return None
    if _takes_as_typed(field, text):
        return text
    return NotUnderstood(words.what_it_takes(field))


def _takes_as_typed(field: Field, text: str) -> bool:
    try:
        if field.takes is Takes.INTEGER:
            return isfinite(int(text))
        if field.takes is Takes.NUMBER:
            return isfinite(float(text))
    except (ValueError, OverflowError):
        return False
    return field.takes is Takes.TEXT and bool(text)


def _are_choices(field: Field, indexes: Sequence[int]) -> bool:
    if not indexes or (len(indexes) > 1 and not field.is_multiple):
        return False
    return all(each in range(len(field.choices)) for each in indexes)
