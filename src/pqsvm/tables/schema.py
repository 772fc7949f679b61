"""The columns that a model reads, and turning a table into its matrix of numbers and codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pqsvm.tables.numeric import Numbers, has_percent_sign, read_numbers
from pqsvm.tables.table import Table
from pqsvm.tables.text import at_most, category_codes, counted, listed, quoted

# The square of anything larger overflows in a variance or a kernel.
_LARGEST = 1e150


@dataclass(frozen=True)
class NumberColumn:
    """A column of numbers, which may each be followed or preceded by `unit`."""

    name: str
    unit: str = ""


@dataclass(frozen=True)
class TextColumn:
    """A column of categories. A cell's code is its place in `categories`, or -1 if it is empty."""

    name: str
    categories: Sequence[str]


@dataclass(frozen=True)
class Schema:
    """Named columns, numbers first; or, for LIBSVM files, `sparse_width` numbered columns."""

    numbers: Sequence[NumberColumn] = ()
    texts: Sequence[TextColumn] = ()
    sparse_width: int = 0

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.numbers] + [column.name for column in self.texts]

    def encode(self, table: Table) -> tuple[Any, list[str]]:
        """Return the table's coded matrix, and notes on the cells that held nothing known."""
        if (table.sparse is not None) != bool(self.sparse_width):
            kind = "a LIBSVM file" if self.sparse_width else "a table with named columns"
            raise ValueError(f"The model needs {kind}, which {table.source} is not.")
        if self.sparse_width:
            matrix = table.sparse.copy()
            matrix.resize(len(table), self.sparse_width)
            return matrix, []

        found: dict[str, str] = {}
        for wanted in self.names:
            if (other := found.setdefault(table.find(wanted), wanted)) != wanted:
                raise ValueError(
                    f"{table.source} needs both of the columns {quoted(other)} and "
                    f"{quoted(wanted)}, and has only one."
                )
        names = iter(found)
        coded, notes = [], []
        for number, name in zip(self.numbers, names, strict=False):
            numbers = read_numbers(table.without_labels(name), name, number.unit)
            coded.append(checked_values(table, name, numbers))
            notes += describe_bounds(table, name, numbers)
            notes += _check_percentages(table, name, number.unit, numbers.values)
        for text, name in zip(self.texts, names, strict=True):
            cells = table.matching(name, text.categories).texts(name)
            coded.append(category_codes(cells, text.categories))
            if len(unknown := np.flatnonzero(coded[-1] == -2)):
                values = listed([quoted(cell) for cell in sorted({cells[i] for i in unknown})], 3)
                notes.append(
                    f"Column {quoted(name)} has values that the model has not seen, in "
                    f"{counted(len(unknown), 'row')}: {values}. They count as no category."
                )
        matrix = np.column_stack(coded).astype(float, copy=False)
        return matrix, at_most(notes) + self.describe_gaps(matrix)

    def describe_gaps(self, matrix: np.ndarray) -> list[str]:
        """Return a note on the missing numbers in a coded matrix, if there are any."""
        counts = np.isnan(matrix[:, : len(self.numbers)]).sum(axis=0)
        gaps = [f"{self.numbers[i].name} ({n:,})" for i, n in enumerate(counts) if n]
        return [f"Missing numbers, filled with training medians: {listed(gaps)}."] if gaps else []


def describe_bounds(table: Table, name: str, numbers: Numbers) -> list[str]:
    """Return a note on the cells such as "<0.05" in a number column, if there are any."""
    rows = np.flatnonzero(numbers.bounds)
    if not len(rows):
        return []
    cells = listed([quoted(cell) for cell in dict.fromkeys(table.columns[name][rows].tolist())], 3)
    return [
        f"In column {quoted(name)}, took the bound as the value in {counted(len(rows), 'row')}: "
        f"{cells}."
    ]


def _check_percentages(table: Table, name: str, unit: str, values: np.ndarray) -> list[str]:
    """Guard against 0.62 where the model learnt 62%, and the reverse."""
    if (unit == "%") == has_percent_sign(table, name) or not np.nan_to_num(values).any():
        return []
    if unit != "%":
        return [f"Column {quoted(name)} had no % signs in training, so 62% is taken as 0.62."]
    if np.nanmax(np.abs(values)) <= 1:
        raise ValueError(
            f"Column {quoted(name)} held percentages in training, but in {table.source} it has no "
            "% signs and no value above 1, so it may hold fractions. Write each value as in 62%, "
            "in a CSV or .xlsx file."
        )
    return [f"Column {quoted(name)} held percentages in training, so 62 is taken as 62%."]


def checked_values(table: Table, name: str, numbers: Numbers, advice: str = "") -> np.ndarray:
    """Return the values of a number column, or name its first cell that is no usable number."""
    bad = numbers.words | (np.abs(numbers.values) > _LARGEST)
    if bad.any():
        row = int(bad.argmax())
        cause = f"is not a number. {advice}" if numbers.words[row] else "is too large."
        cell = quoted(table.texts(name)[row])
        raise ValueError(f"{table.place(row, name)}: {cell} {cause}".strip())
    return numbers.values
