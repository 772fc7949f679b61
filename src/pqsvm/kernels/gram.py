"""The kernel among the training rows: computed on demand, stored whole, or cached by row."""

from typing import Any

import numpy as np
from scipy import sparse

from pqsvm.kernels import tiles
from pqsvm.kernels.basis import (
    SOURCE_VALUES,
    DenseBasis,
    Kernel,
    basis_of,
    centre_of,
    is_quicker_dense,
    plain_weights,
)
from pqsvm.kernels.formulas import RBF, Formula
from pqsvm.runtime.compiled import read_only
from pqsvm.runtime.threads import Workers

NARROW = 40  # up to this many dense columns, a kernel row is cheap to compute alone
FAIRLY_NARROW = 128
DEAR = 200  # beyond this many, a row is worth keeping even if it may not be needed again


def _working_columns(kernel: Any, X: np.ndarray) -> float:
    """How many columns a row costs: the RBF kernel skips entries that are at the centre."""
    n, d = X.shape
    if kernel.kind != RBF or not NARROW < d <= DEAR or n < 500:
        return d
    sample = np.arange(0, n, n // 15)
    return np.count_nonzero(X[sample] != centre_of(kernel, X, sample)) / len(sample) + 0.1 * d


class Gram:
    """Kernel values computed when they are asked for, unless `store` has been called."""

    def __init__(self, kernel: Kernel, X: Any, n_rows: int, budget: float) -> None:
        # One block of sources is unpacked anyway, and here that is all of X.
        if isinstance(kernel, Formula) and sparse.issparse(X) and is_quicker_dense(X, n_rows):
            X = X.toarray() if X.shape[1] * n_rows <= 0.1 * budget else X
        self.kernel, self.X, self.n_rows = kernel, X, n_rows
        self.budget = budget  # kernel values that may be held
        self.dtype: Any = np.float64  # of the work in `product`
        self.matrix: np.ndarray | None = None
        if kernel is None and X.dtype == np.float64:
            self.matrix = read_only(X)
        self.is_dense = isinstance(kernel, Formula) and isinstance(X, np.ndarray)
        self.is_narrow = self.is_dense and _working_columns(kernel, X) <= NARROW
        has_tiles = self.is_dense or (isinstance(kernel, Formula) and is_quicker_dense(X, 1))
        self.is_dear = not has_tiles or X.shape[1] > DEAR
        self.source_rows = max(256, SOURCE_VALUES // X.shape[1]) if has_tiles else 4096

    @property
    def fits(self) -> bool:
        return self.n_rows**2 <= 0.8 * self.budget

    @property
    def is_on_hand(self) -> bool:
        """Whether single rows of the kernel are cheap."""
        return self.is_narrow or self.matrix is not None

    def prefer_single_rows(self) -> None:
        """Along a path of C, or from a close start, rows made on demand pay for wider X too."""
        self.is_narrow = self.is_dense and self.X.shape[1] <= FAIRLY_NARROW

    def store(self, workers: Workers) -> None:
        """Compute every value once, for all machines, folds and settings."""
        if self.matrix is None and self.fits and not self.is_narrow:
            self.matrix = self.block(np.arange(self.n_rows), workers)
            self.budget -= self.matrix.size

    def block(
        self, rows: np.ndarray, workers: Workers, out: np.ndarray | None = None
    ) -> np.ndarray:
        if self.matrix is not None:
            return read_only(self.matrix[rows].take(rows, axis=1))
        basis = basis_of(self.kernel, self.X, rows)
        if not isinstance(basis, DenseBasis):
            return read_only(basis.block(self.X, rows, workers, out))
        n = len(rows)
        block, height = np.empty((n, n)) if out is None else out, 80 if n <= 1024 else 256

        def upper_band(low: int) -> None:
            high = min(low + height, n)
            basis.fill(self.X, rows[low:high], block[low:high], low)
            tiles.mirror(block, low, high)

        workers.map(upper_band, range(0, n, height), basis.work(n) / 2)
        return read_only(block)

    def product(
        self,
        rows: np.ndarray,
        sources: np.ndarray,
        factors: np.ndarray,
        workers: Workers,
        again: Any = None,
    ) -> np.ndarray:
        """Σ_j factors[j] k(row, sources[j]) for each of `rows`.

        `again` marks the sources that are likely to be asked for again, for a cache's sake.
        """
        if self.matrix is not None:
            return _stored_sum(self.matrix, sources, factors, workers)[rows]
        total = np.zeros(len(rows))
        step = self.source_rows
        for low in range(0, len(sources), step):
            basis = basis_of(self.kernel, self.X, sources[low : low + step], self.dtype)
            weights = plain_weights(factors[None, low : low + step].astype(self.dtype))
            total += basis.sums(self.X, rows, weights, workers)[:, 0]
        return total


def _stored_sum(
    matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, workers: Workers
) -> np.ndarray:
    total = np.zeros(matrix.shape[1])
    step = max(1024, -(-len(total) // 8))
    workers.map(
        lambda low: tiles.add_stored_rows(matrix, rows, factors, low, total[low : low + step]),
        range(0, len(total), step),
        0.3 * len(rows) * len(total),
    )
    return total


class RowCache:
    """Keeps kernel rows that are dear to compute, against one fixed set of rows.

    Machines on the same rows share one. When it is full, the rows longest unused make way.
    """

    def __init__(self, gram: Gram, rows: np.ndarray, budget: float) -> None:
        self.gram, self.rows = gram, rows
        room = budget * 8 / np.dtype(gram.dtype).itemsize
        capacity = int(min(len(rows), max(room // len(rows), 1)))
        self.values = np.empty((capacity, len(rows)), gram.dtype)
        self.place = np.empty(gram.n_rows, np.int64)
        self.place[rows] = np.arange(len(rows))
        self.slot_of = np.full(gram.n_rows, -1)
        self.owner = np.full(capacity, -1)
        self.last_use = np.zeros(capacity, np.int64)
        self.clock = 0

    def product(
        self,
        rows: np.ndarray,
        sources: np.ndarray,
        factors: np.ndarray,
        workers: Workers,
        again: np.ndarray,
    ) -> np.ndarray:
        wanted = (self.slot_of[sources] < 0) & (again | self.gram.is_dear)
        self.clock += 1
        self.last_use[self.slot_of[sources[self.slot_of[sources] >= 0]]] = self.clock
        # Rows in recent use stay: cycling more rows than fit through the cache would never hit.
        # And a whole row is not worth evicting another for, when few of its values are asked for.
        stale = self.clock - (4 if 2 * len(rows) > len(self.rows) else self.clock - 1)
        spare = np.flatnonzero(self.last_use < max(stale, 1))
        new = sources[wanted][: len(spare)]
        if len(new):
            self._load(
                new, spare[np.argsort(self.last_use[spare], kind="stable")[: len(new)]], workers
            )
        slots = self.slot_of[sources]
        held = slots >= 0
        total = self.gram.product(rows, sources[~held], factors[~held], workers)
        if held.any():
            stored = _stored_sum(read_only(self.values), slots[held], factors[held], workers)
            total += stored[self.place[rows]]
        return total

    def _load(self, sources: np.ndarray, slots: np.ndarray, workers: Workers) -> None:
        self.last_use[slots] = self.clock
        evicted = self.owner[slots]
        self.slot_of[evicted[evicted >= 0]] = -1
        self.owner[slots], self.slot_of[sources] = sources, slots

        basis = basis_of(self.gram.kernel, self.gram.X, sources, self.gram.dtype)

        def load_band(band: slice) -> None:
            block = np.empty((band.stop - band.start, len(sources)), self.gram.dtype)
            basis.fill(self.gram.X, self.rows[band], block)
            tiles.store_columns(block, slots, band.start, self.values)

        workers.map(load_band, basis.bands(len(self.rows)), basis.work(len(self.rows)))
