"""Predictions for held-out rows or groups, and the figures that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pqsvm import metrics


@dataclass(frozen=True)
class Verdicts:
    """`predicted` and `fold` are (repeats, units); `scores` is (repeats, units, classes)."""

    labels: list[str]
    positive: int | None
    truth: np.ndarray
    predicted: np.ndarray
    fold: np.ndarray
    groups: np.ndarray | None = None
    scores: np.ndarray | None = None
    unit: str = "row"

    @cached_property
    def accuracy(self) -> metrics.Estimate:
        return metrics.accuracy(self.truth, self.predicted, groups=self.groups)

    @cached_property
    def per_class(self) -> list[metrics.ClassRates]:
        codes = range(len(self.labels))
        rates = metrics.per_class(self.truth, self.predicted, labels=codes, groups=self.groups)
        return list(rates.values())

    @property
    def balanced_accuracy(self) -> float:
        return float(np.nanmean([rates.sensitivity.value for rates in self.per_class]))

    @property
    def sensitivity(self) -> float:
        """That of the positive class; without one, the mean over the classes."""
        if self.positive is None:
            return self.balanced_accuracy
        return self.per_class[self.positive].sensitivity.value

    @property
    def specificity(self) -> float:
        """That of the positive class; without one, the mean over the classes."""
        if self.positive is None:
            return float(np.nanmean([rates.specificity.value for rates in self.per_class]))
        return self.per_class[self.positive].specificity.value

    @property
    def majority_rate(self) -> float:
        """The accuracy of always predicting the commonest class."""
        return float(np.bincount(self.truth).max() / len(self.truth))

    @property
    def confusion(self) -> np.ndarray:
        """Counts with true classes down and predicted across, summed over the repeats."""
        n = len(self.labels)
        return np.bincount((self.truth * n + self.predicted).ravel(), minlength=n * n).reshape(n, n)

    def pvalue_against(self, other: "Verdicts") -> float:
        """Test the accuracies of two methods that were judged on the same folds."""
        units = np.arange(len(self.truth)) if self.groups is None else self.groups
        by_unit = metrics.sign_test(
            *(np.bincount(units, (v.predicted == v.truth).sum(axis=0)) for v in (self, other))
        )
        n_folds = int(self.fold.max()) + 1
        if n_folds == 1:
            return by_unit.pvalue
        by_fold = metrics.corrected_t_test(
            self._fold_accuracies(), other._fold_accuracies(), n_train=n_folds - 1, n_test=1
        )
        # One row's difference in each of a few folds has no variance, and would give p = 0.
        return max(by_fold.pvalue, by_unit.pvalue)

    def of_groups(self, rule: str, group_truth: np.ndarray | None) -> "Verdicts":
        """Judge whole groups. Without `group_truth`, the rule also gives their true labels."""
        assert self.groups is not None
        _, first, groups = np.unique(self.groups, return_index=True, return_inverse=True)

        def decide(classes: np.ndarray) -> np.ndarray:
            votes = np.zeros((len(first), len(self.labels)))
            np.add.at(votes, (groups, classes), 1)
            if self.positive is not None:
                # Under "any" one row outvotes the rest; under "majority" it only breaks a tie.
                has_one = votes[:, self.positive] > 0
                votes[has_one, self.positive] += np.inf if rule == "any" else 0.5
            return votes.argmax(axis=1)

        truth = decide(self.truth) if group_truth is None else group_truth[first]
        predicted = np.array([decide(classes) for classes in self.predicted])
        fold = self.fold[:, first]
        return Verdicts(self.labels, self.positive, truth, predicted, fold, unit="group")

    def _fold_accuracies(self) -> np.ndarray:
        folds = zip(self.fold, self.predicted == self.truth, strict=True)
        return np.concatenate([np.bincount(fold, hit) / np.bincount(fold) for fold, hit in folds])
