from standins.buzz import AGENT, CHANNEL, COLLEAGUE, OWNER, hex_of, signed
from standins.kiro import HAIKU, OPUS
from standins.waiting import until


async def status_of(buzz, **payload):
    return (await buzz.control(**payload))["payload"]["status"]


async def test_the_picker_switches_and_gets_its_result(start, buzz, kiro):
    await start()
    await buzz.ask("hello", "answer 1 from auto done")
    result = await buzz.control(type="switch_model", modelId=OPUS, requestId="r1")
    assert (result["seq"], result["kind"], result["channelId"]) == (1, "control_result", CHANNEL)
    echoed = {"type": "switch_model", "modelId": OPUS, "requestId": "r1"}
    assert result["payload"] == echoed | {"status": "switched"}
    assert await status_of(buzz, type="switch_model", modelId="nope") == "unsupported_model"
    kiro.set(fail_on={"session/set_model": [-32602, "no"]})
    assert await status_of(buzz, type="switch_model", modelId=HAIKU) == "failure"
    await buzz.ask("again", f"answer 2 from {OPUS} done")


async def test_frames_pick_no_session_at_random(start, buzz, kiro):
    await start(sessions="thread")
    assert await status_of(buzz, type="cancel_turn") == "no_active_turn"
    first = await buzz.say("[[hold first]]")
    await buzz.say("[[hold]]")
    await kiro.prompted(2)
    assert await status_of(buzz, type="cancel_turn") == "ambiguous_target"
    assert await status_of(buzz, type="switch_model", modelId=OPUS) == "ambiguous_target"
    kiro.release("first")
    await buzz.reply_to(first, "answer 1 from auto done")
    assert await status_of(buzz, type="cancel_turn") == "sent"


async def test_a_foreign_stale_replayed_malformed_or_unknown_frame_has_no_effect(start, buzz):
    await start()
    await buzz.ask("hello", "answer 1")
    to_opus = {"type": "switch_model", "modelId": OPUS}
    genuine = await buzz.publish(buzz.frame(to_opus, age=60))
    await until(buzz.results)
    assert await status_of(buzz, type="switch_model", modelId=HAIKU) == "switched"
    await buzz.ask("!model", f"model: {HAIKU}")
    for frame in (
        genuine,
        buzz.frame(to_opus, by=COLLEAGUE),
        buzz.frame(to_opus, age=-400),
        buzz.frame(to_opus, age=400),
        buzz.frame("not json"),
        buzz.frame({"type": "switch_model", "modelId": 5}),
        buzz.frame({"type": "from_the_future", "modelId": OPUS}),
        signed(OWNER, 24200, "not encrypted", ["p", hex_of(AGENT)], ["frame", "control"]),
    ):
        await buzz.publish(frame)
    await buzz.ask("again", f"answer 2 from {HAIKU} done")
    assert len(buzz.results()) == 2
