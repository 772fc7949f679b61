"""A matrix W with W Wᵀ = K⁻¹, which turns kernel values at landmarks into Nyström's features.

Any such W gives the same ℓ2 machine. The inverse of a Cholesky factor takes a tenth of the
arithmetic of the symmetric root, and comes in blocks, which threads share and Ctrl-C can part.
"""

from functools import partial

import numpy as np
from scipy.linalg import eigh, solve_triangular

from pqsvm.runtime.threads import Workers

BLOCK = 256  # rows: enough for BLAS's full speed
ROUNDING = 1e-12  # an eigenvalue below this share of the largest is no more than rounding
FLOP = 0.015  # nanoseconds


def whitening_of(matrix: np.ndarray, workers: Workers) -> np.ndarray:
    """W for a symmetric `matrix`, which is overwritten. Negative eigenvalues are left out."""
    diagonal = matrix.diagonal().copy()
    # The Frobenius norm bounds the largest eigenvalue.
    np.fill_diagonal(matrix, diagonal + ROUNDING * np.linalg.norm(matrix))
    try:
        _factor(matrix, workers)
    except np.linalg.LinAlgError:
        np.fill_diagonal(matrix, diagonal)
        values, vectors = eigh(matrix, lower=False, driver="evd", check_finite=False)
        kept = values > ROUNDING * max(values[-1], 0.0)
        return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T
    whitening = np.zeros(matrix.shape)
    starts = range(0, len(matrix), BLOCK)
    workers.map(partial(_invert_rows, matrix, whitening), starts, FLOP * len(matrix) ** 3 / 3)
    return whitening


def _factor(matrix: np.ndarray, workers: Workers) -> None:
    """Put the Cholesky factor L in the lower triangle, a block of columns at a time."""
    m = len(matrix)
    for left in range(0, m, BLOCK):
        own = slice(left, left + BLOCK)
        done = matrix[own, :left]
        corner = np.linalg.cholesky(matrix[own, own] - done @ done.T)
        np.copyto(matrix[own, own], corner, where=np.tri(len(corner), dtype=bool))
        workers.map(
            partial(_factor_block, matrix, corner, left),
            range(left + BLOCK, m, BLOCK),
            2 * FLOP * BLOCK * (left + BLOCK) * (m - left),
        )


def _factor_block(matrix: np.ndarray, corner: np.ndarray, left: int, top: int) -> None:
    rows, own = slice(top, top + BLOCK), slice(left, left + BLOCK)
    rest = matrix[rows, own] - matrix[rows, :left] @ matrix[own, :left].T
    matrix[rows, own] = solve_triangular(corner, rest.T, lower=True, check_finite=False).T


def _invert_rows(factor: np.ndarray, out: np.ndarray, top: int) -> None:
    """A block of the rows of W = L⁻ᵀ, by forward substitution."""
    rows = out[top : top + BLOCK]
    np.fill_diagonal(rows[:, top:], 1.0)
    for left in range(top, len(factor), BLOCK):
        own = slice(left, left + BLOCK)
        rest = rows[:, own] - rows[:, top:left] @ factor[own, top:left].T
        rows[:, own] = solve_triangular(factor[own, own], rest.T, lower=True, check_finite=False).T
