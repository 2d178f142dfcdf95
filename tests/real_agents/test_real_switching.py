"""What a switch does to real agents, as seen by the model that they call.

claude-code-acp lists a `models` block, like Kiro's V2 engine. codex-acp has `configOptions`, like
V3. Both accept any id, and both forget the model when a session is loaded.
"""

import re

import pytest

from standins.discord.payloads import GENERAL

pytestmark = [pytest.mark.target, pytest.mark.timeout(400)]

# A real agent takes seconds to start, and many more on a busy machine.
SECONDS = 90


async def open_thread(discord):
    thread = await discord.mention("question-one")
    await discord.see(thread, "reply-one.*-# ", seconds=SECONDS)
    return thread


async def ask(discord, thread, name):
    said = await discord.say(thread, f"question-{name}")
    return await discord.see(thread, f"reply-{name}.*-# ", after=said["id"], seconds=SECONDS)


def history(*names):
    return [f"{side}-{name}" for name in names for side in ("question", "reply")]


async def test_a_switch_reaches_the_model_with_the_history_and_survives_a_restart(
    agent, command, discord, endpoint
):
    thread = await open_thread(discord)
    first = endpoint.turn("question-one")
    assert agent.other not in first.model

    await discord.ask(thread, f"!model {agent.other}", f"model updated to {agent.other} ")
    await ask(discord, thread, "two")
    switched = endpoint.turn("question-two")
    assert agent.other in switched.model
    assert switched.markers == [*history("one"), "question-two"]

    assert await command.stop() == 0
    await command.start()
    posted = await ask(discord, thread, "three")
    restarted = endpoint.turn("question-three")
    assert restarted.model == switched.model
    assert restarted.markers == [*history("one", "two"), "question-three"]
    assert "reply-two" not in posted, "replayed history was posted"
    assert "fresh session" not in posted

    other_thread = await discord.mention("question-four")
    await discord.see(other_thread, "reply-four", seconds=SECONDS)
    apart = endpoint.turn("question-four")
    assert (apart.model, apart.markers) == (first.model, ["question-four"])
    print(f"{agent.program}: {first.model}, then {switched.model}, restarted {restarted.model}")


async def test_the_agents_models_are_listed_and_an_unknown_id_reaches_no_model(
    agent, discord, endpoint
):
    thread = await open_thread(discord)
    listing = await discord.ask(thread, "!model", "available:")
    (current,) = re.findall(r"^✅ (\S+)", listing, re.MULTILINE)
    others = re.findall(r"^\w\S*", listing.partition("available:")[2], re.MULTILINE)
    assert listing.startswith(f"model: {current} ")
    assert agent.other in others
    assert set(await discord.autocomplete(GENERAL, "")) == {current, *others}

    await discord.ask(thread, "!model no-such-model", "no-such-model is not supported")
    await ask(discord, thread, "two")
    assert endpoint.turn("question-two").model == endpoint.turn("question-one").model
    assert not [each for each in endpoint.requests if "no-such-model" in each.body]
    print(f"{agent.program}: {listing}")


async def test_a_thread_moves_to_another_agent_and_its_model_gets_the_recap(
    start, discord, endpoint
):
    await start("claude-code-acp", codex="codex-acp")
    thread = await open_thread(discord)
    await discord.ask(thread, "!model sonnet", "model updated to default")
    await discord.until_offered(thread, "gpt-5.4-mini")
    await discord.ask(thread, "!model gpt-5.4-mini@codex", "model updated to gpt-5.4-mini@codex")
    assert "fresh session, with a recap" in await ask(discord, thread, "two")
    moved = endpoint.turn("question-two")
    assert (moved.model, moved.markers) == ("gpt-5.4-mini", [*history("one"), "question-two"])
    assert "> user22: question-one" in moved.body


async def test_codex_opens_a_session_with_only_its_key(programs, command):
    codex = {"preset": "codex", "command": str(programs / "codex-acp")}
    signed_out = await command.complete("models", "--agent", "codex", agents={"codex": codex})
    assert "set OPENAI_API_KEY" in signed_out.stderr
    command.env["OPENAI_API_KEY"] = "a-dummy-key"
    assert "gpt-5.4-mini" in (await command.complete("models", "--agent", "codex")).stdout
