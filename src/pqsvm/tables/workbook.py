"""Reading Excel and OpenDocument workbooks."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import TYPE_CHECKING

from pqsvm.runtime.extras import require
from pqsvm.tables import limits
from pqsvm.tables.header import Row
from pqsvm.tables.layout import table_from_rows
from pqsvm.tables.table import ReadOptions, Table, TypedNumber, typed_text
from pqsvm.tables.text import listed, name_key, quoted, suggestion

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,7})(\d{1,10})"[^<>]*(?<!/)>')
# 9 and 10 are the built-in formats 0% and 0.00%.
_PERCENT_STYLE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')


def read_workbook(data: bytes, source: str, expected: Sequence[str], options: ReadOptions) -> Table:
    """Read the named sheet, or else the first visible one with most of the `expected` columns."""
    calamine = require("python_calamine", "files")
    try:
        is_zip = data.startswith(b"PK")
        if is_zip:
            _check_size(data, source)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        keys = {name_key(name) for name in expected}
        found = {
            name: _names_found(book.get_sheet_by_name(name, load_merged_cells=False), keys)
            for name in _sheet_names(book, source, options.sheet)
        }
        best, *others = [name for name, count in found.items() if count == max(found.values())]
        merges = ".ods" not in source.lower()  # calamine cannot tell those of OpenDocument
        sheet = book.get_sheet_by_name(best, load_merged_cells=merges)
        percentages = _percentages(data, best) if is_zip else set()
    except (zipfile.BadZipFile, zlib.error, RuntimeError, calamine.CalamineError) as error:
        raise ValueError(f"{source} is damaged, locked or not a workbook ({error}).") from error
    rows = _rows(sheet, sheet.merged_cell_ranges if merges else [], percentages)
    table = table_from_rows(rows, source, "row", expected, options, typed=True)
    table.how_read = f"sheet {quoted(best)}{table.how_read}"
    if others:
        table.notes.append(f"Did not read {listed(list(map(quoted, others)), 3)}: see --sheet.")
    return table


def _sheet_names(book: "CalamineWorkbook", source: str, wanted: str | None) -> list[str]:
    if wanted is None:
        visible = require("python_calamine", "files").SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        if not names:
            raise ValueError(f"{source} has no visible sheet. Name a hidden one with --sheet.")
    elif not (names := [name for name in book.sheet_names if name_key(name) == name_key(wanted)]):
        advice = suggestion(wanted, book.sheet_names)
        raise ValueError(f"{source} has no sheet {quoted(wanted)}. {advice}")
    return names


def _percentages(data: bytes, sheet: str) -> set[tuple[int, int]]:
    """Return the cells of an .xlsx sheet that show 0.62 as 62%, which calamine does not tell."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        styles = b"".join(archive.read(n) for n in archive.namelist() if n == "xl/styles.xml")
    if not _PERCENT_STYLE.search(styles):
        return set()
    with warnings.catch_warnings(action="ignore"):  # of features that openpyxl would not save
        page = require("openpyxl", "files").load_workbook(io.BytesIO(data), read_only=True)[sheet]
        page.reset_dimensions()
        return {
            (cell.row - 1, cell.column - 1)
            for row in page.iter_rows()
            for cell in row
            if "%" in (cell.number_format or "") and "%" in _LITERAL.sub("", cell.number_format)
        }


def _rows(
    sheet: "CalamineSheet",
    merged: Sequence[tuple[tuple[int, int], tuple[int, int]]] = (),
    percentages: Collection[tuple[int, int]] = (),
) -> Iterator[Row]:
    """Yield numbered rows. A cell that is merged downwards gives its value to each of its rows."""
    if not sheet.height or sheet.start is None:
        return
    first_column = sheet.start[1]
    merges: dict[int, dict[int, int]] = {}
    for (top, left), (bottom, _) in merged:
        if 0 <= left - first_column < sheet.width:
            merges.setdefault(top, {})[left - first_column] = bottom
    carried: dict[int, int] = {}
    above: list[str] = []
    for index, cells in enumerate(sheet.iter_rows()):
        texts = [typed_text(cell) for cell in cells]
        for column, text in enumerate(texts) if percentages else ():
            if type(text) is TypedNumber and (index, first_column + column) in percentages:
                texts[column] = TypedNumber(f"{100 * float(text):.15g}%")
        for column in carried if above else ():
            texts[column] = above[column]
        yield index + 1, texts
        open_merges = carried | merges.get(index, {})
        above, carried = texts, {c: bottom for c, bottom in open_merges.items() if bottom > index}


def _names_found(sheet: "CalamineSheet", keys: set[str]) -> int:
    top = (cells for _, cells in islice(_rows(sheet), 30))
    return max((len(keys.intersection(map(name_key, cells))) for cells in top), default=-1)


def _check_size(data: bytes, source: str) -> None:
    """A sheet is held as a full rectangle, so one far-off cell can ask for all the memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.check(unpacked, limits.FILE_BYTES, f"bytes in {source}, once unpacked")
        # Reading each entry also shows that it is no larger than it claims.
        for name in archive.namelist():
            n_rows, last = 0, b""
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                n_rows = max(n_rows, int(cell[2]))
                last = max(last, cell[1].rjust(7, b"@"))
            n_columns = reduce(lambda total, letter: 26 * total + letter - ord("@"), last, 0)
            limits.check_shape(n_rows, n_columns, source)
