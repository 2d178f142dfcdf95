"""Plans, questions and money on the real claude-agent-acp, which starts in `auto`."""

import re

import pytest

from standins.discord.payloads import OWNER
from standins.waiting import until

pytestmark = [pytest.mark.target, pytest.mark.timeout(400)]

SECONDS = 90


@pytest.fixture
async def thread(start, discord):
    await start("claude")
    opened = await discord.mention("question-first")
    await discord.see(opened, "reply-first.*-# ", seconds=SECONDS)
    return opened


async def test_a_plan_is_seen_and_left(thread, discord, endpoint):
    await discord.ask(thread, "!mode plan", "mode updated to plan")
    endpoint.tools["question-plan"] = "ExitPlanMode", {"plan": "First drop the invoices table"}
    said = await discord.say(thread, "question-plan")
    print(await discord.see(thread, "drop the invoices table", seconds=SECONDS))
    print(discord.buttons_in(thread))
    assert "not allowed" in (await discord.click(thread, "auto")).original["content"]
    await discord.click(thread, "manually")
    await discord.see(thread, "from plan to default.*-# .*USD", after=said["id"], seconds=SECONDS)
    await discord.ask(thread, "question-next", "reply-next.*-# ")
    await discord.ask(thread, "!status", "mode: default", by=OWNER)


async def test_a_question_is_answered_from_the_thread(thread, discord, endpoint):
    options = [{"label": each, "description": f"Use {each}"} for each in ("Postgres", "SQLite")]
    asked = {"question": "Which database?", "header": "Database", "multiSelect": False}
    endpoint.tools["question-db"] = "AskUserQuestion", {"questions": [asked | {"options": options}]}
    await discord.say(thread, "question-db")
    question, _ = await discord.button(thread, "SQLite")
    print(question["content"])
    await discord.reply_to(question, "a-flat-file")
    await until(lambda: any("a-flat-file" in each.body for each in endpoint.requests))
    print(await discord.see(thread, "reply-db.*-# "))


async def test_money_is_counted_across_a_restart(thread, command, discord):
    assert await command.stop() == 0
    await command.start()
    await discord.say(thread, "question-again")
    shown = await discord.see(thread, "reply-again.*USD", seconds=SECONDS)
    costs = [float(each) for each in re.findall(r"([\d.]+) USD", shown)]
    (total,) = re.findall(r"total +([\d.]+)", await discord.ask(thread, "!usage", "USD.*total"))
    print(shown, total)
    assert min(costs) > 0
    assert float(total) == pytest.approx(sum(costs), abs=0.011)
