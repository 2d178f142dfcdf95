"""A Discord bot token, as people paste it."""

import re

VARIABLE = "DISCORD_BOT_TOKEN"
WHERE_TO_GET_ONE = "In the Developer Portal, open Bot, choose Reset Token, and copy the token"

_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_WRAPPING = re.compile(rf"^(?:[\s{_QUOTES}]|Bot\s)+|[\s{_QUOTES}]+$", re.IGNORECASE)
# The bot's id in base64, a time stamp and a signature.
_SHAPE = re.compile(r"[\w-]{16,}\.[\w-]+\.[\w-]+", re.ASCII)
# What the Developer Portal shows beside it.
_LOOKALIKES = {
    r"\d{15,22}": "an application's id",
    r"[0-9a-f]{64}": "an application's public key",
    r"[\w-]{32}": "an OAuth2 client secret",
    r"https?://.*": "a link",
}


def unwrapped(pasted: str) -> str:
    """Take off the spaces, the quotes and the `Bot ` of an HTTP header."""
    return _WRAPPING.sub("", pasted)


def flaw_in(token: str) -> str:
    """Say why this can't be a bot token, without quoting it. Say nothing if it can be one."""
    if _SHAPE.fullmatch(token):
        return ""
    if not token:
        return "The bot token is empty."
    for pattern, what in _LOOKALIKES.items():
        if re.fullmatch(pattern, token):
            return f"That is not a bot token: it looks like {what}."
    return "That is not a bot token, which is three groups of letters and digits, joined by dots."
