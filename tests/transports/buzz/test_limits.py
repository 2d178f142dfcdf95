"""A relay that refuses, falls silent, or closes subscriptions."""

import asyncio
import json
import time
import uuid

import aiohttp
import pytest

from kirocord.transports.buzz import pace
from kirocord.transports.buzz.events import EventKind
from standins.buzz import AGENT, AUTH_TAG, CHANNEL, UNANSWERED, UNHEARD, signed
from standins.frames import request
from standins.waiting import free_port, until


def on_answers(*verdicts, words="answer"):
    """Give the events with these words these verdicts in turn, and admit all else."""
    left = list(verdicts)

    def verdict(verb, subject, *_):
        is_answer = verb == "EVENT" and subject["kind"] == 9 and words in subject["content"]
        return left.pop(0) if is_answer and left else None

    return verdict


async def test_closed_subscriptions_are_opened_again_when_the_relay_says(start, bot, buzz, door):
    async def readiness():
        async with aiohttp.request("GET", f"http://{address}/readyz") as response:
            return response.status

    address, second = f"127.0.0.1:{free_port()}", str(uuid.uuid4())
    bot.configure(http={"listen": address})
    await start(channels=[CHANNEL, second])
    door.verdict = lambda _verb, _name, *asked: "error: busy" if second in str(asked) else None
    closed_at = time.monotonic()
    await door.close_subscriptions("rate-limited: quota exceeded; retry in 1s")
    await buzz.ask("meanwhile", "answer 1")
    assert min(at for at, frame in door.frames if frame[0] == "REQ" and at > closed_at) > (
        closed_at + 1
    )
    assert await readiness() == 503
    door.verdict = on_answers()
    await buzz.ask("there too", "answer 1", channel=second)
    assert await readiness() == 200


async def test_a_refused_answer_is_signed_again_and_an_unanswered_one_is_not(start, buzz, door):
    await start()
    door.verdict = on_answers("rate-limited: retry in 1s", UNANSWERED)
    asked, _ = await buzz.ask("hello", "answer 1")
    await door.hang_up()
    await buzz.ask("again", "answer 2")
    refused, unanswered, resent, _ = door.events(9)
    assert refused["created_at"] < unanswered["created_at"]
    assert resent["id"] == unanswered["id"]
    assert len(buzz.replies_to(asked)) == 1


async def test_a_reply_answers_a_question_that_is_in_doubt(start, buzz, door, kiro):
    await start()
    door.verdict = on_answers(UNANSWERED, words="Why?")
    _, question = await buzz.ask(kiro.play(request("_kiro/userInput", question="Why?")), "Why")
    await buzz.say("because", root=question)
    assert [each["answer"] for each in await until(kiro.replies)] == ["because"]


@pytest.mark.parametrize("has_arrived", [True, False])
async def test_an_answer_in_doubt_that_is_too_old_to_resend_appears_once(
    start, buzz, door, has_arrived
):
    await start()
    door.verdict = on_answers(UNANSWERED if has_arrived else UNHEARD, "invalid: too old")
    asked = await buzz.say("hello")
    await until(lambda: door.events(9))
    await door.hang_up()
    await buzz.ask("again", "answer 2")
    assert len(buzz.replies_to(asked)) == 1
    assert len(door.events(9)) == (3 if has_arrived else 4)


async def test_a_part_that_is_refused_for_good_costs_only_that_part(start, buzz, door, kiro):
    await start()
    door.verdict = on_answers("blocked: bad word", words="MIDDLE")
    filler = "word " * 4000
    asked, _ = await buzz.ask(kiro.script(f"START {filler}MIDDLE {filler}END"), "END")
    first, gap, _ = (each["content"] for each in buzz.replies_to(asked))
    assert first.startswith("START")
    assert "could not be posted: blocked: bad word" in gap


async def test_the_agent_is_listed_with_its_owners_tag_and_others_fields_kept(start, buzz, door):
    theirs = {"name": "old", "avatar": "a.png", "channel_add_policy": "anyone"}
    await buzz.publish(signed(AGENT, 10100, json.dumps(theirs), age=5))
    await start(auth_tag=json.dumps(AUTH_TAG))
    (listing,) = await until(lambda: door.events(10100))
    expected = theirs | {"name": "Kiro Bot", "channel_ids": [CHANNEL]}
    assert expected.items() <= json.loads(listing["content"]).items()
    assert AUTH_TAG in listing["tags"]
    assert AUTH_TAG in door.events(22242)[0]["tags"]


async def test_frames_keep_within_the_relays_window_and_typing_gives_way(monkeypatch):
    monkeypatch.setattr(pace, "_FRAMES_SECONDS", 0.2)
    line, started_at = pace.Pace(), time.monotonic()
    assert sum(line.admits_at_once(EventKind.TYPING) for _ in range(30)) == 20
    await asyncio.gather(*(line.admit() for _ in range(21)))
    assert time.monotonic() - started_at >= 0.2

    line = pace.Pace()
    line.obey("rate-limited: retry in 60s")
    assert not line.admits_at_once(EventKind.TYPING)


async def test_a_stored_answer_appears_once_after_a_kill(command, buzz, door, section, kiro):
    """The first page is accepted, the second in doubt, and the third not yet sent."""
    door.verdict = on_answers(UNANSWERED, words="MIDDLE")
    await command.start(discord=None, buzz=section)
    await until(lambda: "Connected to Buzz" in command.log, seconds=60)
    filler = "word " * 4000
    asked, in_doubt = await buzz.ask(kiro.script(f"START {filler}MIDDLE {filler}END"), "MIDDLE")
    command.kill_all()
    await until(lambda: time.time() > in_doubt["created_at"] + 1)
    await command.start()
    await buzz.reply_to(asked, "END")
    await buzz.ask("!status", "idle")
    assert len(buzz.replies_to(asked)) == 3
    assert sum("START" in each["content"] for each in door.events(9)) == 1
