"""What must hold in the end, as the agent and Discord saw it."""

import re
import sqlite3
from collections import Counter
from contextlib import closing

from kirocord.store.database import FILE_NAME
from standins.waiting import plain


def nothing_ran_twice_unasked(kiro, talk):
    """A superseding switch repeats a message: after a cancel, in the same run of the bot."""
    last_prompt, cancelled, runs = {}, {}, Counter()
    for entry in kiro.journal("session/prompt", "session/cancel"):
        session = entry["params"]["sessionId"]
        if entry["event"] == "session/cancel":
            cancelled[session] = entry["at"]
            continue
        text = "\n".join(each["text"] for each in entry["params"]["prompt"])
        for marker in re.findall(r"(?m)^(?!> ).*\[\[echo (mark\d+x)", text):
            earlier, last_prompt[marker] = last_prompt.get(marker), entry
            was_cancelled = earlier and earlier["at"] < cancelled.get(session, 0)
            runs[marker] += not (was_cancelled and earlier["bot"] == entry["bot"])
            assert runs[marker] <= talk.requests[marker].runs, f"{marker} ran twice"


def each_finished_turn_was_delivered_once(scene, talk):
    with scene.store() as read:
        finished = read(
            "SELECT answer FROM turns JOIN turn_texts ON turn = number "
            "WHERE result = 'finished' AND kind IN ('answer', 'once', 'retry')"
        )
    stored = Counter(re.findall(r"mark\d+x", " ".join(finished)))
    for request in talk.sent:
        shown = len(talk.answers_to(request))
        assert shown == stored[request.marker] <= request.runs, f"shown {shown} times: {request}"


def confirmed_models_ran(scene, talk):
    """A message sent after a confirmation runs on that model, unless a later switch is asked."""
    for request in talk.sent:
        said = [e for e in scene.discord.messages.values() if e["channel_id"] == request.thread]
        asked = [each["content"].split()[1] for each in said if each["content"][:6] == "!model"]
        confirmed = [
            found[1]
            for each in said
            if int(each["id"]) < int(request.message)
            and (found := re.search(r"model updated to (\S+)", plain(each["content"])))
        ]
        if (ran := talk.answers_to(request)) and (confirmed or request.once_on):
            fitting = [request.once_on] if request.once_on else [confirmed[-1]]
            fitting += [] if request.once_on else asked[len(confirmed) :]
            assert ran[0] in fitting, f"ran on {ran}: {request}"
            scene.tally["models checked"] += 1


def only_a_yes_allowed(discord, talk):
    for thread in discord.channels:
        allowed = re.findall(r"(?m)^\s*decision allow", text := discord.text_in(thread))
        assert len(allowed) <= talk.allowed[thread], f"allowed unasked: {text}"


def no_schedule_ran_twice(scene):
    due = re.findall("The schedule often is due, for (.*)", scene.command.log)
    assert len(due) == len(set(due)), f"a run was due twice: {due}"
    runs = sum("on schedule" in each for each in scene.kiro.prompts())
    assert runs <= len(due), f"{runs} runs for {len(due)} times"
    scene.tally["scheduled runs"] = runs


def queues_are_empty(scene):
    return not _read_live(scene, "SELECT id FROM messages")


def nothing_is_left_to_do(scene):
    with scene.store() as read:
        assert not (left := read("SELECT id FROM messages")), f"still queued: {left}"
        assert not (left := read("SELECT name FROM notes WHERE name GLOB 'rewrite:*'")), left
    assert not scene.is_rewriting(), "a rewrite of files is unfinished"


def comparisons_are_settled(scene):
    return _read_live(scene, "SELECT phase FROM comparisons") <= {("ready",), ("closed",)}


def ships_are_settled(scene):
    unsettled = "SELECT name FROM notes WHERE name GLOB 'rewrite:*' UNION SELECT turn FROM outbox"
    return not _read_live(scene, unsettled)


def _read_live(scene, query):
    store = f"file:{scene.command.state / FILE_NAME}?mode=ro"
    with closing(sqlite3.connect(store, uri=True)) as running:
        return set(running.execute(query))


def stale_buttons(discord):
    """The threads in which a turn or an approval seems to go on."""
    return [each for each in discord.channels if {"Stop", "Yes"} & set(discord.buttons_in(each))]
