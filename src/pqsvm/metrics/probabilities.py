"""How well predicted probabilities agree with what happened."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pqsvm.metrics.glossary import ESTIMATE, FIGURE
from pqsvm.metrics.inputs import Label, checked_scores, unit_codes
from pqsvm.metrics.intervals import Estimate, Share, jackknife, share_limits, student_quantile
from pqsvm.runtime.docstrings import documented

_CERTAIN = 1e-12  # keeps the log odds of probabilities 0 and 1 finite
_MOST_STEPS = 50  # Newton's method needs under ten, unless the slope grows without end


@documented(FIGURE, returns=ESTIMATE)
def brier(
    y_true: ArrayLike,
    probabilities: ArrayLike,
    *,
    positive: Label | None = None,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the mean squared error of the probabilities, which are shaped like `auc`'s scores.

    Over more than two classes the squares are summed, so the score runs from 0 to 2.
    """
    inside, chances = _checked(y_true, probabilities, positive, labels)
    worst = min(inside.shape[1], 2)
    errors = ((chances - inside) ** 2).sum(axis=2).mean(axis=0) / worst
    share = Share.by_unit(errors, np.ones_like(errors), unit_codes(groups, len(errors)))
    low, high = share_limits(share, confidence)
    return Estimate(worst * share.value, worst * low, worst * high, len(errors))


@documented(FIGURE, returns=ESTIMATE)
def calibration_slope(
    y_true: ArrayLike,
    probabilities: ArrayLike,
    *,
    positive: Label | None = None,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the slope of a logistic regression of the outcome on the predicted log odds.

    It is 1 for calibrated probabilities, and below 1 for ones that are too sure. More than two
    classes share one regression. The slope is NaN where the probabilities are all alike, or where
    they part the outcomes completely.
    """
    inside, chances = _checked(y_true, probabilities, positive, labels)
    units = unit_codes(groups, len(inside))
    odds = special.logit(chances.clip(_CERTAIN, 1 - _CERTAIN)).ravel()
    outcomes = np.broadcast_to(inside, chances.shape).ravel()
    ones, zeros = odds[outcomes], odds[~outcomes]
    if not (len(ones) and len(zeros) and ones.min() < zeros.max() and zeros.min() < ones.max()):
        return Estimate(np.nan, np.nan, np.nan, len(inside))
    design = np.column_stack([np.ones_like(odds), (odds - odds.mean()) / odds.std()])
    line = _logistic_line(design, outcomes)
    of_entry = np.broadcast_to(units[:, None], chances.shape).ravel()
    error = _slope_error(design, outcomes, line, of_entry, len(chances))
    reach = student_quantile(units.max() + 1, confidence) * error
    slope, low, high = (line[1] + np.array([0, -reach, reach])) / odds.std()
    return Estimate(float(slope), float(low), float(high), len(inside))


@documented(FIGURE, returns=ESTIMATE)
def observed_expected(
    y_true: ArrayLike,
    probabilities: ArrayLike,
    *,
    positive: Label | None = None,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return the number of positive rows over the number that the probabilities add up to.

    It is above 1 where the probabilities are too low on the whole, as in a cohort with more
    disease than the training rows had. The calibration slope cannot see that.
    """
    inside, chances = _checked(y_true, probabilities, positive, labels)
    if inside.shape[1] > 1:
        raise ValueError("With more than two classes, name one of them as positive.")
    terms = [inside[:, 0].astype(float), chances[..., 0].mean(axis=0)]
    units = unit_codes(groups, len(inside))
    *logs, n = jackknife(lambda seen, due: np.log(seen / due), terms, units, confidence)
    with np.errstate(over="ignore"):
        value, low, high = np.exp(logs).tolist()
    return Estimate(value, low, high, n)


def _checked(
    y_true: ArrayLike, probabilities: ArrayLike, positive: Label | None, labels: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    inside, chances = checked_scores(y_true, probabilities, positive, labels)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise ValueError("Probabilities must lie between 0 and 1.")
    return inside, chances


def _logistic_line(design: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return the intercept and the slope of greatest likelihood, by Newton's method."""

    def loss(line: np.ndarray) -> float:
        return np.logaddexp(0, np.where(outcomes, -1, 1) * (design @ line)).sum()

    line = np.array([special.logit(outcomes.mean()), 0.0])
    for _ in range(_MOST_STEPS):
        fitted = special.expit(design @ line)
        information = design.T * (fitted * (1 - fitted)) @ design
        step = np.linalg.pinv(information) @ (design.T @ (outcomes - fitted))
        while loss(line + step) > loss(line):
            step /= 2
        line += step
        if np.abs(step).max() < 1e-8:
            break
    return line


def _slope_error(
    design: np.ndarray, outcomes: np.ndarray, line: np.ndarray, units: np.ndarray, n_repeats: int
) -> float:
    """Return the larger of the likelihood's own standard error and the jackknife's over units.

    Each unit is left out by one Newton step.
    """
    fitted, x = special.expit(design @ line), design[:, 1]
    moments = [np.bincount(units, fitted * (1 - fitted) * x**power) for power in range(3)]
    level, tilt = (np.bincount(units, (outcomes - fitted) * x**power) for power in range(2))
    a, b, c = (moment.sum() for moment in moments)
    own = n_repeats * a / (a * c - b * b)
    a, b, c = (moment.sum() - moment for moment in moments)
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = (a * tilt - b * level) / (a * c - b * b)
        return float(np.sqrt(np.maximum(own, (len(steps) - 1) * steps.var())))
