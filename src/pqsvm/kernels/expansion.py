"""Weighted sums of kernel values over fixed points: what a kernel model predicts with."""

from functools import cached_property
from typing import Any

import numpy as np

from pqsvm.kernels.basis import Basis, ColumnBasis, DenseBasis, Kernel, basis_of
from pqsvm.kernels.formulas import POLY, Formula
from pqsvm.kernels.tiles import Weights
from pqsvm.runtime.threads import Workers

LEAST_SINGLE_ROWS = 200  # fewer rows do not repay the check of float32's rounding


class Expansion:
    """`points` are the support vectors, or for a precomputed kernel their columns."""

    def __init__(self, kernel: Kernel, points: Any, weights: Weights, tol: float) -> None:
        self.kernel, self.points, self.weights, self.tol = kernel, points, weights, tol

    def __reduce__(self) -> tuple[Any, ...]:
        return Expansion, (self.kernel, self.points, self.weights, self.tol)

    @cached_property
    def basis(self) -> Basis:
        if self.kernel is None:
            return ColumnBasis(self.points)
        return basis_of(self.kernel, self.points, np.arange(self.weights.values.shape[1]))

    @cached_property
    def _own_weights(self) -> Weights:
        # A model that was unpickled or mapped from disk may hold read-only arrays.
        values, starts, outputs, n_outputs = self.weights
        arrays = (np.require(part, requirements=["C", "W"]) for part in (values, starts, outputs))
        return Weights(next(arrays), next(arrays), next(arrays), n_outputs)

    @cached_property
    def _single(self) -> tuple[DenseBasis, Weights, float] | None:
        """The float32 form and the squared length of row up to which its error is within `tol`."""
        basis, weights = self.basis, self._own_weights
        if not isinstance(basis, DenseBasis) or not 0 < basis.sources.norms.max(initial=0) < 1e30:
            return None
        assert isinstance(self.kernel, Formula)
        single = DenseBasis(self.kernel, self.points, np.arange(basis.size), np.float32)
        with np.errstate(over="ignore"):
            single_weights = weights._replace(values=weights.values.astype(np.float32))
        # Rounding is worst far from the centre, so probe there as well as all over.
        by_length = np.argsort(basis.sources.norms)
        probes = np.concatenate([by_length[-8:], by_length[:: basis.size // 16 + 1]])
        exact, rounded = np.zeros((2, len(probes), weights.n_outputs))
        points = self.points[probes].astype(np.float32)
        basis.add_sums(points, np.arange(len(probes)), weights, exact)
        single.add_sums(points, np.arange(len(probes)), single_weights, rounded)
        room = self.tol / (4.0 * np.abs(exact - rounded).max() + 1e-30)
        if not room > 1.0:
            return None
        growth = room ** (2.0 / max(self.kernel.degree, 1)) if self.kernel.kind == POLY else 1e6
        return single, single_weights, basis.sources.norms.max() * min(growth, 1e6)

    def scores(self, X: Any, rows: np.ndarray, workers: Workers) -> np.ndarray:
        wants_single = (
            isinstance(X, np.ndarray) and X.dtype == np.float32 and len(X) >= LEAST_SINGLE_ROWS
        )
        if not wants_single or self._single is None:
            return self.basis.sums(X, rows, self._own_weights, workers)
        single, weights, longest = self._single
        out = np.zeros((len(rows), weights.n_outputs))

        def add_band(band: slice) -> None:
            if single.add_measured_sums(X, rows[band], weights, out[band]) > longest:
                out[band] = 0.0
                self.basis.add_sums(X, rows[band], self._own_weights, out[band])

        workers.map(add_band, single.bands(len(rows)), single.work(len(rows)))
        return out
