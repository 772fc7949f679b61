"""From a machine's weights and C to its dual, and from a solved dual to its certificate."""

import math

import numpy as np

from pqsvm.runtime.compiled import inner, scanning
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
from pqsvm.solvers.flat import flat_plane
from pqsvm.solvers.kernel.small import rounding
from pqsvm.solvers.kernel.smo import Dual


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


@scanning
def bias(dual: Dual) -> float:
    """LIBSVM's choice: the mean over the free rows, or else the middle of the interval."""
    largest = 0.0
    for k in range(len(dual.beta)):
        largest = max(largest, abs(dual.beta[k]))
    total, count, top, bottom = 0.0, 0, -np.inf, np.inf
    for k in range(len(dual.beta)):
        beta, gradient, width = dual.beta[k], dual.gradient[k], dual.high[k] - dual.low[k]
        # A multiplier within rounding of a bound is at it.
        margin = min(1e-12 * width, 1e-10 * largest) if width < np.inf else 0.0
        rises, falls = beta < dual.high[k] - margin, beta > dual.low[k] + margin
        total += gradient if rises & falls else 0.0
        count += rises & falls
        top = max(top, gradient if rises else -np.inf)
        bottom = min(bottom, gradient if falls else np.inf)
    return total / count if count else 0.5 * (top + bottom)


@inner
def certify(
    dual: Dual,
    weights: np.ndarray,
    C: float,
    settings: Settings,
    target: float,
    status: int,
    indefinite: bool,
    out: np.ndarray,
    report: np.ndarray,
) -> bool:
    """Write the coefficients to `out`, and the report. Returns whether to tighten `target`."""
    b = bias(dual) if settings.fit_intercept else 0.0
    total = energy = loss = ridge_energy = positive = negative = scale = 0.0
    least_positive = least_negative = np.inf
    for k in range(len(weights)):
        score, beta = _score(dual, k, weights[k]), dual.beta[k]
        margin = score + b if weights[k] > 0.0 else -score - b
        shortfall = max(1.0 - margin, 0.0)
        loss += abs(weights[k]) * (shortfall * shortfall if settings.squared else shortfall)
        total += abs(beta)
        energy += beta * score
        b = b if abs(dual.diagonal[k]) < 1e150 else np.nan
        scale = max(scale, dual.diagonal[k])
        positive, negative = positive + max(weights[k], 0.0), negative + max(-weights[k], 0.0)
        ridge_energy += dual.ridge[k] * beta * beta
        least_positive = min(least_positive, margin if weights[k] > 0.0 else np.inf)
        least_negative = min(least_negative, np.inf if weights[k] > 0.0 else margin)
    noise = rounding(dual)
    indefinite = indefinite or energy < -max(1e-6, 100.0 * noise) * total
    length, stretch = math.sqrt(max(energy, 0.0)), 1.0
    if C == np.inf:
        least = min(least_positive, least_negative)
        if settings.fit_intercept:
            least = 0.5 * (least_positive + least_negative)
            b += 0.5 * (least_negative - least_positive)
        if least > 0.0 and noise < 0.1 * least:
            stretch = 1.0 / (least - 5.0 * noise)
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
    flat = C * flat_plane(positive, negative, settings.squared, settings.fit_intercept)[0]
    # Whether w = 0 is optimal is settled by solving on until one of the two is plainly better.
    close_call = C < np.inf and primal >= flat * (1.0 - 1e-10)
    if close_call and lower >= flat * (1.0 - 1e-9) and energy <= 1e-13 * total * total * scale:
        length, close_call = 0.0, False
    for k in range(len(weights)):
        out[k] = stretch * dual.beta[k]
    report[INTERCEPT], report[OBJECTIVE] = stretch * b, primal
    report[GAP] = np.nan if indefinite else gap
    report[NORM] = np.nan if indefinite else stretch * length
    report[STATUS] = INDEFINITE if indefinite and C == np.inf else status
    # With a large C, margins within `tol` can still leave a wide gap.
    unsure = gap > max(30.0 * settings.tol, 1e-4) or close_call
    return status == SOLVED and not indefinite and unsure and target > 1e-11


@inner
def first_target(C: float, tol: float) -> float:
    """A hard margin is stretched afterwards, which may double a violation."""
    return 0.5 * tol if C == np.inf else tol
