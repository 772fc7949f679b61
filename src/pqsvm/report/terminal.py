"""Printing results to standard output, and notices to standard error."""

import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pqsvm.report.blocks import Block
from pqsvm.tables.text import printable


def notify(*lines: str) -> None:
    """Tell the user something that is not a result."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def shows_progress() -> bool:
    """Whether a person is watching: a bar in a log is only noise."""
    return sys.stderr.isatty()


def print_result(result: str | Sequence[Block]) -> None:
    """Print JSON as it is, or tables. Cells go in as `Text`, in which Rich reads no markup."""
    if isinstance(result, str):
        print(result)
        return
    console = Console(width=None if sys.stdout.isatty() else 120)
    for block in result:
        table = Table(box=box.SIMPLE_HEAD, show_header=bool(block.header), show_edge=False)
        for index, name in enumerate(block.header or [""] * len(block.rows[0])):
            words = index < block.n_names
            table.add_column(_plain(name), justify="left" if words else "right", overflow="fold")
        for row in block.rows:
            table.add_row(*map(_plain, row))
        table.collapse_padding, table.pad_edge = True, False
        console.print()
        console.print(_plain(block.title), style="bold")
        console.print(table)
        for warning in block.warnings:
            console.print(_plain(warning), style="bold red", soft_wrap=not sys.stdout.isatty())
        if block.footnote:
            console.print(_plain(block.footnote), style="dim")


def _plain(text: str) -> Text:
    return Text(printable(text))
