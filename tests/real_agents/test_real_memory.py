"""What an agent costs. `scripts/check-agents -s -k memory` prints the figures."""

import psutil
import pytest

pytestmark = [pytest.mark.target, pytest.mark.timeout(400)]

# What the deployments allow for each agent.
ALLOWANCE_MB = 550


async def test_an_agents_memory_after_one_turn_is_within_the_allowance(agent, command, discord):
    await discord.see(await discord.mention("question-one"), "reply-one.*-# ", seconds=90)
    roots = psutil.Process(command.process.pid).children()
    families = ([each, *each.children(recursive=True)] for each in roots)
    # The larger of the thread's agent and the spare.
    megabytes = max(sum(each.memory_info().rss for each in family) for family in families) / 1e6
    print(f"\n{agent.preset}: {megabytes:.0f} MB")
    assert 0 < megabytes < ALLOWANCE_MB
