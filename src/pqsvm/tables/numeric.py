"""Reading a column as numbers, with either decimal mark, thousands marks and a unit."""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pqsvm.tables.table import TEXT, Table
from pqsvm.tables.text import MISSING, factorize, quoted

# Words that can be a category in a text column, but among numbers only mean "no value".
_NO_NUMBER = MISSING | {"-", "--", "–", "—", ".", "missing", "n.a."}
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d+|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, thousands in ((".", ","), (",", "."))
}
_DIGITS_ONLY = {
    ".": str.maketrans("", "", ", '’"),
    ",": str.maketrans(",", ".", ". '’"),
}
_WITH_UNIT = re.compile(r"[+-]?([$€£¥]?) ?[+-]?[\d.,'’ ]*\d ?([^\d\s.,+-][^\d\s]{0,7})?")


class Numbers(NamedTuple):
    """A column's values, NaN where a cell is missing or is one of the `words`."""

    values: np.ndarray
    words: np.ndarray


def read_numbers(table: Table, name: str, unit: str = "") -> Numbers:
    """Read a column whose numbers may each carry `unit`."""
    cells = table.columns[name]
    if not table.options.missing and _is_plain(table, cells):
        with suppress(ValueError):
            return Numbers(cells.astype(float), np.zeros(len(cells), dtype=bool))
    spellings, codes = _spellings(table, name, unit)
    values = {mark: _values(spellings, mark) for mark in _marks_to_try(table, spellings)}
    most = max(np.isfinite(column).sum() for column in values.values())
    marks = [mark for mark, column in values.items() if np.isfinite(column).sum() == most]
    if len(marks) == 2:
        differ = np.abs(values["."] - values[","]) > 0
        if differ.any():
            marks = [_settle_mark(table, name, int(differ[codes].argmax()))]
    present = np.array([text.casefold() not in _NO_NUMBER for text in spellings], dtype=bool)
    return Numbers(values[marks[0]][codes], (np.isnan(values[marks[0]]) & present)[codes])


def read_with_unit(table: Table, name: str) -> tuple[Numbers, str]:
    """Read a column as numbers, and return the unit that they carry too."""
    numbers = read_numbers(table, name)
    if numbers.words.any() and (unit := _shared_unit(table, name)):
        return read_numbers(table, name, unit), unit
    return numbers, ""


def _shared_unit(table: Table, name: str) -> str:
    """Return the unit, such as "%", "$" or "mm", that most of a column's values carry, or ""."""
    spellings = [text for text in _spellings(table, name)[0] if text.casefold() not in _NO_NUMBER]
    matches = (_WITH_UNIT.fullmatch(text) for text in spellings if len(text) < 40)
    units = [match[1] or match[2] for match in matches if match and (match[1] or match[2])]
    return units[0] if len(set(units)) == 1 and 2 * len(units) > max(len(spellings), 2) else ""


def _is_plain(table: Table, cells: np.ndarray) -> bool:
    """Whether `float`, if it accepts these cells, reads them as they were meant."""
    if cells.dtype != TEXT:
        return True
    if table.options.decimal == "," or (np.strings.find(cells, "_") >= 0).any():
        return False
    # "1.234" may be over a thousand, which only one value like "1.23" or "0.123" rules out.
    pointed = cells[np.strings.find(cells, ".") >= 0]
    return not len(pointed) or not all(_FORMS[","].fullmatch(text) for text in pointed)


def _spellings(table: Table, name: str, unit: str = "") -> tuple[list[str], np.ndarray]:
    spellings, codes = factorize(table.texts(name))
    spellings = [
        text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")
        for text in spellings
    ]
    if unit:
        spellings = [
            text if text.casefold() in _NO_NUMBER else text.replace(unit, "", 1).strip()
            for text in spellings
        ]
    return spellings, codes


def _marks_to_try(table: Table, spellings: list[str]) -> str:
    if table.options.decimal:
        return table.options.decimal
    if any("," in text for text in spellings):
        return ".,"
    return ".," if all(_FORMS[","].fullmatch(text) for text in spellings if "." in text) else "."


def _values(spellings: list[str], mark: str) -> np.ndarray:
    is_number, digits = _FORMS[mark].fullmatch, _DIGITS_ONLY[mark]
    return np.array([float(t.translate(digits)) if is_number(t) else np.nan for t in spellings])


def _settle_mark(table: Table, name: str, row: int) -> str:
    """Choose the mark of a column like "1,234" by the table's other columns."""
    if table.decimal_marks is None:
        table.decimal_marks = set()
        for cells in table.columns.values():
            for text in set(cells[:1000].tolist()) if cells.dtype == TEXT else ():
                marks = [mark for mark, form in _FORMS.items() if form.fullmatch(text)]
                if len(marks) == 1:
                    table.decimal_marks.add(marks[0])
    if len(table.decimal_marks) == 1:
        return next(iter(table.decimal_marks))
    text = table.texts(name)[row]
    if "," not in text and table.separator != ";":
        return "."
    raise ValueError(
        f"{table.place(row, name)}: {quoted(text)} may have a decimal mark or a thousands mark. "
        "Give --decimal point or --decimal comma."
    )
