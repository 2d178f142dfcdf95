import pytest

from kirocord.transports.discord.outbound.markdown import readable


def test_a_narrow_table_is_an_aligned_block():
    text = "Sizes:\n\n| file | lines |\n|---|--:|\n| `a.py` | **12** |\n| b\\|c | 3 |\n\nDone."
    assert (
        readable(text) == "Sizes:\n\n```\nfile  lines\n----  -----\na.py  12\nb|c   3\n```\n\nDone."
    )


def test_a_wide_table_is_a_list_of_records():
    long = "word " * 15 + "end"
    assert readable(f"a | b\n---|---\n`x` | {long}") == (f"- a: `x`\n  - b: {long}")


def test_a_link_in_a_table_is_not_lost():
    assert "(https://example.invalid)" in readable("|a|\n|-|\n|[b](https://example.invalid)|")


@pytest.mark.parametrize("text", ["```\n|a|b|\n|-|-|\n|1|2|\n```", "cat x | grep -v y |- z", ""])
def test_what_is_no_table_stays_as_it_is(text):
    assert readable(text) == text
