"""A table as it was read: named columns of cells, and where each row came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pqsvm.tables.text import counted, name_key, quoted, suggestion

TEXT = np.dtypes.StringDType()


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file that it cannot say itself."""

    sheet: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()


@dataclass
class Table:
    """Columns hold text, or numbers where the source has typed columns.

    A LIBSVM file has its features in `sparse`, and the one column "label".
    """

    source: str
    columns: dict[str, np.ndarray]
    lines: np.ndarray
    line_word: str = "row"
    how_read: str = ""
    separator: str = ""
    sparse: Any = None
    options: ReadOptions = field(default_factory=ReadOptions)
    # Whether the columns that leave no doubt use "." or ",": found when first needed.
    decimal_marks: set[str] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def describe(self) -> str:
        """Say how the file was read."""
        return f"Read {self.source} ({self.how_read}): {counted(len(self), 'row')}."

    def place(self, row: int, name: str) -> str:
        """Say where a cell is, as the user's editor would count."""
        return f"{self.source}, {self.line_word} {self.lines[row]}, column {quoted(name)}"

    def find(self, name: str) -> str:
        """Return the name of the column meant by `name`, whatever its case and spacing."""
        if name in self.columns:
            return name
        matches = self._names_by_key.get(name_key(name), [])
        if len(matches) == 1:
            return matches[0]
        names = list(self.columns)
        advice = suggestion(name, names)
        if 2 * sum(other.lstrip("+-.")[:1].isdigit() for other in names) > len(names):
            advice = "Its first row looks like data: add a row of column names."
        raise ValueError(f"{self.source} has no column {quoted(name)}. {advice}")

    def texts(self, name: str) -> list[str]:
        """Return a column as text, with the user's words for a missing value blanked."""
        cells = self.columns[name].tolist()
        if self.columns[name].dtype != TEXT:
            cells = [cell_text(cell) for cell in cells]
        missing = {word.casefold() for word in self.options.missing}
        return ["" if cell.casefold() in missing else cell for cell in cells] if missing else cells

    def select(self, keep: np.ndarray) -> "Table":
        """Return the rows where `keep` is true."""
        if keep.all():
            return self
        return replace(
            self,
            columns={name: cells[keep] for name, cells in self.columns.items()},
            lines=self.lines[keep],
            sparse=None if self.sparse is None else self.sparse[keep],
        )

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name_key(name), []).append(name)
        return names


def cell_text(cell: object) -> str:
    """Write a typed cell as a person would have typed it."""
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    return "" if cell is None else str(cell).strip()


def column_names(header: Sequence[str], source: str) -> list[str]:
    """Return the names in a header row, with "column N" for a blank one."""
    names = [" ".join(name.split()) or f"column {n}" for n, name in enumerate(header, start=1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{source} has {count} columns named {quoted(name)}; rename them.")
    return names


def table_from_frame(frame: Any, source: str = "The data frame") -> Table:
    """Return a pandas DataFrame as a table."""
    columns = {}
    names = column_names([str(name) for name in frame.columns], source)
    for name, (_, series) in zip(names, frame.items(), strict=True):
        if series.dtype.kind in "iu" and not series.hasnans:
            columns[name] = np.asarray(series.tolist())
        elif series.dtype.kind == "f":
            columns[name] = series.to_numpy(dtype=float, na_value=np.nan)
        else:
            cells = series.astype(object).where(series.notna(), None)
            columns[name] = np.array([cell_text(cell) for cell in cells], dtype=TEXT)
    return Table(source, columns, np.arange(1, len(frame) + 1))
