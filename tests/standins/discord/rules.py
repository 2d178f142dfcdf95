"""The limits in Discord's docs, which neither hikari nor Lightbulb enforces."""

import re


def _longer(text, limit):
    return len((text or "").encode("utf-16-le", "replace")) // 2 > limit


def limit_errors(data):
    if _longer(data.get("content"), 2000):
        yield "content over 2,000 characters"
    if "name" in data and not 0 < len(data["name"]) <= 100:
        yield "a name must have 1 to 100 characters"
    if len(str(data.get("nonce", ""))) > 25:
        yield "nonce over 25 characters"
    yield from _list_errors(data.get("choices") or [], "name")
    if len(rows := data.get("components") or []) > 5 or any(len(r["components"]) > 5 for r in rows):
        yield "over five rows, or five buttons in a row"
    parts = [part for part in components(data) if "custom_id" in part]
    if len({part["custom_id"] for part in parts}) < len(parts):
        yield "custom_id used twice in one message"
    for part in parts:
        if len(part["custom_id"]) > 100 or len(part.get("label", "")) > 80:
            yield "custom_id or label too long"
        yield from _list_errors(part.get("options", []), "label")


def _list_errors(entries, title):
    if len(entries) > 25 or len({each["value"] for each in entries}) < len(entries):
        yield "over 25 entries, or a value used twice"
    for each in entries:
        if any(len(each.get(key, "")) > 100 for key in (title, "value", "description")):
            yield "an entry over 100 characters"


def pings(data):
    """Whether this body would notify @everyone, or a role or user that its text happens to name."""
    allowed = data.get("allowed_mentions")
    parsed = ("everyone", "roles", "users") if allowed is None else allowed.get("parse") or ()
    patterns = {"everyone": "@everyone|@here", "roles": r"<@&\d+>", "users": r"<@!?\d+>"}
    return any(re.search(patterns[kind], data.get("content") or "") for kind in parsed)


def components(holder):
    for part in holder.get("components") or []:
        yield part
        yield from components(part)
