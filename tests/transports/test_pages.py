import re

from hypothesis import given
from hypothesis import strategies as st

from kirocord.transports.pages import length, split

PIECES = ["```", "```py\n", "`", "\n", " ", "WORD", "Z" * 70, "🙂", "🙂" * 40]
texts = st.lists(st.sampled_from(PIECES), max_size=80).map("".join)
limits = st.integers(40, 200)


def substance(text):
    return re.sub(r"[\s`py]", "", text)


@given(texts, limits)
def test_every_page_fits_has_content_and_closes_its_fences(text, limit):
    for page in split(text, limit):
        assert length(page) <= limit
        assert page.strip()
        assert page.count("```") % 2 == 0


@given(texts, limits)
def test_nothing_is_lost_or_repeated(text, limit):
    assert substance("".join(split(text, limit))) == substance(text)


@given(texts, texts, limits)
def test_more_text_changes_only_the_last_page(text, more, limit):
    settled = list(split(text, limit))[:-1]
    assert list(split(text + more, limit))[: len(settled)] == settled


def test_a_block_goes_on_in_its_language_at_a_line_break():
    text = "```python\n" + "first = 1\n" * 3 + "```\nafter"
    assert list(split(text, 36)) == [
        "```python\nfirst = 1\nfirst = 1\n```",
        "```python\nfirst = 1\n```\nafter",
    ]


def test_a_block_is_split_at_a_blank_line_and_leaves_no_empty_one():
    first, second = "def one():\n    pass\n", "def two():\n    a = 1\n    return a + 1 + 2\n"
    assert list(split(f"```py\n{first}\n{second}```\nafter", 53)) == [
        f"```py\n{first}```",
        f"```py\n{second}```",
        "after",
    ]
