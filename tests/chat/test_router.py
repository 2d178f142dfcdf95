import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord.chat.router import find_slip, parse
from standins.commands import TABLE
from standins.discord.payloads import GENERAL

COMMANDS = TABLE.commands(has_buttons=True)


def read(text, prefix="!"):
    invocation = parse(text, prefix, COMMANDS)
    return invocation and (invocation.command.name, invocation.options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("!model", ("model", {})),
        ("  !MODEL \n Opus 4.6 ", ("model", {"name": "Opus 4.6"})),
        ("!model\u00a0opus", ("model", {"name": "opus"})),
        ("/model opus", ("model", {"name": "opus"})),
        ("!ask why?", ("ask", {"prompt": "why?"})),
        *((text, None) for text in ("!models", "!modelx a", "hey !model", "model", "/quit")),
        ("!allow", None),
        ("", None),
    ],
)
def test_a_command_is_the_whole_first_word(text, expected):
    assert read(text) == expected


@given(st.text().filter(str.strip), st.sampled_from(["!", "k!", "K.", "/"]))
def test_an_argument_comes_through_whole_with_any_prefix(argument, prefix):
    assert read(f"{prefix}Ask {argument}", prefix) == ("ask", {"prompt": argument.strip()})


@given(st.text())
def test_text_after_an_ordinary_word_is_never_a_command(text):
    assert read(f"so {text}") is None


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("/cancel", "cancel"),
        ("! Model opus", "model"),
        ("!stop", "cancel"),
        ("/etc/hosts is wrong", None),
        ("/status is broken", None),
        ("! that went well", None),
    ],
)
def test_commands_are_found_as_a_phone_types_them(text, name):
    found = parse(text, "!", TABLE.commands(has_buttons=True))
    assert (found and found.command.name) == name


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("!stauts", "!status"),
        ("!mdoel", "!model"),
        ("!models", None),
        ("!important", None),
        ("!stauts now", None),
        ("stauts", None),
    ],
)
def test_one_word_that_is_nearly_a_command_is_a_slip(text, meant):
    slip = find_slip(text, "!", TABLE.commands(has_buttons=True))
    assert (slip and slip.meant) == meant


async def test_a_slip_costs_no_turn_and_is_ignored_where_a_message_would_be(bot, discord, kiro):
    await bot.start()
    await discord.say(GENERAL, "!stauts")
    thread = await discord.converse()
    await discord.ask(thread, "!stauts", "did you mean !status")
    assert len(kiro.prompts()) == 1 and not discord.posts_in(GENERAL)


async def test_help_links_each_command(bot, discord):
    await bot.start()
    await discord.converse()
    shown = await discord.ask(GENERAL, "!help", "can be typed too")
    slash = [each for each in discord.commands if each["type"] == 1]
    assert all(f"</{each['name']}:{each['id']}>" in shown for each in slash)
