"""Predictions for held-out rows or groups, and the figures that follow from them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from pqsvm import metrics
from pqsvm.metrics import Estimate

LOWER_IS_BETTER = ("cost", "rmse", "mae")


@dataclass(frozen=True, kw_only=True)
class Verdicts(ABC):
    """`predicted` and `fold` are (repeats, units), where a unit is a row or a group."""

    truth: np.ndarray
    predicted: np.ndarray
    fold: np.ndarray
    groups: np.ndarray | None = None
    unit: str = "row"
    _figures: dict[str, Estimate] = field(default_factory=dict, init=False, repr=False)

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The figures to report, in their order."""

    @abstractmethod
    def _compute(self, name: str) -> Estimate: ...

    @abstractmethod
    def by_guessing(self, name: str) -> float:
        """The accuracy, balanced accuracy, cost or R² of the best constant guess."""

    @abstractmethod
    def gains_over(self, other: "Verdicts", score: str) -> np.ndarray:
        """Each (repeat, unit)'s part in the lead over `other`: the lead grows with their mean."""

    def figure(self, name: str) -> Estimate:
        """Return a figure with its interval."""
        if name not in self._figures:
            self._figures[name] = self._compute(name)
        return self._figures[name]

    def value(self, name: str) -> float:
        """Return a figure alone."""
        return self.figure(name).value

    def merit(self, score: str) -> float:
        """Return a score such that higher is better, and rounding errors make no lead."""
        value = float(f"{self.value(score):.12g}")
        return -np.inf if np.isnan(value) else -value if score in LOWER_IS_BETTER else value

    def beats_guessing(self, name: str, stretch: float = 1.0) -> bool:
        """Whether a figure's interval, `stretch` times as wide, is all better than a constant."""
        (value, low, high, n), guess = self.figure(name), self.by_guessing(name)
        if np.isnan(guess + value) or not n:
            return True
        lead, reach = value - guess, value - low
        if name in LOWER_IS_BETTER:
            lead, reach = guess - value, high - value
        # Flawless predictions have an interval of no width, which may come out as NaN.
        return bool(lead > stretch * np.fmax(reach, 0.0))

    def pvalue_against(self, other: "Verdicts", score: str, n_methods: int = 2) -> float:
        """Test the best of `n_methods` against another that was judged on the same folds."""
        gains = self.gains_over(other, score)
        units = np.arange(len(self.truth)) if self.groups is None else self.groups
        of_units = np.bincount(units, gains.sum(axis=0))
        by_unit = metrics.sign_test(of_units, 0 * of_units, weighted=True)
        pvalue = metrics.against_best(by_unit.pvalue, n_methods)
        n_folds = int(self.fold.max()) + 1
        if n_folds == 1:
            return pvalue
        folds = zip(self.fold, gains, strict=True)
        of_folds = np.concatenate([np.bincount(f, gain) / np.bincount(f) for f, gain in folds])
        by_fold = metrics.corrected_t_test(of_folds, 0 * of_folds, n_train=n_folds - 1, n_test=1)
        # One row's difference in each of a few folds has no variance, and would give p = 0.
        return max(pvalue, metrics.against_best(by_fold.pvalue, n_methods, len(of_folds) - 1))


@dataclass(frozen=True, kw_only=True)
class ValueVerdicts(Verdicts):
    """A regression's predictions, in the target's units."""

    @property
    def names(self) -> list[str]:
        return ["r2", "rmse", "mae"]

    def _compute(self, name: str) -> Estimate:
        measure = {"r2": metrics.r2, "rmse": metrics.rmse, "mae": metrics.mae}[name]
        return measure(self.truth, self.predicted, groups=self.groups)

    def by_guessing(self, name: str) -> float:
        return 0.0

    def gains_over(self, other: Verdicts, score: str) -> np.ndarray:
        power = 1 if score == "mae" else 2
        ours, theirs = (np.abs(v.predicted - v.truth) ** power for v in (self, other))
        return theirs - ours
