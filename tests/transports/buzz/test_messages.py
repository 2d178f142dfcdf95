import json
import uuid

from standins.buzz import (
    AGENT,
    AUTH_TAG,
    CHANNEL,
    COLLEAGUE,
    OWNER,
    RELAY,
    STRANGER,
    hex_of,
    signed,
)
from standins.frames import request
from standins.kiro import HAIKU, OPUS
from standins.waiting import until


async def test_a_reply_is_signed_threaded_and_preceded_by_typing(start, buzz, kiro):
    await start()
    asked = await buzz.say("[[hold]]")
    await until(lambda: any(each["kind"] == 20002 for each in buzz.from_agent))
    kiro.release()
    reply = await buzz.reply_to(asked, "answer 1 from auto done\n\nauto · 0.42 credits")
    assert ["h", CHANNEL] in reply["tags"]
    _, deeper = await buzz.ask("more", "answer 2", root=asked)
    assert [tag for tag in deeper["tags"] if tag[0] == "e"] == [["e", asked["id"], "", "reply"]]
    assert kiro.prompts()[1].endswith("]\nmore")


async def test_the_owners_switch_supersedes_a_turn(start, buzz, kiro):
    await start()
    asked = await buzz.say("[[hold-on auto]]")
    await kiro.prompted()
    await buzz.ask("!model", f"model: auto.*available:.*{OPUS}")
    await buzz.ask("!model opus", f"model updated to {OPUS}")
    await buzz.reply_to(asked, f"answer 1 from {OPUS} done")


async def test_commands_are_the_owners_and_only_listed_people_are_served(start, buzz, kiro):
    await start()
    await buzz.say("let me in", by=STRANGER)
    await buzz.publish(signed(OWNER, 9, "unaddressed", ["h", CHANNEL]))
    await buzz.ask("!model opus", "answer 1 from auto done", by=COLLEAGUE)
    await buzz.ask("hey !model opus", "answer 2 from auto done")
    assert [each.partition("\n")[2] for each in kiro.prompts()] == [
        "!model opus",
        "hey !model opus",
    ]


async def test_the_owner_approves_a_tool_by_message(start, buzz):
    await start()
    for answer, decision in (("!allow", "allow_once"), ("!deny", "reject_once")):
        asked, question = await buzz.ask("[[permission]]", "rm -r build.*!allow", by=COLLEAGUE)
        assert ["p", hex_of(OWNER)] in question["tags"]
        await buzz.say(answer)
        await buzz.reply_to(asked, "by ")
        await buzz.reply_to(asked, f"decision {decision}")
    await buzz.ask("!allow", "expired")


async def test_a_channel_wide_switch_takes_one_session_but_not_several(start, buzz):
    await start(sessions="thread")
    await buzz.ask("!status", "in a thread")
    first, _ = await buzz.ask("one", "answer 1 from auto done")
    await buzz.ask("!model haiku", "model updated")
    await buzz.ask("more", f"answer 2 from {HAIKU} done", root=first)
    second, _ = await buzz.ask("two", "answer 1 from auto done")
    await buzz.ask("!model opus", "ambiguous")
    await buzz.ask("!model opus", "model updated", root=second)
    await buzz.ask("more", f"answer 3 from {HAIKU} done", root=first)
    await buzz.ask("more", f"answer 2 from {OPUS} done", root=second)


async def test_membership_is_found_and_followed(start, buzz, kiro):
    added, me = str(uuid.uuid4()), ["p", hex_of(AGENT)]
    await buzz.publish(signed(RELAY, 39002, "", ["d", CHANNEL], me))
    await start(channels=[], sessions="thread")
    await buzz.ask("found", "answer 1")
    await buzz.publish(signed(RELAY, 44101, "", me, ["h", CHANNEL]))
    await buzz.publish(signed(RELAY, 44100, "", me, ["h", added]))
    await buzz.ask("!model haiku", "model updated.*new threads", channel=added)
    await buzz.say("after leaving")
    await buzz.ask("added", f"answer 1 from {HAIKU} done", channel=added)
    assert "after leaving" not in str(kiro.prompts())


async def test_a_relay_restart_loses_and_repeats_nothing(start, buzz, kiro, caplog):
    await start()
    before = await buzz.say("before [[hold]]")
    await kiro.prompted()
    await buzz.stop()
    await until(lambda: "relay is tried again" in caplog.text)
    kiro.release()
    await until(lambda: kiro.journal("ended"))
    meanwhile = buzz.keep(buzz.message("meanwhile"))
    await buzz.start()
    await buzz.reply_to(meanwhile, "answer 2")
    await buzz.ask("after", "answer 3")
    assert len(buzz.replies_to(before)) == 1
    assert len(kiro.prompts()) == 3


async def test_a_restart_of_the_bot_picks_up_what_it_missed_once(start, bot, buzz, kiro):
    await start()
    await buzz.ask("before", "answer 1")
    await bot.stop()
    meanwhile = await buzz.say("meanwhile")
    await start()
    await buzz.reply_to(meanwhile, "answer 2")
    assert "before" not in kiro.prompts()[1]


async def test_it_runs_beside_discord_in_one_pool_and_masks_its_key(
    start, bot, buzz, discord, kiro
):
    bot.configure(pool={"max_sessions": 1})
    await start(with_discord=True)
    await discord.converse()
    await buzz.ask(f"[[echo {AGENT.secret_key().to_hex()}]]", r"\[secret\] answer 1")
    assert len(kiro.running()) == 1


async def test_anybody_answers_a_question_by_number_or_by_reply(start, buzz, kiro):
    asked = request("_kiro/userInput", question="Which?", options=[{"title": "A"}, {"title": "B"}])
    await start()
    said, question = await buzz.ask(kiro.play(asked, asked), r"1\. A\n2\. B.*!answer")
    await buzz.say("neither", root=question, by=COLLEAGUE)
    await until(lambda: len([e for e in buzz.replies_to(said) if "2. B" in e["content"]]) == 2)
    await buzz.say("!answer 2", by=COLLEAGUE)
    await buzz.reply_to(said, "answer 1")
    assert [each["answer"] for each in kiro.replies()] == ["neither", "B"]


async def test_the_agent_sees_a_threads_root_once_and_what_is_replied_to(start, buzz, kiro):
    def unaddressed(keys, text, *tags):
        return buzz.publish(signed(keys, 9, text, ["h", CHANNEL], *tags))

    await start(sessions="thread")
    alert = await unaddressed(STRANGER, "THE ALERT")
    remark = await unaddressed(COLLEAGUE, "THE REMARK", ["e", alert["id"], "", "reply"])
    await buzz.ask("fix it", "answer 1", ["e", alert["id"], "", "root"], root=remark)
    await buzz.ask("go on", "answer 2", root=alert)
    first, second = kiro.prompts()
    assert first.index("> THE ALERT") < first.index("> THE REMARK") < first.index("fix it")
    assert first.count("outside") == 1
    assert "THE ALERT" not in second


async def test_a_queued_message_has_a_reaction_until_it_runs_after_a_restart(
    start, bot, buzz, kiro
):
    def published(kind):
        return [each for each in buzz.from_agent if each["kind"] == kind]

    await start()
    await buzz.say("[[hold]]")
    await kiro.prompted()
    waiting = await buzz.say("next")
    (reaction,) = await until(lambda: published(7))
    assert reaction["tags"] == [["e", waiting["id"]]]
    await bot.stop()
    await start()
    await buzz.reply_to(waiting, "answer")
    await until(lambda: [["e", reaction["id"]]] in [each["tags"] for each in published(5)])


async def test_a_forum_post_is_answered_with_comments_after_a_restart_too(start, bot, buzz, kiro):
    await start()
    post, answer = await buzz.ask("why?", "answer 1", kind=45001)
    await buzz.say("[[hold]]", root=post, kind=45003)
    await kiro.prompted(2)
    await bot.stop()
    await start()
    notice = await buzz.reply_to(post, "interrupted")
    assert (answer["kind"], notice["kind"]) == (45003, 45003)


async def test_a_profile_gains_the_owners_tag_and_keeps_its_name(start, buzz):
    await start(auth_tag=json.dumps(AUTH_TAG))
    (profile,) = await until(
        lambda: [e for e in buzz.from_agent if e["kind"] == 0 and AUTH_TAG in e["tags"]]
    )
    assert json.loads(profile["content"])["display_name"] == "Kiro Bot"


async def test_the_desktop_is_told_that_a_turn_starts_goes_on_and_ends(
    start, buzz, kiro, monkeypatch
):
    monkeypatch.setattr("kirocord.transports.buzz.telemetry._LIVENESS_SECONDS", 1)
    await start(auth_tag=json.dumps(AUTH_TAG))
    await buzz.say("[[hold]]")
    await until(lambda: buzz.results("turn_liveness"))
    assert not buzz.results("turn_completed")
    kiro.release()
    await until(lambda: buzz.results("turn_completed"))
    frames = [buzz.results(f"turn_{each}")[0] for each in ("started", "liveness", "completed")]
    assert {(each["channelId"], each["turnId"]) for each in frames} == {
        (CHANNEL, frames[0]["turnId"])
    }


async def test_who_is_served_follows_the_file(start, bot, buzz):
    await start()
    bot.configure(buzz={"allowed_users": [hex_of(STRANGER)]})
    bot.config.reload()
    refused = await buzz.say("still me", by=COLLEAGUE)
    await buzz.ask("I am new", "answer 1 from", by=STRANGER)
    assert not buzz.replies_to(refused)
