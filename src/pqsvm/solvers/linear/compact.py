"""The cheapest form of X that has the same machines, and the best conditioned."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.runtime.compiled import entry
from pqsvm.solvers.linear.matrix import Features, Matrix, as_matrix, stored

LEAST_ENTRIES, LEAST_COLUMNS, LEAST_ROWS = 10**5, 32, 500  # of a dense X that is worth a look
MOST_DENSITY = 0.22  # above it, indices cost more than the zeros that they skip
SAMPLE_ROWS = 24
HEADROOM, LEAST_HEADROOM = 1.3, 0.005  # for rows that are denser than the sample


class Compact(NamedTuple):
    """X is the original less `offset`."""

    X: Features
    original: Features
    offset: np.ndarray | None = None


def compact(X: Features, may_shift: bool) -> Compact:
    """A shift changes nothing where b is free."""
    if isinstance(X, np.ndarray):
        return _without_common_values(X, may_shift) or Compact(X, X)
    if X.nnz == X.shape[0] * X.shape[1]:
        # Every entry is stored, and in order.
        return Compact(X.data.reshape(X.shape), X)
    if not (may_shift and (offset := _far_offsets(X)).any()):
        return Compact(X, X)
    shifted = type(X)((X.data - offset[X.indices], X.indices, X.indptr), X.shape)
    return Compact(shifted, X, offset.astype(np.float64))


@entry
def _compress(
    dense: Matrix, offset: np.ndarray, values: np.ndarray, columns: np.ndarray, starts: np.ndarray
) -> bool:
    count, d = np.uint64(0), np.uint64(len(offset))
    for i in range(np.uint64(len(starts) - 1)):
        if count + d > len(values):
            return False
        for j in range(d):
            value = stored(dense, i * d + j)
            values[count], columns[count] = value - offset[j], j
            count += np.uint64(value != offset[j])
        starts[i + np.uint64(1)] = count
    return True


def _without_common_values(X: np.ndarray, may_shift: bool) -> Compact | None:
    """One-hot columns are sparse about their commonest value, also once they are standardised."""
    n, d = X.shape
    if n * d < LEAST_ENTRIES or d < LEAST_COLUMNS or n < LEAST_ROWS:
        return None
    sample = X[:: n // SAMPLE_ROWS].astype(np.float64)
    offset = np.sort(sample, axis=0)[len(sample) // 2] * may_shift
    density = np.count_nonzero(sample != offset) / sample.size
    room = int((HEADROOM * density + LEAST_HEADROOM) * X.size) + d
    if density > MOST_DENSITY or room > np.iinfo(np.int32).max:
        return None
    values, columns, starts = np.empty(room), np.empty(room, np.int32), np.zeros(n + 1, np.int32)
    if not _compress(as_matrix(X), offset, values, columns, starts):
        return None
    parts = values[: starts[-1]], columns[: starts[-1]], starts
    return Compact(sparse.csr_array(parts, X.shape), X, offset)


def _far_offsets(X: sparse.csr_array) -> np.ndarray:
    """The first row's entries in the columns that are far from zero for their spread; else zero.

    Those are the columns whose entries are all within a factor of two of the first. Subtracting it
    adds no entry, and is exact in X's own precision.
    """
    offset, first = np.zeros(X.shape[1], X.dtype), slice(X.indptr[1])
    offset[X.indices[first]] = X.data[first]
    # A few rows are usually enough to show that there is none.
    for n_rows in (min(SAMPLE_ROWS, X.shape[0]), X.shape[0]):
        columns, values = X.indices[: X.indptr[n_rows]], X.data[: X.indptr[n_rows]]
        is_near = np.abs(values - offset[columns]) <= 0.5 * np.abs(offset[columns])
        offset[np.bincount(columns[is_near], minlength=len(offset)) < n_rows] = 0.0
        if not offset.any():
            break
    return offset
