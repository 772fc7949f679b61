"""Code matrices: a row for each class, a column for each binary machine, entries +1, −1 and 0."""

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np

from pqsvm.errors import InputError

DESIGNS = (
    "ovo",
    "ovr",
    "ordinal",
    "binary_complete",
    "ternary_complete",
    "dense_random",
    "sparse_random",
)
SIDED_DESIGNS = ("ovr", "ordinal")  # their columns have a natural positive side
MOST_COMPLETE_COLUMNS = 4095
MOST_PAIRWISE_CLASSES = 1000
MOST_CLASSES = 10_000
RANDOM_DRAWS = 200


def _complete_size(n_classes: int, ternary: bool) -> int:
    if ternary:
        return (3**n_classes - 2 ** (n_classes + 1) + 1) // 2
    return 2 ** (n_classes - 1) - 1


def _leading_sign(columns: np.ndarray) -> np.ndarray:
    return columns[(columns != 0).argmax(axis=0), np.arange(columns.shape[1])]


def entries_of(code: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class and machine of each non-zero entry, far sooner than `np.nonzero` gives them."""
    return np.divmod(np.flatnonzero(code != 0), code.shape[1])


def useful_columns(code: np.ndarray) -> np.ndarray:
    """The columns that have both signs, and neither repeat nor negate an earlier one."""
    _, first = np.unique(code * _leading_sign(code), axis=1, return_index=True)
    first.sort()
    return first[(code[:, first].max(axis=0) > 0) & (code[:, first].min(axis=0) < 0)]


def _complete(n_classes: int, ternary: bool) -> np.ndarray:
    size = _complete_size(n_classes, ternary)
    if size > MOST_COMPLETE_COLUMNS:
        name, other = ("ternary", "sparse") if ternary else ("binary", "dense")
        count = f"{size:,}" if size < 10**30 else f"about 10^{math.log10(size):.0f}"
        raise InputError(
            f"multiclass='{name}_complete' needs {count} columns for {n_classes} classes, and the "
            f"limit is {MOST_COMPLETE_COLUMNS:,}. Use multiclass='{other}_random'."
        )
    entries = (1, -1, 0) if ternary else (1, -1)
    code = np.array(list(itertools.product(entries, repeat=n_classes)), np.int8).T
    return code[:, (_leading_sign(code) > 0) & (code.min(axis=0) < 0)]


def _random(n_classes: int, ternary: bool, seed: int) -> np.ndarray:
    """The best of many draws, by the least distance between two rows."""
    size = math.ceil((15 if ternary else 10) * math.log2(n_classes))
    if _complete_size(n_classes, ternary) <= size:
        return _complete(n_classes, ternary)
    generator = np.random.default_rng(seed)
    entries = np.array([1, -1, 0, 0] if ternary else [1, -1], np.int8)
    best: np.ndarray = np.empty(0)
    best_distance, draws = -1.0, 0
    most_draws = min(RANDOM_DRAWS, RANDOM_DRAWS * 1000**2 // n_classes**2)
    while draws < most_draws or best_distance < 0:
        code = np.empty((n_classes, 0), np.int8)
        while code.shape[1] < size:
            code = np.hstack([code, generator.choice(entries, (n_classes, 2 * size))])
            code = code[:, useful_columns(code)[:size]]
        signs = code.astype(np.float32)
        agreement = signs @ signs.T
        # A row must differ from every other in a column where neither is left out.
        opposed = np.abs(signs) @ np.abs(signs).T > agreement
        np.fill_diagonal(agreement, -size)
        distance = (size - agreement.max()) / 2
        separated = opposed.sum() == n_classes * (n_classes - 1)
        usable = separated or (draws > most_draws and _first_fault(code) is None)
        if usable and distance > best_distance:
            best, best_distance = code, distance
        draws += 1
    return best


@lru_cache(maxsize=16)
def design(name: str, n_classes: int, seed: int) -> np.ndarray:
    """A named design, read-only."""
    if n_classes > MOST_CLASSES:
        raise InputError(
            f"y has {n_classes:,} classes, and the limit is {MOST_CLASSES:,}. Is it a measurement?"
        )
    classes = np.arange(n_classes)
    if n_classes == 2:
        code = np.array([[-1], [1]])
    elif name == "ovo":
        if n_classes > MOST_PAIRWISE_CLASSES:
            raise InputError(
                f"One-against-one needs {n_classes * (n_classes - 1) // 2:,} machines for "
                f"{n_classes:,} classes, and the limit is {MOST_PAIRWISE_CLASSES:,} classes. If y "
                "is not a measurement, use multiclass='ovr' or 'dense_random'."
            )
        earlier, later = np.triu_indices(n_classes, 1)
        code = np.zeros((n_classes, len(earlier)), np.int8)
        code[earlier, np.arange(len(earlier))] = 1
        code[later, np.arange(len(earlier))] = -1
    elif name == "ovr":
        code = 2 * np.eye(n_classes, dtype=np.int8) - 1
    elif name == "ordinal":
        code = np.where(classes[:, None] > classes[:-1], 1, -1)
    elif name.endswith("complete"):
        code = _complete(n_classes, name == "ternary_complete")
    else:
        code = _random(n_classes, name == "sparse_random", seed)
    code = np.ascontiguousarray(code, np.int8)
    code.flags.writeable = False
    return code


def _first_fault(code: np.ndarray) -> str | None:
    seen: dict[bytes, int] = {}
    for column, entries in enumerate((code * _leading_sign(code)).T):
        if not (entries.max() > 0 > entries.min()):
            return f"column {column} needs both a +1 and a -1"
        if (twin := seen.setdefault(entries.tobytes(), column)) != column:
            return f"column {column} repeats or negates column {twin}"
    seen = {}
    for row, entries in enumerate(code):
        if not entries.any():
            return f"row {row} is all zeros, so no machine sees that class"
        if (twin := seen.setdefault(entries.tobytes(), row)) != row:
            return f"row {row} is the same as row {twin}"
    return None


def checked_code(matrix: Any, n_classes: int) -> np.ndarray:
    """A user's matrix. Rows and columns are counted from 0 in its errors."""
    try:
        values = np.asarray(matrix, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 2 or values.shape[1] == 0:
        raise InputError(
            f"multiclass must be 'auto', one of {', '.join(DESIGNS)} or a two-dimensional "
            f"matrix of -1, 0 and 1; got {matrix!r}."
        )
    if len(values) != n_classes:
        raise InputError(
            f"The multiclass code matrix has {len(values)} rows, but y has {n_classes} classes."
        )
    for row, column in np.argwhere(~np.isin(values, (-1, 0, 1)))[:1]:
        raise InputError(
            f"The multiclass code matrix has {values[row, column]:g} in row {row}, column "
            f"{column}; entries must be -1, 0 or 1."
        )
    code = values.astype(np.int8)
    if fault := _first_fault(code):
        raise InputError(f"In the multiclass code matrix, {fault}.")
    return code


def side_exponents(code: np.ndarray, class_exponents: np.ndarray) -> np.ndarray:
    """Each column's exponents, negative side first: the largest among that side's classes."""
    sides = [np.where(code == sign, class_exponents[:, None], 1.0).max(axis=0) for sign in (-1, 1)]
    return np.stack(sides, axis=1)
