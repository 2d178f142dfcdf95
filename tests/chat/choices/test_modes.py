"""No prompt is sent in a mode that skips approval, unless an owner or the operator chose it."""

import pytest

from standins.discord.payloads import MEMBER, OWNER
from standins.frames import permission, tool, update
from standins.waiting import until

CLAUDES = ["acceptEdits", "default", "plan", "auto"]


@pytest.fixture
def mode_of(discord, kiro):
    async def at_the_next_prompt(thread):
        await discord.model_of(thread)
        return kiro.last_prompt()["chosen"]["mode"]

    kiro.set(modes=CLAUDES, mode="auto")
    return at_the_next_prompt


def entering(mode):
    return update("current_mode_update", currentModeId=mode)


async def test_a_session_leaves_an_owners_mode_unless_an_owner_chose_it(
    bot, discord, kiro, mode_of
):
    await bot.start()
    thread = await discord.converse()
    assert kiro.last_prompt()["chosen"]["mode"] == "default"
    await discord.ask(thread, "!mode auto", "mode updated", by=OWNER)
    await bot.restart()
    assert await mode_of(thread) == "auto"
    await discord.ask(thread, "!mode reset", "mode updated to default")
    await bot.restart()
    assert await mode_of(thread) == "default"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [({"mode": "acceptEdits"}, "acceptEdits"), ({"permissions": "allow"}, "auto")],
)
async def test_the_operator_may_choose_one(bot, discord, mode_of, keys, expected):
    await bot.start(agent=keys)
    assert await mode_of(await discord.converse()) == expected


async def test_a_members_choice_lapses_when_approvals_are_switched_on(bot, discord, mode_of):
    await bot.start(agent={"permissions": "allow"})
    thread = await discord.converse()
    await discord.ask(thread, "!mode acceptEdits", "mode updated")
    await bot.restart(agent={"permissions": "ask"})
    assert await mode_of(thread) == "default"


@pytest.mark.parametrize(
    "fault", [{"modes": ["auto", "yolo"]}, {"fail_on": {"session/set_mode": [-32602, "no"]}}]
)
async def test_with_no_way_out_of_one_the_turn_fails(bot, discord, kiro, mode_of, fault):
    kiro.set(**fault)
    await bot.start()
    await discord.see(await discord.mention("hello"), "failed: .*mode auto, which skips approval")
    assert not kiro.prompts()


async def test_the_agents_own_change_is_told_and_kept(bot, discord, kiro, mode_of):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!mode plan", r"mode updated to plan \(was default\)")
    await discord.ask(thread, kiro.play(entering("default")), "from plan to default.*done.*-# ")
    await bot.restart()
    assert await mode_of(thread) == "default"


@pytest.mark.parametrize(
    ("clicker", "between", "expected"),
    [(OWNER, [], "auto"), (MEMBER, [], "default"), (OWNER, [tool("x", "Later")], "default")],
)
async def test_an_owners_mode_is_kept_only_if_an_owners_click_led_to_it(
    bot, discord, kiro, mode_of, clicker, between, expected
):
    await bot.start()
    steps = kiro.play(permission("p", "Approve Plan"), *between, entering("auto"))
    thread = await discord.mention(f"{steps} [[hold]]", by=MEMBER if clicker == OWNER else OWNER)
    await discord.click(thread, "Yes", by=clicker)
    await discord.see(thread, "to auto" if expected == "auto" else "put back to default")
    await until(lambda: len(kiro.journal("session/set_mode")) == 1 + (expected != "auto"))
    kiro.release()
    await discord.see(thread, "done.*-# ")
    assert await mode_of(thread) == expected


async def test_hooks_forms_and_notices_are_asked_for(bot, kiro):
    await bot.start()
    (hello,) = await until(lambda: kiro.journal("initialize"))
    abilities = hello["params"]["clientCapabilities"]
    assert abilities["_meta"]["kiro"]["hooks"] == {"enabled": True, "v2": True}
    assert (abilities["elicitation"], abilities["session"]) == ({"form": {}}, {"notices": {}})
