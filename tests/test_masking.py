import logging

from hypothesis import given
from hypothesis import strategies as st

from kirocord.masking import MaskedStream, MaskingFormatter, Secrets

SECRET = "abab-secret-abab!"


@given(st.lists(st.sampled_from([SECRET, "ab", "abab-", " "])), st.integers(1, 20))
def test_a_stream_is_masked_like_the_whole_text_wherever_it_is_cut(parts, size):
    text, stream = "".join(parts), MaskedStream(Secrets(SECRET))
    shown = [stream.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(shown) + stream.flush() == text.replace(SECRET, "[secret]")


def test_a_traceback_in_the_log_is_masked():
    failure = (ValueError, ValueError(SECRET), None)
    record = logging.LogRecord("name", logging.ERROR, "", 0, "with %s", (SECRET,), failure)
    line = MaskingFormatter(Secrets(SECRET), "%(message)s").format(record)
    assert line == "with [secret]\nValueError: [secret]"
