"""From a solved dual to its intercept, both objectives, and the verdict on whether it is done."""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.extremes import larger
from pqsvm.solvers.batch import (
    EPSILON,
    GAP,
    INDEFINITE,
    INTERCEPT,
    ITERATIONS,
    NORM,
    NOT_SEPARABLE,
    OBJECTIVE,
    SOLVED,
    STALLED,
    STATUS,
    Settings,
)
from pqsvm.solvers.kernel.dual import NO_GRADIENT, Dual, bracket, intercept_and_epsilon, rounding
from pqsvm.solvers.kernel.problem import Problem, has_free_margin, score
from pqsvm.solvers.kernel.small import Outcome

FLOAT64_GAP = 1e-9  # a solve that rounding stops with a gap under this has converged
# With a large C, margins within `tol` can still leave a wide gap. One above both of these, the
# first as a multiple of `tol`, calls for a tighter target.
WIDE_GAP, HARMLESS_GAP = 30.0, 1e-4
TIGHTER, TIGHTEST = 0.1, 1e-11
NO_ENERGY = 1e-13  # βᵀKβ is rounding if it is this small, relative to (Σ|β|)² max K
# A ν classifier that stalls has no margin if float64 cannot give its ρ to this relative accuracy.
MARGIN_ACCURACY = 1e-6
HOPELESS_NOISE = 0.01  # in scores of order one: β has grown without finding a hard margin
CLOSE_CALL = 1e-10  # a relative lead over w = 0 that rounding could have given
OVERFLOWING = 1e150  # a kernel value whose square is beyond float64
# One class: a prediction from inner products keeps nine digits of a kernel value, or more.
PREDICTION_ROUNDING = 4e-9


class Totals(NamedTuple):
    energy: float  # βᵀKβ = ‖w‖²
    linear: float  # the rest of the dual objective
    mass: float  # Σ|β|
    loss: float
    scale: float  # the largest diagonal


class Objectives(NamedTuple):
    primal: float
    size: float  # what the gap is relative to
    gap: float
    status: int


@inner
def _totals(dual: Dual, problem: Problem, b: float, epsilon: float, squared: bool) -> Totals:
    energy = linear = mass = loss = scale = 0.0
    for k in range(len(dual.beta)):
        beta, target, own = dual.beta[k], problem.targets[k], score(dual, problem, k)
        above, below = max(target - own - b - epsilon, 0.0), max(own + b - target - epsilon, 0.0)
        above, below = (above * above, below * below) if squared else (above, below)
        loss += problem.high[k] * above - problem.low[k] * below
        energy += beta * own
        linear += beta * (target - 0.5 * dual.ridge[k] * beta)
        mass += abs(beta)
        scale = larger(scale, abs(dual.diagonal[k]))
    return Totals(energy, linear - dual.epsilon * mass, mass, loss, scale)


@inner
def _inlier_intercept(dual: Dual, doubt: float) -> float:
    """−ρ for one class, with ρ just under the least score of a row that is below its bound."""
    edge = bracket(dual, 0.0).positive
    level = edge.top if edge.top > -NO_GRADIENT else edge.bottom
    reach, own_scale = 0.0, 0.0
    for k in range(len(dual.beta)):
        reach += dual.beta[k] * math.sqrt(abs(dual.diagonal[k]))
        own_scale = larger(own_scale, abs(dual.diagonal[k]) if dual.gradient[k] == level else 0.0)
    return level + max(PREDICTION_ROUNDING * reach * math.sqrt(own_scale), 1e-300) + doubt


@inner
def _hard_margin(dual: Dual, problem: Problem) -> tuple[float, float]:
    """The least margin, and the intercept that makes it largest."""
    positive = negative = np.inf
    for k in range(len(dual.beta)):
        if problem.targets[k] > 0.0:
            positive = min(positive, score(dual, problem, k))
        else:
            negative = min(negative, -score(dual, problem, k))
    if dual.balanced:
        return 0.5 * (positive + negative), 0.5 * (negative - positive)
    return min(positive, negative), 0.0


@inner
def is_final_target(dual: Dual, problem: Problem, tol: float, target: float) -> bool:
    """A ν classifier will be divided by ρ = −ε, and its violation with it."""
    return not has_free_margin(problem) or target <= -intercept_and_epsilon(dual)[1] * tol


@inner
def _objectives(primal: float, lower: float, status: int, noise: float, mass: float) -> Objectives:
    """The gap, and what it says of a solve that rounding has stopped."""
    size = max(abs(primal), abs(lower), 1e-300)
    gap = max((primal - lower) / size, 0.0)
    if status == STALLED and max(gap, noise) < FLOAT64_GAP:
        status = SOLVED
    elif status == STALLED:
        # The scores behind both objectives are only known to within the noise.
        gap = min(max(gap, noise * mass / size), max(gap, 1.0))
    return Objectives(primal, size, gap, status)


@inner
def _stretch(least_margin: float, status: int, noise: float) -> tuple[float, int]:
    """What a hard-margin model is multiplied by to bring every margin to 1, and its status."""
    if least_margin > 0.0 and 10.0 * noise < least_margin:
        return 1.0 / (least_margin - 5.0 * noise), status
    return 1.0, NOT_SEPARABLE if status == STALLED or noise > HOPELESS_NOISE else status


@inner
def _has_no_margin(rho: float, status: int, noise: float, target: float, tol: float) -> bool:
    """Whether a ν classifier's ρ is zero as far as float64 can tell."""
    if status == STALLED:
        return rho * max(tol, MARGIN_ACCURACY) <= 10.0 * noise
    return rho <= 10.0 * noise and target < noise


@inner
def certify(
    dual: Dual,
    problem: Problem,
    C: float,
    settings: Settings,
    target: float,
    outcome: Outcome,
    doubt: float,
    out: np.ndarray,
    report: np.ndarray,
) -> float:
    """Write the coefficients to `out`, and the report. Returns a tighter target, or zero if done.

    `doubt` bounds the error that rough arithmetic has left in the gradients at the margin.
    """
    status, noise = outcome.status, rounding(dual)
    b, epsilon = intercept_and_epsilon(dual)
    b = _inlier_intercept(dual, doubt) if problem.total != 0.0 else b
    sums = _totals(dual, problem, b, epsilon, settings.squared)
    indefinite = outcome.indefinite or sums.energy < -max(1e-6, 100.0 * noise) * sums.mass
    length, stretch = math.sqrt(max(sums.energy, 0.0)), 1.0
    if C == np.inf:
        least, b = _hard_margin(dual, problem)
        stretch, status = _stretch(least, status, noise)
        primal, lower = length * stretch, sums.mass / length if least > 0.0 else 0.0
    else:
        primal = 0.5 * sums.energy + C * (sums.loss + problem.total * b + problem.mass * epsilon)
        lower = sums.linear - 0.5 * sums.energy
    primal, size, gap, status = _objectives(primal, lower, status, noise, sums.mass)

    # No w = 0 can do better than `sums.linear`. A fit that has not plainly beaten that solves on.
    close_call = C < np.inf and primal >= sums.linear - CLOSE_CALL * size
    no_energy = abs(sums.energy) <= NO_ENERGY * sums.mass**2 * sums.scale
    if close_call and no_energy and gap <= FLOAT64_GAP:
        length, close_call = 0.0, False
    unsure = (gap > max(WIDE_GAP * settings.tol, HARMLESS_GAP) or close_call) and not indefinite
    tighter = TIGHTER * target if unsure and target > TIGHTEST else 0.0
    if has_free_margin(problem):
        if no_energy or _has_no_margin(-epsilon, status, noise, target, settings.tol):
            status = NOT_SEPARABLE
        elif not is_final_target(dual, problem, settings.tol, target):
            tighter = max(0.9 * -epsilon * settings.tol, TIGHTER**2 * target)

    for k in range(len(dual.beta)):
        out[k] = stretch * dual.beta[k]
    report[INTERCEPT] = stretch * b if sums.scale < OVERFLOWING else np.nan
    report[OBJECTIVE], report[EPSILON], report[ITERATIONS] = primal, epsilon, outcome.steps
    report[GAP] = np.nan if indefinite else gap
    report[NORM] = np.nan if indefinite else stretch * length
    report[STATUS] = INDEFINITE if indefinite and C == np.inf else status
    return tighter if status == SOLVED and outcome.status == SOLVED else 0.0


@inner
def follow_up(
    earlier: Outcome, later: Outcome, dual: Dual, problem: Problem, report: np.ndarray, tol: float
) -> Outcome:
    """Join two solves of one dual. To stall once `tol` has been met is no loss."""
    status = later.status
    if status == STALLED and earlier.status == SOLVED:
        allowed = -report[EPSILON] * tol if has_free_margin(problem) else tol
        if max(bracket(dual, 0.0).violation, rounding(dual)) <= allowed:
            status = SOLVED
    return Outcome(earlier.steps + later.steps, status, earlier.indefinite or later.indefinite)
