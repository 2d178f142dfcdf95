"""Voice messages, with small real programs as the transcriber."""

import pytest

from standins.kiro import OPUS


async def test_what_was_heard_is_shown_and_is_never_a_command(bot, discord, kiro):
    await bot.start(voice={"transcribe": ["cat", "{file}"]})
    thread = await discord.converse()
    await discord.speak(thread, b"!model opus\n")
    await discord.see(thread, "said: !model opus.*answer 2 from auto")
    assert kiro.prompts()[1].endswith("]\n!model opus")
    await discord.ask(thread, "!retry opus", f"from {OPUS}")
    assert kiro.prompts()[2].endswith("\n!model opus")


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ([], "no program is set"),
        (["false"], "failed with status 1"),
        (["true"], "printed nothing"),
        (["nonesuch"], "can't be run"),
        (["sleep", "60"], "timed out"),
    ],
)
async def test_one_that_is_not_heard_costs_no_turn(bot, discord, kiro, monkeypatch, program, cause):
    if "sleep" in program:
        monkeypatch.setattr("kirocord.workspace.transcriber._SECONDS", 0.1)
    await bot.start(voice={"transcribe": program})
    thread = await discord.converse()
    await discord.speak(thread, b"OggS")
    await discord.see(thread, f"cannot hear.*{cause}")
    await discord.ask(thread, "!retry", "answer 2 from")
    assert kiro.prompts()[1].endswith("hello")
