"""A basis is a kernel with its second arguments fixed: the functions k(·, source j).

Training and prediction ask the same two things of it: its values on some rows of X, and weighted
sums of those values.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pqsvm.kernels import tiles
from pqsvm.kernels.formulas import FAR, LAPLACIAN, RBF, Formula
from pqsvm.kernels.sparse_blocks import compressed, fill_sparse_block, prepare_sparse
from pqsvm.kernels.tiles import Sources, Weights
from pqsvm.runtime.compiled import read_only
from pqsvm.runtime.threads import Workers, even_slices

Kernel = Formula | Callable[[Any, Any], Any] | None  # None: X holds the kernel values

BLOCK_VALUES = 2**19  # kernel values that a thread holds at once
SOURCE_VALUES = 2**21  # entries of X that are prepared as sources at once
_ONE_OUTPUT = np.zeros((1, 1), np.int64)


def plain_weights(values: np.ndarray) -> Weights:
    """One output for each row of `values`."""
    slots, m = values.shape
    outputs = _ONE_OUTPUT if slots == 1 else np.arange(slots)[None]
    return Weights(np.ascontiguousarray(values), np.array([0, m]), outputs, slots)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return [X[i] for i in rows] if isinstance(X, list) else X[rows]


class Basis(ABC):
    size: int
    value_cost: float  # nanoseconds for one kernel value, roughly

    @abstractmethod
    def fill(self, X: Any, rows: np.ndarray, out: np.ndarray, first_source: int = 0) -> None:
        """Write the values on `rows`. Those before `first_source` may be left out."""

    def add_sums(self, X: Any, rows: np.ndarray, weights: Weights, out: np.ndarray) -> None:
        block = np.empty((len(rows), self.size))
        self.fill(X, rows, block)
        tiles.add_block_sums(block, weights, np.empty(len(rows) * len(weights.values)), out)

    def band_height(self) -> int:
        return max(1, BLOCK_VALUES // max(self.size, 1))

    def bands(self, n_rows: int) -> list[slice]:
        """Cut rows into tasks by size alone, so that threads cannot change any rounding."""
        count = -(-n_rows // self.band_height())
        if count < 8 and self.work(n_rows) > 4e5:
            count += count % 2
        return even_slices(n_rows, count)

    def work(self, n_rows: int) -> float:
        return n_rows * self.size * self.value_cost

    def block(
        self, X: Any, rows: np.ndarray, workers: Workers, out: np.ndarray | None = None
    ) -> np.ndarray:
        block = np.empty((len(rows), self.size)) if out is None else out
        workers.map(
            lambda band: self.fill(X, rows[band], block[band]),
            self.bands(len(rows)),
            self.work(len(rows)),
        )
        return block

    def sums(self, X: Any, rows: np.ndarray, weights: Weights, workers: Workers) -> np.ndarray:
        out = np.zeros((len(rows), weights.n_outputs))
        if self.size:
            workers.map(
                lambda band: self.add_sums(X, rows[band], weights, out[band]),
                self.bands(len(rows)),
                self.work(len(rows)),
            )
        return out


class DenseBasis(Basis):
    def __init__(self, formula: Formula, X: np.ndarray, rows: np.ndarray, dtype: Any) -> None:
        d, self.size = X.shape[1], len(rows)
        self.formula = formula
        self.value_cost = (0.3 + d * (0.1 if formula.kind == LAPLACIAN else 0.025)) / (
            1 if dtype == np.float64 else 2
        )
        self.sources = Sources(
            np.empty((d, self.size), dtype), np.empty(self.size, dtype), centre_of(formula, X, rows)
        )
        columns, norms, centre = self.sources
        tiles.prepare(read_only(X), rows, centre, columns.reshape(-1), norms)

    def band_height(self) -> int:
        height = 256 * max(1, int(2e6 / (256 * self.work(1) + 1)))
        # Sparse rows are made dense a band at a time.
        return min(height, max(16, 2 * BLOCK_VALUES // len(self.sources.centre)))

    def fill(self, X: Any, rows: np.ndarray, out: np.ndarray, first_source: int = 0) -> None:
        X, rows = _dense_rows(X, rows)
        buffers = tiles.scratch(self.sources, len(rows), 0)
        tiles.fill_block(self.formula, X, rows, self.sources, first_source, buffers, out)

    def add_sums(self, X: Any, rows: np.ndarray, weights: Weights, out: np.ndarray) -> None:
        self.add_measured_sums(X, rows, weights, out)

    def add_measured_sums(
        self, X: Any, rows: np.ndarray, weights: Weights, out: np.ndarray
    ) -> float:
        """Also return the largest squared length among the rows."""
        X, rows = _dense_rows(X, rows)
        buffers = tiles.scratch(self.sources, len(rows), len(weights.values))
        return tiles.add_sums(self.formula, X, rows, self.sources, weights, buffers, out)


def _dense_rows(X: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(X, np.ndarray):
        X, rows = X[rows].toarray(), np.arange(len(rows))
    return read_only(X), rows


def centre_of(formula: Formula, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A point amid the rows: distances taken from inner products lose their digits far from it."""
    if formula.kind != RBF or len(rows) == 0:
        return np.zeros(X.shape[1])
    sample = X[rows[:: max(1, len(rows) // 15)]].astype(np.float64, copy=False)
    sample.sort(axis=0)
    return sample[len(sample) // 2]


class SparseBasis(Basis):
    def __init__(self, formula: Formula, points: Any) -> None:
        self.formula, self.size = formula, points.shape[0]
        # Columns that are never zero may carry an offset, and centring them adds no entry.
        self.centre = None
        if formula.kind == RBF and self.size:
            counts = np.bincount(points.indices, minlength=points.shape[1])
            if (counts == self.size).any():
                self.centre = sparse.csr_array(points[[0]].toarray() * (counts == self.size))
        points = self._centred(points)
        self.sources = prepare_sparse(formula, points)
        self.far = self._far_rows(points, 0.5 * FAR)
        self.far_points: Any = points[self.far] if len(self.far) else None
        counts = np.diff(self.sources.by_feature.starts).astype(float)
        self.value_cost = 1.0 + 0.7 * float(counts @ counts) / max(self.size, 1) ** 2

    def _centred(self, points: Any) -> Any:
        points = sparse.csr_array(points, dtype=np.float64)
        if self.centre is None:
            return points
        return points - self.centre[np.zeros(points.shape[0], int)]

    def fill(self, X: Any, rows: np.ndarray, out: np.ndarray, first_source: int = 0) -> None:
        points = self._centred(X[rows])
        fill_sparse_block(self.formula, compressed(points), self.sources, out)
        for i in self._far_rows(points, FAR) if len(self.far) else ():
            differences = self.far_points - points[np.full(len(self.far), i)]
            out[i, self.far] = np.exp(-self.formula.gamma * differences.power(2).sum(axis=1))

    def _far_rows(self, points: Any, least: float) -> np.ndarray:
        """Rows whose RBF values among each other must come from differences."""
        if self.formula.kind != RBF or self.formula.gamma * (points.data @ points.data) < least:
            return np.empty(0, np.int64)
        return np.flatnonzero(self.formula.gamma * points.power(2).sum(axis=1) > least)


class FunctionBasis(Basis):
    # A user's function runs on the caller's thread: it may not be safe on several.
    value_cost = 0.0

    def __init__(self, function: Callable[[Any, Any], Any], points: Any, size: int) -> None:
        self.function, self.points, self.size = function, points, size

    def fill(self, X: Any, rows: np.ndarray, out: np.ndarray, first_source: int = 0) -> None:
        values = self.function(take_rows(X, rows), self.points)
        values = values.toarray() if sparse.issparse(values) else np.asarray(values, np.float64)
        if values.shape != out.shape:
            raise ValueError(
                f"The kernel function returned shape {values.shape} for {out.shape[0]} rows "
                f"against {out.shape[1]}; it must return one value for each pair."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        out[:] = values


class ColumnBasis(Basis):
    """The sources are columns of a precomputed matrix."""

    value_cost = 1.0

    def __init__(self, columns: np.ndarray) -> None:
        self.columns, self.size = columns, len(columns)

    def fill(self, X: Any, rows: np.ndarray, out: np.ndarray, first_source: int = 0) -> None:
        out[:] = X[rows].take(self.columns, axis=1)


def basis_of(kernel: Kernel, X: Any, rows: np.ndarray, dtype: Any = np.float64) -> Basis:
    """The basis whose sources are these rows of X. Only a dense X can have another `dtype`."""
    if kernel is None:
        return ColumnBasis(rows)
    if not isinstance(kernel, Formula):
        return FunctionBasis(kernel, take_rows(X, rows), len(rows))
    if isinstance(X, np.ndarray):
        return DenseBasis(kernel, X, rows, dtype)
    if is_quicker_dense(X, len(rows)):
        return DenseBasis(kernel, *_dense_rows(X, rows), np.float64)
    return SparseBasis(kernel, X[rows])


def is_quicker_dense(X: Any, n_rows: int) -> bool:
    """Whether this many sparse rows are few enough to unpack, and narrow or full enough to gain."""
    n, d = X.shape
    return n_rows * d <= SOURCE_VALUES and (d <= 128 or X.nnz > 0.13 * n * d)
