"""Discord's error codes, and what an operator can do about each."""

from http.client import responses

import hikari

MISSING_ACCESS = 50001
MISSING_PERMISSIONS = 50013
BLOCKED_BY_AUTOMOD = (200000, 200001)

_REMEDIES = {
    MISSING_ACCESS: "the bot lacks the View Channel permission here, or isn't in this thread",
    40067: "this forum needs a tag that the bot may not set. Give it Manage Threads",
    160005: "this thread is locked. Unlock it",
    160006: "the server has too many active threads. Close some",
    160007: "the server has too many active announcement threads. Close some",
    200000: "AutoMod blocks it. Exempt the bot's role from that rule",
    200001: "AutoMod blocks its title. Exempt the bot's role from that rule",
}


def reason_for(error: hikari.HTTPError, permission: str) -> str:
    """Why Discord has refused a request that needs this permission, with no address in it."""
    if not isinstance(error, hikari.ClientHTTPResponseError):
        return "Discord failed"
    if error.code == MISSING_PERMISSIONS:
        return f"the bot lacks the {permission} permission"
    own_words = error.message.rstrip(".") or responses.get(error.status, "refused")
    return _REMEDIES.get(error.code, own_words)
