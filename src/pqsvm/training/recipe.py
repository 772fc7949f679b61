"""An estimator's checked settings, and the kernel and trainer that follow for one training set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pqsvm.kernels.basis import Kernel
from pqsvm.kernels.formulas import KINDS, Formula
from pqsvm.model.fitted import Rows
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Settings
from pqsvm.training.kernel_trainer import KernelTrainer
from pqsvm.training.landmarks import LandmarkTrainer
from pqsvm.training.linear_trainer import LinearTrainer
from pqsvm.training.statistics import entry_variance
from pqsvm.training.tasks import Task
from pqsvm.training.trainers import Trainer

VALUES_IN_A_MEGABYTE = 2**17


@dataclass(slots=True)
class Recipe:
    task: Task
    C: float
    settings: Settings
    kernel: str | Callable[[Rows, Rows], np.ndarray] = "linear"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    zero_one: bool = False
    probability: bool = False
    cache_size: float = 200.0
    n_landmarks: int | None = None
    seed: int = 0
    keeps_support: bool = True
    objective_unit: float = 1.0  # the estimator's objective, over the solvers'

    @property
    def is_linear(self) -> bool:
        return self.kernel == "linear"

    @property
    def scales_gamma(self) -> bool:
        """Whether the kernel depends on the training rows."""
        return self.gamma == "scale" and isinstance(self.kernel, str) and self.kernel in KINDS

    @property
    def depends_on_start(self) -> bool:
        """Whether a fit may end elsewhere from another start, as far as the settings tell."""
        indefinite = self.kernel == "sigmoid" or (self.kernel == "poly" and self.coef0 < 0)
        may_be_cut_short = self.settings.max_iter >= 0
        return self.zero_one or may_be_cut_short or (indefinite and self.n_landmarks is None)

    @property
    def budget(self) -> float:
        """`cache_size` as a count of float64 values."""
        return self.cache_size * VALUES_IN_A_MEGABYTE

    def resolved_kernel(self, X: Rows, weights: np.ndarray) -> Kernel:
        """`weights` has an entry for each row of X, and zero for a row that is not trained on."""
        if callable(self.kernel):
            return self.kernel
        return self.kernel_for(X.shape[1], lambda: entry_variance(X, weights))

    def kernel_for(self, n_columns: int, find_variance: Callable[[], float]) -> Kernel:
        if callable(self.kernel):
            return self.kernel
        if self.kernel not in KINDS:
            return None
        gamma = self.gamma
        if isinstance(gamma, str):
            variance = find_variance() if gamma == "scale" else 1.0
            gamma = 1.0 / (n_columns * variance) if variance > 1e-300 else 1.0
        return Formula(KINDS[self.kernel], float(gamma), self.coef0, self.degree)

    def trainer(self, X: Rows, weights: np.ndarray, workers: Workers) -> Trainer:
        """`weights` is as in `resolved_kernel`."""
        if self.is_linear:
            return LinearTrainer(X, self.settings, workers)
        kernel = self.resolved_kernel(X, weights)
        if self.n_landmarks is None:
            return KernelTrainer(kernel, X, self.budget, self.settings, workers)
        rows = np.flatnonzero(weights)
        rows = rows[self.landmark_ranks(len(rows))]
        return LandmarkTrainer(kernel, X, len(weights), rows, self.settings, workers)

    def landmark_ranks(self, n_rows: int) -> np.ndarray:
        """Which of the rows that have weight are landmarks."""
        count = min(self.n_landmarks or n_rows, n_rows)
        return np.sort(np.random.default_rng(self.seed).choice(n_rows, count, replace=False))
