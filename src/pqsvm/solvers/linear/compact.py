"""The cheapest form of X that has the same machines: fewer columns, or fewer stored entries."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.runtime.compiled import entry, read_only

LEAST_ENTRIES, LEAST_COLUMNS, LEAST_ROWS = 10**5, 32, 500  # of a dense X that is worth a look
MOST_DENSITY = 0.22


class Compact(NamedTuple):
    """X stands for the `used` columns of the original, less `offset`."""

    X: Any
    used: np.ndarray | slice = slice(None)
    offset: np.ndarray | None = None


def compact(X: Any, may_shift: bool) -> Compact:
    """A shift changes nothing where b is free."""
    if isinstance(X, np.ndarray):
        return _without_common_values(X, may_shift) or Compact(X)
    if X.nnz == X.shape[0] * X.shape[1]:
        # Every entry is stored, and in order.
        return Compact(X.data.reshape(X.shape))
    X, used = _without_empty_columns(X)
    if not (may_shift and (offset := _offset(X)).any()):
        return Compact(X, used)
    return Compact(
        type(X)((X.data - offset[X.indices], X.indices, X.indptr), X.shape), used, offset
    )


@entry
def _compress(X: Any, offset: np.ndarray, values: Any, columns: Any, starts: Any) -> bool:
    count = np.uint64(0)
    for i in range(len(X)):
        if count + len(offset) > len(values):
            return False
        for j in range(len(offset)):
            values[count], columns[count] = X[i, j] - offset[j], j
            count += np.uint64(X[i, j] != offset[j])
        starts[i + 1] = count
    return True


def _without_common_values(X: np.ndarray, may_shift: bool) -> Compact | None:
    """One-hot columns are sparse about their commonest value, also once they are standardised."""
    n, d = X.shape
    if n * d < LEAST_ENTRIES or d < LEAST_COLUMNS or n < LEAST_ROWS:
        return None
    sample = X[:: n // 24].astype(np.float64)
    offset = np.sort(sample, axis=0)[len(sample) // 2] * may_shift
    density = np.count_nonzero(sample != offset) / sample.size
    room = int((1.3 * density + 0.005) * X.size) + d
    if density > MOST_DENSITY or room >= 2**31:
        return None
    values, columns, starts = np.empty(room), np.empty(room, np.int32), np.zeros(n + 1, np.int32)
    if not _compress(read_only(X), offset, values, columns, starts):
        return None
    parts = values[: starts[-1]], columns[: starts[-1]], starts
    return Compact(sparse.csr_array(parts, X.shape), offset=offset)


def _without_empty_columns(X: Any) -> tuple[Any, np.ndarray | slice]:
    """Hashed features, or a few documents of a large vocabulary, leave most columns empty."""
    if X.nnz > 8 * X.shape[1] or X.nnz == 0:
        return X, slice(None)
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    used = np.flatnonzero(is_used)
    if 4 * len(used) > 3 * X.shape[1]:
        return X, slice(None)
    place = is_used.cumsum(dtype=X.indices.dtype) - 1
    return type(X)((X.data, place[X.indices], X.indptr), (X.shape[0], len(used))), used


def _offset(X: Any) -> np.ndarray:
    """The first row's entries in the columns of a sparse X that are never zero, and else zero.

    Only such a column can be far from zero for its spread, and centring it adds no entry.
    """
    offset, first = np.zeros(X.shape[1]), X.indices[: X.indptr[1]]
    # A few rows are usually enough to show that there is none.
    for n_rows in (min(32, X.shape[0]), X.shape[0]):
        full = np.bincount(X.indices[: X.indptr[n_rows]], minlength=X.shape[1])[first] == n_rows
        if not full.any():
            break
    offset[first[full]] = X.data[: X.indptr[1]][full]
    return offset
