"""A reply as one text, for transports that have neither files nor small print."""

from kirocord.chat.ports import File, Reply
from kirocord.markup import block, code, shorten
from kirocord.transports import pages


def as_text(reply: Reply, files_limit: int | None = None) -> str:
    """All of a reply, in Markdown. Its files share the limit, in characters, if there is one."""
    files = (_shown(each, files_limit and files_limit // len(reply.files)) for each in reply.files)
    own = "\n".join(filter(None, [reply.text, *files, *reply.small_print]))
    return f"{pages.closed(reply.answer).rstrip()}\n\n{own}".strip()


def _shown(file: File, limit: int | None) -> str:
    # This is how git tells text from other data.
    if b"\0" in file.data:
        return f"({code(file.name)} has {len(file.data)} bytes, and can't be shown here as text)"
    text = file.data.decode(errors="replace").removesuffix("\n")
    language = file.language or ""
    if limit is None or len(text) <= limit:
        return block(text, language)
    note = f"({code(file.name)} has {len(file.data)} bytes, so its middle is left out)"
    return f"{block(shorten(text, limit), language)}\n{note}"
