"""Rows of X as the Newton solver sees them: centred on the fly, with a last column for b.

X is never copied. One tuple carries every storage form, so that the solver compiles once.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from pqsvm.runtime.compiled import entry, inner, read_only
from pqsvm.runtime.vectors import fill

Features: TypeAlias = np.ndarray | sparse.csr_array | sparse.csr_matrix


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


class Design(NamedTuple):
    """A matrix with one problem's centre. `unit` is the last column: 1, or 0 without a bias."""

    matrix: Matrix
    centre: np.ndarray
    unit: float


_NO_DOUBLES, _NO_SINGLES, _NO_COLUMNS, _NO_STARTS = (
    read_only(np.empty(0, dtype)) for dtype in (np.float64, np.float32, np.uint32, np.uint64)
)


def as_matrix(X: Features) -> Matrix:
    """Wrap a float array or a CSR matrix."""
    is_sparse, is_single = not isinstance(X, np.ndarray), X.dtype == np.float32
    if isinstance(X, np.ndarray):
        values, columns, row_starts = X.ravel(), _NO_COLUMNS, _NO_STARTS
    else:
        values, row_starts = X.data.ravel(), read_only(X.indptr.astype(np.uint64))
        columns = read_only(np.ascontiguousarray(X.indices, np.int32).view(np.uint32))
    double = _NO_DOUBLES if is_single else read_only(values.astype(np.float64, copy=False))
    single = read_only(values) if is_single else _NO_SINGLES
    return Matrix(X.shape[1], is_sparse, is_single, double, single, columns, row_starts)


@inner
def stored(matrix: Matrix, at: int | np.uint64) -> float:
    return np.float64(matrix.single[at]) if matrix.is_single else matrix.double[at]


@inner
def sparse_dot(matrix: Matrix, row: int, w: np.ndarray) -> float:
    total = 0.0
    for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
        total += stored(matrix, at) * w[matrix.columns[at]]
    return total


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
def scores(design: Design, rows: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out[k] = w·x_k + b, where x = (w, b)."""
    matrix = design.matrix
    b = design.unit * x[matrix.n_columns]
    if matrix.is_sparse:
        for k in range(len(rows)):
            out[k] = sparse_dot(matrix, rows[k], x) + b
    elif matrix.is_single:
        _dense_scores(matrix.single, design.centre, rows, x, b, out)
    else:
        _dense_scores(matrix.double, design.centre, rows, x, b, out)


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
def add_rows(design: Design, rows: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """out += Σ factors[k] x_k."""
    matrix = design.matrix
    if matrix.is_sparse:
        for k in range(len(rows)):
            sparse_add(matrix, rows[k], factors[k], out)
    elif matrix.is_single:
        _dense_add(matrix.single, design.centre, rows, factors, out)
    else:
        _dense_add(matrix.double, design.centre, rows, factors, out)
    total = 0.0
    for k in range(len(rows)):
        total += factors[k]
    out[matrix.n_columns] += design.unit * total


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


@inner
def column_squares(design: Design, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[j] = Σ weights[k] x_kj²."""
    matrix, d, total = design.matrix, np.uint64(design.matrix.n_columns), 0.0
    fill(out, 0.0)
    for k in range(len(rows)):
        weight, start = weights[k], np.uint64(rows[k]) * d
        total += weight
        if matrix.is_sparse:
            for at in range(matrix.row_starts[rows[k]], matrix.row_starts[rows[k] + 1]):
                out[matrix.columns[at]] += weight * stored(matrix, at) ** 2
        else:
            for j in range(d):
                out[j] += weight * (stored(matrix, start + j) - design.centre[j]) ** 2
    out[d] = design.unit * total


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
    _multiply(Design(matrix, np.zeros(len(w)), 0.0), rows, np.append(w, 0.0), False, out)
    return out


def correlations(matrix: Matrix, rows: np.ndarray, dual: np.ndarray) -> np.ndarray:
    """dual @ X[rows] in float64, with no copy of X."""
    used, out = np.flatnonzero(dual), np.zeros(matrix.n_columns + 1)
    _multiply(Design(matrix, np.zeros(matrix.n_columns), 0.0), rows[used], dual[used], True, out)
    return out[:-1]
