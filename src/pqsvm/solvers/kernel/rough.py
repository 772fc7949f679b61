"""Gradients kept up with float32 kernel values, and made exact wherever it could matter.

Such values cost half as much. Their error is measured, never assumed: it shows on each row whose
gradient is computed afresh in float64.
"""

import copy
from typing import NamedTuple

import numpy as np

from pqsvm.kernels.basis import centre_of
from pqsvm.kernels.formulas import POLY, RBF, Formula
from pqsvm.kernels.gram import Gram
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Settings
from pqsvm.solvers.kernel.smo import BETA, GRADIENT, HIGH, LOW, RIDGE

LEAST_ROWS = 3000
SAFETY = 10.0  # times the largest error seen


class Rough(NamedTuple):
    gram: Gram  # in float32
    exposure: np.ndarray  # a row's error grows in proportion to this


class Audit:
    """Makes one machine's gradients exact where their error could hide a violation."""

    def __init__(
        self, gram: Gram, rough: Rough, rows: np.ndarray, signs: np.ndarray, workers: Workers
    ) -> None:
        self.gram, self.rows, self.signs, self.workers = gram, rows, signs, workers
        self.exposure = rough.exposure[rows]
        self.is_exact = np.zeros(len(rows), bool)
        # The largest error for each unit of exposure, and what it was for each unit that β moved.
        self.error, self.rate, self.beta = 0.0, np.inf, np.zeros(len(rows))

    def renew(self, table: np.ndarray, places: np.ndarray) -> float:
        """Compute these gradients afresh. Returns the largest error, for each unit of exposure."""
        beta, used = table[BETA], np.flatnonzero(table[BETA])
        scores = self.gram.product(self.rows[places], self.rows[used], beta[used], self.workers)
        exact = self.signs[places] - scores - table[RIDGE, places] * beta[places]
        errors = np.abs(exact - table[GRADIENT, places]) / self.exposure[places]
        table[GRADIENT, places], self.is_exact[places] = exact, True
        return float(errors.max())

    def run(self, table: np.ndarray, balanced: bool, target: float) -> None:
        beta, gradient, exposure = table[BETA], table[GRADIENT], self.exposure
        moved = float(np.linalg.norm(beta - self.beta)) + 1e-300
        if self.rate * moved * exposure[beta != 0].max(initial=1.0) > 0.005 * target:
            self.is_exact[:], self.beta = False, beta.copy()
            probes = np.union1d(np.argpartition(exposure, -32)[-32:], np.arange(0, len(beta), 64))
            seen = self.renew(table, probes)
            self.error, self.rate = max(self.error, seen), seen / moved
        rises, falls = beta < table[HIGH], beta > table[LOW]
        while not self.is_exact.all():
            top, bottom = gradient[rises].max(initial=-1e300), gradient[falls].min(initial=1e300)
            room = np.minimum(
                np.where(rises, bottom * balanced - gradient, np.inf),
                np.where(falls, gradient - top * balanced, np.inf),
            )
            # A large error would also show in the objective.
            matters = (room < SAFETY * self.error * exposure + target) | (self.error > 0.3 * target)
            doubtful = np.flatnonzero(matters & ~self.is_exact)
            if len(doubtful) == 0:
                return
            self.error = max(self.error, self.renew(table, doubtful))


def rough_form(gram: Gram, n_rows: int, largest_cost: float, settings: Settings) -> Rough | None:
    """None where float32 would gain little, or could not get near `tol`."""
    kernel, X = gram.kernel, gram.X
    if not gram.is_dense or gram.matrix is not None or n_rows < LEAST_ROWS:
        return None
    assert isinstance(kernel, Formula)
    if kernel.kind not in (RBF, POLY) or largest_cost > 1e6 * settings.tol or settings.tol < 1e-4:
        return None
    centre, step = centre_of(kernel, X, np.arange(len(X))), max(1, 2**16 // X.shape[1])
    blocks = (X[low : low + step] - centre for low in range(0, len(X), step))
    lengths = np.concatenate([np.einsum("ij,ij->i", block, block) for block in blocks])
    exposure = 1.0 + kernel.gamma * lengths + abs(kernel.coef0) * (kernel.kind == POLY)
    if kernel.kind == POLY:
        exposure = np.minimum(exposure, 1e8) ** min(kernel.degree / 2, 20)
    in_range = 1e-20 < kernel.gamma < 1e20 and exposure.max() < 1e6 and np.median(exposure) < 100
    rough = copy.copy(gram)
    rough.dtype = np.float32
    return Rough(rough, exposure) if in_range else None
