import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord.chat.router import parse
from standins.commands import TABLE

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
