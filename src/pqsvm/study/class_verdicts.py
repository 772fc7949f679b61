"""A classifier's predictions for held-out rows or groups, and their figures."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pqsvm import metrics
from pqsvm.metrics import Estimate
from pqsvm.metrics.intervals import NO_ESTIMATE
from pqsvm.metrics.ranking import placements
from pqsvm.metrics.regression import mean_loss
from pqsvm.runtime.lazy import cached_property
from pqsvm.study.verdicts import Verdicts

CLASS_RATES = {
    "sensitivity": metrics.sensitivity,
    "specificity": metrics.specificity,
    "ppv": metrics.ppv,
    "npv": metrics.npv,
}
_OF_PROBABILITIES = {
    "brier": metrics.brier,
    "calibration_slope": metrics.calibration_slope,
    "observed_expected": metrics.observed_expected,
}


def _f1_macro(right: np.ndarray, called: np.ndarray, true: np.ndarray) -> float:
    occurs = called + true > 0
    return float(np.mean(2 * right[occurs] / (called + true)[occurs]))


def _matthews(right: np.ndarray, called: np.ndarray, true: np.ndarray) -> float:
    n = true.sum()
    spreads = (n**2 - called @ called) * (n**2 - true @ true)
    return float((n * right.sum() - called @ true) / np.sqrt(spreads)) if spreads > 0 else 0.0


# Scores of each class's number of right, predicted and true rows.
_OF_COUNTS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], float]] = {
    "f1_macro": _f1_macro,
    "matthews_corrcoef": _matthews,
}


def balancing_weights(truth: np.ndarray) -> np.ndarray:
    """Return row weights, 1 on average, under which every class counts the same."""
    counts = np.bincount(truth)
    return len(truth) / (np.count_nonzero(counts) * counts[truth])


@dataclass(frozen=True, kw_only=True)
class ClassVerdicts(Verdicts):
    """Classes are places in `labels`. The last three arrays are (repeats, units, classes).

    `standard_scores` are the scores on a scale that all folds share, where that was needed.
    """

    labels: list[str]
    positive: int | None
    costs: np.ndarray | None = None
    scores: np.ndarray | None = None
    standard_scores: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        names = ["accuracy", "balanced_accuracy", *CLASS_RATES]
        names += ["auc"] * (self.scores is not None) + ["cost"] * (self.costs is not None)
        if self.probabilities is not None:
            names += ["brier", "calibration_slope"]
            names += ["observed_expected"] * (self.positive is not None)
        return names

    @property
    def confusion(self) -> np.ndarray:
        """Counts with true classes down and predicted across; with repeats, their mean."""
        n, repeats = len(self.labels), len(self.predicted)
        counts = np.bincount((self.truth * n + self.predicted).ravel(), minlength=n * n)
        return counts.reshape(n, n) if repeats == 1 else counts.reshape(n, n) / repeats

    @cached_property
    def per_class(self) -> list[dict[str, Estimate]]:
        """Each class's `CLASS_RATES` against the rest."""
        codes = range(len(self.labels))
        return [{name: self._rate(name, code) for name in CLASS_RATES} for code in codes]

    @property
    def ranking(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The scores for an ROC curve, and the folds within which alone they may be compared."""
        assert self.scores is not None
        if folds_mix_classes(self.truth, self.fold):
            return self.scores, self.fold
        return self.scores if self.standard_scores is None else self.standard_scores, None

    def value(self, name: str) -> float:
        # A permutation test or a tuning needs many of these, and none of their intervals.
        if name == "accuracy" or (name == "balanced_accuracy" and np.ptp(self.truth)):
            return float(self._points(name).mean())
        return super().value(name)

    def by_guessing(self, name: str) -> float:
        shares = np.bincount(self.truth, minlength=len(self.labels)) / len(self.truth)
        if np.count_nonzero(shares) == 1:
            return np.nan
        if name == "cost" and self.costs is not None:
            return float((shares @ self.costs).min())
        return float(shares.max() if name == "accuracy" else 1 / np.count_nonzero(shares))

    def gains_over(self, other: Verdicts, score: str) -> np.ndarray:
        assert isinstance(other, ClassVerdicts)
        if score in _OF_COUNTS:
            # Each row's effect when it alone changes its prediction, halfway between the methods.
            slopes = _slopes(_OF_COUNTS[score], (self._counts() + other._counts()) / 2)
            ours, theirs = (
                slopes[0, v.predicted] * (v.predicted == v.truth) + slopes[1, v.predicted]
                for v in (self, other)
            )
            return ours - theirs
        return self._points(score) - other._points(score)

    def of_groups(self, rule: str, group_truth: np.ndarray | None) -> "ClassVerdicts":
        """Judge whole groups. Without `group_truth`, the rule also gives their true labels."""
        assert self.groups is not None
        _, first, groups = np.unique(self.groups, return_index=True, return_inverse=True)
        shape = len(first), len(self.labels)

        def decide(classes: np.ndarray) -> np.ndarray:
            votes = np.zeros(shape)
            np.add.at(votes, (groups, classes), 1)
            if self.positive is not None:
                # Under "any" one row outvotes the rest; under "majority" it only breaks a tie.
                has_one = votes[:, self.positive] > 0
                votes[has_one, self.positive] += np.inf if rule == "any" else 0.5
            return votes.argmax(axis=1)

        def gather(scores: np.ndarray | None) -> np.ndarray | None:
            """A group scores as its highest row under "any", and otherwise as its mean."""
            if scores is None:
                return None
            gathered = np.full((len(scores), *shape), -np.inf if rule == "any" else 0.0)
            for own, of_rows in zip(gathered, scores, strict=True):
                (np.maximum if rule == "any" else np.add).at(own, groups, of_rows)
            return gathered if rule == "any" else gathered / np.bincount(groups)[:, None]

        return ClassVerdicts(
            labels=self.labels,
            positive=self.positive,
            truth=decide(self.truth) if group_truth is None else group_truth[first],
            predicted=np.array([decide(classes) for classes in self.predicted]),
            fold=self.fold[:, first],
            unit="group",
            costs=self.costs,
            scores=gather(self.scores),
            standard_scores=gather(self.standard_scores),
        )

    def _compute(self, name: str) -> Estimate:
        truth, groups, codes = self.truth, self.groups, np.arange(len(self.labels))
        if name == "accuracy":
            return metrics.accuracy(truth, self.predicted, groups=groups)
        if name == "balanced_accuracy" and not np.ptp(truth):
            return NO_ESTIMATE
        if name == "balanced_accuracy" or (name == "sensitivity" and self.positive is None):
            return metrics.balanced_accuracy(truth, self.predicted, groups=groups)
        if name in CLASS_RATES:
            return (
                self._mean_rate(name) if self.positive is None else self._rate(name, self.positive)
            )
        if name in _OF_COUNTS:
            return Estimate(_OF_COUNTS[name](*self._counts()), np.nan, np.nan, len(truth))
        if name == "cost":
            return mean_loss(-self._points(name), groups)
        if name == "auc":
            scores, folds = self.ranking
            return metrics.auc(
                truth, scores, positive=self.positive, labels=codes, folds=folds, groups=groups
            )
        assert self.probabilities is not None
        return _OF_PROBABILITIES[name](
            truth, self.probabilities, positive=self.positive, labels=codes, groups=groups
        )

    def _rate(self, name: str, code: int) -> Estimate:
        sides = self.truth == code, self.predicted == code
        return CLASS_RATES[name](*sides, labels=[False, True], groups=self.groups)

    def _mean_rate(self, name: str) -> Estimate:
        """The classes' rates rise and fall together, so their limits are simply averaged."""
        rates = [own[name][:3] for own in self.per_class if not np.isnan(own[name].value)]
        if not rates:
            return NO_ESTIMATE
        value, low, high = np.mean(rates, axis=0).tolist()
        return Estimate(value, low, high, len(self.truth))

    def _counts(self) -> np.ndarray:
        confusion = self.confusion
        return np.array([confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)], float)

    def _points(self, score: str) -> np.ndarray:
        """Return what each (repeat, unit) earns, such that the mean is the score's merit."""
        if score == "cost":
            assert self.costs is not None
            return -self.costs[self.truth, self.predicted]
        if score != "auc":
            weights = balancing_weights(self.truth) if score == "balanced_accuracy" else 1.0
            return (self.predicted == self.truth) * weights
        scores, folds = self.ranking
        codes = np.unique(self.truth) if self.positive is None else [self.positive]
        points = np.zeros(self.predicted.shape)
        for code in codes:
            placed = placements(self.truth == code, scores[..., code], folds)
            # Each side's placements add up to the whole area, so half of it is taken off again.
            points += placed.weights * (placed.values - np.nan_to_num(placed.area) / 2)
        return points * len(self.truth) / len(codes)


def folds_mix_classes(truth: np.ndarray, fold: np.ndarray) -> bool:
    """Whether every fold tests two classes or more, as leave-one-out does not."""
    n_classes = truth.max() + 1
    pairs = (np.unique(of_row * n_classes + truth) for of_row in fold)
    return all((np.unique(pair // n_classes, return_counts=True)[1] > 1).all() for pair in pairs)


def _slopes(score: Callable[..., float], counts: np.ndarray) -> np.ndarray:
    """Return how a score changes with each class's right rows, and with its predicted ones."""
    step, slopes = 1e-4, np.zeros((2, counts.shape[1]))
    for place in np.ndindex(slopes.shape):
        moved = counts.copy()
        moved[place] += step
        slopes[place] = (score(*moved) - score(*counts)) / step
    return slopes
