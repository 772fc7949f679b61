"""The settings that a search may choose from, and the grid that they span on given rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.sparsefuncs import mean_variance_axis

import pqsvm
from pqsvm.study.examples import Examples
from pqsvm.tables import limits
from pqsvm.tables.preprocessing import Preprocessor

Grid = dict[str, list[Any]]

_LINEAR_C = (0.01, 0.1, 1.0, 10.0, 100.0)
_KERNEL_C = (0.1, 1.0, 10.0, 100.0)
_RADIAL_GAMMA_FACTORS = (1 / 16, 1 / 4, 1.0, 4.0)
_PRODUCT_GAMMA_FACTORS = (1 / 4, 1.0, 4.0)
# In deviations of the target: one tube for noisy targets, and one for nearly exact ones.
WIDE_TUBE, NARROW_TUBE = 0.3, 0.05


class Aim(NamedTuple):
    """The level that a threshold should give to a `rate`: "sensitivity" or "specificity"."""

    rate: str
    level: float


@dataclass(frozen=True)
class Space:
    """The values to try for each setting, and what else is asked of the model.

    An empty `C`, `gamma` or `scale` means our own. `costs[i, j]` is that of calling class i j.
    """

    kernel: Sequence[str] = ("linear", "rbf")
    scale: Sequence[str] = ()
    C: Sequence[float] = ()
    gamma: Sequence[float | str] = ()
    degree: Sequence[int] = (3,)
    coef0: Sequence[float] = (1.0,)
    # Values for any other parameters of the estimator, such as p, loss or multiclass.
    others: dict[str, Sequence[Any]] = field(default_factory=dict)
    landmarks: int | None = None
    score: str = "balanced_accuracy"
    seed: int = 0
    costs: np.ndarray | None = None
    aim: Aim | None = None
    probability: bool = False

    def estimator(self, examples: Examples) -> BaseEstimator:
        """Return the unfitted estimator for these training rows."""
        if examples.is_regression:
            return pqsvm.SVR(random_state=self.seed)
        if self.costs is None:
            return pqsvm.SVC(random_state=self.seed)
        present = np.unique(examples.y)
        return pqsvm.SVC(random_state=self.seed, cost_matrix=self.costs[np.ix_(present, present)])

    def pipeline(self, examples: Examples) -> Pipeline:
        """Return the unfitted pipeline whose parameters the grids name."""
        prepare = Preprocessor(len(examples.schema.texts))
        return Pipeline([("prepare", prepare), ("svm", self.estimator(examples))])

    def scalings(self, examples: Examples) -> Sequence[str]:
        """Dividing a sparse column by its deviation would blow up the rare ones."""
        return self.scale or ["minmax" if examples.schema.sparse_width else "standard"]

    def narrows_tube(self, examples: Examples) -> bool:
        """Whether the best settings of a regression's grids are also tried with a smaller ε."""
        return examples.is_regression and "epsilon" not in self.others

    def grids(self, examples: Examples) -> list[Grid]:
        """Return the grids for these training rows, simplest models first."""
        present = set(np.unique(examples.y).tolist())
        others = {
            name: [_among(present, value) for value in values]
            for name, values in self.others.items()
        }
        if examples.is_regression:
            others.setdefault("epsilon", [WIDE_TUBE])
        grids = []
        for kernel in self.kernel:
            for scale in self.scalings(examples):
                grid = {"kernel": [kernel], "C": self.C or _LINEAR_C, **others}
                if kernel != "linear":
                    grid["C"] = self.C or _KERNEL_C
                    grid["gamma"] = self.gamma or _gammas(examples, kernel, scale)
                    if self.landmarks:
                        grid["n_landmarks"] = [self.landmarks]
                if kernel in ("poly", "sigmoid"):
                    grid["coef0"] = self.coef0
                if kernel == "poly":
                    grid["degree"] = self.degree
                named = {f"svm__{name}": list(values) for name, values in grid.items()}
                grids.append({"prepare__scale": [scale], **named})
        limits.check(count_settings(grids), limits.SETTINGS, "settings to try")
        return grids


def count_settings(grids: list[Grid]) -> int:
    """Return how many settings the grids hold."""
    return sum(prod(map(len, grid.values())) for grid in grids)


def _among(classes: set[int], value: Any) -> Any:
    """The estimator refuses a weight or a norm for a class that its rows lack."""
    return {k: v for k, v in value.items() if k in classes} if isinstance(value, dict) else value


def _gammas(examples: Examples, kernel: str, scale: str) -> list[float]:
    """Return multiples of the gamma that brings the kernel's argument to about 1."""
    X = Preprocessor(len(examples.schema.texts), scale).fit_transform(examples.X)
    mean, variance = mean_variance_axis(X, axis=0) if sparse.issparse(X) else (X.mean(0), X.var(0))
    if kernel == "rbf":
        size = variance.sum()
    elif kernel == "laplacian":
        size = mean.sum() * 2 if sparse.issparse(X) else np.abs(X - mean).mean(0).sum()
    else:
        size = (variance + mean**2).sum()
    factors = _RADIAL_GAMMA_FACTORS if kernel in ("rbf", "laplacian") else _PRODUCT_GAMMA_FACTORS
    # Three digits, so that the printed value can be typed back in.
    return [float(f"{factor / (abs(size) or 1.0):.3g}") for factor in factors]
