"""The kernel among the training rows: computed on demand, stored whole, or cached by row."""

from typing import Any

import numpy as np

from pqsvm.compiled import read_only
from pqsvm.kernels import tiles
from pqsvm.kernels.basis import DenseBasis, Kernel, basis_of, plain_weights
from pqsvm.kernels.formulas import Formula
from pqsvm.threads import Workers

NARROW = 40  # up to this many dense columns, a kernel row is cheap to compute alone
SOURCE_VALUES = 2**21  # entries of X that are prepared as sources at once


class Gram:
    """Kernel values computed when they are asked for, unless `store` has been called."""

    def __init__(self, kernel: Kernel, X: Any, n_rows: int, budget: float) -> None:
        self.kernel, self.X, self.n_rows = kernel, X, n_rows
        self.budget = budget  # kernel values that may be held
        self.matrix: np.ndarray | None = None
        if kernel is None and X.dtype == np.float64:
            self.matrix = read_only(X)
        self.is_dense = isinstance(kernel, Formula) and isinstance(X, np.ndarray)
        self.is_narrow = self.is_dense and X.shape[1] <= NARROW

    @property
    def fits(self) -> bool:
        return self.n_rows**2 <= 0.8 * self.budget

    def store(self, workers: Workers) -> None:
        """Compute every value once, for all machines, folds and settings."""
        if self.matrix is None:
            self.matrix = self.block(np.arange(self.n_rows), workers)
            self.budget -= self.matrix.size

    def block(self, rows: np.ndarray, workers: Workers) -> np.ndarray:
        if self.matrix is not None:
            return read_only(self.matrix[rows].take(rows, axis=1))
        basis = basis_of(self.kernel, self.X, rows)
        if not isinstance(basis, DenseBasis):
            return read_only(basis.block(self.X, rows, workers))
        n = len(rows)
        out, height = np.empty((n, n)), 64 if n <= 1024 else 256

        def upper_band(low: int) -> None:
            high = min(low + height, n)
            basis.fill(self.X, rows[low:high], out[low:high], low)
            tiles.mirror(out, low, high)

        workers.map(upper_band, range(0, n, height), basis.work(n) / 2)
        return read_only(out)

    def product(
        self, rows: np.ndarray, sources: np.ndarray, factors: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Σ_j factors[j] k(row, sources[j]) for each of `rows`."""
        if self.matrix is not None:
            return _stored_sum(self.matrix, sources, factors, workers)[rows]
        total = np.zeros(len(rows))
        step = max(256, SOURCE_VALUES // self.X.shape[1]) if self.is_dense else 4096
        for low in range(0, len(sources), step):
            basis = basis_of(self.kernel, self.X, sources[low : low + step])
            weights = plain_weights(factors[None, low : low + step])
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
        capacity = int(min(len(rows), max(budget // len(rows), 1)))
        self.values = np.empty((capacity, len(rows)))
        self.place = np.empty(gram.n_rows, np.int64)
        self.place[rows] = np.arange(len(rows))
        self.slot_of = np.full(gram.n_rows, -1)
        self.owner = np.full(capacity, -1)
        self.last_use = np.zeros(capacity, np.int64)
        self.clock = 0

    def product(
        self, rows: np.ndarray, sources: np.ndarray, factors: np.ndarray, workers: Workers
    ) -> np.ndarray:
        held = self.slot_of[sources] >= 0
        total = self._sum(sources[held], factors[held], workers)
        sources, factors = sources[~held], factors[~held]
        step = min(len(self.owner), 1024)
        if 2 * len(rows) < len(self.rows) and self.owner.min() >= 0:
            # With no room left, a whole row is not worth computing for a few of its values.
            return total[self.place[rows]] + self.gram.product(rows, sources, factors, workers)
        for low in range(0, len(sources), step):
            self._load(sources[low : low + step], workers)
            total += self._sum(sources[low : low + step], factors[low : low + step], workers)
        return total[self.place[rows]]

    def _sum(self, sources: np.ndarray, factors: np.ndarray, workers: Workers) -> np.ndarray:
        self.clock += 1
        slots = self.slot_of[sources]
        self.last_use[slots] = self.clock
        return _stored_sum(read_only(self.values), slots, factors, workers)

    def _load(self, sources: np.ndarray, workers: Workers) -> None:
        slots = np.argsort(self.last_use, kind="stable")[: len(sources)]
        evicted = self.owner[slots]
        self.slot_of[evicted[evicted >= 0]] = -1
        self.owner[slots], self.slot_of[sources] = sources, slots

        basis = basis_of(self.gram.kernel, self.gram.X, sources)

        def load_band(band: slice) -> None:
            block = np.empty((band.stop - band.start, len(sources)))
            basis.fill(self.gram.X, self.rows[band], block)
            tiles.store_columns(block, slots, band.start, self.values)

        workers.map(load_band, basis.bands(len(self.rows)), basis.work(len(self.rows)))
