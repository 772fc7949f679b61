"""A copy of dense X in 16-bit integers, a quarter of the memory traffic, for rough passes."""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import entry
from pqsvm.runtime.prefetch import LINE_BYTES
from pqsvm.runtime.threads import WORTH_A_THREAD, Workers, even_slices
from pqsvm.solvers.linear.matrix import Matrix, as_matrix, stored

LARGEST = 32_000  # the integer that a row's length becomes
PADDING = 32  # rows are filled with zeros to a multiple of this, which is a whole cache line
ORIGIN_ROWS = 15
ENTRY_TIME = 0.7  # nanoseconds


class Rounded(NamedTuple):
    """Row i is about origin + steps[i] × values[i]."""

    values: np.ndarray
    steps: np.ndarray
    origin: np.ndarray


NOT_ROUNDED = Rounded(np.empty((0, 0), np.int16), np.empty(0), np.empty(0))


def aligned_zeros(shape: tuple[int, int], dtype: type[np.number]) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load spans two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE_BYTES, np.uint8)
    return raw[-raw.ctypes.data % LINE_BYTES :][:size].view(dtype).reshape(shape)


@entry
def _round_rows(matrix: Matrix, first: int, end: int, rounded: Rounded) -> None:
    origin, d = rounded.origin, np.uint64(matrix.n_columns)
    for i in range(np.uint64(first), np.uint64(end)):
        squares = 0.0
        for j in range(d):
            squares += (stored(matrix, i * d + j) - origin[j]) ** 2
        rounded.steps[i] = np.sqrt(squares) / LARGEST + 1e-140
        factor = 1.0 / rounded.steps[i]
        for j in range(d):
            rounded.values[i, j] = np.int32(
                np.rint(factor * (stored(matrix, i * d + j) - origin[j]))
            )


def rounded_copy(X: np.ndarray, workers: Workers) -> Rounded:
    sample, work = X[:: len(X) // ORIGIN_ROWS + 1], ENTRY_TIME * X.size
    origin, matrix = sample.mean(axis=0, dtype=np.float64), as_matrix(X)
    width = -(-X.shape[1] // PADDING) * PADDING
    rounded = Rounded(aligned_zeros((len(X), width), np.int16), np.empty(len(X)), origin)
    slices = even_slices(len(X), 1 + int(work / WORTH_A_THREAD))
    workers.map(lambda rows: _round_rows(matrix, rows.start, rows.stop, rounded), slices, work)
    return rounded
