"""Changes that real agents make with their own tools."""

import sys

import pytest

from standins.repository import files_in, git, make_repository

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


async def test_two_agents_are_compared_by_real_tests_and_reviewed(
    work, start, set_up, command, discord, endpoint
):
    (work / "test_cart.py").write_text("import cart\nassert cart.total > 0, 'no total'\n")
    git(work, "add", ".")
    git(work, "commit", "-m", "Test the cart")
    check = f"{sys.executable} test_cart.py"
    command.configure(agent={"isolation": None}, projects={"default": {"check": check}})
    codex = await start("codex", claude="claude")
    thread = await discord.mention("question-first")
    await discord.see(thread, "reply-first.*-# ", seconds=SECONDS)
    await discord.until_offered(thread, "haiku")
    edits = {
        "gpt": codex.run("echo 'total = 0' > cart.py"),
        "claude": set_up("claude").run("echo 'total = 2' > cart.py"),
    }
    endpoint.tools["question-fix"] = lambda asked: edits.pop(asked.model.split("-")[0], None)
    await discord.say(thread, "!compare gpt-6.2-sol,haiku@claude question-fix")
    rows = r"❌ failed · gpt-6.2-sol\n.*tokens.*✅ passed · haiku@claude\n.*USD · 1 file \+1 −1"
    assert "ran on" not in await discord.see(thread, f"{rows}.*ready", seconds=SECONDS)

    edits["gpt"] = codex.run("cat test_cart.py")
    await discord.click(thread, "Review")
    await discord.see(thread, "reviewing.*reply-fix.*A is", seconds=SECONDS)
    assert "assert cart.total" in endpoint.requests[-1].body

    await discord.click(thread, "Keep haiku@claude")
    await discord.see(thread, "kept haiku@claude.*1 file changed")
    await discord.ask(thread, "!file cart.py", "total = 2")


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
