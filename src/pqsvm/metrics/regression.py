"""The size of a regression's errors. Being skewed, each gets its interval on a log scale."""

import numpy as np
from numpy.typing import ArrayLike

from pqsvm.metrics.glossary import ESTIMATE, FIGURE
from pqsvm.metrics.inputs import checked_labels, unit_codes
from pqsvm.metrics.intervals import Estimate, jackknife
from pqsvm.runtime.docstrings import documented


@documented(FIGURE, returns=ESTIMATE)
def rmse(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the root of the mean squared error."""
    *limits, n = mean_loss(_errors(y_true, y_pred) ** 2, groups, confidence)
    value, low, high = np.sqrt(limits).tolist()
    return Estimate(value, low, high, n)


@documented(FIGURE, returns=ESTIMATE)
def mae(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the mean absolute error."""
    return mean_loss(np.abs(_errors(y_true, y_pred)), groups, confidence)


@documented(FIGURE, returns=ESTIMATE)
def r2(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the share of the target's variance that is explained. Guessing the mean gives 0."""
    squares = (_errors(y_true, y_pred) ** 2).mean(axis=0)
    truth = np.asarray(y_true, dtype=float)
    if not np.ptp(truth):
        return Estimate(np.nan, np.nan, np.nan, len(truth))
    centred = truth - truth.mean()

    def log_unexplained(error: np.ndarray, square: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.log(error / (square - mean**2))

    units = unit_codes(groups, len(truth))
    *logs, n = jackknife(log_unexplained, [squares, centred**2, centred], units, confidence)
    value, high, low = (1 - _exponentials(logs)).tolist()
    return Estimate(value, low, high, n)


def mean_loss(losses: np.ndarray, groups: ArrayLike | None, confidence: float = 0.95) -> Estimate:
    """Return the mean of (repeats, rows) losses, which have no upper bound."""
    units = unit_codes(groups, losses.shape[1])
    *logs, n = jackknife(np.log, [losses.mean(axis=0)], units, confidence)
    value, low, high = _exponentials(logs).tolist()
    return Estimate(value, low, high, n)


def _exponentials(logs: list[float]) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(logs)


def _errors(y_true: ArrayLike, y_pred: ArrayLike) -> np.ndarray:
    truth, predicted = checked_labels(np.asarray(y_true, float), np.asarray(y_pred, float))
    return predicted - truth
