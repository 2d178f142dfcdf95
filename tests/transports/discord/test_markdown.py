import itertools
import re
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord.transports import pages
from kirocord.transports.discord.outbound.markdown import readable

LONG = "word " * 6 + "end"
REDRAWN = {
    "a narrow table": (
        "Sizes:\n| file | lines |\n|---|--:|\n| `a.py` | **12** |\n| b\\|c |\n\nDone.",
        "Sizes:\n```\nfile  lines\n----  -----\na.py     12\nb|c\n```\n\nDone.",
    ),
    "a pipe in code": (
        "a | b\n-|-\n`int | None` | x",
        "```\na           b\n----------  -\nint | None  x\n```",
    ),
    "wide characters": (
        "a|b\n-|-\n日本|1\n✅|2\né|3",
        "```\na     b\n----  -\n日本  1\n✅    2\né     3\n```",
    ),
    "32 columns": (f"|a|\n|-|\n|{'日' * 16}|", f"```\na\n{'-' * 32}\n{'日' * 16}\n```"),
    "33 columns": (f"|a|\n|-|\n|{'日' * 16}x|", f"- a: **{'日' * 16}x**"),
    "a wide table": (f"a | b\n---|---\n`x` | {LONG}", f"- a: **`x`**\n  - b: {LONG}"),
    "too many cells": ("|a|b|\n|-|-|\n|1|2|\n|3|4|5|", "- a: **1**\n  - b: 2\n|3|4|5|"),
    "a link in a table": ("|a|\n|-|\n|[b](https://c.test)|", "- a: **[b](https://c.test)**"),
    "rules": ("---\n* * *", f"{'─' * 16}\n{'─' * 16}"),
    "tasks": ("- [x] one\n  1. [ ] two", "- ✅ one\n  1. ⬜ two"),
    "headings": ("### kept\n#### deep", "### kept\n**deep**"),
    "relative links": (
        "[cart.py](src/cart.py), [the cart](src/cart.py#L3), ![it](https://a.test/b.png)",
        "`src/cart.py`, the cart (`src/cart.py#L3`), [it](https://a.test/b.png)",
    ),
    "tildes": ("~~~py\n---\n~~~\n#### after", "```py\n---\n```\n**after**"),
    "a fence in a fence": ("````md\n```\n````", "```md\n\u200b`\u200b`\u200b`\u200b\n```"),
}


@pytest.mark.parametrize(("text", "expected"), REDRAWN.values(), ids=REDRAWN)
def test_what_discord_cannot_draw_is_redrawn(text, expected):
    assert readable(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "```\n|a|b|\n|-|-|\n|1|2|\n---\n#### a\n- [x] [b](c)\n```",
        "cat x | grep -v y |- z",
        "`[a](b)` and handlers[name](event)",
        "|a|b|\n|-|\n|1|2|",
        "|a|\n|-|\n|1|2|",
        "",
    ],
)
def test_everything_else_stays_as_it_came(text):
    assert readable(text) == text


MARKS = [
    "|",
    "\\|",
    "`",
    "``",
    "```",
    "**",
    "*",
    "[",
    "](",
    ")",
    "<",
    "\\",
    "\t",
    "日",
    "\x07",
    "-",
]
STARTS = ["", "> ", "- [ ] ", "  1. ", "#### ", "---", "```", "````", "~~~", "    "]
inline = st.lists(st.sampled_from([*MARKS, *[" @ "] * 8, "[@](@/@)", "`@|@`"]), max_size=5).map(
    "".join
)


@st.composite
def tables(draw):
    columns = draw(st.integers(1, 4))
    rows = draw(st.lists(st.lists(inline, max_size=columns + 1), max_size=4))
    lines = [[" % "] * columns, ["-"] * columns, *rows]
    return "\n" + "\n".join(f"|{'|'.join(cells)}|" for cells in lines)


@st.composite
def documents(draw):
    """Markdown in which each word is numbered: `hN` in a table's headings, and `wN` elsewhere."""
    line = st.tuples(st.sampled_from(STARTS), inline).map("".join)
    text, numbers = "\n".join(draw(st.lists(line | tables(), max_size=8))), itertools.count()
    # With an accent, a word is never taken for a block's language, which each page repeats.
    return re.sub("[@%]", lambda at: f"{'w' if at[0] == '@' else 'h'}{next(numbers)}é", text)


def words_in(text):
    return Counter(re.findall(r"[wh]\d+é", text))


@given(documents())
def test_no_word_is_lost_and_only_headings_are_repeated(text):
    shown = words_in("\n".join(pages.split(readable(text), 200)))
    assert set(shown) == set(words_in(text))
    assert all(word.startswith("h") for word, times in shown.items() if times > 1)


def assert_bounded(text):
    calls = itertools.count()
    sys.setprofile(lambda *_: next(calls))
    try:
        shown = readable(text)
    finally:
        sys.setprofile(None)
    assert len(shown) <= 12 * len(text)
    assert next(calls) <= 100 * (len(text) + 1)


@given(documents(), st.integers(1, 20))
def test_work_and_length_grow_only_as_the_text_does(text, times):
    readable(text)  # The first table imports a library.
    assert_bounded(text * times)


def test_a_sparse_table_is_not_blown_up():
    assert_bounded("|a" * 300 + "\n" + "|-" * 300 + "\n" + "|\n" * 300)


@pytest.mark.parametrize("piece", [">", "- ", "[", "[a](", "`a``", " **a", " ", "~", "#### ", "\\"])
def test_a_long_run_of_one_mark_comes_through(piece):
    """Backtracking or recursion would not come back from this."""
    line = piece * (200_000 // len(piece))
    assert readable(f"{line}end\n\n|a|\n|-|\n|{line}end|").count("end") == 2
