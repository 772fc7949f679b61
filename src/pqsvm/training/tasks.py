"""A task turns targets into a batch of problems, and names the head that reads their scores.

`solvers.batch` has the table of the problems. Classification is in `classifying`.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pqsvm.model.heads import Detector, Head, Regressor
from pqsvm.solvers.batch import Problems, Solutions

ALL_MACHINES = slice(None)
NO_CLASSES = np.empty(0)


class Targets(NamedTuple):
    """What is known of some rows beside their features."""

    values: np.ndarray  # numbers, or indices into `classes`
    sample_weight: np.ndarray
    classes: np.ndarray = NO_CLASSES
    class_weight: np.ndarray = NO_CLASSES  # set by `Task.weigh`
    groups: np.ndarray | None = None  # a number for each row's subject

    @property
    def weights(self) -> np.ndarray:
        """Each row's s."""
        if len(self.class_weight) == 0:
            return self.sample_weight
        return self.sample_weight * self.class_weight[self.values]

    def take(self, rows: np.ndarray) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(
            self.values[rows], self.sample_weight[rows], self.classes, self.class_weight, groups
        )


class Layout(NamedTuple):
    """How support vectors are ordered: by class, and in LIBSVM's slots for a pairwise code."""

    labels: np.ndarray | None = None  # for each row of X
    pairwise_code: np.ndarray | None = None


class Task(ABC):
    nu: float | None

    def weigh(self, targets: Targets) -> Targets:
        """Add whatever weights follow from the training rows as a whole."""
        return targets

    @abstractmethod
    def head(self, targets: Targets) -> Head: ...

    @abstractmethod
    def problems(
        self, head: Head, targets: Targets, rows: np.ndarray, machines: slice = ALL_MACHINES
    ) -> Problems:
        """A problem for each machine. `rows` gives each target's row of X."""

    def fit_key(self, head: Head) -> Hashable:
        """Equal for tasks that one fit can serve, if they weigh the rows alike."""
        return self

    def layout(self, head: Head, values: np.ndarray) -> Layout:
        """`values` has a target for each row of X."""
        return Layout()

    def finish(  # noqa: B027  (most tasks have nothing to do)
        self, head: Head, problems: Problems, solutions: Solutions, machines: slice
    ) -> None:
        """Turn solutions into the machines that are returned, or say why there are none."""

    @property
    def is_separable_by_row(self) -> bool:
        """Whether a row's part in the problem is the same whichever other rows there are."""
        return self.nu is None


def _one_problem(
    rows: np.ndarray,
    targets: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    *,
    epsilon: float = 0.0,
    total: float = 0.0,
    mass: float = 0.0,
) -> Problems:
    kept = np.flatnonzero(high)
    scalars = np.array([[epsilon], [total], [mass]])
    entries = rows[kept], targets[kept], low[kept], high[kept]
    return Problems(np.array([0, len(kept)]), *entries, scalars[0], scalars[1], scalars[2])


@dataclass(frozen=True)
class Regressing(Task):
    """With `nu`, the fit chooses ε."""

    p: float
    epsilon: float
    nu: float | None

    def head(self, targets: Targets) -> Head:
        return Regressor(self.p)

    def problems(
        self, head: Head, targets: Targets, rows: np.ndarray, machines: slice = ALL_MACHINES
    ) -> Problems:
        weights = targets.weights
        mass = (self.nu or 0.0) * weights.sum()
        return _one_problem(
            rows, targets.values, -weights, weights, epsilon=self.epsilon, mass=mass
        )


@dataclass(frozen=True)
class Detecting(Task):
    nu: float

    def head(self, targets: Targets) -> Head:
        return Detector()

    def problems(
        self, head: Head, targets: Targets, rows: np.ndarray, machines: slice = ALL_MACHINES
    ) -> Problems:
        weights, zeros = targets.weights, np.zeros(len(rows))
        return _one_problem(rows, zeros, zeros, weights, total=self.nu * weights.sum())
