"""Primal values and dual bounds of  ω R(w) + cost Σ s_i loss_i."""

import math

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.solvers.linear.rows import Survey

# A plane divided by its least margin is stretched this much more, so that rounding leaves no loss.
CLEARANCE = 1.0 + 1e-12


@inner
def degree(r: float) -> float:
    """R(t w) = t^degree R(w)."""
    return 1.0 if r == np.inf else r


@inner
def penalty_value(length: float, r: float, log_weight: float) -> float:
    return 0.5 * math.exp(log_weight + degree(r) * math.log(length)) if length > 0.0 else 0.0


@inner
def separation(view: Survey, fit_intercept: bool) -> tuple[float, float]:
    """Return the least margin under the best bias, and the change of b that gives it."""
    if not fit_intercept:
        return min(view.least_positive, -view.most_negative), 0.0
    least = 0.5 * (view.least_positive - view.most_negative)
    change = -0.5 * (view.least_positive + view.most_negative)
    # A margin far smaller than the scores that it lies between is mostly their rounding.
    return (0.0 if 0.0 < least < 1e-3 * abs(change) else least), change


@inner
def dual_bound(
    total: float, quadratic: float, force: float, r: float, log_weight: float, most: float
) -> tuple[float, float]:
    """Maximise t·total − t²·quadratic − (ωR)*(t v) over 0 ≤ t ≤ most, where ‖v‖_r* = force.

    Returns the value and t. With a quadratic term, t is only near the best; any t gives a bound.
    """
    power = degree(r)
    if force <= 0.0 or total <= 0.0:
        return total - quadratic, 1.0
    unit = log_weight + math.log(0.5 * power / force)  # the log of the t at which ‖w‖ would be 1
    linear = total - 2.0 * quadratic
    log_t = unit
    if power > 1.0:
        log_t = unit + (power - 1.0) * math.log(linear / force) if linear > 0.0 else 0.0
    best, best_t = 0.0, 0.0
    for candidate in (min(log_t, math.log(most)), 0.0):
        if power == 1.0 and candidate > unit:
            continue
        t = math.exp(candidate)
        value = t * total - t * t * quadratic
        if power > 1.0:
            value -= t * force * math.exp((candidate - unit) / (power - 1.0)) * (1.0 - 1.0 / power)
        if value > best:
            best, best_t = value, t
    return best, best_t
