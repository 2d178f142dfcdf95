import pytest

from standins.discord.payloads import OWNER
from standins.waiting import until

CLOSED = "done.*-# auto"


def begun_in_a_terminal(kiro, folder):
    """A session with seven turns, and one in another folder."""
    (kiro.folder / "tuning").write_text("." * 7)
    here = {"sessionId": "tuning", "cwd": str(folder), "title": "Tune the index"}
    kiro.set(sessions=[here, {"sessionId": "far", "cwd": "/far", "title": "Elsewhere"}])


async def test_a_session_moves_between_a_terminal_and_a_thread(folder_and_agent, bot, discord):
    work, kiro = folder_and_agent
    begun_in_a_terminal(kiro, work)
    thread = await discord.converse("the glossary is old")
    for command in ("!resume", "!resume tuning", "!release"):
        await discord.ask(thread, command, "not allowed")
    listing = await discord.ask(thread, "!resume", "Tune the index.*tuning", by=OWNER)
    assert "Elsewhere" not in listing
    await discord.ask(thread, "!resume tuning", "resumed", by=OWNER)
    await discord.ask(thread, "go on", f"answer 8.*{CLOSED}")
    assert "glossary" not in kiro.prompts()[-1]
    await discord.ask(thread, "!status", "session: tuning")

    await discord.ask(thread, "!release", "released.*tuning", by=OWNER)
    await until(lambda: kiro.last_prompt()["pid"] not in kiro.running())
    loads = len(kiro.journal("session/load"))
    await discord.start_typing(thread)
    await discord.ask(thread, "!status", "idle")
    assert len(kiro.journal("session/load")) == loads
    await discord.ask(thread, "back again", "answer 9")


async def test_a_refused_resume_leaves_the_thread_its_session(bot, discord, kiro):
    kiro.set(engine="v3")
    begun_in_a_terminal(kiro, bot.work)
    await bot.start()
    thread = await discord.converse()
    busy = await discord.mention("[[echo begun]] [[hold]]")
    await discord.see(busy, "begun")
    for command in ("resume tuning", "release"):
        await discord.ask(busy, f"!{command}", "cannot .*a turn is running", by=OWNER)
    taken = kiro.last_prompt()["params"]["sessionId"]
    await discord.ask(thread, "!resume", "Tune the index", by=OWNER)
    for session, why in ((taken, "another thread"), ("gone", "load"), ("../x", "no session's id")):
        await discord.ask(thread, f"!resume {session}", f"cannot resume.*{why}", by=OWNER)
    assert "fresh session" not in await discord.ask(thread, "go on", "answer 2")


@pytest.mark.parametrize(
    ("command", "why"), [("resume", "doesn't list"), ("release", "no session")]
)
async def test_what_is_lacking_is_named(bot, discord, kiro, command, why):
    kiro.set(engine="both")
    await bot.start()
    await discord.slash(await discord.own_thread(), command, f"cannot {command}.*{why}", by=OWNER)
