"""Reading Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any

from pqsvm.runtime.extras import require
from pqsvm.tables import limits
from pqsvm.tables.layout import Row, table_from_rows
from pqsvm.tables.table import Table, cell_text
from pqsvm.tables.text import name_key, quoted, suggestion

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,7})(\d{1,10})"[^<>]*(?<!/)>')


def read_workbook(data: bytes, source: str, expected: Sequence[str], sheet: str | None) -> Table:
    """Read `sheet`, or else the first sheet that names most of the `expected` columns."""
    calamine = require("python_calamine", "files")
    try:
        _check_size(data, source)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = book.sheet_names
        if sheet is not None:
            names = [name for name in names if name_key(name) == name_key(sheet)]
            if not names:
                advice = suggestion(sheet, book.sheet_names)
                raise ValueError(f"{source} has no sheet {quoted(sheet)}. {advice}")
        keys = {name_key(name) for name in expected}
        sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
        chosen = max(sheets, key=lambda page: _names_found(page, keys))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, calamine.CalamineError) as error:
        raise ValueError(f"{source} is damaged, locked or not a workbook ({error}).") from error
    table = table_from_rows(_rows(chosen), source, "row", expected)
    table.how_read = f"sheet {quoted(chosen.name)}{table.how_read}"
    return table


def _rows(sheet: Any) -> Iterator[Row]:
    """Yield numbered rows. A cell that is merged downwards gives its value to each of its rows."""
    if not sheet.height:
        return
    merges: dict[int, dict[int, int]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if 0 <= left - sheet.start[1] < sheet.width:
            merges.setdefault(top, {})[left - sheet.start[1]] = bottom
    carried: dict[int, int] = {}
    above: list[str] = []
    for index, cells in enumerate(sheet.iter_rows()):
        texts = [cell_text(cell) for cell in cells]
        for column in carried if above else ():
            texts[column] = above[column]
        yield index + 1, texts
        open_merges = carried | merges.get(index, {})
        above, carried = texts, {c: bottom for c, bottom in open_merges.items() if bottom > index}


def _names_found(sheet: Any, keys: set[str]) -> int:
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
