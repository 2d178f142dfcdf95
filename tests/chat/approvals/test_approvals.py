import asyncio
import copy

import pytest

from kirocord.chat.approvals.pending import Decision, PendingRequests, RequestScope
from kirocord.chat.approvals.questions import PendingQuestion
from kirocord.chat.outcomes import Expired
from kirocord.entities import Person, Place
from kirocord_acp.events import Field, Takes
from standins.discord.payloads import MEMBER, OWNER, STRANGER, TOKEN, TRUSTED
from standins.discord.rules import components
from standins.frames import output, permission, say, tool, update
from standins.waiting import until


@pytest.mark.usefixtures("each_engine")
async def test_the_first_allowed_click_decides_and_is_named(bot, discord):
    await bot.start()
    thread = await discord.mention(f"[[echo <@{TRUSTED}>]] [[permission]]")
    question, always = copy.deepcopy(await discord.button(thread, "Always"))
    assert "rm -r build" in question["content"]
    assert [part.get("label") for part in components(question)] == [None, "Always", "Yes", "No"]
    await discord.use(question, always, by=STRANGER)
    await discord.use(*await discord.button(thread, "No"), by=TRUSTED)
    await discord.use(question, always)
    await discord.see(thread, "No, chosen by user23.*decision reject_once")
    await discord.see(thread, "expired")
    assert discord.pinged_in(thread) == {MEMBER}


async def test_a_diff_is_shown_and_a_long_one_attached(bot, discord):
    await bot.start()
    short, _ = await discord.button(await discord.mention("[[permission 2]]"), "Yes")
    long, _ = await discord.button(await discord.mention("[[permission 500]]"), "Yes")
    assert "creates `a.py`\n```diff\n+line 0\n+line 1\n```" in short["content"]
    assert "+line 499" not in long["content"]
    assert "+line 499" in discord.text_of(long)


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("policy", ["deny", "ask"])
async def test_deny_and_the_timeout_refuse_once(bot, discord, policy):
    await bot.start(agent={"permissions": policy, "approval_timeout_minutes": 0.002})
    await discord.see(await discord.mention("[[permission]]"), "decision reject_once")


async def test_allow_allows_once_without_asking(bot, discord):
    await bot.start(agent={"permissions": "allow"})
    thread = await discord.mention("[[permission]]")
    assert "approval" not in await discord.see(thread, "decision allow_once")


@pytest.mark.parametrize("ending", ["cancel", "restart"])
async def test_buttons_expire_with_their_turn(bot, discord, ending):
    await bot.start()
    thread = await discord.mention("[[permission]]")
    question = copy.deepcopy(await discord.button(thread, "Yes"))
    await (bot.restart() if ending == "restart" else discord.say(thread, "!cancel"))
    await discord.see(thread, "expired: nobody decided")
    assert "expired" in (await discord.use(*question)).original["content"]


async def test_waiting_for_approval_is_not_silence(bot, discord):
    await bot.start(agent={"silence_timeout_seconds": 1, "approval_timeout_minutes": 0.03})
    await discord.see(await discord.mention("[[permission]]"), "decision reject_once")


async def test_owner_only_controls_cover_approvals(bot, discord):
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.mention("[[permission]]")
    click = await discord.use(*await discord.button(thread, "Yes"))
    assert "not allowed" in click.original["content"]
    await discord.use(*await discord.button(thread, "Yes"), by=OWNER)
    await discord.see(thread, "decision allow_once")


@pytest.mark.parametrize(
    ("kind", "keys"),
    [("allow_always", {}), ("allow_forever", {}), ("allow_once", {"owner_modes": "lasting"})],
)
async def test_an_option_that_lasts_or_is_an_owners_mode_is_for_owners(
    bot, discord, kiro, kind, keys
):
    await bot.start(agent=keys)
    thread = await discord.mention(
        kiro.play(permission("c", "Run", {"Lasting": kind, "No": "reject_once"}))
    )
    assert "not allowed" in (await discord.click(thread, "Lasting")).original["content"]
    await discord.click(thread, "Lasting", by=OWNER)
    assert await until(kiro.chosen) == ["Lasting"]


async def test_always_allow_can_be_everyones(bot, discord):
    await bot.start(agent={"always_allow": "everyone"})
    await discord.click(thread := await discord.mention("[[permission]]"), "Always")
    await discord.see(thread, "decision allow_always")


async def test_an_approval_shows_what_it_approves_and_then_shrinks(bot, discord, kiro, repository):
    def edit(kind="edit", **given):
        return tool("e", "Change", kind=kind, rawInput=given), permission("e", "Change")

    shell = {"command": "rm -r a", "description": "To tidy up", "working_dir": "/etc"}
    shown = {
        r"> To tidy up.*sh\nrm -r a.*/etc": [
            permission("s", "Run", kind="execute", rawInput=shell)
        ],
        r'mcp__db.*"command": "DROP"': [permission("m", "mcp__db", rawInput={"command": "DROP"})],
        "Drop the table": [
            permission("p", "Plan", kind="switch_mode", content=output("Drop the table"))
        ],
        "(?s)x{300} --force": [permission("t", f"Running: {'x' * 300} --force")],
        r"edits cart.py\ndiff\n-a\n\+b": edit(path="$CWD/cart.py", oldStr="a", newStr="b"),
        r"overwrites cart.py.*-total = 1\n\+new": edit(path="$CWD/cart.py", text="new"),
        r"creates or overwrites local.cfg\ndiff\n\+new": edit(path="local.cfg", text="new"),
        "deletes /etc/hosts": edit("delete", targetFile="file://$CWD/" + "../" * 20 + "etc/hosts"),
    }
    await bot.start()
    thread = await discord.converse()
    for expected, steps in shown.items():
        said = await discord.say(thread, kiro.play(*steps))
        assert str(repository) not in await discord.see(thread, expected, after=said["id"])
        question, no = await discord.button(thread, "No")
        await discord.use(question, no)
        await discord.see(thread, "No, chosen by user22.*done.*-# ", after=said["id"])
        assert ("\n" in question["content"], question["components"]) == (False, [])


def write(call, path):
    return tool(call, "Write", kind="edit", rawInput={"path": path, "text": "new"})


def review(*calls):
    asked = permission("r", "Review changes", {"Accept": "allow_once", "Reject": "reject_once"})
    files = [{"path": "$CWD/a.txt", "toolCallId": each} for each in calls]
    asked["params"]["_meta"] = {"kiro": {"type": "turn_approval", "files": files}}
    return asked


async def test_a_review_is_asked_only_if_it_has_a_write_that_nobody_approved(bot, discord, kiro):
    await bot.start()
    approved = write("1", "$CWD/a.txt"), permission("1", "Write"), review("1")
    thread = await discord.mention(kiro.play(*approved, write("2", "$CWD/a.txt"), review("1", "2")))
    await discord.click(thread, "Yes")
    question, _ = await discord.button(thread, "Accept")
    assert (kiro.chosen(), "`a.txt`" in question["content"]) == (["Yes", "Accept"], True)


async def test_a_review_of_a_rejected_write_is_asked(bot, discord, kiro):
    await bot.start()
    steps = write("1", "$CWD/a.txt"), permission("1", "Write"), review("1")
    await discord.click(thread := await discord.mention(kiro.play(*steps)), "No")
    await discord.button(thread, "Accept")
    assert kiro.chosen() == ["No"]


async def test_an_option_that_was_not_offered_decides_nothing(bot, discord):
    await bot.start()
    question, yes = await discord.button(thread := await discord.mention("[[permission]]"), "Yes")
    for number in ("9", "-1"):
        unknown = yes | {"custom_id": yes["custom_id"][:-1] + number}
        assert "none of the options" in (await discord.use(question, unknown)).original["content"]
    await discord.click(thread, "No")
    await discord.see(thread, "decision reject_once")


async def test_of_two_responses_in_one_instant_only_the_first_counts():
    requests, person = PendingRequests(lambda _: None), Person("1", "somebody")
    place = Place("discord", "1", "2")
    request = PendingQuestion("key", RequestScope(place, 60, "turn"), Field("", takes=Takes.TEXT))
    waiting = asyncio.create_task(requests.wait(request))
    await until(lambda: requests.waiting_in(place))
    assert [requests.respond("key", person, said) for said in ("a", "b")] == [None, Expired()]
    await waiting
    assert request.decision == Decision("a", person)


async def test_secrets_are_masked_before_anything_is_clipped_or_attached(bot, discord, kiro):
    await bot.start(agent={"env": {"DB_PASSWORD": 'a "quoted" word'}})
    options = {f"Yes, and never ask again about curl --oauth2-bearer {TOKEN}": "allow_once"}
    edit = [{"type": "diff", "path": f"{TOKEN}.env", "newText": f"{TOKEN}\n" + "A=1\n" * 900}]
    asked = permission("k", "Write", options, content=edit, rawInput={"as": 'a "quoted" word'})
    thread = await discord.mention(kiro.play(asked))
    question = copy.deepcopy(await discord.button(thread, "Yes"))
    assert "A=1" in (shown := discord.text_in(thread) + str(question))
    assert (TOKEN[:20] in shown, "quoted" in shown) == (False, False)
    await discord.use(*question)
    assert await until(kiro.chosen) == list(options)


async def test_approvals_that_end_before_they_are_posted_never_are(bot, discord, kiro):
    discord.limiter.writes = (3, 1.0)
    await bot.start()
    flood = (permission(f"c{number}", f"tool{number}", wait=False) for number in range(25))
    thread = await discord.mention(f"{kiro.play(*flood)} [[hold]]")
    await discord.see(thread, "tool0")
    await discord.ask(thread, "!cancel", "cancelled")
    assert len(discord.posts_in(thread)) < 12


async def test_stop_stays_on_show_during_an_approval_and_no_tool_is_listed_twice(
    bot, discord, kiro
):
    done = update("tool_call_update", toolCallId="c", status="completed")
    await bot.start()
    thread = await discord.mention(
        kiro.play(say("First."), tool("c", "Tidy"), permission("c", "Tidy"), done)
    )
    await until(lambda: {"Stop", "Yes"} <= set(discord.buttons_in(thread)))
    await discord.click(thread, "Yes")
    assert (await discord.see(thread, "First.*Tidy.*done.*-# ")).count("Tidy") == 1


async def test_a_comparisons_thread_answers_the_request_that_waits_longest():
    requests, home = PendingRequests(lambda _: None), Place("console", "channel", "home")
    waiting = []
    for fork in ("second", "first"):
        scope = RequestScope(home.within(fork), 60, "turn", parent=home)
        waiting.append(asyncio.create_task(requests.wait(PendingQuestion(fork, scope, Field("")))))
    await until(lambda: len(requests.waiting_in(home.within(""))) == 2)
    assert requests.oldest(home, is_question=True) == "second"
    assert requests.oldest(home.within("first"), is_question=True) == "first"
    assert not requests.oldest(home.within("other"), is_question=True)
    for fork in ("second", "first"):
        requests.respond(requests.oldest(home, is_question=True), Person("1", "somebody"), None)
        assert not requests.waiting_in(home.within(fork))
    await asyncio.gather(*waiting)
