"""The pass of dual coordinate descent over sparse rows."""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import in_order, inner
from pqsvm.runtime.vectors import fill
from pqsvm.solvers.linear.matrix import Matrix, fetch_row, sparse_dot, stored
from pqsvm.solvers.linear.starts.sweeps import sweeping


class SparseForm(NamedTuple):
    """When β_i moves, w_j follows by `share[j]` times that column's part of the move."""

    matrix: Matrix
    w: np.ndarray
    share: np.ndarray


@inner
def sum_squares(matrix: Matrix, rows: np.ndarray, out: np.ndarray) -> None:
    """Each column's Σ x² over these rows."""
    fill(out, 0.0)
    for row in rows:
        for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
            out[matrix.columns[at]] += stored(matrix, at) ** 2


@inner
def _fetch(form: SparseForm, row: int) -> None:
    fetch_row(form.matrix, row)


@inner
def _score(form: SparseForm, row: int) -> float:
    return sparse_dot(form.matrix, row, form.w)


@in_order
def _length(form: SparseForm, row: int) -> float:
    matrix, total = form.matrix, 0.0
    for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
        total += stored(matrix, at) ** 2 * form.share[matrix.columns[at]]
    return total


@inner
def _follow(form: SparseForm, row: int, move: float) -> None:
    matrix, w, share = form
    for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
        j = matrix.columns[at]
        w[j] += move * stored(matrix, at) * share[j]


sweep = sweeping(_fetch, _score, _length, _follow)
