"""A basis is a kernel with its second arguments fixed: the functions k(·, source j).

Training and prediction ask the same two things of it: its values on some rows of X, and weighted
sums of those values. Every bulk product of kernel values goes through this interface.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from pqsvm.errors import InputError
from pqsvm.kernels import tiles
from pqsvm.kernels.formulas import FAR, LAPLACIAN, RBF, Formula
from pqsvm.kernels.points import (
    PACKED_TOGETHER,
    Points,
    centre_of,
    matrix_of,
    panels_size,
    point_length,
    points_of,
)
from pqsvm.kernels.sparse_blocks import compressed, fill_sparse_block, prepare_sparse
from pqsvm.kernels.tiles import ALIGNMENT, BAND, CHUNK, LINE_STARTS, Weights, tile_size
from pqsvm.runtime.threads import WORTH_A_THREAD, Workers, even_slices

__all__ = ["Basis", "Kernel", "Weights", "basis_of", "centre_of", "plain_weights", "take_rows"]

Rows = Any  # an array, a sparse matrix, or whatever a user's kernel function takes
Kernel = Formula | Callable[[Rows, Rows], Any] | None  # None: X holds the kernel values

BLOCK_VALUES = 2**19  # kernel values that a thread holds at once
SOURCE_VALUES = 2**21  # entries of X that are prepared as sources at once
TASK = 1e6  # nanoseconds: short enough to share out evenly, long enough to hide Python's part
FEWEST_TASKS = 4
_ONE_OUTPUT = np.zeros((1, 1), np.int64)


def plain_weights(values: np.ndarray) -> Weights:
    """One output for each row of `values`."""
    slots, m = values.shape
    outputs = _ONE_OUTPUT if slots == 1 else np.arange(slots)[None]
    return Weights(np.ascontiguousarray(values), np.array([0, m]), outputs, slots)


def take_rows(X: Rows, rows: np.ndarray) -> Rows:
    return X[rows] if isinstance(X, np.ndarray) or sparse.issparse(X) else _safe_indexing(X, rows)


def value_cost(points: Points, dtype: type) -> float:
    """Nanoseconds for one value of a dense kernel, roughly: the formula, and then each word."""
    words = point_length(points, dtype) * (2 if points.formula.kind == LAPLACIAN else 1)
    return 0.1 + 0.009 * words if dtype == np.float32 else 0.3 + 0.018 * words


class Basis(ABC):
    size: int
    value_cost: float  # nanoseconds for one kernel value, roughly
    dtype: type = np.float64

    @abstractmethod
    def values(self, X: Rows, rows: np.ndarray) -> np.ndarray:
        """The values on a band of rows, on the caller's thread."""

    def fill(self, X: Rows, rows: np.ndarray, out: np.ndarray, left: int, width: int) -> None:
        """Write the values of the first `width` sources into `out`, from column `left` on."""
        out[:, left : left + width] = self.values(X, rows)[:, :width]

    def add_sums(self, X: Rows, rows: np.ndarray, weights: Weights, out: np.ndarray) -> None:
        block = np.require(self.values(X, rows), np.float64, ["C", "W"])
        tiles.add_block_sums(block, weights, np.empty(len(rows) * len(weights.values)), out)

    def band_height(self) -> int:
        return max(1, BLOCK_VALUES // max(self.size, 1))

    def bands(self, n_rows: int) -> list[slice]:
        """Cut rows into tasks by size alone, so that threads cannot change any rounding."""
        count = -(-n_rows // self.band_height())
        if count < 2 * FEWEST_TASKS and self.work(n_rows) >= WORTH_A_THREAD:
            count = min(max(count + count % 2, FEWEST_TASKS), n_rows)
        return even_slices(n_rows, count)

    def work(self, n_rows: int) -> float:
        return n_rows * self.size * self.value_cost

    def block(self, X: Rows, rows: np.ndarray, workers: Workers) -> np.ndarray:
        block: np.ndarray = np.empty((len(rows), self.size), self.dtype)
        if not block.size:  # a regression whose tube holds every target has no support vectors
            return block
        workers.map(
            lambda band: self.fill(X, rows[band], block[band], 0, self.size),
            self.bands(len(rows)),
            self.work(len(rows)),
        )
        return block

    def sums(self, X: Rows, rows: np.ndarray, weights: Weights, workers: Workers) -> np.ndarray:
        out = np.zeros((len(rows), weights.n_outputs))
        if self.size:
            workers.map(
                lambda band: self.add_sums(X, rows[band], weights, out[band]),
                self.bands(len(rows)),
                self.work(len(rows)),
            )
        return out


class DenseBasis(Basis):
    """In float32 its points take the form that `points` names. X may also be `points` itself."""

    def __init__(
        self,
        points: Points,
        rows: np.ndarray,
        dtype: type = np.float64,
        workers: Workers | None = None,
    ) -> None:
        self.size, self.dtype, self.length = len(rows), dtype, point_length(points, dtype)
        self.value_cost = value_cost(points, dtype)
        self.form = points.formula, points.scale, points.centre, points.integer
        self.packed: np.ndarray = np.empty(panels_size(self.size, self.length) + ALIGNMENT, dtype)
        step = CHUNK * max(1, int(TASK / (FEWEST_TASKS * CHUNK * self.length)))

        def pack(low: int) -> None:
            own = rows[low : low + step]
            tiles.pack_sources(points, own, self.packed, self.size, low, self._room(0))

        # A word takes about a nanosecond.
        (workers or Workers(1)).map(
            pack, range(0, self.size, step), self.size * self.length * bool(workers)
        )

    @property
    def norms(self) -> np.ndarray:
        """The squared lengths of the sources' points."""
        return tiles.aligned(self.packed)[: self.size]

    def _room(self, n_rows: int) -> np.ndarray:
        return np.empty(tile_size(n_rows, self.length), self.dtype)

    def _read(self, X: Rows, rows: np.ndarray) -> tuple[Points, np.ndarray]:
        if isinstance(X, Points):
            return X, rows
        if not isinstance(X, np.ndarray):
            X, rows = X[rows].toarray(), np.arange(len(rows))
        return Points(matrix_of(X), *self.form), rows

    def band_height(self) -> int:
        height = BAND * max(1, int(TASK / (BAND * self.work(1) + 1)))
        # Sparse rows are made dense a band at a time.
        return min(height, max(PACKED_TOGETHER, BLOCK_VALUES // self.length))

    def values(self, X: Rows, rows: np.ndarray) -> np.ndarray:
        block: np.ndarray = np.empty((len(rows), self.size), self.dtype)
        self.fill(X, rows, block, 0, self.size)
        return block

    def fill(self, X: Rows, rows: np.ndarray, out: np.ndarray, left: int, width: int) -> None:
        points, rows = self._read(X, rows)
        starts, room = np.arange(left, out.size, out.shape[1]), self._room(len(rows))
        tiles.fill_block(points, rows, self.packed, self.size, width, room, out.reshape(-1), starts)

    def add_sums(self, X: Rows, rows: np.ndarray, weights: Weights, out: np.ndarray) -> None:
        self.add_measured_sums(X, rows, weights, out, np.empty(len(rows)))

    def add_measured_sums(
        self, X: Rows, rows: np.ndarray, weights: Weights, out: np.ndarray, norms: np.ndarray
    ) -> None:
        """Also write the squared length of each row's point."""
        points, rows = self._read(X, rows)
        room = self._room(len(rows))
        sums: np.ndarray = np.empty(BAND * len(weights.values), self.dtype)
        tiles.add_sums(points, rows, self.packed, weights, room, sums, LINE_STARTS, out, norms)


class SparseBasis(Basis):
    def __init__(self, formula: Formula, points: sparse.csr_array) -> None:
        self.formula, self.size = formula, points.shape[0]
        # Columns that are never zero may carry an offset, and centring them adds no entry.
        self.centre = None
        if formula.kind == RBF and self.size:
            counts = np.bincount(points.indices, minlength=points.shape[1])
            if (counts == self.size).any():
                self.centre = sparse.csr_array(points[[0]].toarray() * (counts == self.size))
        points = self._scaled(points)
        self.sources = prepare_sparse(formula, points)
        self.far = self._far_rows(points, 0.5 * FAR)
        self.far_points = points[self.far] if len(self.far) else None
        counts = np.diff(self.sources.by_feature.starts).astype(float)
        self.value_cost = 1.0 + 0.7 * float(counts @ counts) / max(self.size, 1) ** 2

    def _scaled(self, points: sparse.csr_array) -> sparse.csr_array:
        points = sparse.csr_array(points, dtype=np.float64)
        if self.centre is not None:
            points = points - self.centre[np.zeros(points.shape[0], int)]
        points.data = points.data * self.formula.scale
        return points

    def values(self, X: Rows, rows: np.ndarray) -> np.ndarray:
        points, out = self._scaled(X[rows]), np.empty((len(rows), self.size))
        fill_sparse_block(self.formula, compressed(points), self.sources, np.empty(self.size), out)
        for i in self._far_rows(points, FAR) if len(self.far) else ():
            differences = self.far_points - points[np.full(len(self.far), i)]
            out[i, self.far] = np.exp2(-differences.power(2).sum(axis=1))
        return out

    def _far_rows(self, points: sparse.csr_array, least: float) -> np.ndarray:
        """Rows whose RBF values among each other must come from differences."""
        if self.formula.kind != RBF or points.data @ points.data < least:
            return np.empty(0, np.int64)
        return np.flatnonzero(points.power(2).sum(axis=1) > least)


class FunctionBasis(Basis):
    # A user's function runs on the caller's thread: it may not be safe on several.
    value_cost = 0.0

    def __init__(self, function: Callable[[Rows, Rows], Any], points: Rows, size: int) -> None:
        self.function, self.points, self.size = function, points, size

    def values(self, X: Rows, rows: np.ndarray) -> np.ndarray:
        values = self.function(take_rows(X, rows), self.points)
        values = values.toarray() if sparse.issparse(values) else np.asarray(values, np.float64)
        if values.shape != (len(rows), self.size):
            raise InputError(
                f"The kernel function returned shape {values.shape} for {len(rows)} rows "
                f"against {self.size}; it must return one value for each pair."
            )
        if not np.isfinite(values).all():
            raise InputError("The kernel function returned NaN or infinity.")
        return values


class ColumnBasis(Basis):
    """The sources are columns of a precomputed matrix."""

    value_cost = 1.0

    def __init__(self, columns: np.ndarray) -> None:
        self.columns, self.size = columns, len(columns)

    def band_height(self) -> int:
        return min(super().band_height(), 64)  # whole rows are copied first

    def values(self, X: Rows, rows: np.ndarray) -> np.ndarray:
        return X[rows].take(self.columns, axis=1)


def basis_of(kernel: Kernel, X: Rows, rows: np.ndarray) -> Basis:
    """The basis whose sources are these rows of X."""
    if kernel is None:
        return ColumnBasis(rows)
    if not isinstance(kernel, Formula):
        return FunctionBasis(kernel, take_rows(X, rows), len(rows))
    if not isinstance(X, np.ndarray):
        if not is_quicker_dense(X, len(rows)):
            return SparseBasis(kernel, X[rows])
        X, rows = X[rows].toarray(), np.arange(len(rows))
    return DenseBasis(points_of(kernel, X, rows), rows)


def is_quicker_dense(X: sparse.csr_array, n_rows: int) -> bool:
    """Whether this many sparse rows are few enough to unpack, and narrow or full enough to gain."""
    n, d = X.shape
    return n_rows * d <= SOURCE_VALUES and (d <= 128 or X.nnz > 0.13 * n * d)
