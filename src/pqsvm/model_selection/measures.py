"""The commonest of scikit-learn's named measures, for all candidates and folds at once.

Its own scorers check their input for longer than a small fit takes. Wherever one of them would
warn or raise, the functions here return None, and leave the case to it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pqsvm.training.tasks import Targets

MOST_CELLS = 2**22  # of the table of folds and classes that is counted for each candidate


class ScoredRows:
    """The true targets of the rows of all folds, which `starts` cuts apart."""

    def __init__(self, truth: Targets, starts: np.ndarray) -> None:
        self.values, self.weights, self.classes = truth.values, truth.sample_weight, truth.classes
        self.firsts = starts[:-1]
        self.folds = np.repeat(np.arange(len(self.firsts)), np.diff(starts))
        self.totals = self.sums(1.0)

    def sums(self, values: np.ndarray | float) -> np.ndarray:
        return np.add.reduceat(values * self.weights, self.firsts)

    def means(self, values: np.ndarray) -> np.ndarray:
        return self.sums(values) / self.totals

    def by_class(self, labels: np.ndarray, counted: np.ndarray | float = 1.0) -> np.ndarray:
        """(fold, class): the weight of the `counted` rows under each of these labels."""
        n_classes = len(self.classes)
        cells, size = self.folds * n_classes + labels, len(self.firsts) * n_classes
        return np.bincount(cells, self.weights * counted, size).reshape(-1, n_classes)


def _accuracy(rows: ScoredRows, predicted: np.ndarray) -> np.ndarray:
    return rows.means(predicted == rows.values)


def _balanced_accuracy(rows: ScoredRows, predicted: np.ndarray) -> np.ndarray:
    """Each class that a fold has counts once."""
    true, hits = rows.by_class(rows.values), rows.by_class(rows.values, predicted == rows.values)
    return (hits / np.where(true > 0, true, 1.0)).sum(axis=1) / (true > 0).sum(axis=1)


def _rate(
    recall_share: float, average: str, rows: ScoredRows, predicted: np.ndarray
) -> np.ndarray | None:
    """Hits over a blend of the true and the predicted: precision at 0, F1 at ½, recall at 1."""
    true, hits = rows.by_class(rows.values), rows.by_class(rows.values, predicted == rows.values)
    called = rows.by_class(predicted)
    blend, shares = recall_share * true + (1.0 - recall_share) * called, (true + called > 0) * 1.0
    if average == "binary":
        is_positive = [label == 1 for label in rows.classes.tolist()]
        if len(is_positive) != 2 or not any(is_positive):
            return None
        shares[:] = is_positive
    if not (blend[shares > 0].all() and rows.weights.all()):
        return None
    shares = true if average == "weighted" else shares
    return (shares * hits / np.where(blend > 0, blend, 1.0)).sum(axis=1) / shares.sum(axis=1)


def _area(rows: ScoredRows, scores: np.ndarray) -> np.ndarray | None:
    """The chance that a positive row scores above a negative one of its fold; a tie is a half."""
    sides = rows.by_class(rows.values)
    if sides.shape[1] != 2 or scores.ndim != 1 or not sides.all():
        return None
    order = np.lexsort((scores, rows.folds))
    is_new = np.append(True, scores[order[1:]] != scores[order[:-1]])
    is_new[rows.firsts] = True
    ties, weights = np.flatnonzero(is_new), rows.weights[order]
    negative, positive = (
        np.add.reduceat(weights * (rows.values[order] == k), ties) for k in (0, 1)
    )
    below = negative.cumsum() - negative
    below -= below[ties.searchsorted(rows.firsts)][rows.folds[ties]]
    return np.bincount(rows.folds[ties], positive * (below + negative / 2)) / sides.prod(axis=1)


def _squared_error(rows: ScoredRows, predicted: np.ndarray) -> np.ndarray:
    return rows.means((predicted - rows.values) ** 2)


def _r2(rows: ScoredRows, predicted: np.ndarray) -> np.ndarray | None:
    values, firsts = rows.values, rows.firsts
    spread = np.maximum.reduceat(values, firsts) - np.minimum.reduceat(values, firsts)
    variances = _squared_error(rows, rows.means(values)[rows.folds])
    if not (spread.all() and variances.all()):
        return None
    return 1.0 - _squared_error(rows, predicted) / variances


_Formula = Callable[[ScoredRows, np.ndarray], np.ndarray | None]
OF_LABELS: dict[str, _Formula] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    **{
        name + suffix: partial(_rate, recall_share, suffix[1:] or "binary")
        for name, recall_share in (("precision", 0.0), ("f1", 0.5), ("recall", 1.0))
        for suffix in ("", "_macro", "_weighted")
    },
}
OF_DECISIONS: dict[str, _Formula] = {"roc_auc": _area}
OF_NUMBERS: dict[str, _Formula] = {
    "r2": _r2,
    "neg_mean_squared_error": lambda *given: -_squared_error(*given),
    "neg_root_mean_squared_error": lambda *given: -np.sqrt(_squared_error(*given)),
    "neg_mean_absolute_error": lambda rows, predicted: -rows.means(abs(predicted - rows.values)),
}


def is_direct(measure: Any) -> bool:
    return any(measure in table for table in (OF_LABELS, OF_DECISIONS, OF_NUMBERS))


def measure_directly(
    measure: Any, rows: ScoredRows, answers: list[np.ndarray]
) -> np.ndarray | None:
    """(candidate, fold). `answers` has each candidate's outcomes, or for an area its decisions."""
    formula = (OF_LABELS | OF_DECISIONS if len(rows.classes) else OF_NUMBERS).get(measure)
    is_large = measure != "accuracy" and len(rows.firsts) * len(rows.classes) > MOST_CELLS
    if formula is None or is_large or not rows.totals.all():
        return None
    found = [formula(rows, own) for own in answers]
    return None if any(own is None for own in found) else np.array(found)
