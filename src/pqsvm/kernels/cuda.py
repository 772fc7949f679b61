"""Kernel blocks and sums on a GPU. The solvers stay on the host, and ask for them as ever.

A tile of *measures*, which are inner products or distances, comes from cuBLAS or from cuda.cu.
One more pass turns it into kernel values, or straight into their weighted sums.
"""

from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.kernels.basis import Rows, Weights, plain_weights
from pqsvm.kernels.formulas import FAR, KINDS, LAPLACIAN, RBF, Formula
from pqsvm.kernels.gram import Gram
from pqsvm.kernels.points import centre_of
from pqsvm.runtime.gpu import DeviceArray, gpu, slices_of
from pqsvm.runtime.threads import Workers

# Work is counted in multiplications. The CPU's cores do this many while a call to the card starts.
LEAST_WORDS = 3e8
FORMULA_WORDS = 16  # what the rest of a kernel value is worth
TILE_VALUES = 2**26  # measures at once: enough to hide the launches
POINT_VALUES = 2**25  # entries of the rows at once, and of the sources
MOST_SOURCES = 2**13  # at once, so that a tile has a row for every warp that the card can run
MOST_COLUMNS = 2**20  # beyond this, too few sources can be unpacked at once
THIN = 0.02  # below this density, skipping the zeros beats a dense product
RESIDENT_SHARE = 0.5  # of the card's free memory, for a copy of X
THREADS, WARP, SQUARE = 256, 32, 64  # as in cuda.cu


@cache
def _program(dtype: type) -> Any:
    constants = {name.upper(): kind for name, kind in KINDS.items()} | {"FAR": FAR}
    constants["real"] = "float" if dtype == np.float32 else "double"  # type: ignore[assignment]
    header = "".join(f"#define {name} {value}\n" for name, value in constants.items())
    code = files(__package__).joinpath("cuda.cu").read_text(encoding="ascii")
    return gpu().cupy.RawModule(code=header + code)


def _launch(name: str, dtype: type, n_threads: int, *arguments: Any) -> None:
    """CuPy passes an `int` as 64 bits, a `float` as a double, and None as a null pointer."""
    _program(dtype).get_function(name)((-(-n_threads // THREADS),), (THREADS,), arguments)


def _send(X: Rows, rows: np.ndarray, workers: Workers) -> DeviceArray:
    """X[rows] on the card: a matrix, or the three arrays of a CSR matrix."""
    if not sparse.issparse(X):
        return gpu().send(X, rows, workers)
    own, put = X[rows], gpu().cupy.asarray
    return put(own.indptr, np.int64), put(own.indices, np.int32), put(own.data, np.float64)


class Placed(NamedTuple):
    """Some rows of a matrix that is on the card."""

    X: DeviceArray
    rows: DeviceArray


class CardPoints(NamedTuple):
    entries: DeviceArray
    norms: DeviceArray


class Tile(NamedTuple):
    measures: DeviceArray
    kind: int  # of the formula that reads them. Any distances take the Laplacian's.
    row_norms: DeviceArray
    source_norms: DeviceArray


Tiler = Callable[[np.ndarray], Iterator[tuple[slice, Tile]]]


class CudaKernel:
    """A kernel whose sources are rows of `X`. That goes to the card when it is first needed."""

    def __init__(self, formula: Formula, X: Rows) -> None:
        self.formula, self.X, (n, self.width) = formula, X, X.shape
        self.is_thin = sparse.issparse(X) and X.nnz < THIN * n * self.width
        self.is_suited = self.width <= MOST_COLUMNS and not (self.is_thin and self._has_far_rows())
        self._row_size = int(THIN * self.width) if self.is_thin else self.width  # at most
        self._resident: DeviceArray = None
        self._centre: DeviceArray = None

    def _has_far_rows(self) -> bool:
        """Sparse distances are corrections to a source's length, and so lose their digits to it."""
        if self.formula.kind not in (RBF, LAPLACIAN):
            return False
        largest = max(self.X.data.max(initial=0), -self.X.data.min(initial=0))
        return self.formula.scale * float(largest) > (FAR**0.5 if self.formula.kind == RBF else FAR)

    def takes(self, n_values: float) -> bool:
        """Whether so many values repay a call. Only size decides, never the number of threads."""
        return self.is_suited and n_values * (FORMULA_WORDS + self._row_size) >= LEAST_WORDS

    def takes_sums(self, X: Rows, n_rows: int, weights: Weights) -> bool:
        """Each segment of the weights is as slow to start as a call."""
        n_values = n_rows * weights.values.shape[1] / len(weights.outputs)
        return self.takes(n_values) and (sparse.issparse(X) or not self.is_thin)

    def sums(
        self,
        X: Rows,
        rows: np.ndarray,
        sources: np.ndarray,
        weights: Weights,
        workers: Workers,
        dtype: type = np.float64,
    ) -> np.ndarray:
        """As `Basis.sums`."""
        cupy, out = gpu().cupy, np.empty((len(rows), weights.n_outputs))
        n_segments, n_slots = weights.outputs.shape
        chunks = [
            (segment, slice(low + chunk.start, low + chunk.stop))
            for segment, (low, high) in enumerate(pairwise(weights.segment_starts.tolist()))
            for chunk in self._chunks(high - low)
        ]
        with gpu().turn():
            factors = cupy.asarray(weights.values, dtype, order="C")
            for piece in self._pieces(len(rows), weights.outputs.size + weights.n_outputs):
                tiles = self._tiler(X, rows[piece], dtype, workers)
                parts = cupy.zeros((n_segments, n_slots, piece.stop - piece.start))
                for segment, chunk in chunks:
                    for band, tile in tiles(sources[chunk]):
                        if n_slots == 1:
                            self._values(tile, factors[0, chunk], parts[segment, 0, band])
                        else:
                            parts[segment, :, band] += factors[:, chunk] @ self._values(tile).T
                totals = cupy.zeros((weights.n_outputs, parts.shape[2]))
                outputs = cupy.asarray(weights.outputs.ravel())
                cupy.add.at(totals, outputs, parts.reshape(len(outputs), -1))
                gpu().fetch(cupy.ascontiguousarray(totals.T), out[piece], workers)
        return out

    def fill(
        self, rows: np.ndarray, sources: np.ndarray, out: np.ndarray, workers: Workers
    ) -> None:
        """Write the values between two sets of our own rows, in the precision of `out`."""
        dtype = out.dtype.type
        with gpu().turn():
            for piece in self._pieces(len(rows), 1):
                tiles = self._tiler(self.X, rows[piece], dtype, workers)
                for chunk in self._chunks(len(sources)):
                    for band, tile in tiles(sources[chunk]):
                        gpu().fetch(self._values(tile), out[piece][band, chunk], workers)

    def _pieces(self, n_rows: int, n_results: int) -> list[slice]:
        return slices_of(n_rows, POINT_VALUES // max(self._row_size, n_results))

    def _chunks(self, n_sources: int) -> list[slice]:
        return slices_of(n_sources, min(MOST_SOURCES, POINT_VALUES // self.width))

    def _settle(self, workers: Workers) -> None:
        """Find the centre, and keep X on the card if there is room."""
        X, everyone = self.X, np.arange(self.X.shape[0])
        size = 12 * X.nnz if sparse.issparse(X) else X.nbytes
        if size < RESIDENT_SHARE * gpu().free_bytes:
            self._resident = _send(X, everyone, workers)
        if sparse.issparse(X):
            X = X[everyone[:: len(everyone) // 9 + 1]].toarray()
        self._centre = gpu().cupy.asarray(centre_of(self.formula, X, everyone[: len(X)]))

    def _place(self, X: Rows, rows: np.ndarray, workers: Workers) -> Placed:
        if self._centre is None:
            self._settle(workers)
        if X is self.X and self._resident is not None:
            return Placed(self._resident, gpu().cupy.asarray(rows, np.int64))
        return Placed(_send(X, rows, workers), gpu().cupy.arange(len(rows), dtype=np.int64))

    def _unpacked(self, placed: Placed, scale: float, *, by_column: bool) -> CardPoints:
        cupy, n, d = gpu().cupy, len(placed.rows), self.width
        shape, steps = ((d, n), (1, n)) if by_column else ((n, d), (d, 1))
        points, source = CardPoints(cupy.zeros(shape), cupy.zeros(n)), (*placed.X, placed.rows)
        _launch(
            "unpack", np.float64, WARP * n, n, self.formula.kind, *source, scale, *steps, *points
        )
        return points

    def _points(self, placed: Placed, dtype: type) -> CardPoints:
        cupy, (X, rows), n = gpu().cupy, placed, len(placed.rows)
        if isinstance(X, tuple):
            X = self._unpacked(placed, 1.0, by_column=False).entries
            rows = cupy.arange(n, dtype=np.int64)
        points = CardPoints(cupy.empty((n, self.width), dtype), cupy.empty(n, dtype))
        source = X, int(X.dtype == np.float32), rows, self._centre, self.formula.scale
        _launch("read_points", dtype, WARP * n, n, self.width, self.formula.kind, *source, *points)
        return points

    def _tiler(self, X: Rows, rows: np.ndarray, dtype: type, workers: Workers) -> Tiler:
        """A function that yields the tiles of these rows against any chunk of the sources."""
        placed = self._place(X, rows, workers)
        points = None if self.is_thin else self._points(placed, dtype)

        def tiles(chunk: np.ndarray) -> Iterator[tuple[slice, Tile]]:
            gpu().card.synchronize()  # so that Ctrl-C never has a long queue to wait for
            workers.check()
            sources = self._place(self.X, chunk, workers)
            bands = slices_of(len(rows), TILE_VALUES // len(chunk))
            if points is None:
                return self._sparse_tiles(placed, sources, bands)
            return self._dense_tiles(points, self._points(sources, dtype), bands)

        return tiles

    def _dense_tiles(
        self, points: CardPoints, sources: CardPoints, bands: list[slice]
    ) -> Iterator[tuple[slice, Tile]]:
        cupy, kind, (m, d) = gpu().cupy, self.formula.kind, sources.entries.shape
        by_differences = kind == LAPLACIAN or (kind == RBF and sources.norms.max() > FAR / 4)
        for band in bands:
            own = points.entries[band]
            n, out = len(own), cupy.empty((len(own), m), own.dtype)
            if by_differences:
                n_threads = THREADS * -(-n // SQUARE) * -(-m // SQUARE)
                _launch(
                    "distances", own.dtype.type, n_threads, n, m, d, kind, own, sources.entries, out
                )
            else:
                cupy.dot(own, sources.entries.T, out=out)
            yield (
                band,
                Tile(out, LAPLACIAN if by_differences else kind, points.norms[band], sources.norms),
            )

    def _sparse_tiles(
        self, placed: Placed, sources: Placed, bands: list[slice]
    ) -> Iterator[tuple[slice, Tile]]:
        kind, scale, m = self.formula.kind, self.formula.scale, len(sources.rows)
        columns = self._unpacked(sources, scale, by_column=True)
        for band in bands:
            rows = placed.rows[band]
            n, out = len(rows), gpu().cupy.empty((len(rows), m), np.float64)
            arguments = n, m, kind, *placed.X, rows, scale, *columns, out
            _launch("sparse_measures", np.float64, n * -(-m // WARP) * WARP, *arguments)
            yield band, Tile(out, LAPLACIAN if kind == RBF else kind, None, None)

    def _values(
        self, tile: Tile, weights: DeviceArray = None, sums: DeviceArray = None
    ) -> DeviceArray:
        """Turn the measures into kernel values, or else add their weighted sums to `sums`."""
        (n, m), formula = tile.measures.shape, self.formula
        constants = tile.kind, float(formula.coef0), int(formula.degree)
        arrays = tile.measures, tile.row_norms, tile.source_norms, weights, sums
        _launch("kernel_values", tile.measures.dtype.type, WARP * n, n, m, *constants, *arrays)
        return tile.measures


class CudaGram(Gram):
    """Large blocks and products come from the card. The rough twin shares its copy of X."""

    def __init__(self, kernel: Formula, X: Rows, n_rows: int, budget: float) -> None:
        super().__init__(kernel, X, n_rows, budget)
        self.card = CudaKernel(kernel, self.X)

    def _pays(self, n_values: float) -> bool:
        return self.matrix is None and self.card.takes(n_values)

    def extend(self, block: np.ndarray, rows: np.ndarray, known: int, workers: Workers) -> None:
        n = len(rows)
        if not self._pays((n * n - known * known) / 2):
            super().extend(block, rows, known, workers)
            return
        # The card makes a value again sooner than the host would mirror it.
        self.card.fill(rows[known:], rows, block[known:n, :n], workers)
        self.card.fill(rows[:known], rows[known:], block[:known, known:n], workers)

    def product(
        self, rows: np.ndarray, sources: np.ndarray, factors: np.ndarray, workers: Workers
    ) -> np.ndarray:
        if not self._pays(len(rows) * len(sources)):
            return super().product(rows, sources, factors, workers)
        weights = plain_weights(factors[None])
        return self.card.sums(self.X, rows, sources, weights, workers, self.dtype)[:, 0]

    def sums(
        self, X: Rows, rows: np.ndarray, sources: np.ndarray, weights: Weights, workers: Workers
    ) -> np.ndarray:
        if not self.card.takes_sums(X, len(rows), weights):
            return super().sums(X, rows, sources, weights, workers)
        return self.card.sums(X, rows, sources, weights, workers)
