import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord.config import aliases
from kirocord.models.offer import MAX_HANDLE_LENGTH, Naming, Offer, handle_of
from kirocord_acp.catalog import Choice, Choices

SHIPPED = aliases.parse(aliases.shipped_file().read_text(), aliases.shipped_file())


def offer(*choices, hide=(), **named):
    listed = (each if isinstance(each, Choice) else Choice(each) for each in choices)
    return Offer(Choices(listed), Naming(named or SHIPPED, hide))


@given(st.permutations(["4.6", "4.10-1m", "4.10", "4-20250514", "4-5-20251001"]))
def test_a_glob_means_the_newest_plain_version_in_any_order(versions):
    found = offer(*(f"claude-opus-{each}" for each in versions)).resolve("opus")
    assert found.id == "claude-opus-4.10"


@pytest.mark.parametrize(
    ("alias", "ids", "meant"),
    [
        ("opus", ["claude-opus-4.10", "claude-opus-5"], "claude-opus-5"),
        (
            "opus",
            ["claude-opus-4-20250514", "claude-opus-4-1-20250805"],
            "claude-opus-4-1-20250805",
        ),
        ("sonnet", ["gpt-5", "anthropic/claude-sonnet-4.5"], "anthropic/claude-sonnet-4.5"),
        ("haiku", ["default", "haiku"], "haiku"),
        ("auto", ["default", "opus"], "default"),
    ],
)
def test_the_shipped_aliases_fit_other_agents_spellings(alias, ids, meant):
    assert offer(*ids).resolve(alias).id == meant


def test_an_id_beats_an_alias_and_an_alias_a_display_name():
    choices = offer(
        "fast", "a", Choice("b", "Smart"), Choice("c", "The Best"), fast=["a"], smart=["a"]
    )
    typed = ["FAST", "`smart`", " “the  best” ", "nothing", ""]
    assert [getattr(choices.resolve(each), "id", None) for each in typed] == [
        "fast",
        "a",
        "c",
        None,
        None,
    ]


@pytest.mark.parametrize(
    "newer",
    [Choice("m-2", description="[deprecated] old"), Choice("m-2", "M [INTERNAL]"), Choice("m-3")],
)
def test_a_hidden_model_is_reached_by_its_exact_id_alone(newer):
    choices = offer("m-1", newer, hide=["M-3*"], m=["m-*"])
    assert [each.id for each in choices.visible] == ["m-1"]
    assert choices.resolve("m").id == "m-1"
    assert choices.resolve(newer.id) == newer
    assert newer not in [*choices.search("m"), choices.nearest(newer.id + "x")]


@given(st.lists(st.text(min_size=1).map(lambda end: "x" * 95 + end), unique=True, max_size=5))
def test_a_handle_fits_a_menu_and_finds_its_model_again(ids):
    for each in ids:
        assert len(handle_of(each)) <= MAX_HANDLE_LENGTH
        assert offer(*ids).exactly(handle_of(each)).id == each
