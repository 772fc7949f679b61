"""Reading a column as numbers, with either decimal mark, thousands marks and a unit."""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pqsvm.tables.table import TEXT, Table
from pqsvm.tables.text import NO_NUMBER, factorize, quoted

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
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥]) ?|(?<=\d) ?\+$")
_WITH_UNIT = re.compile(r"[+-]?([$€£¥]?) ?[+-]?[\d.,'’ ]*\d ?([^\d\s.,+-][^\d\s]{0,7})?")


class Numbers(NamedTuple):
    """A column's values, NaN where a cell is missing or is one of the `words`.

    At the `bounds`, a cell such as "<0.05" or "3+" has given its bound as its value.
    """

    values: np.ndarray
    words: np.ndarray
    bounds: np.ndarray


def read_numbers(table: Table, name: str, unit: str = "") -> Numbers:
    """Read a column whose numbers may each carry `unit`."""
    cells, nowhere = table.columns[name], np.zeros(len(table), dtype=bool)
    if not table.options.missing and _is_plain(table, name):
        with suppress(ValueError):
            return Numbers(cells.astype(float), nowhere, nowhere)
    if cells.dtype != TEXT:
        values = np.array([float(text or "nan") for text in table.texts(name)])
        return Numbers(values, nowhere, nowhere)
    if name not in table.typed:
        return _parsed(table, name, table.texts(name), unit)
    # What the file types as a number is never parsed again, whatever the text cells' decimal mark.
    texts = np.array(table.texts(name), dtype=TEXT)
    typed = table.typed[name] & (texts != "")
    numbers = _parsed(table, name, np.where(typed, "", texts).tolist(), unit)
    values = np.strings.rstrip(texts[typed], "%").astype(float)
    if (as_percent := np.strings.endswith(texts[typed], "%")).any():
        # The file holds 0.62 for a cell that it shows as 62%.
        if unit == "%":
            values[~as_percent] *= 100
        else:
            values[as_percent] /= 100
    numbers.values[typed] = values
    return numbers


def read_with_unit(table: Table, name: str) -> tuple[Numbers, str]:
    """Read a column as numbers, and return the unit that they carry too."""
    numbers = read_numbers(table, name)
    if (numbers.words.any() or has_percent_sign(table, name)) and (
        unit := _shared_unit(table, name)
    ):
        return read_numbers(table, name, unit), unit
    return numbers, ""


def has_percent_sign(table: Table, name: str) -> bool:
    """Whether any cell of a column is written or shown as a percentage."""
    cells = table.columns[name]
    return cells.dtype == TEXT and bool(np.strings.endswith(cells, "%").any())


def _parsed(table: Table, name: str, texts: list[str], unit: str) -> Numbers:
    spellings, codes = _spellings(texts, unit)
    bare = [
        _BOUND.sub("", text) if text[:1] in "<>≤≥" or text[-1] == "+" else text
        for text in spellings
    ]
    values = {mark: _values(bare, mark) for mark in _marks_to_try(table, bare)}
    most = max(np.isfinite(column).sum() for column in values.values())
    marks = [mark for mark, column in values.items() if np.isfinite(column).sum() == most]
    if len(marks) == 2:
        differ = np.abs(values["."] - values[","]) > 0
        if differ.any():
            marks = [_settle_mark(table, name, int(differ[codes].argmax()))]
    found = values[marks[0]]
    words = np.isnan(found) & np.array([text.casefold() not in NO_NUMBER for text in spellings])
    bounds = ~np.isnan(found) & np.array([a != b for a, b in zip(bare, spellings, strict=True)])
    return Numbers(found[codes], words[codes], bounds[codes])


def _shared_unit(table: Table, name: str) -> str:
    """Return the unit, such as "%", "$" or "mm", that most of a column's values carry, or ""."""
    spellings = _spellings(table.texts(name))[0]
    spellings = [_BOUND.sub("", text) for text in spellings if text.casefold() not in NO_NUMBER]
    matches = (_WITH_UNIT.fullmatch(text) for text in spellings if len(text) < 40)
    units = [match[1] or match[2] for match in matches if match and (match[1] or match[2])]
    return units[0] if len(set(units)) == 1 and 2 * len(units) > max(len(spellings), 2) else ""


def _is_plain(table: Table, name: str) -> bool:
    """Whether `float`, if it accepts these cells, reads them as they were meant."""
    cells = table.columns[name]
    if cells.dtype != TEXT or (name in table.typed and table.typed[name].all()):
        return True
    if table.options.decimal == "," or (np.strings.find(cells, "_") >= 0).any():
        return False
    # "1.234" may be over a thousand, which only one value like "1.23" or "0.123" rules out.
    pointed = cells[np.strings.find(cells, ".") >= 0]
    return not len(pointed) or not all(_FORMS[","].fullmatch(text) for text in pointed)


def _spellings(texts: list[str], unit: str = "") -> tuple[list[str], np.ndarray]:
    spellings, codes = factorize(texts)
    spellings = [
        text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")
        for text in spellings
    ]
    if unit:
        spellings = [
            text if text.casefold() in NO_NUMBER else text.replace(unit, "", 1).strip()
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
        for other, cells in table.columns.items():
            written = cells[~table.typed[other]] if other in table.typed else cells
            for text in set(written[:1000].tolist()) if cells.dtype == TEXT else ():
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
