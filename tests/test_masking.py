import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kirocord.cli.logs import TextFormatter
from kirocord.masking import MaskedStream, Secrets, passwords_in_urls

SECRET = "abab-secret-abab!"


@given(st.lists(st.sampled_from([SECRET, "ab", "abab-", " "])), st.integers(1, 20))
def test_a_stream_is_masked_like_the_whole_text_wherever_it_is_cut(parts, size):
    text, stream = "".join(parts), MaskedStream(Secrets(SECRET))
    shown = [stream.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(shown) + stream.flush() == text.replace(SECRET, "[secret]")


def test_a_traceback_in_the_log_is_masked():
    failure = (ValueError, ValueError(SECRET), None)
    record = logging.LogRecord("name", logging.ERROR, "", 0, "with %s", (SECRET,), failure)
    line = TextFormatter(Secrets(SECRET)).format(record)
    assert line.endswith(" ERROR with [secret]\nValueError: [secret]")


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("http://bot:long-enough@proxy:3128", "http://bot:[secret]@proxy:3128"),
        ("bot:long-enough@proxy:3128", "bot:[secret]@proxy:3128"),
        ("a=1 redis://:p@ss-word-1@[::1]/0", "a=1 redis://:[secret]@[::1]/0"),
        ("https://robot:abc@proxy", "https://[secret]proxy"),
        ("https://example.org:8443/@somebody", "https://example.org:8443/@somebody"),
        ("ssh://git@example.org/team.git", "ssh://git@example.org/team.git"),
    ],
)
def test_a_password_in_a_url_is_a_secret(text, masked):
    assert Secrets(*passwords_in_urls(text)).mask(text) == masked
