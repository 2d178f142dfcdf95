"""Puts the agent's questions to people, whatever `permissions` says. No answer is made up."""

import re
from contextlib import suppress
from math import isfinite

from kirocord.chat.approvals import wording as words
from kirocord.chat.approvals.pending import PendingRequests, Request, Response
from kirocord.chat.outcomes import NotUnderstood, Undecided
from kirocord.chat.turns.transcript import Transcript
from kirocord.entities import Person
from kirocord_acp.events import Answer, Field, Question, Takes


async def put(
    question: Question, requests: PendingRequests, transcript: Transcript, seconds: float
) -> list[Answer] | None:
    """Ask the fields one after another. Return None if a required one is skipped."""
    answers: list[Answer] = []
    is_attended = True
    for number, field in enumerate(question.fields):
        answer = None
        if is_attended:
            answer, is_attended = await _ask(question, number, requests, transcript, seconds)
        if answer is None and field.is_required:
            return None
        answers.append(answer)
    return answers


def understand(field: Field, text: str) -> Answer | NotUnderstood:
    """Read a typed answer: numbers of choices, a choice's label, `skip`, or free text."""
    text = text.strip()
    labels = [label.casefold() for label, _ in field.choices]
    numbers = (
        [int(each) - 1 for each in re.findall(r"\d+", text)]
        if re.fullmatch(r"(\d{1,4}\b[\s,.]*)+", text)
        else []
    )
    if text.casefold() in labels and not _are_choices(field, numbers):
        return (labels.index(text.casefold()),)
    if _are_choices(field, numbers):
        return tuple(dict.fromkeys(numbers))
    if text.casefold() == "skip":
        return None
    with suppress(ValueError, OverflowError):
        if field.takes in (Takes.NUMBER, Takes.INTEGER):
            if isfinite((int if field.takes is Takes.INTEGER else float)(text)):
                return text
        elif field.takes is Takes.TEXT and text:
            return text
    return NotUnderstood(words.what_it_takes(field))


def _are_choices(field: Field, numbers: list[int] | tuple[int, ...]) -> bool:
    fits = len(numbers) == 1 or (field.is_multiple and bool(numbers))
    return fits and all(each in range(len(field.choices)) for each in numbers)


async def _ask(
    question: Question,
    number: int,
    requests: PendingRequests,
    transcript: Transcript,
    seconds: float,
) -> tuple[Answer, bool]:
    """Return the answer, and whether anybody responded."""
    key = transcript.new_key()
    field = question.fields[number]
    answer: Answer = None
    by = None

    def take(person: Person, response: Response) -> Undecided | None:
        nonlocal answer, by
        given = understand(field, response) if isinstance(response, str) else response
        if isinstance(given, NotUnderstood):
            return given
        if isinstance(given, bool) or (isinstance(given, tuple) and not _are_choices(field, given)):
            return NotUnderstood(words.what_it_takes(field))
        answer = given
        by = person
        return None

    try:
        transcript.say(words.question(key, question, number, transcript.audience))
        await requests.wait(key, Request(transcript.place, True, take), seconds)
    finally:
        transcript.say(words.answered(key, question, number, answer, by))
    return answer, by is not None
