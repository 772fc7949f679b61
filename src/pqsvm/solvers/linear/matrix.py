"""Rows of X as the Newton solver sees them: centred on the fly, with a last column for b.

X is never copied. One tuple carries every storage form, so that the solver compiles once.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from pqsvm.runtime.compiled import entry, in_order, inlined, inner, read_only
from pqsvm.runtime.prefetch import prefetch_span
from pqsvm.runtime.sharing import MOST_PARTS, new_board, part_count, shared
from pqsvm.runtime.vectors import add_multiple, fill

Features: TypeAlias = np.ndarray | sparse.csr_array | sparse.csr_matrix

# Rough nanoseconds of a pass over rows: for each row, and for each dense or sparse entry.
ROW_TIME, DENSE_TIME, SPARSE_TIME = 3.0, 0.15, 1.0
PARTIAL_VALUES = 2**18  # the most that the parts of a sum over rows may hold
TIME_PER_PARTIAL = 8.0  # a part must take this long for each number of its own sum
LEAST_PART_ROWS = 16
PARTIAL_GAP = 64  # numbers between two parts' sums, or their cores would contend for cache lines
# Rows are fetched this many visits ahead, unless they are so short that asking costs more.
AHEAD, LEAST_FETCHED = 2, 24


class Matrix(NamedTuple):
    """The stored entries, row after row, are in `single` if `is_single`, and else in `double`."""

    n_columns: int
    is_sparse: bool
    is_single: bool
    double: np.ndarray
    single: np.ndarray
    # Of a sparse matrix. Unsigned indices spare every access a test for negative values.
    columns: np.ndarray
    row_starts: np.ndarray
    board: np.ndarray  # where loops over it are shared; each thread needs its own


class Design(NamedTuple):
    """A matrix with one problem's centre. `unit` is the last column: 1, or 0 without a bias."""

    matrix: Matrix
    centre: np.ndarray
    unit: float
    partials: np.ndarray  # (part, column): the sums of the parts of a shared loop


_NO_DOUBLES, _NO_SINGLES, _NO_COLUMNS, _NO_STARTS = (
    read_only(np.empty(0, dtype)) for dtype in (np.float64, np.float32, np.uint32, np.uint64)
)


def as_matrix(X: Features, board: np.ndarray | None = None) -> Matrix:
    """Wrap a float array or a CSR matrix."""
    is_sparse, is_single = not isinstance(X, np.ndarray), X.dtype == np.float32
    if isinstance(X, np.ndarray):
        values, columns, row_starts = X.ravel(), _NO_COLUMNS, _NO_STARTS
    else:
        values, row_starts = X.data.ravel(), read_only(X.indptr.astype(np.uint64))
        columns = read_only(np.ascontiguousarray(X.indices, np.int32).view(np.uint32))
    double = _NO_DOUBLES if is_single else read_only(values.astype(np.float64, copy=False))
    single = read_only(values) if is_single else _NO_SINGLES
    board = new_board() if board is None else board
    return Matrix(X.shape[1], is_sparse, is_single, double, single, columns, row_starts, board)


def new_design(matrix: Matrix, n_rows: int, unit: float = 0.0) -> Design:
    """For sums over up to `n_rows` rows. The centre starts at the origin."""
    size = matrix.n_columns + 1
    count = min(MOST_PARTS, PARTIAL_VALUES // size + 2, n_rows // LEAST_PART_ROWS)
    if matrix.is_sparse:
        count = min(count, int(n_rows * row_time(matrix) / (TIME_PER_PARTIAL * size)))
    return Design(matrix, np.zeros(size - 1), unit, np.empty((count, size + PARTIAL_GAP)))


@inner
def row_time(matrix: Matrix) -> float:
    if matrix.is_sparse:
        return ROW_TIME + SPARSE_TIME * len(matrix.columns) / len(matrix.row_starts)
    return ROW_TIME + DENSE_TIME * matrix.n_columns


@inner
def parts_of_sum(design: Design, n_rows: int) -> int:
    """Into how many parts to cut a loop that sums so many rows."""
    work, size = n_rows * row_time(design.matrix), design.matrix.n_columns + 1
    parts = part_count(work)
    while parts > 1 and (parts > len(design.partials) or parts * size * TIME_PER_PARTIAL > work):
        parts //= 2
    return parts


@inlined
def partial_sum(design: Design, part: int, is_whole: bool, out: np.ndarray) -> np.ndarray:
    """Where this part adds its rows."""
    own = out if is_whole else design.partials[part][: design.matrix.n_columns + 1]
    if not is_whole:
        fill(own, 0.0)
    return own


@inner
def add_partials(design: Design, parts: int, out: np.ndarray) -> None:
    for part in range(parts if parts > 1 else 0):
        add_multiple(1.0, design.partials[part][: design.matrix.n_columns + 1], out)


@inner
def stored(matrix: Matrix, at: int | np.uint64) -> float:
    return np.float64(matrix.single[at]) if matrix.is_single else matrix.double[at]


@inner
def fetch_row(matrix: Matrix, row: int) -> None:
    first, end = matrix.row_starts[row], matrix.row_starts[row + 1]
    if end - first >= LEAST_FETCHED:
        prefetch_span(matrix.columns, first, end)
        if matrix.is_single:
            prefetch_span(matrix.single, first, end)
        else:
            prefetch_span(matrix.double, first, end)


@in_order
def scattered_dot(
    values: np.ndarray, columns: np.ndarray, at: np.uint64, end: np.uint64, w: np.ndarray
) -> float:
    """Σ values[k] w[columns[k]] from `at` to `end`, in four sums that hide each other's latency."""
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    s0 = s1 = s2 = s3 = 0.0
    while at + four <= end:
        s0 += values[at] * w[columns[at]]
        s1 += values[at + one] * w[columns[at + one]]
        s2 += values[at + two] * w[columns[at + two]]
        s3 += values[at + three] * w[columns[at + three]]
        at += four
    for rest in range(at, end):
        s0 += values[rest] * w[columns[rest]]
    return (s0 + s1) + (s2 + s3)


@inner
def sparse_dot(matrix: Matrix, row: int, w: np.ndarray) -> float:
    first, end = matrix.row_starts[row], matrix.row_starts[row + 1]
    if matrix.is_single:
        return scattered_dot(matrix.single, matrix.columns, first, end, w)
    return scattered_dot(matrix.double, matrix.columns, first, end, w)


@inner
def sparse_add(matrix: Matrix, row: int, factor: float, out: np.ndarray) -> None:
    for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
        out[matrix.columns[at]] += factor * stored(matrix, at)


@inner
def _dense_scores(
    X: np.ndarray, centre: np.ndarray, rows: np.ndarray, w: np.ndarray, b: float, out: np.ndarray
) -> None:
    d, last = np.uint64(len(centre)), len(rows) - 1
    # Four rows at once share the loads of w and hide each other's latency.
    for k in range(0, len(rows), 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        x0, x1 = np.uint64(rows[k]) * d, np.uint64(rows[k1]) * d
        x2, x3 = np.uint64(rows[k2]) * d, np.uint64(rows[k3]) * d
        s0 = s1 = s2 = s3 = 0.0
        for j in range(d):
            s0 += (X[x0 + j] - centre[j]) * w[j]
            s1 += (X[x1 + j] - centre[j]) * w[j]
            s2 += (X[x2 + j] - centre[j]) * w[j]
            s3 += (X[x3 + j] - centre[j]) * w[j]
        out[k3], out[k2], out[k1], out[k] = s3 + b, s2 + b, s1 + b, s0 + b


@inner
def scores_alone(design: Design, rows: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """As `scores`, within a part of a shared loop."""
    matrix = design.matrix
    b = design.unit * x[matrix.n_columns]
    if matrix.is_sparse:
        fetched = len(rows) - AHEAD if row_time(matrix) > LEAST_FETCHED else 0
        for k in range(len(rows)):
            if k < fetched:
                fetch_row(matrix, rows[k + AHEAD])
            out[k] = sparse_dot(matrix, rows[k], x) + b
    elif matrix.is_single:
        _dense_scores(matrix.single, design.centre, rows, x, b, out)
    else:
        _dense_scores(matrix.double, design.centre, rows, x, b, out)


@shared
@inner
def _score_parts(
    part: int,
    first: int,
    end: int,
    design: Design,
    rows: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
) -> None:
    scores_alone(design, rows[first:end], x, out[first:end])


@inner
def scores(design: Design, rows: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out[k] = w·x_k + b, where x = (w, b)."""
    parts = part_count(len(rows) * row_time(design.matrix))
    _score_parts(design.matrix.board, len(rows), parts, (design, rows, x, out))


@inner
def _dense_add(
    X: np.ndarray, centre: np.ndarray, rows: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    d, last = np.uint64(len(centre)), len(rows) - 1
    for k in range(0, len(rows), 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        x0, x1 = np.uint64(rows[k]) * d, np.uint64(rows[k1]) * d
        x2, x3 = np.uint64(rows[k2]) * d, np.uint64(rows[k3]) * d
        f0, f1 = factors[k], factors[k1] * (k + 1 <= last)
        f2, f3 = factors[k2] * (k + 2 <= last), factors[k3] * (k + 3 <= last)
        for j in range(d):
            c = centre[j]
            first_two = f0 * (X[x0 + j] - c) + f1 * (X[x1 + j] - c)
            out[j] += first_two + f2 * (X[x2 + j] - c) + f3 * (X[x3 + j] - c)


@inner
def add_rows_alone(design: Design, rows: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """As `add_rows`, within a part of a shared loop."""
    matrix = design.matrix
    if matrix.is_sparse:
        fetched = len(rows) - AHEAD if row_time(matrix) > LEAST_FETCHED else 0
        for k in range(len(rows)):
            if k < fetched:
                fetch_row(matrix, rows[k + AHEAD])
            sparse_add(matrix, rows[k], factors[k], out)
    elif matrix.is_single:
        _dense_add(matrix.single, design.centre, rows, factors, out)
    else:
        _dense_add(matrix.double, design.centre, rows, factors, out)
    total = 0.0
    for k in range(len(rows)):
        total += factors[k]
    out[matrix.n_columns] += design.unit * total


@shared
@inner
def _add_parts(
    part: int,
    first: int,
    end: int,
    design: Design,
    rows: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    own = partial_sum(design, part, end - first == len(rows), out)
    add_rows_alone(design, rows[first:end], factors[first:end], own)


@inner
def add_rows(design: Design, rows: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """out += Σ factors[k] x_k."""
    parts = parts_of_sum(design, len(rows))
    _add_parts(design.matrix.board, len(rows), parts, (design, rows, factors, out))
    add_partials(design, parts, out)


@inner
def _dense_copy(
    X: np.ndarray, design: Design, rows: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    centre, d = design.centre, np.uint64(design.matrix.n_columns)
    for k in range(len(rows)):
        root, start, at = (
            math.sqrt(weights[k]),
            np.uint64(rows[k]) * d,
            np.uint64(k) * (d + np.uint64(1)),
        )
        for j in range(d):
            out[at + j] = root * (X[start + j] - centre[j])
        out[at + d] = root * design.unit


@inner
def copy_rows(design: Design, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Write the rows one after another, each times the root of its weight."""
    matrix, size = design.matrix, design.matrix.n_columns + 1
    if matrix.is_sparse:
        for k in range(len(rows)):
            copy_row(design, rows[k], math.sqrt(weights[k]), 0, out[k * size : (k + 1) * size])
    elif matrix.is_single:
        _dense_copy(matrix.single, design, rows, weights, out)
    else:
        _dense_copy(matrix.double, design, rows, weights, out)


@inner
def copy_row(design: Design, row: int, factor: float, first: int, out: np.ndarray) -> None:
    """Fill `out` with `factor` times the row, from column `first` on (0 for sparse rows)."""
    matrix, centre = design.matrix, design.centre[first:]
    width, start = min(len(out), len(centre)), np.uint64(row * matrix.n_columns + first)
    if matrix.is_sparse:
        fill(out, 0.0)
        sparse_add(matrix, row, factor, out)
    else:
        for j in range(np.uint64(width)):
            out[j] = factor * (stored(matrix, start + j) - centre[j])
    if width < len(out):
        out[width] = factor * design.unit


@shared
@inner
def _square_parts(
    part: int,
    first: int,
    end: int,
    design: Design,
    rows: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    matrix, d, total = design.matrix, np.uint64(design.matrix.n_columns), 0.0
    out = partial_sum(design, part, end - first == len(rows), sums)
    for k in range(first, end):
        weight, start = weights[k], np.uint64(rows[k]) * d
        total += weight
        if matrix.is_sparse:
            for at in range(matrix.row_starts[rows[k]], matrix.row_starts[rows[k] + 1]):
                out[matrix.columns[at]] += weight * stored(matrix, at) ** 2
        else:
            for j in range(d):
                out[j] += weight * (stored(matrix, start + j) - design.centre[j]) ** 2
    out[d] = design.unit * total


@inner
def column_squares(design: Design, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[j] = Σ weights[k] x_kj²."""
    parts = parts_of_sum(design, len(rows))
    fill(out, 0.0)
    _square_parts(design.matrix.board, len(rows), parts, (design, rows, weights, out))
    add_partials(design, parts, out)


@entry
def _multiply(
    design: Design, rows: np.ndarray, vector: np.ndarray, transposed: bool, out: np.ndarray
) -> None:
    if transposed:
        add_rows(design, rows, vector, out)
    else:
        scores(design, rows, vector, out)


def products(matrix: Matrix, rows: np.ndarray, w: np.ndarray) -> np.ndarray:
    """X[rows] @ w in float64, with no copy of X."""
    out = np.empty(len(rows))
    _multiply(new_design(matrix, 0), rows, np.append(w, 0.0), False, out)
    return out


def correlations(matrix: Matrix, rows: np.ndarray, dual: np.ndarray) -> np.ndarray:
    """dual @ X[rows] in float64, with no copy of X."""
    used, out = np.flatnonzero(dual), np.zeros(matrix.n_columns + 1)
    _multiply(new_design(matrix, len(used)), rows[used], dual[used], True, out)
    return out[:-1]
