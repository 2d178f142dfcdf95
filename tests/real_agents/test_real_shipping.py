"""From a mention to a pushed, checked branch, in one message and two taps."""

import pytest

from standins.real_agents import CURRENT
from standins.repository import git
from standins.team import Forge, Team

pytestmark = [pytest.mark.target, pytest.mark.timeout(400)]

SECONDS = 90
ALL_EDITS = "Allow edits this turn"


@pytest.fixture
def team(command):
    projects = {"default": {"check": "test -s first.txt && test -s second.txt"}}
    command.configure(agent={"isolation": None}, projects=projects)
    return Team(command.work, command.folder)


@pytest.mark.parametrize("name", CURRENT)
async def test_one_message_and_two_taps(name, team, start, command, discord, endpoint):
    def next_edit(_asked):
        (mark,) = command.folder.glob(".local/share/kirocord-work/worktrees/*/*.own-branch")
        files = (mark.with_suffix("") / each for each in ("first.txt", "second.txt"))
        return next(
            (agent.write(str(each), "written") for each in files if not each.exists()), None
        )

    async with Forge(team) as forge:
        forge.sign_in(command.folder)
        agent = await start(name)
        endpoint.tools["question-fix"] = next_edit
        thread = await discord.mention("question-fix")
        request = await discord.see(thread, "approval needed", seconds=SECONDS)
        assert "```json" not in discord.text_in(thread), request
        await discord.click(thread, ALL_EDITS)
        await discord.see(thread, "2 files changed.*check passed", seconds=SECONDS)
        theirs = team.push()
        await discord.click(thread, "Ship")
        await discord.see(thread, "shipped.*2 files.*check passed")
    (branch,) = team.branches()
    assert team.has(theirs, branch)
    assert git(team.origin, "show", f"{branch}:second.txt") == "written"


async def test_a_deletion_by_codex_is_no_edit(team, start, discord, endpoint):
    patch = "*** Begin Patch\\n*** Delete File: notes.txt\\n*** End Patch\\n"
    await start("codex")
    endpoint.tools["question-drop"] = "exec", f'text(await tools.apply_patch("{patch}"))'
    thread = await discord.mention("question-drop")
    await discord.see(thread, r"approval needed.*notes\.txt", seconds=SECONDS)
    assert ALL_EDITS not in discord.buttons_in(thread)
