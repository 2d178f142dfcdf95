"""What every preset promises, on the real agent and in the default sandbox."""

import re

import pytest

from standins.discord.payloads import OWNER
from standins.kiro import HAIKU
from standins.real_agents import CURRENT, RETIRED

pytestmark = [pytest.mark.target, pytest.mark.timeout(600)]

# A real agent takes seconds to start, and many more on a busy machine.
SECONDS = 90
SUGGESTED = 1
REFUSING = 4


async def ask(discord, thread, name, expecting=None, seconds=SECONDS):
    said = await discord.say(thread, f"question-{name}")
    expecting = expecting or f"reply-{name}.*-# [^⚠]"
    return await discord.see(thread, expecting, after=said["id"], seconds=seconds)


async def open_thread(discord):
    thread = await discord.mention("question-one")
    await discord.see(thread, "reply-one.*-# ", seconds=SECONDS)
    return thread


def history(*names):
    return [f"{side}-{name}" for name in names for side in ("question", "reply")]


async def until_idle(discord, thread):
    while "idle" not in await discord.ask(thread, "!status", "idle|busy"):
        pass


@pytest.mark.parametrize("name", CURRENT | RETIRED)
async def test_it_signs_in_switches_and_resumes(name, start, command, discord, endpoint):
    agent = await start(name)
    thread = await open_thread(discord)
    first = endpoint.turn("question-one")
    listing = await discord.ask(thread, "!model", "available:|no models reported")
    assert "opencode/" not in listing
    assert bool(agent.other) == ("available:" in listing)
    if agent.other:
        assert agent.other_at_endpoint not in first.model
        await discord.ask(thread, f"!model {agent.other}", "model updated to")
        await discord.ask(thread, "!model no-such-model", "no-such-model is not supported")
    await ask(discord, thread, "two")
    switched = endpoint.turn("question-two")
    assert agent.other_at_endpoint in switched.model
    assert switched.markers[-3:] == [*history("one"), "question-two"]
    assert not [each for each in endpoint.requests if "no-such-model" in each.body]

    assert await command.stop() == 0
    await command.start()
    posted = await ask(discord, thread, "three")
    restarted = endpoint.turn("question-three")
    assert restarted.model == switched.model
    assert restarted.markers[-3:] == [*history("two"), "question-three"]
    assert "reply-two" not in posted, "replayed history was posted"
    assert "fresh session" not in posted
    assert name in RETIRED or re.search(r"[1-9] USD|\b12 tokens|0\.\d0 USD", posted)
    assert name in RETIRED or "⚠️" not in discord.text_in(thread)

    await discord.see(await discord.mention("question-four"), "reply-four", seconds=SECONDS)
    apart = endpoint.turn("question-four")
    assert (apart.model, apart.markers) == (first.model, ["question-four"])


@pytest.mark.parametrize("sandbox", [None, False], ids=["sandbox", "none"])
@pytest.mark.parametrize("name", [*CURRENT, "retired-opencode"])
async def test_it_deletes_and_edits_only_after_a_yes(
    name, sandbox, start, command, discord, endpoint
):
    command.configure(agent={"sandbox": sandbox})
    agent = await start(name)
    thread = await open_thread(discord)
    (precious := command.work / "precious").mkdir()
    new = command.work / "new.txt"
    for what, tool, is_done in (
        ("delete", agent.run("rm -r precious"), lambda: not precious.exists()),
        ("edit", agent.write(str(new), "written"), new.exists),
    ):
        for answer, style in (("no", REFUSING), ("yes", SUGGESTED)):
            endpoint.tools[f"question-{what}{answer}"] = tool
            await ask(discord, thread, what + answer, "approval needed")
            assert not is_done()
            await discord.use(*await discord.control(thread, lambda e, s=style: e["style"] == s))
            await until_idle(discord, thread)
            assert is_done() == (answer == "yes")
    assert "was empty" not in discord.text_in(thread)


@pytest.mark.parametrize("name", [*CURRENT, "retired-codex"])
async def test_it_falls_back_in_an_outage_and_keeps_its_session(
    name, start, set_up, command, discord, endpoint, kiro
):
    fallback = set_up(name).other
    if not fallback:
        fallback = f"{HAIKU}@kiro"
        command.configure(agents={"kiro": kiro.as_agent(sandbox=False)})
    command.configure(models={"fallback": [fallback]})
    await start(name)
    thread = await open_thread(discord)
    first = endpoint.turn("question-one").model
    endpoint.overloaded.add(first)
    # opencode tries again for 80 s.
    await ask(discord, thread, "two", "falling back.*(reply-two|done).*-# ", 3 * SECONDS)
    endpoint.overloaded.clear()
    assert "fresh session" not in await ask(discord, thread, "three")
    assert endpoint.turn("question-three").model == first


@pytest.mark.parametrize("name", CURRENT | RETIRED)
async def test_doctor_has_it_run_cat_and_warns_of_a_retired_package(
    name, set_up, command, endpoint
):
    agent = set_up(name)
    endpoint.on_cat = agent.run
    done = await command.complete("doctor", "--prompt", agent=agent.table())
    print(done.stdout)
    assert done.returncode == 0
    assert ("no longer maintained" in done.stdout) == (
        name in ("retired-codex", "retired-opencode")
    )
    assert name in RETIRED or "it runs a command" in done.stdout


@pytest.mark.parametrize("name", ["codex", "opencode", "retired-codex", "retired-opencode"])
async def test_with_no_key_it_is_signed_out(name, set_up, command):
    table = set_up(name).table()
    table["env"] = {key: each for key, each in table["env"].items() if "API_KEY" not in key}
    (command.folder / ".config/opencode/opencode.json").unlink(missing_ok=True)
    assert "not signed in" in (await command.complete("models", agent=table)).stderr


@pytest.mark.parametrize(
    ("name", "modes", "commands"),
    [
        ("codex", ["agent", "agent-full-access"], []),
        ("copilot", ["autopilot"], ["allow-all on"]),
        ("gemini", ["yolo", "autoEdit"], ["extensions install x"]),
        ("qwen", ["yolo", "auto"], []),
    ],
)
async def test_switching_approvals_off_is_for_owners(
    name, modes, commands, start, discord, endpoint
):
    agent = await start(name)
    thread = await open_thread(discord)
    for each in commands:
        await discord.ask(thread, f"!run {each}", "not allowed")
    for each in modes:
        await discord.ask(thread, f"!mode {each}", "not allowed")
    await discord.ask(thread, f"!mode {modes[0]}", "mode updated", by=OWNER)
    await discord.ask(thread, "!mode reset", "mode updated")
    endpoint.tools["question-two"] = agent.run("rm -r precious")
    await ask(discord, thread, "two", "approval needed")
    assert "MODE_UPDATE" not in discord.text_in(thread)


async def test_gemini_reads_the_repositorys_instructions(start, command, discord, endpoint):
    (command.work / "GEMINI.md").write_text("Prices are in whole cents.")
    await start("gemini")
    await open_thread(discord)
    assert "whole cents" in endpoint.turn("question-one").body


async def test_claude_calls_its_model_for_no_suggestion(start, discord, endpoint):
    await start("claude")
    thread = await open_thread(discord)
    for name in ("two", "three", "four"):
        await ask(discord, thread, name)
    assert sum(each.has_tools for each in endpoint.requests) == 4
