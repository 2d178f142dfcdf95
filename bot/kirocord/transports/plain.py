"""A reply as one text, for transports that have neither files nor small print."""

from kirocord.chat.ports import File, Reply
from kirocord.markup import block, code
from kirocord.transports import pages


def as_text(reply: Reply) -> str:
    """All of a reply, in Markdown."""
    own = "\n".join(filter(None, [reply.text, *map(_as_text, reply.files), *reply.small_print]))
    return f"{pages.closed(reply.answer).rstrip()}\n\n{own}".strip()


def _as_text(file: File) -> str:
    if file.language is None:
        return f"({code(file.name)} has {len(file.data)} bytes, and can't be shown here)"
    return block(file.data.decode(), file.language)
