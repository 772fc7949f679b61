"""The kernel among the training rows: computed on demand or stored whole, exactly or roughly."""

import copy
from typing import Self

import numpy as np
from scipy import sparse

from pqsvm.kernels import tiles
from pqsvm.kernels.basis import (
    SOURCE_VALUES,
    Basis,
    DenseBasis,
    Kernel,
    Rows,
    basis_of,
    is_quicker_dense,
    plain_weights,
    value_cost,
)
from pqsvm.kernels.formulas import LAPLACIAN, SIGMOID, Formula, exposures
from pqsvm.kernels.points import Points, matrix_of, panels_size, point_length, points_of, round_rows
from pqsvm.kernels.registers import INTEGERS_ARE_QUICK
from pqsvm.runtime.compiled import read_only
from pqsvm.runtime.threads import Workers, even_slices

NARROW = 70  # up to this many dense columns, a value is as quick to compute as to fetch
CACHED_ROWS = 700  # unless the matrix is small enough to stay in the processor's cache
LEAST_INTEGER_COLUMNS = 24  # with fewer, the formula takes most of the time in any case
# Beyond these exposures, of any row and of the usual one, float32 keeps too few digits.
LARGEST_EXPOSURE, USUAL_EXPOSURE = 1e6, 100.0
UNKNOWN_COST = 10.0  # nanoseconds for a value of a sparse kernel, or of a user's function
MIRROR_COST = 1.2  # nanoseconds to store a value twice, in fresh pages
FEW_ROWS = 64  # so few are packed in place of the sources, since packing would be most of the work
PARTS_HELD = 6  # partial sums for each thread, as long as the rows, that wait to be added in order
PACKED_SHARE = 0.2  # of the budget, for the sources that are packed at once
FUNCTION_SOURCES = 4096  # sources at a time for a sparse kernel or a user's function


class Gram:
    """Kernel values computed when they are asked for, unless they are stored in `matrix`."""

    def __init__(self, kernel: Kernel, X: Rows, n_rows: int, budget: float) -> None:
        is_formula = isinstance(kernel, Formula)
        # One block of sources is unpacked anyway, and here that is all of X.
        if is_formula and sparse.issparse(X) and is_quicker_dense(X, n_rows):
            X = X.toarray() if X.shape[1] * n_rows <= 0.1 * budget else X
        self.kernel, self.X, self.n_rows = kernel, X, n_rows
        self.budget = budget  # float64 values that may be held
        self.dtype: type = np.float64  # of the values that it gives
        self.matrix = read_only(X) if kernel is None else None
        self.points: Points | None = None
        self.n_columns, self.value_cost = 0, UNKNOWN_COST  # of dense rows; in nanoseconds
        if isinstance(kernel, Formula) and isinstance(X, np.ndarray):
            self.points = points_of(kernel, X, np.arange(n_rows))
            self.n_columns, self.value_cost = X.shape[1], value_cost(self.points, np.float64)
        self.exposures = np.empty(0)  # of the rows to rounding, where the values are rough
        self._rough: list[Self | None] = []
        has_tiles = self.points is not None or (is_formula and is_quicker_dense(X, 1))
        self._most_sources = FUNCTION_SOURCES
        if has_tiles:
            packed = int(min(SOURCE_VALUES, PACKED_SHARE * budget))
            self._most_sources = max(tiles.CHUNK, packed // X.shape[1])

    @property
    def fits(self) -> bool:
        return self.n_rows**2 * np.dtype(self.dtype).itemsize <= 0.8 * 8 * self.budget

    @property
    def is_narrow(self) -> bool:
        return 0 < self.n_columns <= NARROW

    @property
    def is_sigmoid(self) -> bool:
        return isinstance(self.kernel, Formula) and self.kernel.kind == SIGMOID

    @property
    def is_convex(self) -> bool:
        """Whether the kernel is known to be positive semi-definite."""
        return isinstance(self.kernel, Formula) and self.kernel.is_convex

    def rough(self, workers: Workers) -> Self | None:
        """The same kernel in float32, from a rounded copy of X. None where that would not do."""
        if self.points is None or not self.is_convex or self.matrix is not None:
            return None
        if not self._rough:
            self._rough = [self._rounded(workers)]
        return self._rough[0]

    def _rounded(self, workers: Workers) -> Self | None:
        assert self.points is not None
        formula, d = self.points.formula, len(self.points.centre)
        integer = INTEGERS_ARE_QUICK and d >= LEAST_INTEGER_COLUMNS and formula.kind != LAPLACIAN
        points = self.points._replace(integer=integer)
        rows = np.arange(self.n_rows)
        rounded = np.empty((len(rows), point_length(points, np.float32)), np.float32)
        workers.map(
            lambda band: round_rows(points, rows[band], rounded[band].reshape(-1)),
            even_slices(len(rows), 1 + len(rows) * d // 2**18),
            0.7 * len(rows) * d,
        )
        rough = copy.copy(self)
        rough.points, rough.dtype = points._replace(rounded=rounded), np.float32
        rough.value_cost = value_cost(points, np.float32)
        rough.exposures = exposure = exposures(formula, rounded[:, -1])
        is_usual = 2 * np.count_nonzero(exposure < USUAL_EXPOSURE) > len(rows)
        return rough if is_usual and exposure.max() < LARGEST_EXPOSURE else None

    def store(self, workers: Workers) -> None:
        """Compute every value once for many fits, if they fit and are quicker to fetch."""
        if self.fits and (self.n_rows <= CACHED_ROWS or not self.is_narrow):
            self.store_anyway(workers)

    def store_anyway(self, workers: Workers) -> None:
        if self.matrix is None:
            self.matrix = self.block(np.arange(self.n_rows), workers)
            self.budget -= self.matrix.nbytes / 8

    def basis(self, sources: np.ndarray, workers: Workers) -> tuple[Basis, Rows]:
        """The basis of these rows, and the X to apply it to."""
        if self.matrix is not None:
            return basis_of(None, self.matrix, sources), self.matrix
        if self.points is not None:
            return DenseBasis(self.points, sources, self.dtype, workers), self.points
        return basis_of(self.kernel, self.X, sources), self.X

    def block(self, rows: np.ndarray, workers: Workers) -> np.ndarray:
        """The values among these rows."""
        if self.matrix is not None or callable(self.kernel):
            basis, X = self.basis(rows, workers)
            return read_only(basis.block(X, rows, workers))
        block: np.ndarray = np.empty((len(rows), len(rows)), self.dtype)
        self.extend(block, rows, 0, workers)
        return read_only(block)

    def extend(self, block: np.ndarray, rows: np.ndarray, known: int, workers: Workers) -> None:
        """Fill the corner of `block` with the values among `rows`, given those of the first few.

        Only the values left of the diagonal are computed, and then mirrored.
        """
        for left in range(0, len(rows), self._most_sources):
            self._extend_columns(block, rows, known, left, workers)

    def _extend_columns(
        self, block: np.ndarray, rows: np.ndarray, known: int, left: int, workers: Workers
    ) -> None:
        basis, X = self.basis(rows[left : left + self._most_sources], workers)
        first, end = max(known, left), left + basis.size
        height = 2 * tiles.BAND if isinstance(basis, DenseBasis) else basis.band_height()

        def fill_band(low: int) -> None:
            high = min(low + height, len(rows))
            basis.fill(X, rows[low:high], block[low:high], left, min(high, end) - left)
            tiles.mirror(block, low, high, left, end)

        # The longest bands go first, so that the threads end together.
        work = (basis.value_cost + MIRROR_COST * bool(basis.value_cost)) * basis.size
        workers.map(
            fill_band, range(first, len(rows), height)[::-1], 0.7 * work * (len(rows) - first)
        )

    def product(
        self, rows: np.ndarray, sources: np.ndarray, factors: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Σ_j factors[j] k(row, sources[j]) for each of `rows`."""
        if self.matrix is not None:
            return _stored_sum(self.matrix, sources, factors, workers)[rows]
        if self.dtype == np.float64 and self.points is not None and _begins_with(rows, sources):
            return _symmetric_product(self.points, rows, factors, workers)
        if self.points is not None and 0 < len(rows) <= min(FEW_ROWS, len(sources)):
            basis, X = self.basis(rows, workers)
            return factors @ basis.block(X, sources, workers)
        total = np.zeros(len(rows))
        for low in range(0, len(sources), self._most_sources):
            own = slice(low, low + self._most_sources)
            basis, X = self.basis(sources[own], workers)
            weights = plain_weights(factors[None, own].astype(self.dtype))
            total += basis.sums(X, rows, weights, workers)[:, 0]
        return total


def _begins_with(rows: np.ndarray, sources: np.ndarray) -> bool:
    return len(sources) > 0 and np.array_equal(rows[: len(sources)], sources)


def _symmetric_product(
    points: Points, rows: np.ndarray, factors: np.ndarray, workers: Workers
) -> np.ndarray:
    """`Gram.product` for rows that begin with the sources, at half the cost."""
    length, sources = point_length(points, np.float64), rows[: len(factors)]
    # Narrower chunks where there would be too few to share among threads.
    width = tiles.CHUNK // (1 if len(sources) > 4000 else 2 if len(sources) > 1200 else 4)

    def part(left: int) -> np.ndarray:
        packed = np.empty(panels_size(width, length) + tiles.ALIGNMENT)
        room, starts = np.empty(tiles.tile_size(len(rows), length)), tiles.LINE_STARTS.copy()
        out = np.zeros(len(rows))
        chunk = tiles.Chunk(sources[left : left + width], left, len(sources))
        tiles.chunk_product(points, rows, chunk, factors, packed, room, starts, out)
        return out

    total, lefts = np.zeros(len(rows)), range(0, len(sources), width)
    work = (len(rows) - len(sources) / 2) * len(sources) * value_cost(points, np.float64)
    held = PARTS_HELD * workers.count
    for low in range(0, len(lefts), held):
        for own in workers.map(part, lefts[low : low + held], work):
            total += own
    return total


def _stored_sum(
    matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, workers: Workers
) -> np.ndarray:
    total, values = np.zeros(matrix.shape[1]), matrix_of(matrix)
    step = max(1024, -(-len(total) // 8))
    workers.map(
        lambda low: tiles.add_stored_rows(values, rows, factors, low, total[low : low + step]),
        range(0, len(total), step),
        0.3 * len(rows) * len(total),
    )
    return total
