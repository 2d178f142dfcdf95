import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord.chat.commands import COMMANDS
from kirocord.chat.parsing import Invocation, Words, parse

MODEL = COMMANDS["model"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("!model", Invocation(MODEL)),
        ("  !MODEL \n Opus 4.6 ", Invocation(MODEL, "Opus 4.6")),
        ("!model\u00a0opus", Invocation(MODEL, "opus")),
        ("/model opus", Invocation(MODEL, "opus")),
        ("!ask why?", Words("why?", is_asked=True)),
        *((text, Words(text)) for text in ("!models", "!modelx a", "hey !model", "model", "/quit")),
        ("!allow", Words("!allow")),
        ("", Words("")),
    ],
)
def test_a_command_is_the_whole_first_word(text, expected):
    assert parse(text, "!", COMMANDS) == expected


@given(st.text(), st.sampled_from(["!", "k!", "K.", "/"]))
def test_an_argument_comes_through_whole_with_any_prefix(argument, prefix):
    assert parse(f"{prefix}Model {argument}", prefix, COMMANDS) == Invocation(
        MODEL, argument.strip()
    )


@given(st.text())
def test_text_after_an_ordinary_word_is_never_a_command(text):
    assert parse(f"so {text}", "!", COMMANDS) == Words(f"so {text}".strip())
