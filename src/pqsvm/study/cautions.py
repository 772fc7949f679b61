"""Finding rows that are unlike those that a model learnt from, so that its answer is a guess."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pqsvm.study.examples import Examples
from pqsvm.tables.schema import Schema
from pqsvm.tables.text import counted, listed, quoted

# A value is far out beyond this share of the training range, plus more where few rows gave it.
_MARGIN, _FEW_ROWS = 0.5, 10
# A smaller unit brings values towards zero, which may still be within the margin. So in a column
# whose least value is at least a tenth of its median, a third of that least value is far out too.
_CLEAR_OF_ZERO, _FAR_BELOW = 0.1, 1 / 3
_MOST_NOTES = 5


class Caution(NamedTuple):
    """Some rows, and in a few words what is unusual about them."""

    rows: np.ndarray
    reason: str
    advice: str = ""


def usual_ranges(examples: Examples) -> np.ndarray | None:
    """Return the (2, number columns) ends beyond which a value is far from the training rows.

    They are rounded outwards, so that no row's own value can be worked out from a model file.
    """
    numbers = examples.X[:, : len(examples.schema.numbers)]
    if not numbers.shape[1]:
        return None
    least, middle, most = np.nanquantile(numbers, [0, 0.5, 1], axis=0)
    span = np.where(most > least, most - least, np.abs(most) + 1)
    margin = span * (_MARGIN + _FEW_ROWS / len(numbers))
    low, high = _rounded_down(least - margin, span / 2), -_rounded_down(-most - margin, span / 2)
    # Where no value was negative, one that is tends to be a code for a missing value, such as -9.
    low[least >= 0] = low[least >= 0].clip(min=0)
    clear = (least > 0) & (least >= _CLEAR_OF_ZERO * middle)
    below = _FAR_BELOW * least[clear]
    low[clear] = np.maximum(low[clear], _rounded_down(below, below))
    return np.array([low, high])


def cautions(schema: Schema, ranges: np.ndarray | None, X: np.ndarray) -> Iterator[Caution]:
    """Yield what is unusual in a coded matrix: far values, new categories and empty rows."""
    if schema.sparse_width:
        return
    numbers, codes = np.hsplit(X, [len(schema.numbers)])
    if ranges is not None:
        far = (numbers < ranges[0]) | (numbers > ranges[1])
        for column in np.flatnonzero(far.any(axis=0)).tolist():
            rows, (low, high) = np.flatnonzero(far[:, column]), ranges[:, column]
            yield Caution(
                rows,
                f"{quoted(schema.numbers[column].name)} is far outside the training range",
                f"{numbers[rows[0], column]:g} is not within {low:g} to {high:g}: check the value "
                "and its unit.",
            )
    for column in np.flatnonzero((codes == -2).any(axis=0)).tolist():
        reason = f"{quoted(schema.texts[column].name)} has a category not seen in training"
        yield Caution(np.flatnonzero(codes[:, column] == -2), reason)
    # An empty cell in a column of ticks means "no".
    asked = codes[:, [len(column.categories) > 1 for column in schema.texts]]
    missing = np.hstack([np.isnan(numbers), asked == -1])
    if len(rows := np.flatnonzero(2 * missing.sum(axis=1) > missing.shape[1])):
        yield Caution(rows, "most values are missing", "Typical values stand in for them.")


def caution_notes(found: list[Caution], lines: np.ndarray, line_word: str = "line") -> list[str]:
    """Return a notice for each of the first few cautions."""
    notes = []
    for rows, reason, advice in found[:_MOST_NOTES]:
        places = listed([str(line) for line in lines[rows[:5]]]) + ", …" * (len(rows) > 5)
        where = f"{counted(len(rows), 'row')} ({line_word} {places})"
        notes.append(f"Warning: {reason}, in {where}. {advice}".strip())
    if rest := [caution.reason for caution in found[_MOST_NOTES:]]:
        notes.append(f"Warning: also, {listed(rest, 3)}.")
    return notes


def marks(found: list[Caution], n_rows: int) -> list[str]:
    """Return each row's reasons for caution, or an empty text."""
    reasons: dict[int, list[str]] = {}
    for caution in found:
        for row in caution.rows.tolist():
            reasons.setdefault(row, []).append(caution.reason)
    return [listed(reasons.get(row, []), _MOST_NOTES) for row in range(n_rows)]


def _rounded_down(values: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Round down to the place of the first digit of `size`."""
    step = 10 ** np.floor(np.log10(size))
    return np.floor(values / step) * step
