"""The area under the ROC curve, from comparisons between rows of the same fold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pqsvm.metrics.glossary import ESTIMATE, FIGURE
from pqsvm.metrics.inputs import Label, checked_scores, unit_codes
from pqsvm.metrics.intervals import (
    NO_ESTIMATE,
    Estimate,
    Share,
    share_limits,
    summed_reach,
    wilson,
)
from pqsvm.runtime.docstrings import documented


class Placements(NamedTuple):
    """Each row's share of its fold's other side that it is ranked correctly against.

    Both arrays are (repeats, rows). Under `weights`, which sum to the number of repeats on each
    side, the mean placement of either side is the area (DeLong and others, 1988).
    """

    values: np.ndarray
    weights: np.ndarray

    @property
    def area(self) -> float:
        total = self.weights.sum()
        return float((self.values * self.weights).sum() / total) if total else np.nan


@documented(FIGURE, returns=ESTIMATE)
def auc(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Label | None = None,
    labels: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the chance that a positive row scores above a negative one, with ties as a half.

    `scores` are those of `positive`, which defaults to the later of two classes. With a last axis
    that has a score for each of more than two `labels`, and no `positive`, the result is the mean
    over the classes, each against the rest.

    Models of different folds score on different scales. Give each row's fold as `folds`: the result
    is then the mean of the folds' own areas, weighted by their rows.
    """
    inside, values = checked_scores(y_true, scores, positive, labels)
    units = unit_codes(groups, len(inside))
    sides = []
    for own, own_scores in zip(inside.T, np.moveaxis(values, 2, 0), strict=True):
        placed, weights = placements(own, own_scores, folds)
        if weights.any():
            totals, sizes = (placed * weights).mean(axis=0), weights.mean(axis=0)
            sides += [Share.by_unit(totals * side, sizes * side, units) for side in (own, ~own)]
    if not sides:
        return NO_ESTIMATE
    area, n_classes = float(np.mean([side.value for side in sides])), len(sides) // 2
    down, up = summed_reach(sides, [share_limits(side, confidence) for side in sides])
    # An area varies no more than a proportion of the smaller side's units (van Dantzig, 1951).
    low, high = wilson(area, min(side.n_units for side in sides), confidence)
    low, high = max(low, area - down / n_classes), min(high, area + up / n_classes)
    return Estimate(area, low, high, len(inside))


def placements(inside: np.ndarray, scores: np.ndarray, folds: ArrayLike | None) -> Placements:
    """Place the rows that are `inside` a class against the rest, and the rest against them."""
    values, weights = np.zeros(scores.shape), np.zeros(scores.shape)
    for repeat, positives, negatives in sides_by_fold(inside, scores.shape, folds):
        n_rows = len(positives) + len(negatives)
        for own, others, sign in ((positives, negatives, 1), (negatives, positives, -1)):
            rivals, ours = np.sort(sign * scores[repeat, others]), sign * scores[repeat, own]
            beaten = rivals.searchsorted(ours, "left") + rivals.searchsorted(ours, "right")
            values[repeat, own] = beaten / (2 * len(others))
            weights[repeat, own] = n_rows / len(own)
    return Placements(values, weights * (2 * len(scores) / (weights.sum() or 1.0)))


def sides_by_fold(
    inside: np.ndarray, shape: tuple[int, ...], folds: ArrayLike | None
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the repeat, the positive rows and the negative rows of each fold that has both."""
    if folds is not None and np.shape(folds) not in (shape, shape[1:]):
        raise ValueError(f"There are {shape[1]} rows, but folds has shape {np.shape(folds)}.")
    for repeat, of_row in enumerate(np.broadcast_to(0 if folds is None else folds, shape)):
        order = np.argsort(of_row, kind="stable")
        starts = np.unique(of_row[order], return_index=True)[1]
        for rows in np.split(order, starts[1:]):
            if inside[rows].any() and not inside[rows].all():
                yield repeat, rows[inside[rows]], rows[~inside[rows]]
