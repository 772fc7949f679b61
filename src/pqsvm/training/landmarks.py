"""The trainer of approximate kernel machines."""

from functools import cached_property
from typing import Any

import numpy as np

from pqsvm.kernels.basis import Basis, Kernel, basis_of, plain_weights
from pqsvm.kernels.roots import inverse_root
from pqsvm.kernels.tiles import Weights
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Settings, Solutions
from pqsvm.solvers.signed import Problems
from pqsvm.training.trainers import LinearTrainer, Pairs, Trainer, runs_of


def landmark_features(
    X: Any, n_rows: int, basis: Basis, whitening: np.ndarray | None, dtype: Any, workers: Workers
) -> np.ndarray:
    features, step = np.empty((n_rows, basis.size), dtype), max(256, 2**20 // basis.size)

    def fill_band(low: int) -> None:
        block = basis.block(X, np.arange(low, min(low + step, n_rows)), workers)
        features[low : low + step] = block if whitening is None else block @ whitening

    workers.map(fill_band, range(0, n_rows, step), basis.work(n_rows) * (1 + 0.02 * basis.size))
    return features


class LandmarkTrainer(Trainer):
    """Linear machines on the kernel values at a few of the rows (Nyström's approximation)."""

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        n_rows: int,
        landmarks: np.ndarray,
        settings: Settings,
        workers: Workers,
    ) -> None:
        super().__init__(settings, workers)
        self.X, self.n_rows, self.landmarks = X, n_rows, landmarks
        self.n_coefficients = len(landmarks)
        self.basis = basis_of(kernel, X, landmarks)
        self.dtype = np.float32 if n_rows * len(landmarks) > 2**24 else np.float64
        self._stored: tuple[bool, LinearTrainer] | None = None

    @cached_property
    def whitening(self) -> np.ndarray:
        return inverse_root(self.basis.block(self.X, self.landmarks, self.workers))

    def _on_features(self, whitened: bool) -> LinearTrainer:
        if self._stored is None or self._stored[0] != whitened:
            self._stored, whitening = None, self.whitening if whitened else None
            features = landmark_features(
                self.X, self.n_rows, self.basis, whitening, self.dtype, self.workers
            )
            self._stored = whitened, LinearTrainer(features, self.settings, self.workers)
        return self._stored[1]

    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        for first, end in runs_of(smaller == 2.0):
            views = solutions.run(problems, first, end)
            part = views.copy()
            trainer = self._on_features(bool(smaller[first] == 2.0))
            trainer.solve(problems.run(first, end), costs, smaller[first:end], part)
            views.assign(part)

    def landmark_weights(self, solutions: Solutions, smaller: np.ndarray) -> Weights:
        coef = solutions.coef.copy()
        if (smaller == 2.0).any():
            coef[:, smaller == 2.0] = coef[:, smaller == 2.0] @ self.whitening
        return plain_weights(coef.reshape(-1, self.n_coefficients))

    def products(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs,
    ) -> np.ndarray:
        sums = self.basis.sums(X, rows, self.landmark_weights(solutions, smaller), self.workers)
        return sums.reshape(len(rows), *solutions.coef.shape[:2])
