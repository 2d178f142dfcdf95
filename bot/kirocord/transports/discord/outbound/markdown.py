"""Discord has no tables. A narrow one becomes a code block, and a wide one a list of records."""

import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_MAX_BLOCK_WIDTH = 60
_RULE = re.compile(r"-:? ?\||\| ?:?-")
_PARSER = MarkdownIt().enable("table")


def readable(text: str) -> str:
    if not _RULE.search(text):
        return text
    lines = re.split(r"\r\n?|\n", text)
    for node in reversed(SyntaxTreeNode(_PARSER.parse(text)).children):
        if node.type == "table" and node.map:
            rows = [
                [cell.children[0] for cell in row.children]
                for row in node.walk()
                if row.type == "tr"
            ]
            lines[slice(*node.map)] = _as_block(rows) or _as_records(rows)
    return "\n".join(lines)


def _as_block(rows: list[list[SyntaxTreeNode]]) -> list[str]:
    texts = [["".join(each.content for each in _leaves(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    has_links = any(each.type == "link" for row in rows for cell in row for each in cell.walk())
    if has_links or sum(widths) + 2 * len(widths) > _MAX_BLOCK_WIDTH:
        return []
    texts.insert(1, ["-" * width for width in widths])
    return ["```", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts), "```"]


def _as_records(rows: list[list[SyntaxTreeNode]]) -> list[str]:
    headings, *records = ([cell.content for cell in row] for row in rows)
    lines = []
    for record in records:
        first, *rest = (f"{name}: {value}" for name, value in zip(headings, record, strict=True))
        lines += [f"- {first}", *(f"  - {field}" for field in rest)]
    return lines or [" · ".join(headings)]


def _leaves(cell: SyntaxTreeNode) -> list[SyntaxTreeNode]:
    return [each for each in cell.walk(include_self=False) if each.token and not each.children]
