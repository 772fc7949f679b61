"""Building a table from rows of cells, without its titles, footnotes, totals and empty rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from pqsvm.tables import limits
from pqsvm.tables.header import Header, Row, find_header, is_numeric, wide_rows
from pqsvm.tables.table import TEXT, ReadOptions, Table, TypedNumber, column_names
from pqsvm.tables.text import counted, listed, name_key

_ROWS_SEARCHED = 100
_CELLS_IN_A_BLOCK = 200_000
_SUMMARIES = frozenset(
    {"total", "totals", "grandtotal", "sum", "count", "mean", "average", "median"}
    | {"sd", "std", "stdev", "sem", "min", "max", "minimum", "maximum"}
)
_WORDS = re.compile(r"[^\W\d_]{2}")


def table_from_rows(
    rows: Iterable[Row],
    source: str,
    line_word: str,
    expected: Sequence[str],
    options: ReadOptions,
    *,
    typed: bool = False,
    header: Header | None = None,
) -> Table:
    """Build a table from numbered rows. `expected` column names help to find the header.

    `typed` says that some cells may be `TypedNumber`s.
    """
    filled: Iterator[Row] = (row for row in rows if any(map(str.strip, row[1])))
    if options.transpose:
        filled, line_word = _transposed(filled, source, line_word), "column"
    top = []
    for row in islice(filled, _ROWS_SEARCHED):
        limits.check_shape(1, len(row[1]), source)
        top.append(row)
    if not top:
        raise ValueError(f"{source} is empty.")
    header = header or find_header(top, source, line_word, expected, options.header)
    table = Table(source, {}, np.empty(0), line_word, header.how_read, options=options)
    names = column_names(header.names, source, expected, table.notes)
    skipped: list[int] = []
    cases = _without_remarks(chain(top[header.n_rows :], filled), header.names, skipped)
    body = _even_rows(cases, header.names, f"{source}, {line_word}")

    blocks, masks, lines = [], [], list[int]()
    while block := list(islice(body, 1 + _CELLS_IN_A_BLOCK // len(names))):
        lines.extend(line for line, _ in block)
        limits.check_shape(len(lines), len(names), source)
        blocks.append(np.strings.strip(np.array([cells for _, cells in block], dtype=TEXT)))
        if typed:
            masks += [[type(cell) is TypedNumber for cell in cells] for _, cells in block]
    if not blocks:
        raise ValueError(
            f"{source} has no rows under its header. If it has none, give --no-header."
        )

    table.lines, is_number = np.array(lines), np.array(masks)
    for index, name in enumerate(names):
        cells = np.concatenate([block[:, index] for block in blocks])
        if header.names[index] or (cells != "").any():
            table.columns[name] = cells
            if typed and is_number[:, index].any():
                table.typed[name] = is_number[:, index]
    table.categorical = {names[place] for place in header.categorical if place < len(names)}
    table.no_features = {
        names[at]: why for at, why in header.no_features.items() if at < len(names)
    }
    if options.transpose:
        table.how_read += ", transposed"
    if skipped:
        table.how_read += f", without the headings or notes on {line_word} {_listed(skipped)}"
    if n_summaries := _summary_rows(table):
        table.how_read += f", without the totals on {line_word} {_listed(lines[-n_summaries:])}"
        return table.select(table.lines < lines[-n_summaries])
    return table


def _listed(lines: list[int]) -> str:
    return listed([str(line) for line in lines], 5)


def _transposed(rows: Iterable[Row], source: str, line_word: str) -> Iterator[Row]:
    """Yield the columns under any titles, by their numbers."""
    held: list[Row] = []
    n_cells = 0
    for row in rows:
        held.append(row)
        n_cells += len(row[1])
        limits.check(len(held), limits.COLUMNS, f"columns in {source}, once transposed")
        limits.check(n_cells, limits.CELLS, f"cells in {source}")
    if not held:
        return
    (_, first), *rest = held[wide_rows([cells for _, cells in held[:_ROWS_SEARCHED]])[0] :]
    if rest and len(rest[0][1]) == len(first) + 1 and rest[0][1][-1].strip():
        first = ["", *first]  # R gives the column of row names no name
    even = _even_rows(_without_remarks(rest, first, []), first, f"{source}, {line_word}")
    columns = zip(first, *(cells for _, cells in even), strict=True)
    for number, cells in enumerate(columns, start=1):
        if any(map(str.strip, cells)):
            yield number, list(cells)


def _without_remarks(rows: Iterable[Row], header: list[str], skipped: list[int]) -> Iterator[Row]:
    """Drop the header where it is repeated, the titles above it, comments and footnotes."""
    keys = list(map(name_key, header))
    # Where the names are numbers, a case may equal them.
    first_name = None if all(map(is_numeric, header)) else header[0].casefold()
    held: list[Row] = []  # remarks, unless a case follows them
    above = None
    for line, cells in rows:
        ragged, after_gap = len(cells) != len(header), above is not None and line > above + 1
        if cells[0].strip().casefold() == first_name and list(map(name_key, cells)) == keys:
            skipped += [*(number for number, _ in held), line]
            held = []
        elif ragged and cells[0].startswith(("# ", "!")):
            skipped.append(line)
        elif (ragged or not cells[-1]) and _is_remark(cells, len(header), after_gap or bool(held)):
            held.append((line, cells))
        else:
            yield from held
            yield line, cells
            held = []
        above = line
    skipped += [line for line, _ in held]


def _is_remark(cells: list[str], width: int, set_apart: bool) -> bool:
    """Whether a row is a line of prose, perhaps cut at its commas, and not a case with gaps."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if width == 1 or not _WORDS.search(filled[0]):
        return len(cells) == 1 < width and not any(map(str.isalnum, filled[0]))  # a rule: "-----"
    is_prose = filled[0].count(" ") >= 2 or ": " in filled[0] or filled[0].endswith(":")
    if len(filled) == 1:
        return set_apart or (is_prose and (width > 2 or len(cells) == 1))
    return (is_prose and set_apart) and (len(cells) != width or 2 * len(filled) <= width)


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


def _summary_rows(table: Table) -> int:
    """Count the last rows that start with a word like "Total" or "SD", which no case has."""
    first = next(iter(table.columns.values()))
    count = 0
    while len(table) - count > 2:
        word = first[-1 - count]
        if name_key(word).rstrip(":") not in _SUMMARIES or (first == word).sum() > 1:
            break
        count += 1
    return count
