"""Deciding what each column of a table is: a number, a category, a subject, or of no use."""

import re
from dataclasses import dataclass, field

import numpy as np

from pqsvm.tables import limits
from pqsvm.tables.numeric import read_with_unit
from pqsvm.tables.schema import NumberColumn, TextColumn, checked_values
from pqsvm.tables.table import Table
from pqsvm.tables.text import category_codes, find_categories, listed, quoted

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])id$|^id[\W_]|^(index|row|no|nr|#|unnamed: 0|column 1|__index_level_\d+__)\.?$)"
    r"|[a-z]I[Dd]$"
)
_SUBJECT_NAME = re.compile(
    r"(subject|subj|patient|participant|person|animal|donor)[\W_]*(id|no|nr|number|code|name)?\W*",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|\d\d?[ -][a-z]{3,9}\.?[ -]\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})([ t]\d\d?:.*)?",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(^|[\W_])(date|datetime|timestamp)([\W_]|$)", re.IGNORECASE)
# Spreadsheets count days from 1900, and this one is in 1927.
_FIRST_SERIAL_DATE = 10_000
_FEWEST_IDS = 10


@dataclass
class Survey:
    """The features found in a table, with their coded values, and the columns left out."""

    numbers: list[tuple[NumberColumn, np.ndarray]] = field(default_factory=list)
    texts: list[tuple[TextColumn, np.ndarray]] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    subjects: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def survey_columns(
    table: Table, names: list[str], y: np.ndarray, categorical: set[str], used: set[str]
) -> Survey:
    """Sort `names` into features and the rest. `categorical` and `used` ones are never ids."""
    survey = Survey()
    for name in names:
        chosen = name in categorical or name in used
        column, values = (
            read_categories(table, name, survey.notes)
            if name in categorical
            else _read(table, name, survey)
        )
        present = values >= 0 if isinstance(column, TextColumn) else ~np.isnan(values)
        n_distinct = len(np.unique(values[present]))
        # A box that is ticked or left empty has one value, and still tells rows apart.
        ticked = n_distinct == 1 and not present.all()
        if ticked and isinstance(column, NumberColumn):
            column, values = read_categories(table, name, survey.notes)
        if n_distinct <= 1 and not ticked:
            survey.left_out[name] = "constant" if n_distinct else "empty"
        elif not chosen and (reason := _why_no_feature(column, values[present], y[present])):
            survey.left_out[name] = reason
            if reason == "subject id":
                survey.subjects.append(name)
        elif isinstance(column, NumberColumn):
            survey.numbers.append((column, values))
        else:
            advice = "Leave it out with --ignore."
            limits.check(n_distinct, limits.CATEGORIES, f"categories in {quoted(name)}", advice)
            survey.texts.append((column, values))
    return survey


def read_categories(table: Table, name: str, notes: list[str]) -> tuple[TextColumn, np.ndarray]:
    """Read a column as categories, and note the spellings that were taken as one."""
    texts = table.texts(name)
    categories, merged = find_categories(texts)
    if merged:
        pairs = listed([f"{quoted(rare)} as {quoted(usual)}" for rare, usual in merged], 3)
        notes.append(f"In column {quoted(name)}, read {pairs}.")
    return TextColumn(name, categories), category_codes(texts, categories)


def _read(table: Table, name: str, survey: Survey) -> tuple[NumberColumn | TextColumn, np.ndarray]:
    numbers, unit = read_with_unit(table, name)
    mostly_words = numbers.words.sum() > (~np.isnan(numbers.values)).sum()
    if mostly_words or (numbers.words.any() and _named_as_id(name)):
        return read_categories(table, name, survey.notes)
    advice = "Correct it, or use --missing WORD, --categorical COLUMN or --ignore COLUMN."
    return NumberColumn(name, unit), checked_values(table, name, numbers, advice)


def _named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(name) or _SUBJECT_NAME.fullmatch(name))


def _why_no_feature(column: NumberColumn | TextColumn, values: np.ndarray, y: np.ndarray) -> str:
    """Return why a column, given by its present values, would mislead a model; or ""."""
    is_text = isinstance(column, TextColumn)
    if isinstance(column, TextColumn) and all(map(_DATE.fullmatch, column.categories)):
        return "dates"
    if not is_text and _DATE_NAME.search(column.name) and (values > _FIRST_SERIAL_DATE).all():
        return "dates"
    if not is_text and (values != np.round(values)).any():
        return ""
    distinct, codes = np.unique(values, return_inverse=True)
    named = _named_as_id(column.name)
    if len(distinct) == len(values):
        counts_rows = (
            2 * (np.abs(np.diff(values)) == 1).sum() > len(values)
            or np.ptp(values) == len(values) - 1
        )
        enough = len(values) >= _FEWEST_IDS
        return "row id" if named or (enough and (is_text or counts_rows)) else ""
    if len(distinct) < _FEWEST_IDS or not (is_text or named):
        return ""
    # Many values, each with one label only: a model would look the label up.
    one_label_each = len(np.unique(codes * (y.max() + 1) + y)) == len(distinct)
    gives_label = one_label_each and len(distinct) >= 3 * len(np.unique(y))
    mostly_distinct = 2 * len(distinct) > len(values)
    if _SUBJECT_NAME.fullmatch(column.name) or gives_label or (named and mostly_distinct):
        return "subject id"
    return "free text" if mostly_distinct else ""
