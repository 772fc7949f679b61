"""Reading the files of SPSS, Stata and SAS, with their value labels and missing values."""

import io
import re
from collections.abc import Mapping

import numpy as np

from pqsvm.runtime.extras import require
from pqsvm.tables import limits
from pqsvm.tables.table import TEXT, ReadOptions, Table, cell_text, table_from_frame
from pqsvm.tables.text import counted, quoted

_READERS = {"SPSS": "read_sav", "Stata": "read_dta", "SAS": "read_xport"}
_NO_ANSWER = re.compile(
    r"missing|unknown|refus|no (answer|response|data)|do ?n.?t know|^n/?a$"
    r"|not (known|applicable|available|answered|asked|done|measured|recorded|stated)",
    re.IGNORECASE,
)


def read_statistical(data: bytes, source: str, program: str, options: ReadOptions) -> Table:
    """Read a file of `program`. The values that it declares missing are missing."""
    pyreadstat = require("pyreadstat", "files")
    read = getattr(pyreadstat, _READERS[program])
    try:
        about = read(io.BytesIO(data), metadataonly=True, encoding=options.encoding)[1]
        limits.check_shape(about.number_rows or 0, about.number_columns, source)
        frame, about = read(io.BytesIO(data), encoding=options.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise ValueError(
            f"{source} is damaged, is not a file of {program}, or needs --encoding ({error})."
        ) from error
    if frame.empty:
        raise ValueError(f"{source} is empty.")
    table = table_from_frame(frame, source)
    table.how_read, table.options = program, options
    for name, labels in about.variable_value_labels.items():
        _apply_labels(table, name, {cell_text(code): text.strip() for code, text in labels.items()})
    return table


def _apply_labels(table: Table, name: str, labels: Mapping[str, str]) -> None:
    """Make categories of a column whose values all have labels; any other keeps its numbers."""
    codes = table.texts(name)
    if set(codes) - {""} <= set(labels):
        table.unlabelled[name] = table.columns[name]
        table.columns[name] = np.array([labels.get(code) or code for code in codes], dtype=TEXT)
        table.categorical.add(name)
        return
    # Among amounts, 999 with the label "Unknown" is no amount, even if nobody declared it missing.
    for code, label in labels.items():
        if _NO_ANSWER.search(label) and (rows := np.array(codes) == code).any():
            blank = "" if table.columns[name].dtype == TEXT else np.nan
            table.columns[name] = np.where(rows, blank, table.columns[name])
            table.notes.append(
                f"In column {quoted(name)}, read {code} ({quoted(label)}) as missing, "
                f"in {counted(int(rows.sum()), 'row')}."
            )
