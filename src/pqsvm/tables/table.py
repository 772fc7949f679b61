"""A table as it was read: named columns of cells, and where each row came from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np

from pqsvm.runtime.lazy import cached_property
from pqsvm.tables.text import at_most, category_codes, counted, listed, name_key, quoted, suggestion

TEXT = np.dtypes.StringDType()
TRANSPOSE_ADVICE = "If each case is a column, give --transpose."


class TypedNumber(str):
    """The text of a cell that its file types as a number: "1.231", or "62%" for 0.62 so shown."""


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file that it cannot say itself."""

    sheet: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    header: bool | None = None
    transpose: bool = False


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
    notes: list[str] = field(default_factory=list)
    # What the file itself declares: the cells of a text column that are `TypedNumber`s, the codes
    # behind value labels, the columns of categories, and those that are no features, with why.
    typed: dict[str, np.ndarray] = field(default_factory=dict)
    unlabelled: dict[str, np.ndarray] = field(default_factory=dict)
    categorical: set[str] = field(default_factory=set)
    no_features: dict[str, str] = field(default_factory=dict)
    # Whether the columns that leave no doubt use "." or ",": found when first needed.
    decimal_marks: set[str] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def describe(self) -> str:
        """Say how the file was read."""
        read = f"Read {self.source} ({self.how_read}): {counted(len(self), 'row')}."
        return " ".join([read, *at_most(self.notes)])

    def place(self, row: int, name: str) -> str:
        """Say where a cell is, as the user's editor would count."""
        across = "row" if self.line_word == "column" else "column"
        return f"{self.source}, {self.line_word} {self.lines[row]}, {across} {quoted(name)}"

    def has(self, name: str) -> bool:
        """Whether `find` would find `name`."""
        return name in self.columns or len(self._names_by_key.get(name_key(name), [])) == 1

    def find(self, name: str) -> str:
        """Return the name of the column meant by `name`, whatever its case and spacing."""
        if name in self.columns:
            return name
        matches = self._names_by_key.get(name_key(name), [])
        if len(matches) == 1:
            return matches[0]
        names = list(self.columns)
        advice = suggestion(name, names)
        if names and name in self.texts(names[0]) and not self.options.transpose:
            advice = TRANSPOSE_ADVICE
        elif name.isdigit() and self.options.header is not False:
            advice += " If the file has no header, give --no-header."
        raise ValueError(f"{self.source} has no column {quoted(name)}. {advice}")

    def texts(self, name: str) -> list[str]:
        """Return a column as text, with the user's words for a missing value blanked."""
        cells = self.columns[name].tolist()
        if self.columns[name].dtype != TEXT:
            cells = [cell_text(cell) for cell in cells]
        missing = {word.casefold() for word in self.options.missing}
        return ["" if cell.casefold() in missing else cell for cell in cells] if missing else cells

    def without_labels(self, name: str) -> "Table":
        """Return the table with the codes of a column in place of its value labels."""
        if name not in self.unlabelled:
            return self
        return replace(self, columns=self.columns | {name: self.unlabelled[name]})

    def matching(self, name: str, categories: Sequence[str]) -> "Table":
        """Return the table with a column's labels or its codes, whichever are the `categories`."""
        if name not in self.unlabelled:
            return self
        forms = (self, self.without_labels(name))
        return max(
            forms, key=lambda form: (category_codes(form.texts(name), categories) >= 0).sum()
        )

    def select(self, keep: np.ndarray) -> "Table":
        """Return the rows where `keep` is true."""
        if keep.all():
            return self
        return replace(
            self,
            columns=_selected(self.columns, keep),
            typed=_selected(self.typed, keep),
            unlabelled=_selected(self.unlabelled, keep),
            lines=self.lines[keep],
            sparse=None if self.sparse is None else self.sparse[keep],
        )

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name_key(name), []).append(name)
        return names


def _selected(arrays: Mapping[str, np.ndarray], keep: np.ndarray) -> dict[str, np.ndarray]:
    return {name: cells[keep] for name, cells in arrays.items()}


def typed_text(cell: object) -> str:
    """Return `cell_text`, as a `TypedNumber` if the cell is a number."""
    text = cell_text(cell)
    return TypedNumber(text) if text and type(cell) in (int, float, Decimal) else text


def cell_text(cell: object) -> str:
    """Write a typed cell as a person would have typed it."""
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    return "" if cell is None else str(cell).strip()


def column_names(
    header: Sequence[str], source: str, expected: Sequence[str], notes: list[str]
) -> list[str]:
    """Return the names in a header, with "column N" for a blank one and "x (2)" for a second x."""
    names = [" ".join(name.split()) or f"column {n}" for n, name in enumerate(header, start=1)]
    counts, seen, renamed = Counter(names), Counter[str](), []
    wanted = set(map(name_key, expected))
    for place, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            names[place] = twin = f"{name} ({seen[name]})"
            # Nothing says which of them is meant, and a copy of the target would give it away.
            if twin in counts or (name_key(name) in wanted and name_key(twin) not in wanted):
                raise ValueError(
                    f"{source} has {counts[name]} columns named {quoted(name)}; rename them."
                )
            renamed.append(quoted(twin))
    if renamed:
        notes.append(f"Numbered the columns whose names repeat: {listed(renamed, 3)}.")
    return names


def table_from_frame(frame: Any, source: str = "The data frame") -> Table:
    """Return a pandas DataFrame as a table."""
    table = Table(source, {}, np.arange(1, len(frame) + 1))
    header = [str(name) for name in frame.columns]
    names = column_names(header, source, header, table.notes)
    for name, (_, series) in zip(names, frame.items(), strict=True):
        if series.dtype.kind in "iu" and not series.hasnans:
            table.columns[name] = np.asarray(series.tolist())
        elif series.dtype.kind == "f":
            table.columns[name] = series.to_numpy(dtype=float, na_value=np.nan)
        else:
            cells = [typed_text(cell) for cell in series.astype(object).where(series.notna(), None)]
            table.columns[name] = np.array(cells, dtype=TEXT)
            if (typed := np.array([type(cell) is TypedNumber for cell in cells], dtype=bool)).any():
                table.typed[name] = typed
    return table
