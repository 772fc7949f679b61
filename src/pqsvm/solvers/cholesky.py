"""Cholesky factors of matrices that are positive semi-definite but for rounding."""

import numpy as np

from pqsvm.runtime.blas import LOWER, potrf
from pqsvm.runtime.compiled import inner

# What to add to the diagonal, as a share of each entry, in the order to try. The first covers
# float64's rounding, and the last two a kernel that its user rounded to float32.
JITTERS = (2e-15, 1e-13, 1e-10, 1e-7, 1e-5)


@inner
def add_jitter(matrix: np.ndarray, size: int, magnitudes: np.ndarray, jitter: float) -> None:
    for i in range(size):
        matrix[i * size + i] += jitter * magnitudes[i] + 1e-300


@inner
def factorise(matrix: np.ndarray, size: int, magnitudes: np.ndarray, jitter: float) -> bool:
    """Add `jitter * magnitudes` to the diagonal and factor in place, for `cholesky_solve`.

    `matrix` is flat, and holds entry (i, j ≥ i) at `i * size + j`. `magnitudes` are the sizes of
    the terms that each diagonal entry was summed from. After a failure, fill the matrix again.
    """
    add_jitter(matrix, size, magnitudes, jitter)
    return potrf((LOWER, size, matrix, size, 0)) == 0
