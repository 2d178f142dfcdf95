from kirocord.chat.ports import File, Reply
from kirocord.transports.plain import as_text


def test_a_file_is_shown_as_text_or_the_reply_says_why_not():
    files = (
        File("a.diff", b"+one\n", "diff"),
        File("turn.log", b"START" + b"." * 1000 + b"END"),
        File("a.png", b"\x89PNG\r\n\x1a\n\0"),
    )
    shown = as_text(Reply("Files:", files=files), 300)
    assert "```diff\n+one\n```" in shown
    assert all(each in shown for each in ("START", "END", "`turn.log` has 1008 bytes"))
    assert "`a.png` has 9 bytes, and can't be shown" in shown
    assert len(shown) < 300
