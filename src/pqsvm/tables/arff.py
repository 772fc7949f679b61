"""Reading ARFF, the format of Weka, OpenML and KEEL: declarations, then rows with commas."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

from pqsvm.tables.header import Header, Row
from pqsvm.tables.layout import table_from_rows
from pqsvm.tables.table import ReadOptions, Table

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(.*)""", re.IGNORECASE)


def read_arff(
    text: Iterable[str], source: str, expected: Sequence[str], options: ReadOptions
) -> Table:
    """Read dense ARFF. An attribute that lists its values holds categories, even if numbered."""
    stripped = ((number, line.strip()) for number, line in enumerate(text, start=1))
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    header = Header([], n_rows=0)
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line):
            if attribute[4].startswith("{"):
                header.categorical.append(len(header.names))
            header.names.append(attribute[1] or attribute[2] or attribute[3] or "")
    if not any(map(str.strip, header.names)):
        raise ValueError(f"{source} is ARFF, but declares no @attribute.")
    table = table_from_rows(_rows(lines, source), source, "line", expected, options, header=header)
    table.how_read = f"ARFF{table.how_read}"
    return table


def _rows(lines: Iterable[tuple[int, str]], source: str) -> Iterator[Row]:
    for number, line in lines:
        if line.startswith("{"):
            raise ValueError(
                f"{source}, line {number}: sparse ARFF is not read. Save it as LIBSVM."
            )
        quote = mark[0] if (mark := re.search("['\"]", line)) else "'"
        yield (
            number,
            next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True)),
        )
