"""A trainer solves batches of problems on one X, in one kind of feature space."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pqsvm.kernels.basis import Kernel, Weights, take_rows
from pqsvm.kernels.expansion import Expansion
from pqsvm.kernels.norms import bias_shift
from pqsvm.model.fitted import Features, Rows, products
from pqsvm.model.heads import Head
from pqsvm.model.planes import Planes
from pqsvm.runtime.lazy import cached_property
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import INTERCEPT, NORM, Problems, Settings, Solutions
from pqsvm.training.support import support_weights
from pqsvm.training.tasks import Layout


class Coefficients(NamedTuple):
    """The rows of X that have a coefficient, and those coefficients for each C in turn."""

    rows: np.ndarray
    weights: Weights


@dataclass
class Machines:
    """A solved batch. `smaller` is each problem's lesser exponent: all that training depends on."""

    trainer: "Trainer"
    problems: Problems
    solutions: Solutions
    smaller: np.ndarray
    layout: Layout = Layout()  # noqa: RUF009  (a tuple)

    @cached_property
    def support(self) -> Coefficients:
        return self.trainer.support(self)

    @cached_property
    def features(self) -> Features:
        """A fitted model's features, in float64, with an output for each C and problem."""
        return self.trainer.features(self)

    def scores(self, X: Rows, rows: np.ndarray) -> np.ndarray:
        """g = w·x + b before any shift, shaped (row, C, problem)."""
        intercept = self.solutions.report[..., INTERCEPT]
        scores = self.trainer.products(self, X, rows).reshape(len(rows), *intercept.shape)
        scores += intercept
        return scores

    def side_norms(self, exponents: np.ndarray) -> np.ndarray:
        """The norms of w that measure each side's margin, shaped (C, problem, side)."""
        norms = self.solutions.report[..., NORM, None].repeat(2, axis=-1)
        (unequal,) = (exponents[:, 0] != exponents[:, 1]).nonzero()
        if len(unequal):
            norms[:, unequal] = self.trainer.side_norms(self, unequal, exponents[unequal])
        return norms

    def shifts(self, head: Head) -> np.ndarray | float:
        """b*, shaped (C, problem): f = g − b*."""
        return bias_shift(self.side_norms(head.exponents)) if head.is_shifted else 0.0


class Trainer(ABC):
    n_coefficients: int  # the last axis of `Solutions.coef`
    kernel: Kernel = None  # where the features are kernel values

    def __init__(self, X: Rows, settings: Settings, workers: Workers) -> None:
        self.X, self.settings, self.workers = X, settings, workers

    @abstractmethod
    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        """Improve `solutions` in place, from what they hold for the first cost."""

    def features(self, machines: Machines) -> Features:
        rows, weights = machines.support
        points = rows if self.kernel is None else take_rows(self.X, rows)
        return Expansion(self.kernel, points, weights, 0.0)

    @abstractmethod
    def side_norms(
        self, machines: Machines, chosen: np.ndarray, exponents: np.ndarray
    ) -> np.ndarray:
        """(C, chosen problem, side): the norms of w that are conjugate to the exponents."""

    def support(self, machines: Machines) -> Coefficients:
        found = support_weights(machines.problems, machines.solutions.dual, machines.layout)
        return Coefficients(*found)

    def products(self, machines: Machines, X: Rows, rows: np.ndarray) -> np.ndarray:
        """w·x, shaped (row, C × problem)."""
        return products(machines.features, X, rows, self.workers)

    def start_coefficients(self, planes: Planes) -> np.ndarray | None:
        """An earlier fit's planes as `Solutions.coef` holds them, if they mean anything here."""
        return None

    def is_convex(self, *, may_factor: bool) -> bool:
        """Whether every problem is known to be convex. Finding out may take a factorisation."""
        return True

    def share_among_folds(self) -> bool:
        """Prepare to serve many folds. Returns whether that is quicker than a trainer for each."""
        return True


class RefittingTrainer(Trainer):
    """A trainer whose machines can be fitted again, each without one row, from the full fit."""

    @abstractmethod
    def on(self, X: np.ndarray) -> "RefittingTrainer":
        """The same kind of trainer for other rows."""

    @abstractmethod
    def own_products(self, machines: Machines, rows: np.ndarray) -> np.ndarray:
        """w·x for each problem and the one row of X that goes with it."""

    def left_out_scores(
        self, machines: Machines, costs: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray | None:
        """(C, entry): each wanted entry's score without its row, if the solver has a quick way."""
        return None

    def depends_on_support_alone(self, head: Head) -> bool:
        """Whether a row without a multiplier can leave, and change no score."""
        return True


def runs_of(flags: np.ndarray) -> list[tuple[int, int]]:
    """The stretches over which `flags` stays the same."""
    cuts = [0, *(np.flatnonzero(flags[1:] != flags[:-1]) + 1).tolist(), len(flags)]
    return [(cuts[k], cuts[k + 1]) for k in range(len(cuts) - 1)]
