"""Shares of rows that were classified correctly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pqsvm.metrics.glossary import ESTIMATE, FIGURE
from pqsvm.metrics.inputs import Label, checked_labels, positive_class, unit_codes
from pqsvm.metrics.intervals import NO_ESTIMATE, Estimate, Share, proportion, summed_reach
from pqsvm.runtime.docstrings import documented


class ClassRates(NamedTuple):
    """How well one class is told from all the others.

    Attributes
    ----------
    sensitivity : Estimate
        The share of the class's rows that were found.
    specificity : Estimate
        The share of the other rows that were not taken for it.
    accuracy : Estimate
        The share of all rows that were put on the right side.
    """

    sensitivity: Estimate
    specificity: Estimate
    accuracy: Estimate


@documented(FIGURE, returns=ESTIMATE)
def accuracy(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the share of rows that were predicted correctly."""
    truth, predicted = checked_labels(y_true, y_pred)
    return _rate(predicted == truth, np.True_, unit_codes(groups, len(truth)), confidence)


@documented(FIGURE, returns=ESTIMATE)
def balanced_accuracy(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the mean of the true classes' sensitivities. Any constant guess has 1 / classes."""
    truth, predicted = checked_labels(y_true, y_pred)
    if not len(truth):
        return NO_ESTIMATE
    units, hits = unit_codes(groups, len(truth)), (predicted == truth).mean(axis=0)
    shares, limits = [], []
    for label in np.unique(truth):
        inside = truth == label
        shares.append(Share.by_unit(hits * inside, inside, units))
        limits.append(proportion(hits * inside, inside, units, confidence)[1:3])
    value = float(np.mean([share.value for share in shares]))
    down, up = summed_reach(shares, limits)
    return Estimate(value, value - down / len(shares), value + up / len(shares), len(truth))


@documented(FIGURE)
def per_class(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Sequence[Label] | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> dict[Label, ClassRates]:
    """Return the rates of each class (by default, all that occur) against the rest.

    Returns
    -------
    dict of ClassRates
        The rates of each label.
    """
    truth, predicted = checked_labels(y_true, y_pred)
    units, rates = unit_codes(groups, len(truth)), {}
    for label in np.union1d(truth, predicted).tolist() if labels is None else labels:
        inside = truth == label
        right = (predicted == label) == inside
        rates[label] = ClassRates(
            *(_rate(right, among, units, confidence) for among in (inside, ~inside, np.True_))
        )
    return rates


@documented(FIGURE, returns=ESTIMATE)
def sensitivity(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    positive: Label | None = None,
    labels: Sequence[Label] | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the share of positive rows that were predicted positive."""
    inside, called = _sides(y_true, y_pred, positive, labels)
    return _rate(called, inside, unit_codes(groups, len(inside)), confidence)


@documented(FIGURE, returns=ESTIMATE)
def specificity(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    positive: Label | None = None,
    labels: Sequence[Label] | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the share of other rows that were not predicted positive."""
    inside, called = _sides(y_true, y_pred, positive, labels)
    return _rate(~called, ~inside, unit_codes(groups, len(inside)), confidence)


@documented(FIGURE, returns=ESTIMATE)
def ppv(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    positive: Label | None = None,
    labels: Sequence[Label] | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the share of positive predictions that were right."""
    inside, called = _sides(y_true, y_pred, positive, labels)
    return _rate(inside, called, unit_codes(groups, len(inside)), confidence)


@documented(FIGURE, returns=ESTIMATE)
def npv(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    positive: Label | None = None,
    labels: Sequence[Label] | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the share of negative predictions that were right."""
    inside, called = _sides(y_true, y_pred, positive, labels)
    return _rate(~inside, ~called, unit_codes(groups, len(inside)), confidence)


def _sides(
    y_true: ArrayLike, y_pred: ArrayLike, positive: Label | None, labels: Sequence[Label] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return which rows are positive, and which were called so."""
    truth, predicted = checked_labels(y_true, y_pred)
    classes = np.union1d(truth, predicted).tolist() if labels is None else list(labels)
    label = positive_class(classes, positive)
    return truth == label, predicted == label


def _rate(
    right: np.ndarray, among: np.ndarray | np.bool_, units: np.ndarray, confidence: float
) -> Estimate:
    hits = right & among
    trials = np.broadcast_to(among, hits.shape)
    return proportion(hits.mean(axis=0), trials.mean(axis=0), units, confidence)
