"""Rows of X as the Newton solver sees them: centred on the fly, with a last column for b.

X is never copied. One tuple carries every storage form, so that the solver compiles once.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.runtime.compiled import inner, read_only
from pqsvm.runtime.vectors import fill

DOUBLE, SINGLE, SPARSE = range(3)


class Matrix(NamedTuple):
    form: int
    n_columns: int
    double: np.ndarray
    single: np.ndarray
    values: np.ndarray
    columns: np.ndarray
    row_starts: np.ndarray


_EMPTY = Matrix(
    DOUBLE,
    0,
    read_only(np.empty((0, 0))),
    read_only(np.empty((0, 0), np.float32)),
    read_only(np.empty(0)),
    read_only(np.empty(0, np.uint32)),
    read_only(np.empty(0, np.uint64)),
)


def as_matrix(X: Any) -> Matrix:
    """Wrap a C-ordered float array or a CSR matrix."""
    if isinstance(X, np.ndarray):
        if X.dtype == np.float32:
            return Matrix(SINGLE, X.shape[1], _EMPTY.double, read_only(X), *_EMPTY[4:])
        return Matrix(DOUBLE, X.shape[1], read_only(X), *_EMPTY[3:])
    assert sparse.issparse(X)
    # Unsigned indices spare every access a test for negative values.
    columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
    parts = X.data.astype(np.float64, copy=False), columns, X.indptr.astype(np.uint64)
    return Matrix(SPARSE, X.shape[1], _EMPTY.double, _EMPTY.single, *map(read_only, parts))


def force_of(X: Any, rows: np.ndarray, dual: np.ndarray) -> np.ndarray:
    """Σ α y x, without a float64 copy of a float32 X."""
    spread = np.zeros(X.shape[0])
    spread[rows] = dual
    if isinstance(X, np.ndarray) and X.dtype != spread.dtype:
        return np.einsum("i,ij->j", spread, X)
    return spread @ X


class Design(NamedTuple):
    """A matrix with one problem's centre. `unit` is the last column: 1, or 0 without a bias."""

    matrix: Matrix
    centre: np.ndarray
    unit: float


@inner
def _dense_scores(X: Any, centre: Any, rows: Any, w: Any, bias: float, out: Any) -> None:
    last = len(rows) - 1
    # Four rows at once share the loads of w and hide each other's latency.
    for k in range(0, len(rows), 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        x0, x1 = X[np.uint64(rows[k])], X[np.uint64(rows[k1])]
        x2, x3 = X[np.uint64(rows[k2])], X[np.uint64(rows[k3])]
        s0 = s1 = s2 = s3 = 0.0
        for j in range(len(centre)):
            s0 += (x0[j] - centre[j]) * w[j]
            s1 += (x1[j] - centre[j]) * w[j]
            s2 += (x2[j] - centre[j]) * w[j]
            s3 += (x3[j] - centre[j]) * w[j]
        out[k3], out[k2], out[k1], out[k] = s3 + bias, s2 + bias, s1 + bias, s0 + bias


@inner
def sparse_dot(matrix: Matrix, row: int, w: np.ndarray) -> float:
    total = 0.0
    for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
        total += matrix.values[at] * w[matrix.columns[at]]
    return total


@inner
def sparse_add(matrix: Matrix, row: int, factor: float, out: np.ndarray) -> None:
    for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
        out[matrix.columns[at]] += factor * matrix.values[at]


@inner
def scores(design: Design, rows: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out[k] = w·x_k + b, where x = (w, b)."""
    matrix = design.matrix
    bias = design.unit * x[matrix.n_columns]
    if matrix.form == DOUBLE:
        _dense_scores(matrix.double, design.centre, rows, x, bias, out)
    elif matrix.form == SINGLE:
        _dense_scores(matrix.single, design.centre, rows, x, bias, out)
    else:
        for k in range(len(rows)):
            out[k] = sparse_dot(matrix, rows[k], x) + bias


@inner
def _dense_add(X: Any, centre: Any, rows: Any, factors: Any, out: Any) -> None:
    last = len(rows) - 1
    for k in range(0, len(rows), 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        x0, x1 = X[np.uint64(rows[k])], X[np.uint64(rows[k1])]
        x2, x3 = X[np.uint64(rows[k2])], X[np.uint64(rows[k3])]
        f0, f1 = factors[k], factors[k1] * (k + 1 <= last)
        f2, f3 = factors[k2] * (k + 2 <= last), factors[k3] * (k + 3 <= last)
        for j in range(len(centre)):
            c = centre[j]
            out[j] += f0 * (x0[j] - c) + f1 * (x1[j] - c) + f2 * (x2[j] - c) + f3 * (x3[j] - c)


@inner
def add_rows(design: Design, rows: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """out += Σ factors[k] x_k."""
    matrix = design.matrix
    if matrix.form == DOUBLE:
        _dense_add(matrix.double, design.centre, rows, factors, out)
    elif matrix.form == SINGLE:
        _dense_add(matrix.single, design.centre, rows, factors, out)
    else:
        for k in range(len(rows)):
            sparse_add(matrix, rows[k], factors[k], out)
    total = 0.0
    for k in range(len(rows)):
        total += factors[k]
    out[matrix.n_columns] += design.unit * total


@inner
def _dense_piece(source: Any, centre: Any, factor: float, out: Any) -> None:
    for j in range(len(source)):
        out[j] = factor * (source[j] - centre[j])


@inner
def copy_row(design: Design, row: int, factor: float, first: int, out: np.ndarray) -> None:
    """Fill `out` with `factor` times the row, from column `first` on (0 for sparse rows)."""
    matrix = design.matrix
    end = min(first + len(out), matrix.n_columns)
    if matrix.form == DOUBLE:
        _dense_piece(matrix.double[row][first:end], design.centre[first:end], factor, out)
    elif matrix.form == SINGLE:
        _dense_piece(matrix.single[row][first:end], design.centre[first:end], factor, out)
    else:
        fill(out, 0.0)
        sparse_add(matrix, row, factor, out)
    if end - first < len(out):
        out[end - first] = factor * design.unit


@inner
def _dense_squares(X: Any, centre: Any, rows: Any, weights: Any, out: Any) -> None:
    for k in range(len(rows)):
        x, weight = X[np.uint64(rows[k])], abs(weights[k])
        for j in range(len(centre)):
            out[j] += weight * (x[j] - centre[j]) ** 2


@inner
def column_squares(design: Design, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[j] = Σ |weights[k]| x_kj²."""
    matrix = design.matrix
    fill(out, 0.0)
    if matrix.form == DOUBLE:
        _dense_squares(matrix.double, design.centre, rows, weights, out)
    elif matrix.form == SINGLE:
        _dense_squares(matrix.single, design.centre, rows, weights, out)
    total = 0.0
    for k in range(len(rows)):
        total += abs(weights[k])
        if matrix.form == SPARSE:
            for at in range(matrix.row_starts[rows[k]], matrix.row_starts[rows[k] + 1]):
                out[matrix.columns[at]] += abs(weights[k]) * matrix.values[at] ** 2
    out[matrix.n_columns] = design.unit * total
