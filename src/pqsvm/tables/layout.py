"""Finding the table in rows of cells: under any titles, and without empty rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high

import numpy as np

from pqsvm.tables import limits
from pqsvm.tables.table import TEXT, Table, column_names
from pqsvm.tables.text import counted, name_key

Row = tuple[int, list[str]]

_ROWS_SEARCHED = 100
_CELLS_IN_A_BLOCK = 200_000
_NUMERIC = re.compile(r"[+-]?[\d.,]+")
_TOTALS = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average"})


def table_from_rows(
    rows: Iterable[Row], source: str, line_word: str, expected: Sequence[str]
) -> Table:
    """Build a table from numbered rows. `expected` column names help to find the header."""
    filled = (row for row in rows if any(map(str.strip, row[1])))
    top = []
    for row in islice(filled, _ROWS_SEARCHED):
        limits.check_shape(1, len(row[1]), source)
        top.append(row)
    if not top:
        raise ValueError(f"{source} is empty.")
    start = _header_index([cells for _, cells in top], expected)
    header_line, header = top[start]
    names = column_names(header, source)
    body = _even_rows(chain(top[start + 1 :], filled), header, f"{source}, {line_word}")

    blocks, lines = [], list[int]()
    while block := list(islice(body, 1 + _CELLS_IN_A_BLOCK // len(header))):
        lines.extend(line for line, _ in block)
        limits.check_shape(len(lines), len(header), source)
        blocks.append(np.strings.strip(np.array([cells for _, cells in block], dtype=TEXT)))
    if not blocks:
        raise ValueError(f"{source} has no rows under its header ({line_word} {header_line}).")

    columns = {}
    for index, name in enumerate(names):
        cells = np.concatenate([block[:, index] for block in blocks])
        if header[index].strip() or (cells != "").any():
            columns[name] = cells
    table = Table(source, columns, np.array(lines), line_word)
    if start:
        table.how_read = f", header on {line_word} {header_line}"
    if _ends_in_totals(table):
        table.how_read += f", without the totals on {line_word} {lines[-1]}"
        return table.select(table.lines != lines[-1])
    return table


def _header_index(rows: list[list[str]], expected: Sequence[str]) -> int:
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual = median_high(widths[len(widths) // 2 :])
    wide = [index for index, width in enumerate(widths) if 2 * width > usual]
    keys = {name_key(name) for name in expected}

    def names_found(index: int) -> int:
        if index != wide[0] and any(_NUMERIC.fullmatch(cell.strip()) for cell in rows[index]):
            return 0
        return len(keys.intersection(map(name_key, rows[index])))

    return max(wide, key=names_found)


def _even_rows(rows: Iterable[Row], header: list[str], where: str) -> Iterator[Row]:
    """Yield rows as wide as the header, which differ from it by trailing separators at most."""
    width = len(header)
    named = max(index for index, name in enumerate(header, start=1) if name.strip())
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < named or any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{where} {line}: the row has {counted(len(cells), 'cell')}, "
                    f"but the header has {width}."
                )
            cells = (cells + [""] * width)[:width]
        yield line, cells


def _ends_in_totals(table: Table) -> bool:
    first = next(iter(table.columns.values()))
    return len(table) > 2 and name_key(first[-1]) in _TOTALS and (first == first[-1]).sum() == 1
