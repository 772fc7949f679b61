"""Reading CSV and TSV."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice

import chardet
import clevercsv

from pqsvm.tables import limits
from pqsvm.tables.layout import Row, table_from_rows
from pqsvm.tables.table import Table

# An unrestricted guess mistakes Western European text for other code pages.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def read_delimited(data: bytes, source: str, expected: Sequence[str]) -> Table:
    """Read separated text, whatever its separator."""
    limits.check(data.count(b"\n") - 1, limits.ROWS, f"rows in {source}")
    guess = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    if guess["encoding"] is None:
        raise ValueError(f"{source} is not text. Save it as CSV in UTF-8, .xlsx or .parquet.")
    text = io.TextIOWrapper(io.BytesIO(data), guess["encoding"])
    try:
        sample = [line[:2000].rstrip("\n") for line in islice(filter(str.strip, text), 40)]
        separator = _separator(sample)
        text.seek(0)
        table = table_from_rows(_rows(text, separator, source), source, "line", expected)
    except UnicodeError as error:
        raise ValueError(f"{source} is not UTF-8, UTF-16 or cp1252 text: save as UTF-8.") from error
    table.separator = separator
    table.how_read = f"text separated by {_SEPARATORS[separator]}{table.how_read}"
    return table


def _separator(lines: list[str]) -> str:
    # Quoted text says nothing of the separator, and may have been cut short by the sample.
    unquoted = "x".join("\n".join(lines).replace("\0", "").split('"')[::2])
    dialect = clevercsv.Sniffer().detect(unquoted, delimiters=list(_SEPARATORS))
    if dialect is not None and dialect.delimiter in _SEPARATORS:
        return dialect.delimiter
    return max(_SEPARATORS, key=unquoted.count)


def _rows(text: io.TextIOWrapper, separator: str, source: str) -> Iterator[Row]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a quotation mark is out of place or a cell is too long "
            f"({error})."
        ) from error
