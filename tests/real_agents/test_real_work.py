"""Changes that real agents make with their own tools."""

import pytest

from standins.repository import files_in, make_repository

pytestmark = [pytest.mark.target, pytest.mark.timeout(400)]

SECONDS = 90


@pytest.fixture
def work(command):
    command.configure(agent={"permissions": "allow"})
    return make_repository(command.work)


async def test_an_edit_is_shown_by_diff_and_taken_back_by_undo(work, start, discord, endpoint):
    before = files_in(work)
    await start("claude")
    endpoint.tools["question-edit"] = "Write", {"file_path": f"{work}/new.py", "content": "x = 1\n"}
    thread = await discord.mention("question-edit")
    await discord.see(thread, r"reply-edit.*1 file changed, \+1 −0", seconds=SECONDS)
    await discord.ask(thread, "!diff", r"new\.py.*\+x = 1")
    await discord.ask(thread, "!undo", r"undone by.*new\.py")
    assert files_in(work) == before
    await discord.say(thread, "question-next")
    await discord.see(thread, "reply-next", seconds=SECONDS)
    assert "These files are as before it: new.py" in endpoint.turn("question-next").body


async def test_two_agents_are_compared_and_the_kept_ones_edit_comes_home(
    work, start, discord, endpoint
):
    await start("codex", claude="claude")
    thread = await discord.mention("question-first")
    await discord.see(thread, "reply-first.*-# ", seconds=SECONDS)
    await discord.until_offered(thread, "haiku")
    edits = [("Bash", {"command": "echo 'total = 2' > cart.py"})]
    endpoint.tools["question-fix"] = lambda asked: "haiku" in asked.model and edits and edits.pop()
    await discord.say(thread, "!compare gpt-6.2-sol,haiku@claude question-fix")
    rows = r"keep the best.*gpt-6.2-sol\n.*no changes.*haiku@claude\n.*USD · 1 file \+1 −1"
    assert "ran on" not in await discord.see(thread, rows, seconds=SECONDS)
    asked = [e for e in endpoint.requests if e.has_tools and e.markers[-1] == "question-fix"]
    assert {"haiku" in each.model for each in asked} == {True, False}
    assert all("reply-first" in each.markers for each in asked)
    assert (work / "cart.py").read_text() == "total = 1\n"

    await discord.click(thread, "Keep haiku@claude")
    await discord.see(thread, "kept haiku@claude.*1 file changed")
    assert (work / "cart.py").read_text() == "total = 2\n"
    await discord.say(thread, "question-next")
    await discord.see(thread, "reply-next", seconds=SECONDS)
    assert "reply-fix" in endpoint.turn("question-next").markers


async def test_a_thread_moves_to_another_agent_and_its_model_gets_the_recap(
    start, discord, endpoint
):
    await start("claude", codex="codex")
    thread = await discord.mention("question-one")
    await discord.see(thread, "reply-one.*-# ", seconds=SECONDS)
    await discord.until_offered(thread, "gpt-5.5")
    await discord.ask(thread, "!model gpt-5.5@codex", "model updated to gpt-5.5@codex")
    await discord.say(thread, "question-two")
    await discord.see(thread, "fresh session, with a recap.*reply-two", seconds=SECONDS)
    moved = endpoint.turn("question-two")
    assert (moved.model, moved.markers) == (
        "gpt-5.5",
        ["question-one", "reply-one", "question-two"],
    )
