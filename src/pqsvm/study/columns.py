"""Deciding what each column of a table is: a number, a category, or of no use."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pqsvm.tables.numeric import Numbers, read_with_unit
from pqsvm.tables.schema import NumberColumn, TextColumn, checked_values, describe_bounds
from pqsvm.tables.table import Table
from pqsvm.tables.text import category_codes, counted, find_categories, listed, quoted

ID_NAME = re.compile(r"(?i:(^|[\W_])id$|^id[\W_]|^(row|no|nr|#)\.?$)|[a-z]I[Dd]$")
SUBJECT_NAME = re.compile(
    r"(subject|subj|patient|participant|person|animal|donor)[\W_]*(id|no|nr|number|code|name)?\W*",
    re.IGNORECASE,
)
# What pandas, Dask and R call a frame's index, and our own name for a first column without one.
_INDEX_NAME = re.compile(
    r"index|level_0|unnamed: 0(\.\d+)*|column 1|row\.?names|\.\.\.1|__\w*index\w*__", re.IGNORECASE
)
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|\d\d?[ -]?[a-z]{3,9}\.?[ -]?\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})([ t:]\d\d?:.*)?",
    re.IGNORECASE,
)
_TIME = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_DATE_NAME = re.compile(r"(^|[\W_])(date|datetime|timestamp)([\W_]|$)", re.IGNORECASE)
# A capital and later a digit, as in the ticket "PC 17599" or the diagnosis "V45".
_CODE = re.compile(r"[A-Z].*\d.*")
_SENTINELS = (-9999, -999, -99, 999, 9999, 99999)
# Spreadsheets count days from 1900, and this one is in 1927.
_FIRST_SERIAL_DATE = 10_000
_FEWEST_IDS = 10


class Column(NamedTuple):
    """A column's numbers, with NaN for none; or its categories' codes, with -1 for none."""

    kind: NumberColumn | TextColumn
    values: np.ndarray
    n_distinct: int

    @property
    def present(self) -> np.ndarray:
        return self.values >= 0 if isinstance(self.kind, TextColumn) else ~np.isnan(self.values)


@dataclass
class Survey:
    """The columns that were read, why some are no features, and notes on each one's cells."""

    columns: dict[str, Column] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)

    def features(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if name not in self.left_out}


def survey_columns(
    table: Table,
    names: list[str],
    categorical: Collection[str] = (),
    used: Collection[str] = (),
    ignored: Collection[str] = (),
) -> Survey:
    """Sort `names` into features and the rest. `categorical` and `used` ones are never ids."""
    survey = Survey()
    for name in names:
        notes = survey.notes[name] = []
        chosen = name in categorical or name in used
        unwanted = "--ignore" if name in ignored else "" if chosen else table.no_features.get(name)
        if unwanted:
            survey.left_out[name] = unwanted
            # It may still show who the subjects are, but its cells must not stop the run.
            with suppress(ValueError):
                survey.columns[name] = _read(table, name, False, notes)
            continue
        column = survey.columns[name] = _read(table, name, name in categorical, notes)
        # A box that is ticked or left empty has one value, and still tells rows apart.
        if column.n_distinct == 1 and not column.present.all():
            survey.columns[name] = _read(table, name, True, [])
        elif column.n_distinct <= 1:
            survey.left_out[name] = "constant" if column.n_distinct else "empty"
        elif not chosen and (reason := why_no_feature(column)):
            survey.left_out[name] = reason
    return survey


def read_categories(table: Table, name: str, notes: list[str]) -> tuple[TextColumn, np.ndarray]:
    """Read a column as categories, and note the spellings that were taken as one."""
    texts = table.texts(name)
    categories, merged = find_categories(texts)
    if merged:
        pairs = listed([f"{quoted(rare)} as {quoted(usual)}" for rare, usual in merged], 3)
        notes.append(f"In column {quoted(name)}, read {pairs}.")
    return TextColumn(name, categories), category_codes(texts, categories)


def _read(table: Table, name: str, categorical: bool, notes: list[str]) -> Column:
    if not categorical and name not in table.categorical:
        numbers, unit = read_with_unit(table, name)
        if _holds_numbers(table, name, numbers):
            advice = "Correct it, or use --missing WORD, --categorical COLUMN or --ignore COLUMN."
            values = checked_values(table, name, numbers, advice)
            distinct = np.unique(values[~np.isnan(values)])
            notes += describe_bounds(table, name, numbers) + _sentinels(name, values, distinct)
            return Column(NumberColumn(name, unit), values, len(distinct))
        if len(np.unique(numbers.values)) > _FEWEST_IDS and numbers.words.any():
            word = quoted(table.texts(name)[numbers.words.argmax()])
            notes.append(
                f"Column {quoted(name)} has many numbers, but is read as categories because of "
                f"words like {word}. If they mean no value, give them to --missing."
            )
    kind, codes = read_categories(table, name, notes)
    return Column(kind, codes, len(kind.categories))


def _holds_numbers(table: Table, name: str, numbers: Numbers) -> bool:
    """Whether a column is one of numbers, in which any word is a mistake."""
    values, words, bounds = numbers
    if not words.any() and not bounds.any():
        return True
    exact = ~np.isnan(values) & ~bounds
    if not words.any() and len(np.unique(values[exact])) > len(np.unique(values[bounds])):
        return True
    # Bounds among few exact numbers name bands, as in "<30", "30-40" and ">40".
    if words.sum() + bounds.sum() > exact.sum():
        return False
    if words.any() and (ID_NAME.search(name) or SUBJECT_NAME.fullmatch(name)):
        return False
    texts = table.texts(name)
    codes = [texts[row] for row in np.flatnonzero(words) if _CODE.fullmatch(texts[row])]
    # One or two such cells are more likely slips of the hand.
    return len(set(codes)) < 3 or 2 * len(codes) < words.sum()


def _sentinels(name: str, values: np.ndarray, distinct: np.ndarray) -> list[str]:
    """Return a note on a value such as -999 that lies further from the rest than they spread."""
    if len(distinct) < 3:
        return []
    for end, rest in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
        if end in _SENTINELS and np.abs(rest - end).min() > np.ptp(rest):
            return [
                f"Column {quoted(name)} has {end:g} in {counted(int((values == end).sum()), 'row')}"
                f", far from its other values. If it means no value, give --missing={end:g}."
            ]
    return []


def why_no_feature(column: Column) -> str:
    """Return why a column would mislead a model, or ""."""
    name, values = column.kind.name, column.values[column.present]
    named = ID_NAME.search(name) or SUBJECT_NAME.fullmatch(name) or _INDEX_NAME.fullmatch(name)
    all_differ = column.n_distinct == len(values)
    many = column.n_distinct >= _FEWEST_IDS
    if isinstance(column.kind, TextColumn):
        texts = column.kind.categories
        if all(map(_DATE.fullmatch, texts)):
            return "dates"
        if not (many and 2 * len(texts) > len(values)):
            return "row id" if named and all_differ else ""
        if all(map(_TIME.fullmatch, texts)):
            return "times"
        if sum(text.count(" ") for text in texts) >= 2 * len(texts):
            return "free text"
        numbered = any(text.isdigit() for text in texts)
        return "row id" if named or (all_differ and not numbered) else "code"
    if _DATE_NAME.search(name) and (values > _FIRST_SERIAL_DATE).all():
        return "dates"
    if (values != np.round(values)).any():
        return ""
    in_steps = 2 * (np.abs(np.diff(values)) == 1).sum() > len(values)
    if all_differ:
        return (
            "row id" if named or (many and (in_steps or np.ptp(values) == len(values) - 1)) else ""
        )
    # The index of frames that were joined starts again with each of them.
    restarts = _INDEX_NAME.fullmatch(name) and (in_steps or 2 * column.n_distinct > len(values))
    return "row id" if many and restarts else ""
