"""The trainer of approximate kernel machines."""

import numpy as np
from numpy.typing import DTypeLike

from pqsvm.kernels.basis import Basis, Kernel, basis_of, plain_weights
from pqsvm.kernels.norms import dual_norms
from pqsvm.kernels.roots import multiplier, root_norms
from pqsvm.kernels.whitening import FLOP, whitening_of
from pqsvm.model.fitted import Rows
from pqsvm.runtime.lazy import cached_property
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Problems, Settings, Solutions
from pqsvm.training.linear_trainer import LinearTrainer
from pqsvm.training.trainers import Coefficients, Machines, Trainer, runs_of

BAND_VALUES = 2**20  # features that a thread makes at once
LEAST_BAND = 64  # rows; with fewer, reading the whitening matrix takes longer than using it
MOST_DOUBLE_FEATURES = 2**24  # beyond 128 MB, the features are stored in float32


def landmark_features(
    X: Rows,
    n_rows: int,
    basis: Basis,
    whitening: np.ndarray | None,
    dtype: DTypeLike,
    workers: Workers,
) -> np.ndarray:
    features, step = (
        np.empty((n_rows, basis.size), dtype),
        max(LEAST_BAND, BAND_VALUES // basis.size),
    )

    def fill_band(low: int) -> None:
        block = basis.block(X, np.arange(low, min(low + step, n_rows)), workers)
        features[low : low + step] = block if whitening is None else block @ whitening

    workers.map(
        fill_band, range(0, n_rows, step), basis.work(n_rows) + 2 * FLOP * n_rows * basis.size**2
    )
    return features


class LandmarkTrainer(Trainer):
    """Linear machines on the kernel values at a few of the rows (Nyström's approximation)."""

    def __init__(
        self,
        kernel: Kernel,
        X: Rows,
        n_rows: int,
        landmarks: np.ndarray,
        settings: Settings,
        workers: Workers,
    ) -> None:
        super().__init__(X, settings, workers)
        self.kernel, self.n_rows, self.landmarks = kernel, n_rows, landmarks
        self.n_coefficients = len(landmarks)
        self.basis = basis_of(kernel, X, landmarks)
        self.dtype = np.float32 if n_rows * len(landmarks) > MOST_DOUBLE_FEATURES else np.float64
        self._stored: tuple[bool, LinearTrainer] | None = None

    @cached_property
    def whitening(self) -> np.ndarray:
        return whitening_of(self.basis.block(self.X, self.landmarks, self.workers), self.workers)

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

    def support(self, machines: Machines) -> Coefficients:
        coef, whitened = machines.solutions.coef.copy(), machines.smaller == 2.0
        if whitened.any():
            coef[:, whitened] = coef[:, whitened] @ self.whitening.T
        coef, labels = coef.reshape(-1, self.n_coefficients), machines.layout.labels
        used = np.flatnonzero(coef.any(axis=0))
        if labels is not None:
            used = used[np.argsort(labels[self.landmarks[used]], kind="stable")]
        return Coefficients(self.landmarks[used], plain_weights(coef.take(used, axis=1)))

    def side_norms(
        self, machines: Machines, chosen: np.ndarray, exponents: np.ndarray
    ) -> np.ndarray:
        coef = machines.solutions.coef[:, chosen]
        norms = dual_norms(np.repeat(coef[:, :, None], 2, axis=2), exponents)
        whitened = machines.smaller[chosen] == 2.0
        if whitened.any():
            # A shift is defined in the coordinates of the symmetric root, whatever W was used.
            weights = (coef[:, whitened] @ self.whitening.T).reshape(-1, self.n_coefficients)
            matrix = self.basis.block(self.X, self.landmarks, self.workers)
            sides = np.tile(exponents[whitened], (len(coef), 1))
            found = root_norms(multiplier(matrix, self.workers), weights, sides)
            norms[:, whitened] = found.reshape(len(coef), -1, 2)
        return norms
