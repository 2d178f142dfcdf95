"""Rewrites the Markdown that Discord can't draw, for the width of a phone.

It goes line by line and nests nothing, so its work grows only as the text does. Whatever it
doesn't recognise stays as it came.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

_PHONE_COLUMNS = 32
# A list repeats a table's headings for each row, which a sparse table would blow up.
_MAX_GROWTH = 10
_FIELD_OVERHEAD = len("\n  - : -")

_FENCE = "```"
_HARMLESS_FENCE = "\N{ZERO WIDTH SPACE}".join(["", *_FENCE, ""])
_DRAWN_RULE = "─" * 16
_CODE_SPAN = r"(?<![`\\])(?P<ticks>``?)(?!`)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)"
_LINK = r"(?<![\w\]\\])!?\[(?P<label>[^\[\]]+)\]\((?P<target>[^\s()`]+)\)"

_OTHER_FENCE = re.compile(r"(?P<indent>\s*)(?P<fence>`{4,}|~{3,})(?P<language>[^`~]*)")
_RULE = re.compile(r"-{3,}|\*{3,}|_{3,}")
_DEEP_HEADING = re.compile(r" {0,3}#{4,6} +(\S.*)")
_TASK = re.compile(r"^([ >]*(?:[-*+]|\d{1,9}[.)]) +)\[([ xX])\](?= )")
_CODE_OR_LINK = re.compile(f"{_CODE_SPAN}|{_LINK}")
_CODE_OR_BOLD = re.compile(rf"{_CODE_SPAN}|(?<!\w)\*\*(?P<bold>[^*`]+)\*\*(?!\w)")
_CODE_OR_PIPE = re.compile(rf"{_CODE_SPAN}|(?<!\\)(?P<pipe>\|)")
_ALIGNMENT = re.compile(r":?-+:?")


def readable(text: str) -> str:
    """The text with its tables, rules, task lists, deep headings and relative links redrawn."""
    lines: list[str] = []
    for is_code, run in groupby(_code_and_prose(text), key=itemgetter(0)):
        written = [line for _, line in run]
        lines += written if is_code else _prose(written)
    return "\n".join(lines)


def _code_and_prose(text: str) -> Iterator[tuple[bool, str]]:
    """Each line, and whether it is code. Discord's one fence is three backticks, anywhere."""
    is_in_block = False
    other_fence = ""
    for line in re.split(r"\r\n?|\n", text):
        if other_fence:
            if line.strip().startswith(other_fence) and not line.strip().strip(other_fence):
                other_fence = ""
                yield True, _FENCE
            else:
                yield True, line.replace(_FENCE, _HARMLESS_FENCE)
        elif not is_in_block and (opening := _OTHER_FENCE.fullmatch(line)):
            other_fence = opening["fence"]
            yield True, opening["indent"] + _FENCE + opening["language"].strip()
        else:
            yield is_in_block or _FENCE in line, line
            if line.count(_FENCE) % 2:
                is_in_block = not is_in_block


def _prose(lines: Sequence[str]) -> Iterator[str]:
    start = 0
    while start < len(lines):
        end = start + 1
        if end < len(lines) and _begins_a_table(lines[start], lines[end]):
            while end < len(lines) and "|" in lines[end]:
                end += 1
            yield from _table(lines[start:end])
        else:
            yield _line(lines[start])
        start = end


def _line(line: str) -> str:
    if _RULE.fullmatch(line.replace(" ", "")):
        return _DRAWN_RULE
    line = _with_links(line)
    if heading := _DEEP_HEADING.fullmatch(line):
        return _bold(heading[1].rstrip())
    return _TASK.sub(lambda task: task[1] + ("⬜" if task[2] == " " else "✅"), line)


def _bold(text: str) -> str:
    if "*" in text or text.endswith("\\"):
        return text
    return f"**{text}**"


def _with_links(text: str) -> str:
    """Discord draws only links to the web, so any other target is shown as code."""

    def redrawn(found: re.Match[str]) -> str:
        label = found["label"]
        target = found["target"]
        if not target:
            return found[0]
        if target.lstrip("<").startswith(("http://", "https://")):
            return found[0].removeprefix("!")
        if f"/{target}".endswith(f"/{label.strip('`')}"):
            return f"`{target}`"
        return f"{label} (`{target}`)"

    return _CODE_OR_LINK.sub(redrawn, text)


def _begins_a_table(first: str, second: str) -> bool:
    if "|" not in first or "|" not in second:
        return False
    alignments = _cells(second)
    return all(map(_ALIGNMENT.fullmatch, alignments)) and len(alignments) == len(_cells(first))


def _cells(row: str) -> list[str]:
    """Split a row at its pipes, but not at those in code, which agents seldom escape."""
    row = row.strip().removeprefix("|")
    pipes = [found.start() for found in _CODE_OR_PIPE.finditer(row) if found["pipe"]]
    cells = [
        row[start + 1 : end].strip().replace("\\|", "|")
        for start, end in zip([-1, *pipes], [*pipes, len(row)], strict=True)
    ]
    if pipes and not cells[-1]:
        return cells[:-1]
    return cells


def _table(lines: Sequence[str]) -> Sequence[str]:
    headings, alignments, *rows = map(_cells, lines)
    repeated = len(rows) * sum(len(each) + _FIELD_OVERHEAD for each in headings)
    if not rows or repeated > _MAX_GROWTH * sum(map(len, lines)):
        return lines
    if all(len(row) > len(headings) for row in rows):
        return lines
    rows = [row + [""] * (len(headings) - len(row)) for row in rows]
    if block := _as_block([headings, *rows], alignments):
        return block
    items = []
    for row, written in zip(rows, lines[2:], strict=True):
        items += [written] if len(row) > len(headings) else _as_item(headings, row)
    return items


def _as_block(rows: Sequence[Sequence[str]], alignments: Sequence[str]) -> list[str]:
    """Aligned columns, or nothing if they would wrap on a phone or cost a cell or a link."""
    if any(len(row) > len(alignments) or "](" in "".join(row) for row in rows):
        return []
    texts = [[_CODE_OR_BOLD.sub(_unmarked, cell) for cell in row] for row in rows]
    if any(_FENCE in cell or _width(cell) < 0 for row in texts for cell in row):
        return []
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) > _PHONE_COLUMNS:
        return []
    texts.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, alignment: str) -> str:
        padding = " " * (width - _width(cell))
        if alignment.endswith("-:") and not alignment.startswith(":"):
            return padding + cell
        return cell + padding

    lines = ["  ".join(map(padded, row, widths, alignments)).rstrip() for row in texts]
    return [_FENCE, *lines, _FENCE]


def _width(text: str) -> int:
    """The columns that a text takes, or -1 if it has a control character."""
    if text.isascii() and text.isprintable():
        return len(text)
    # It takes 25 ms to import, during which the bot would answer nobody.
    from wcwidth import wcswidth

    return wcswidth(text)


def _unmarked(found: re.Match[str]) -> str:
    return found["code"] or found["bold"]


def _as_item(headings: Sequence[str], row: Sequence[str]) -> list[str]:
    values = [_with_links(cell) or "-" for cell in row]
    values[0] = _bold(values[0])
    first, *rest = (
        f"{heading}: {value}" if heading else value
        for heading, value in zip(headings, values, strict=True)
    )
    return [f"- {first}", *(f"  - {field}" for field in rest)]
