"""Weighted sums of kernel values over fixed points: what a kernel model predicts with."""

from typing import NamedTuple

import numpy as np

from pqsvm.kernels.basis import Basis, ColumnBasis, DenseBasis, Kernel, Rows, basis_of
from pqsvm.kernels.formulas import LAPLACIAN, POLY, Formula, exposures
from pqsvm.kernels.points import INTEGER_ERROR, LONGEST, SAFETY, SINGLE_ERROR, points_of
from pqsvm.kernels.registers import INTEGERS_ARE_QUICK
from pqsvm.kernels.tiles import Weights
from pqsvm.runtime.lazy import cached_property
from pqsvm.runtime.threads import Workers

LEAST_ROUGH_ROWS = 200  # fewer rows do not repay measuring the rounding
LEAST_INTEGER_COLUMNS = 8
# Scores are of order one. A usual error above this would leave too many labels to compute again.
LARGEST_USEFUL_ERROR = 0.1
PROBES, FAR_PROBES = 16, 8  # sources whose error is measured: from all over, and the furthest


class RoughForm(NamedTuple):
    """An expansion in float32. A sum errs by less than its rate times the row's exposure."""

    basis: DenseBasis
    weights: Weights
    rates: np.ndarray
    usual_exposure: float  # of a source


class Expansion:
    """`points` are the support vectors, or for a precomputed kernel their columns.

    Rows in float32 are scored in float32, where its rounding stays within `tol`.
    """

    def __init__(self, kernel: Kernel, points: Rows, weights: Weights, tol: float) -> None:
        self.kernel, self.points, self.weights, self.tol = kernel, points, weights, tol

    def __reduce__(self) -> tuple[type, tuple[Kernel, Rows, Weights, float]]:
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

    def exact_scores(self, X: Rows, rows: np.ndarray, workers: Workers) -> np.ndarray:
        return self.basis.sums(X, rows, self._own_weights, workers)

    def scores(self, X: Rows, rows: np.ndarray, workers: Workers) -> np.ndarray:
        is_single = isinstance(X, np.ndarray) and X.dtype == np.float32
        form = self._single if is_single and self.tol and len(X) >= LEAST_ROUGH_ROWS else None
        if form is None or not form.rates.max() * form.usual_exposure < self.tol:
            return self.exact_scores(X, rows, workers)
        sums, exposure = self._rough_sums(form, X, rows, workers)
        far = np.flatnonzero(~(form.rates.max() * exposure <= self.tol) | (exposure > LONGEST**0.5))
        if len(far):
            sums[far] = self.exact_scores(X, rows[far], workers)
        return sums

    def estimates(
        self, X: Rows, rows: np.ndarray, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Rough sums, and for each row a bound on their errors. None where they would not pay."""
        form = self._quickest if len(rows) >= LEAST_ROUGH_ROWS else None
        if form is None:
            return None
        sums, exposure = self._rough_sums(form, X, rows, workers)
        bounds = form.rates.max() * exposure
        lost = ~(exposure < LONGEST**0.5)
        sums[lost], bounds[lost] = 0.0, np.inf
        return sums, bounds

    def _rough_sums(
        self, form: RoughForm, X: Rows, rows: np.ndarray, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and each row's exposure."""
        assert isinstance(self.kernel, Formula)
        basis, weights = form.basis, form.weights
        sums, norms = np.zeros((len(rows), weights.n_outputs)), np.empty(len(rows))
        workers.map(
            lambda band: basis.add_measured_sums(X, rows[band], weights, sums[band], norms[band]),
            basis.bands(len(rows)),
            basis.work(len(rows)),
        )
        return sums, exposures(self.kernel, norms)

    @cached_property
    def _single(self) -> RoughForm | None:
        return self._rough_form(False)

    @cached_property
    def _quickest(self) -> RoughForm | None:
        """Integers if their error is small enough, or else float32 if its is."""
        if not isinstance(self.kernel, Formula):
            return None
        has_integers = INTEGERS_ARE_QUICK and self.kernel.kind != LAPLACIAN
        has_integers = has_integers and self.points.shape[1] >= LEAST_INTEGER_COLUMNS
        for integer in (True, False) if has_integers else (False,):
            form = self._rough_form(True) if integer else self._single
            if form is None or form.rates.max() * form.usual_exposure < LARGEST_USEFUL_ERROR:
                return form
        return None

    def _rough_form(self, integer: bool) -> RoughForm | None:
        exact, weights, kernel = self.basis, self._own_weights, self.kernel
        if not (isinstance(exact, DenseBasis) and isinstance(kernel, Formula) and exact.size):
            return None
        X = self.points if isinstance(self.points, np.ndarray) else self.points.toarray()
        everyone, exposure = np.arange(exact.size), exposures(kernel, exact.norms)
        if not (exposure.max() < LONGEST**0.5 and np.abs(weights.values).max() < LONGEST**0.5):
            return None
        points = points_of(kernel, X, everyone)._replace(integer=integer)
        basis = DenseBasis(points, everyone, np.float32)
        rounded = weights._replace(values=weights.values.astype(np.float32))
        # Rounding is worst far from the centre, so probe there as well as all over.
        by_length = np.argsort(exposure)
        probes = np.concatenate([by_length[-FAR_PROBES:], by_length[:: exact.size // PROBES + 1]])
        wanted, found = np.zeros((2, len(probes), weights.n_outputs))
        exact.add_sums(X, probes, weights, wanted)
        basis.add_sums(X, probes, rounded, found)
        errors = np.abs(found - wanted)
        # Independent errors add up as the ℓ2 norm of the weights; the probes show any that do not.
        reach = weights.values * exposure if kernel.kind == POLY else weights.values
        expected = (INTEGER_ERROR if integer else SINGLE_ERROR) * _norms_by_output(weights, reach)
        rates = np.maximum(expected, SAFETY * (errors / exposure[probes, None]).max(axis=0))
        usual = exposure[by_length[exact.size // 2]]
        return RoughForm(basis, rounded, rates, usual)


def _norms_by_output(weights: Weights, values: np.ndarray) -> np.ndarray:
    running = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(values**2, axis=1, out=running[:, 1:])
    squares = np.diff(running[:, weights.segment_starts], axis=1).T
    return np.sqrt(np.bincount(weights.outputs.ravel(), squares.ravel(), weights.n_outputs))
