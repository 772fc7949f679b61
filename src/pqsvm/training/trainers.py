"""A trainer solves batches of binary problems on one X, in one kind of feature space."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pqsvm.kernels.norms import conjugate, dual_norms
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import INTERCEPT, NORM, Settings, Solutions
from pqsvm.solvers.linear.compact import compact
from pqsvm.solvers.linear.solve import solve_linear
from pqsvm.solvers.signed import Problems, general

BLOCK_VALUES = 2**18  # entries of X that are converted at once

# The training rows' labels and the code, where the problems are its class pairs: their scores
# have a quicker layout.
Pairs = tuple[np.ndarray, np.ndarray] | None


class Trainer(ABC):
    """`smaller` is each problem's lesser exponent: all that training depends on."""

    n_coefficients: int  # the last axis of `Solutions.coef`

    def __init__(self, settings: Settings, workers: Workers) -> None:
        self.settings, self.workers = settings, workers

    @abstractmethod
    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        """Improve `solutions` in place, from what they hold for the first cost."""

    @abstractmethod
    def products(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs,
    ) -> np.ndarray:
        """w·x for these rows of X, shaped (row, C, problem)."""

    def scores(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs = None,
    ) -> np.ndarray:
        """g = w·x + b, before any shift."""
        scores = self.products(problems, solutions, smaller, X, rows, pairs)
        scores += solutions.report[..., INTERCEPT]
        return scores

    def side_norms(
        self, problems: Problems, solutions: Solutions, exponents: np.ndarray
    ) -> np.ndarray:
        """The norms of w that measure each side's margin, shaped (C, problem, side)."""
        norms = np.repeat(solutions.report[..., NORM, None], 2, axis=-1)
        unequal = np.flatnonzero(exponents[:, 0] != exponents[:, 1])
        if len(unequal):
            self._measure_sides(problems, solutions, exponents, unequal, norms)
        return norms

    def _measure_sides(
        self,
        problems: Problems,
        solutions: Solutions,
        exponents: np.ndarray,
        chosen: np.ndarray,
        norms: np.ndarray,
    ) -> None:
        vectors = np.repeat(solutions.coef[:, chosen, None], 2, axis=2)
        norms[:, chosen] = dual_norms(vectors, exponents[chosen])


def plane_products(X: Any, coef: Any, rows: np.ndarray | slice) -> np.ndarray:
    """X[rows] @ coef.T in float64, without a float64 copy of a float32 X."""
    X = X[rows]
    if X.dtype == np.float64 or not isinstance(X, np.ndarray):
        products = X @ coef.T
        return products if isinstance(products, np.ndarray) else products.toarray()
    out, step = np.empty((len(X), coef.shape[0])), max(1, BLOCK_VALUES // X.shape[1])
    for low in range(0, len(X), step):
        out[low : low + step] = X[low : low + step].astype(np.float64) @ coef.T
    return out


class LinearTrainer(Trainer):
    def __init__(self, X: Any, settings: Settings, workers: Workers) -> None:
        super().__init__(settings, workers)
        self.X, self.n_coefficients = X, X.shape[1]
        self._features = compact(X, settings.fit_intercept)

    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        powers = conjugate(smaller)
        solve_linear(
            self._features, general(problems), costs, powers, self.settings, solutions, self.workers
        )

    def products(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs,
    ) -> np.ndarray:
        coef = solutions.coef
        flat = plane_products(X, coef.reshape(-1, coef.shape[2]), rows)
        return flat.reshape(len(rows), *coef.shape[:2])


def runs_of(flags: np.ndarray) -> list[tuple[int, int]]:
    """The stretches over which `flags` stays the same."""
    cuts = [0, *(np.flatnonzero(flags[1:] != flags[:-1]) + 1).tolist(), len(flags)]
    return [(cuts[k], cuts[k + 1]) for k in range(len(cuts) - 1)]
