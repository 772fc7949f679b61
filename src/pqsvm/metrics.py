"""Sensitivity, specificity and accuracy with intervals, and tests between two models.

`y_pred` is one prediction for each row, or an array (repeats, rows) from repeated
cross-validation. Repeats are averaged: they add no rows, so they do not narrow an interval.
`groups` names the subject of each row, and widens the intervals as far as a subject's rows agree.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


class Estimate(NamedTuple):
    """A proportion of `n` rows, with its Wilson interval. NaN where there are no rows."""

    value: float
    low: float
    high: float
    n: int


class ClassRates(NamedTuple):
    """How well one class is told from all the others."""

    sensitivity: Estimate
    specificity: Estimate
    accuracy: Estimate


class Difference(NamedTuple):
    """The mean of a − b, the test's statistic and its two-sided p-value."""

    mean: float
    statistic: float
    pvalue: float


def accuracy(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the share of rows that were predicted correctly."""
    truth, predicted, subjects = _checked(y_true, y_pred, groups)
    return _proportion((predicted == truth).mean(axis=0), subjects, confidence)


def per_class(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Sequence[Any] | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> dict[Any, ClassRates]:
    """Return the rates of each class (by default, all that occur) against the rest."""
    truth, predicted, subjects = _checked(y_true, y_pred, groups)
    rates = {}
    for label in np.union1d(truth, predicted).tolist() if labels is None else labels:
        inside = truth == label
        hits = ((predicted == label) == inside).mean(axis=0)
        rates[label] = ClassRates(
            *(
                _proportion(hits[rows], None if subjects is None else subjects[rows], confidence)
                for rows in (inside, ~inside, slice(None))
            )
        )
    return rates


def sensitivity(
    y_true: ArrayLike, y_pred: ArrayLike, *, positive: Any = None, **options: Any
) -> Estimate:
    """Return the share of positive rows that were predicted positive.

    `positive` defaults to the later of two classes. `groups` and `confidence` are as in `accuracy`.
    """
    return _positive_rates(y_true, y_pred, positive, options).sensitivity


def specificity(
    y_true: ArrayLike, y_pred: ArrayLike, *, positive: Any = None, **options: Any
) -> Estimate:
    """Return the share of other rows that were not predicted positive. See `sensitivity`."""
    return _positive_rates(y_true, y_pred, positive, options).specificity


def corrected_t_test(
    scores_a: ArrayLike, scores_b: ArrayLike, *, n_train: float, n_test: float
) -> Difference:
    """Compare two models' scores on the same folds, by Nadeau and Bengio's resampled t-test.

    Training sets overlap, so the variance of the mean difference is taken as
    (1 / folds + n_test / n_train) times that of one fold's difference.
    """
    differences = _paired_differences(scores_a, scores_b)
    if len(differences) < 2 or not (n_train > 0 and n_test > 0):
        raise ValueError("The test needs two or more folds, and positive n_train and n_test.")
    mean = float(differences.mean())
    variance = differences.var(ddof=1) * (1 / len(differences) + n_test / n_train)
    with np.errstate(divide="ignore"):
        statistic = float(mean / np.sqrt(variance)) if mean else 0.0
    pvalue = 2 * special.stdtr(len(differences) - 1, -abs(statistic))
    return Difference(mean, statistic, float(pvalue))


def sign_test(scores_a: ArrayLike, scores_b: ArrayLike) -> Difference:
    """Compare two models on the rows or subjects of one test set. The statistic is a's wins.

    With scores of 1 for right and 0 for wrong, this is McNemar's exact test.
    """
    differences = _paired_differences(scores_a, scores_b)
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    pvalue = min(1.0, 2 * special.bdtr(min(wins, losses), wins + losses, 0.5))
    return Difference(float(differences.mean()), wins, float(pvalue))


def _paired_differences(scores_a: ArrayLike, scores_b: ArrayLike) -> np.ndarray:
    a, b = np.asarray(scores_a, dtype=float), np.asarray(scores_b, dtype=float)
    if a.ndim != 1 or a.shape != b.shape or not a.size or not np.isfinite(a - b).all():
        raise ValueError("The scores must be two lists of finite numbers, of the same length.")
    return a - b


def _positive_rates(
    y_true: ArrayLike, y_pred: ArrayLike, positive: Any, options: dict[str, Any]
) -> ClassRates:
    rates = per_class(y_true, y_pred, **options)
    if positive is None and len(rates) == 2:
        positive = list(rates)[1]
    if positive not in rates:
        raise ValueError(f"positive must be one of {list(rates)}, not {positive!r}.")
    return rates[positive]


def _checked(
    y_true: ArrayLike, y_pred: ArrayLike, groups: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    truth, predicted = np.asarray(y_true), np.atleast_2d(np.asarray(y_pred))
    if truth.ndim != 1 or predicted.shape[1:] != truth.shape:
        raise ValueError(f"y_true has shape {truth.shape}, but y_pred has {np.shape(y_pred)}.")
    if truth.size and isinstance(truth.flat[0], str) != isinstance(predicted.flat[0], str):
        raise ValueError("One of y_true and y_pred holds text, and the other numbers.")
    if (truth != truth).any() or (predicted != predicted).any():
        raise ValueError("The labels contain NaN.")
    if groups is None:
        return truth, predicted, None
    if np.shape(groups) != truth.shape:
        raise ValueError(f"y_true has shape {truth.shape}, but groups has {np.shape(groups)}.")
    return truth, predicted, np.asarray(groups)


def _proportion(hits: np.ndarray, groups: np.ndarray | None, confidence: float) -> Estimate:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, not {confidence}.")
    if not len(hits):
        return Estimate(np.nan, np.nan, np.nan, 0)
    share = float(hits.mean())
    n = len(hits) if groups is None else _effective_rows(hits, groups)
    pull = float(special.ndtri((1 + confidence) / 2)) ** 2 / n
    centre = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    low = 0.0 if share == 0 else centre - reach
    high = 1.0 if share == 1 else centre + reach
    return Estimate(share, low, high, len(hits))


def _effective_rows(hits: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent rows would give the variance seen between the groups."""
    share = hits.mean()
    residuals = np.bincount(np.unique(groups, return_inverse=True)[1], hits - share)
    n_groups = len(residuals)
    if n_groups == 1 or share in (0, 1):
        return n_groups
    variance = (residuals**2).sum() * n_groups / (n_groups - 1) / len(hits) ** 2
    return float(share * (1 - share) / max(variance, share * (1 - share) / len(hits)))
