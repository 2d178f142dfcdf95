"""Real agents in the sandbox, with nothing writable but what their presets name."""

import pytest

from standins.repository import git, make_repository
from standins.waiting import until

pytestmark = [pytest.mark.target, pytest.mark.timeout(400)]

SECONDS = 90


@pytest.fixture(autouse=True)
def _confined(command):
    make_repository(command.work)
    command.configure(agent={"sandbox": None, "isolation": None, "permissions": "allow"})


async def test_an_agent_in_the_sandbox_works_and_keeps_its_session(
    agent, command, discord, endpoint
):
    thread = await discord.mention("question-first")
    await until(lambda: "Retry" in discord.buttons_in(thread), seconds=SECONDS)
    script = f"echo 2 > cart.py && git commit -qam Mine; cat {command.file}"
    endpoint.tools["question-work"] = agent.run(script)
    await discord.say(thread, "question-work")
    await discord.see(thread, "1 file changed", seconds=SECONDS)
    assert git(command.work, "log", "--branches", "--format=%s", "--", "cart.py") != "Start"
    assert any("kirocord.toml: Permission denied" in each.body for each in endpoint.requests)
    assert await command.stop() == 0
    await command.start()
    await discord.say(thread, "question-again")
    assert "fresh session" not in await discord.see(thread, "reply-again", seconds=SECONDS)
    assert "question-first" in endpoint.turn("question-again").markers
