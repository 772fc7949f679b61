"""Writing CSV in which no text can turn into a spreadsheet formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from pqsvm.tables.text import printable

_HARMLESS = re.compile(r"[+-]+|[+-][\d.,]+([eE][+-]?\d+)?")


def csv_text(
    header: Sequence[str], rows: Iterable[Sequence[Any]], for_terminal: bool = False
) -> str:
    """Return the rows as CSV. Text that starts like a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        if cell.lstrip().startswith(("=", "+", "-", "@")) and not _HARMLESS.fullmatch(cell):
            cell = "'" + cell
        return printable(cell) if for_terminal else cell.replace("\r", "\n")

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, row) for row in rows)
    return text.getvalue()
