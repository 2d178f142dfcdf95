from hypothesis import given, settings
from hypothesis import strategies as st

from kirocord.chat.ports import Button, File, Reply
from kirocord.transports import pages
from kirocord.transports.discord.outbound.layout import MAX_MESSAGES, MESSAGE_LIMIT, lay_out

PIECES = ["word ", "\n", "🙂", "```py\n", "```\n", "| a | b |\n|---|---|\n| 1 | 2 |\n", "x" * 50]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6), st.sampled_from(["", "refused"]))
def test_a_very_long_answer_shows_its_beginning_and_its_end(pieces, no_uploads):
    middle = "x" + "".join(pieces)
    answer = f"OPENING\n{middle * (30_000 // len(middle))}\nCONCLUSION\n"
    posts = lay_out(Reply(answer=answer, small_print=("auto",)), no_uploads=no_uploads)
    shown = "".join(each.text for each in posts)
    assert shown.count("OPENING") == shown.count("CONCLUSION") == 1
    assert len(posts) <= MAX_MESSAGES
    assert all(pages.length(each.text) <= MESSAGE_LIMIT for each in posts)
    assert all(each.text.count("```") % 2 == 0 for each in posts)
    assert [each.data.decode() for each in posts[-1].files] == ([] if no_uploads else [answer])
    assert ("could not be posted" in shown) == bool(no_uploads)


def test_an_ending_inside_a_code_block_is_code():
    *_, last = lay_out(Reply(answer="```py\n" + "x = 1\n" * 5000))
    assert last.text.startswith("-# … and the answer ends:\n```py\nx = 1\n")


def test_files_are_spread_over_messages_and_one_that_is_too_large_is_named():
    files = [File(f"{number}.png", b"x") for number in range(12)]
    huge = File("huge.bin", bytes(11 << 20))
    first, second = lay_out(Reply("done", files=(*files, huge), buttons=(Button("Diff", "diff"),)))
    assert [*first.files, *second.files] == files and len(first.files) == 10
    assert "`huge.bin` could not be posted: too large" in first.text
    assert (first.actions, second.actions) == ([], ["diff"])
