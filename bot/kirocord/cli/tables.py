"""Prints rows: as a coloured table in a terminal, and as plain lines in a pipe."""

import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kirocord.transports.console.screen import printable


def show(headings: Sequence[str], rows: Sequence[tuple[str, Sequence[str]]]) -> None:
    """Each row is a style and its cells."""
    console = Console()
    if not console.is_terminal:
        for _, cells in rows:
            sys.stdout.write("\t".join(map(printable, cells)).rstrip() + "\n")
        return
    table = Table(*(Column(each, overflow="fold") for each in headings), box=None, pad_edge=False)
    for style, cells in rows:
        table.add_row(*(Text(printable(cell)) for cell in cells), style=style)
    console.print(table)
