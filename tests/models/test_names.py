import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord.amounts import Unit
from kirocord.models.globs import matches
from kirocord.models.names import abbreviate, bare, take_names
from kirocord.models.offer import Naming, Offer
from kirocord_acp.catalog import Choice, Choices

WORDS = st.text("abc1.-/", min_size=1, max_size=30)


def offer_of(*choices, **naming):
    listed = (each if isinstance(each, Choice) else Choice(each) for each in choices)
    return Offer(Choices.of(*listed), Naming(**naming))


def test_only_stars_and_question_marks_are_special():
    assert matches("claude-opus-4[1m]", ["claude-opus-*[1m]"])
    assert not matches("claude-opus-41", ["claude-opus-*[1m]"])


@pytest.mark.parametrize("typed", ["sonnet 4.6", "Sonnet-4-6", "claude sonnet 4 6"])
def test_a_typed_version_is_kept(typed):
    offer = offer_of("claude-sonnet-5", "claude-sonnet-4.6", "claude-sonnet-4.60")
    assert offer.resolve(typed).id == "claude-sonnet-4.6"


def test_a_key_that_names_an_alias_covers_all_its_patterns():
    offer = offer_of("big-1", "big-2", "huge", "small", aliases={"dear": ["big-*", "huge"]})
    assert [e.id for e in offer.choices if offer.is_covered(e, "dear")] == [
        "big-1",
        "big-2",
        "huge",
    ]


@pytest.mark.parametrize(
    ("description", "is_opus"),
    [
        ("Opus", True),
        ("Use the default model (currently Opus 4.6)", True),
        ("Opus 5.5 with 1M context · Best for hard work", True),
        ("Cheaper than Opus", False),
        ("Sonnet 5 · Nearly as good as Opus", False),
    ],
)
def test_hiding_follows_what_an_id_stands_for(description, is_opus):
    default = Choice("default", "Default", description)
    assert offer_of(default, "opus", hide=["*opus*"]).is_hidden(default) == is_opus


@given(st.lists(st.lists(WORDS, min_size=1, max_size=3).map(" ".join), min_size=1), WORDS)
def test_a_list_of_quoted_names_is_read_back(names, prompt):
    listed, rest = take_names(", ".join(f'"{each}"' for each in names) + f" {prompt}")
    assert ([bare(each) for each in listed], rest) == (names, prompt)


@given(st.lists(WORDS, min_size=1), st.integers(8, 20))
def test_an_abbreviation_fits(names, width):
    assert all(len(abbreviate(each, names, width)) <= width for each in names)


def test_long_ids_are_shortened_where_they_are_alike():
    ids = ["anthropic/claude-sonnet-5-5", "anthropic/claude-haiku-5-5", "bedrock/claude-haiku-5-5"]
    short = [abbreviate(each, ids, 18) for each in ids]
    assert len(set(short)) == 3
    assert "sonnet" in short[0]
    assert [offer_of(*ids).by_id(each).id for each in short] == ids


def test_tokens_are_exact_below_a_thousand():
    figures = [Unit.TOKENS.figure(each) for each in (999, 1000, 12_345, 2_500_000)]
    assert figures == ["999", "1k", "12.3k", "2.5M"]
