"""From a machine's weights and C to its dual, and from a solved dual to its certificate."""

import math

import numpy as np

from pqsvm.compiled import inner
from pqsvm.solvers.batch import (
    GAP,
    INDEFINITE,
    INTERCEPT,
    NORM,
    NOT_SEPARABLE,
    OBJECTIVE,
    SOLVED,
    STALLED,
    STATUS,
    Settings,
)
from pqsvm.solvers.kernel.small import rounding
from pqsvm.solvers.kernel.smo import Dual, extremes


@inner
def _score(dual: Dual, k: int, weight: float) -> float:
    """(Kβ)_k, recovered from the gradient."""
    return math.copysign(1.0, weight) - dual.gradient[k] - dual.ridge[k] * dual.beta[k]


@inner
def set_cost(dual: Dual, weights: np.ndarray, C: float, squared: bool) -> None:
    """Set the bounds for C, and scale β into them. The gradient must match β on entry."""
    growth, total, energy = np.inf, 0.0, 0.0
    for k in range(len(weights)):
        if dual.beta[k] != 0.0:
            growth = min(growth, C * weights[k] / dual.beta[k])
            total += abs(dual.beta[k])
            energy += dual.beta[k] * _score(dual, k, weights[k])
    # Scaling keeps the rows that were at the old bound at the new one; use it if the dual gains.
    if squared or growth == np.inf or (growth > 1.0 and 2.0 * total < (growth + 1.0) * energy):
        growth = 1.0
    for k in range(len(weights)):
        weight = weights[k]
        score = growth * _score(dual, k, weight)
        bound = math.copysign(np.inf, weight) if squared else C * weight
        dual.low[k], dual.high[k] = min(bound, 0.0), max(bound, 0.0)
        dual.ridge[k] = 0.5 / (C * abs(weight)) if squared else 0.0
        beta = growth * dual.beta[k]
        dual.beta[k] = bound if abs(beta) > (1.0 - 1e-14) * abs(bound) else beta
        dual.gradient[k] = math.copysign(1.0, weight) - score - dual.ridge[k] * dual.beta[k]


@inner
def bias(dual: Dual) -> float:
    """LIBSVM's choice: the mean over the free rows, or else the middle of the interval."""
    total, count = 0.0, 0
    for k in range(len(dual.beta)):
        # A multiplier within rounding of a bound is at it.
        margin = 1e-12 * min(dual.high[k] - dual.low[k], abs(dual.beta[k]) * 1e12)
        margin = margin if dual.high[k] - dual.low[k] < np.inf else 0.0
        free = (dual.beta[k] > dual.low[k] + margin) & (dual.beta[k] < dual.high[k] - margin)
        total += dual.gradient[k] if free else 0.0
        count += free
    if count:
        return total / count
    top, bottom = extremes(dual)
    return 0.5 * (top + bottom)


@inner
def certify(
    dual: Dual,
    weights: np.ndarray,
    C: float,
    settings: Settings,
    status: int,
    indefinite: bool,
    out: np.ndarray,
    report: np.ndarray,
) -> None:
    """Write the model's coefficients to `out`, and its report."""
    b = bias(dual) if settings.fit_intercept else 0.0
    total = energy = loss = ridge_energy = 0.0
    least_positive = least_negative = np.inf
    for k in range(len(weights)):
        score, beta = _score(dual, k, weights[k]), dual.beta[k]
        margin = score + b if weights[k] > 0.0 else -score - b
        shortfall = max(1.0 - margin, 0.0)
        loss += abs(weights[k]) * (shortfall * shortfall if settings.squared else shortfall)
        total += abs(beta)
        energy += beta * score
        b = b if abs(dual.diagonal[k]) < 1e150 else np.nan
        ridge_energy += dual.ridge[k] * beta * beta
        least_positive = min(least_positive, margin if weights[k] > 0.0 else np.inf)
        least_negative = min(least_negative, np.inf if weights[k] > 0.0 else margin)
    noise = rounding(dual)
    indefinite = indefinite or energy < -max(1e-6, 100.0 * noise) * total
    length, stretch = math.sqrt(max(energy, 0.0)), 1.0
    if np.inf == C:
        least = min(least_positive, least_negative)
        if settings.fit_intercept:
            least = 0.5 * (least_positive + least_negative)
            b += 0.5 * (least_negative - least_positive)
        if least > 0.0 and noise < 0.1 * least:
            stretch = 1.0 / least
        elif status == STALLED or noise > 0.01:
            status = NOT_SEPARABLE
        primal, lower = length * stretch, total / length if least > 0.0 else 0.0
    else:
        primal, lower = 0.5 * energy + C * loss, total - 0.5 * (energy + ridge_energy)
    gap = max(1.0 - lower / primal, 0.0)
    if status == STALLED and gap < 1e-9 and noise < 1e-9:
        status = SOLVED
    elif status == STALLED:
        # The scores behind both objectives are only known to within the noise.
        gap = min(max(gap, noise * total / abs(primal)), max(gap, 1.0))
    for k in range(len(weights)):
        out[k] = stretch * dual.beta[k]
    report[INTERCEPT], report[OBJECTIVE] = stretch * b, primal
    report[GAP] = np.nan if indefinite else gap
    report[NORM] = np.nan if indefinite else stretch * length
    report[STATUS] = INDEFINITE if indefinite and np.inf == C else status


@inner
def first_target(C: float, tol: float) -> float:
    """A hard margin is stretched afterwards, which may double a violation."""
    return 0.5 * tol if np.inf == C else tol


@inner
def wants_more(report: np.ndarray, target: float, tol: float) -> bool:
    """With a large C, margins within `tol` can still leave a wide gap."""
    return report[STATUS] == SOLVED and report[GAP] > max(30.0 * tol, 1e-4) and target > 1e-11
