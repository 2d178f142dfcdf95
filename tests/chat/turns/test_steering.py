import pytest

from standins.discord.payloads import OWNER
from standins.frames import permission
from standins.waiting import until

HELD = "[[echo begun]] [[hold]]"
CORRECTION = "not the public API"


def times_read(kiro):
    texts = [*kiro.prompts(), *(each["text"] for each in kiro.journal("steered"))]
    return sum(CORRECTION in each for each in texts)


async def steered(discord, first=HELD, **fields):
    thread = await discord.mention(first)
    await discord.see(thread, "begun")
    return thread, await discord.say(thread, f"!steer {CORRECTION}", **fields)


@pytest.mark.parametrize(("engine", "way"), [("v2", "kiro"), ("v3", "kiro"), ("both", "adapter")])
async def test_a_correction_goes_into_the_running_turn(bot, discord, kiro, engine, way):
    kiro.set(engine=engine, steering=way)
    await bot.start()
    thread, said = await steered(discord, f"{HELD} [[tool grep]]")
    await until(lambda: kiro.journal("_session/steer", "_session/steering"))
    kiro.release()
    await until(lambda: discord.reactions.get(said["id"]) == "✅")
    assert "STEERING" not in await discord.see(thread, "answer 1")
    await bot.restart()
    await discord.ask(thread, "next", "answer 2")
    assert (times_read(kiro), len(kiro.prompts()), kiro.journal("session/cancel")) == (1, 2, [])


async def test_one_that_is_never_taken_up_runs_next_and_only_then(bot, discord, kiro):
    kiro.set(steering="kiro")
    await bot.start()
    thread, _ = await steered(discord)
    await until(lambda: kiro.journal("_session/steer"))
    kiro.release()
    await discord.see(thread, "answer 1.*answer 2")
    await discord.ask(thread, "[[tool grep]]", "answer 3")
    assert (times_read(kiro), CORRECTION in kiro.prompts()[1]) == (1, True)
    assert "interrupted" not in kiro.prompts()[1]


@pytest.mark.parametrize("obstacle", ["no steering", "a file"])
async def test_otherwise_the_turn_stops_and_the_correction_runs_next(bot, discord, kiro, obstacle):
    kiro.set(steering="kiro" if obstacle == "a file" else None)
    await bot.start()
    files = [discord.attach("rules.txt", b"keep it")] if obstacle == "a file" else []
    thread, _ = await steered(discord, attachments=files)
    await discord.see(thread, "stopped for a correction.*answer 1")
    assert (times_read(kiro), "interrupted" in kiro.prompts()[1]) == (1, True)
    assert ("keep it" in kiro.prompts()[1]) == bool(files)
    await discord.ask(thread, "!steer with no turn", "answer 2")
    assert len(kiro.journal("session/cancel")) == 1


async def test_an_open_approval_is_rejected_first(bot, discord, kiro):
    kiro.set(steering="kiro")
    await bot.start()
    thread = await discord.mention(f"{kiro.play(permission('c', 'Drop'))} [[hold]] [[tool grep]]")
    await discord.button(thread, "Yes")
    await discord.slash(thread, "steer", CORRECTION, message=CORRECTION)
    assert await until(kiro.chosen) == ["No"]
    await until(lambda: kiro.journal("_session/steer"))
    kiro.release()
    await discord.see(thread, "answer 1")
    assert (times_read(kiro), "Yes" in discord.buttons_in(thread)) == (1, False)


async def test_a_waiting_correction_outlasts_a_restart_but_no_cancel(bot, discord, kiro):
    kiro.set(steering="kiro")
    await bot.start()
    thread, said = await steered(discord)
    await until(lambda: kiro.journal("_session/steer"))
    await discord.ask(thread, "!cancel", "cancelled")
    await until(lambda: discord.reactions.get(said["id"]) == "🚫")
    await discord.ask(thread, "[[tool grep]]", "answer 1")
    assert times_read(kiro) == 0

    thread, _ = await steered(discord)
    await until(lambda: kiro.journal("_session/steer")[1:])
    await bot.restart()
    await discord.see(thread, "answer 1")
    assert times_read(kiro) == 1


async def test_steering_is_a_control(bot, discord, kiro):
    await bot.start(discord={"owner_only_controls": True})
    thread, _ = await steered(discord)
    await discord.see(thread, "not allowed")
    await discord.ask(thread, f"!steer {CORRECTION}", "answer 1", by=OWNER)
    assert times_read(kiro) == 1
