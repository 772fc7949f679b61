"""One round of the Newton solver: minimise the augmented Lagrangian, with the multipliers fixed.

That function is convex and has a piecewise smooth gradient, so damped semismooth Newton steps with
a line search on its slope converge, and end at once when no row crosses a kink.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import add_multiple, copy, dot, fill
from pqsvm.solvers.linear.direction import newton_step
from pqsvm.solvers.linear.penalty import Penalty, prox
from pqsvm.solvers.linear.rows import Move, Rows, aim, along, move
from pqsvm.solvers.linear.system import System
from pqsvm.solvers.linear.task import Iterate

# The line search. An exact one would save few steps, and a first try that moves the mean score by
# more than the width of the margin is nearly always too long.
SLOPE_LEFT, FIRST_MOVE, MOST_TRIES, MOST_EXPANSION, LEAST_CUT = 0.05, 2.0, 30, 10.0, 0.1
# Levenberg's rule: damp after a short step, and ease off after a long one, at once if it was exact.
SHORT_STEP, LONG_STEP, FULL_STEP = 0.12, 0.7, 0.9
EASING, EXACT_EASING, LEAST_DAMPING = 0.45, 1e-3, 1e-13
KINK_DAMPING = 0.07  # with less, a step stops at the first kink of the penalty
# In a column so small that the penalty's curvature is over 1 / this of the rows', a gradient moves
# no score, and is discounted.
PENALTY_SHARE = 1e-4


class Subproblem(NamedTuple):
    """The constants of one round."""

    size: int  # of the working set
    r: float
    log_weight: float
    sigma: float
    gain: float
    row_weight: float  # the mean of s
    strictness: float  # the squared gradient that may be left, for each unit of progress
    noise: float  # the rounding in the gradient
    short_step_damping: float
    trust_radius: float  # on the mean move of the scores


class Round(NamedTuple):
    steps: int
    residual: float  # the size of the multipliers' move, in units of the scores
    is_settled: bool
    damping: float


@inner
def _line_search(
    rows: Rows,
    penalty: Penalty,
    at: Iterate,
    now: Subproblem,
    slope: float,
    first: float,
    most: float,
) -> float:
    """Find a near zero of the slope along the step, and leave `penalty` evaluated there."""
    start = dot(penalty.gradient, at.step)
    low, low_slope, high, high_slope, t = 0.0, slope, np.inf, 0.0, min(first, most)
    for tries in range(1, MOST_TRIES + 1):
        prox(penalty, now.r, now.log_weight, at.x, at.step, t)
        rise, curvature = along(rows, now.size, now.gain, t)
        here = slope + rise + dot(penalty.gradient, at.step) - start
        if abs(here) <= -SLOPE_LEFT * slope or tries == MOST_TRIES or (here < 0.0 and t >= most):
            break
        for j in range(len(penalty.curvature)):
            curvature += penalty.curvature[j] * at.step[j] ** 2
        curvature -= dot(penalty.coupling, at.step) ** 2
        if here < 0.0:
            low, low_slope = t, here
        else:
            high, high_slope = t, here
        t -= here / max(curvature, 1e-300)
        if high == np.inf:
            t = min(t, MOST_EXPANSION * low, most)
        elif not low < t < high:
            share = low_slope / (low_slope - high_slope)
            share = min(share, 1.0 - LEAST_CUT) if share > LEAST_CUT else LEAST_CUT
            t = low + (high - low) * share
    return t


@inner
def _linearise(
    penalty: Penalty, at: Iterate, r: float, damping: float, diagonal: np.ndarray
) -> None:
    """Fill in the descent direction and the diagonal part of the Hessian."""
    d, mean_square, level = len(penalty.gradient), 0.0, 0.0
    for j in range(d):
        at.descent[j] = at.correlation[j] - penalty.gradient[j]
        diagonal[j] = penalty.curvature[j] + damping * at.spread[j] ** 2
    at.descent[d], diagonal[d] = at.correlation[d], damping
    if 2.0 <= r < np.inf:
        return
    for j in range(d):
        mean_square += (at.descent[j] / at.spread[j]) ** 2 / d
        level = max(level, abs(penalty.u[j]))
    for j in range(d):
        to_kink = abs(penalty.u[j]) if r < 2.0 else level - abs(penalty.u[j])
        extra = KINK_DAMPING * np.sqrt(mean_square) * at.spread[j] / max(to_kink, 1e-200)
        diagonal[j] += min(extra, penalty.tau[j] - penalty.curvature[j])


@inner
def _next_damping(now: Subproblem, damping: float, t: float, moved: Move) -> float:
    if t < SHORT_STEP:
        return max(damping, now.short_step_damping)
    if t > LONG_STEP:
        easing = EASING if moved.crossed > 0.0 else EXACT_EASING
        return max(damping * easing / max(t, 1.0), LEAST_DAMPING)
    return damping


@inner
def _gradient_left(
    penalty: Penalty, at: Iterate, now: Subproblem, moved: Move
) -> tuple[float, float]:
    """Return the mean squared gradient, and what is small enough beside the multipliers' move."""
    d = len(penalty.gradient)
    progress, left = moved.distance / now.sigma, at.correlation[d] ** 2
    for j in range(d):
        scale = at.spread[j] ** 2
        if now.r == 2.0:
            scale = max(scale, PENALTY_SHARE * penalty.curvature[j] / (now.gain * now.row_weight))
        else:
            progress += (penalty.gradient[j] - penalty.multiplier[j]) ** 2 / penalty.tau[j]
        left += (at.correlation[j] - penalty.gradient[j]) ** 2 / scale
    # Where the multipliers collapse, their new size sets the standard.
    return left / (d + 1), max(now.strictness * min(progress, moved.size / now.sigma), now.noise**2)


@inner
def descend(
    rows: Rows,
    penalty: Penalty,
    system: System,
    at: Iterate,
    now: Subproblem,
    budget: int,
    damping: float,
) -> Round:
    """Take Newton steps until the gradient is small, or the budget or trust radius is spent."""
    moved = move(rows, now.size, now.gain, 0.0, at.correlation)
    prox(penalty, now.r, now.log_weight, at.x, at.step, 0.0)
    steps, is_settled, radius, previous = 0, False, now.trust_radius, np.inf
    while steps < budget and not is_settled:
        steps += 1
        _linearise(penalty, at, now.r, damping * now.gain * now.row_weight, system.diagonal)
        copy(at.descent, at.step)
        newton_step(rows, system, now.size, now.gain, now.r, penalty.coupling, at.step)
        decrement = dot(at.descent, at.step)
        if not 0.0 < decrement < np.inf or system.stop[0]:
            fill(at.step, 0.0)
            is_settled = True
            break
        pace = max(aim(rows, now.size, at.step), 1e-300)
        first, most = min(1.0, FIRST_MOVE / pace), radius / pace
        t = _line_search(rows, penalty, at, now, -decrement, first, most)
        moved = move(rows, now.size, now.gain, t, at.correlation)
        add_multiple(t, at.step, at.x)
        if t >= most:
            break
        radius -= t * pace

        is_exact = moved.crossed == 0.0 and t > FULL_STEP and damping <= LEAST_DAMPING
        damping = _next_damping(now, damping, t, moved)
        left, enough = _gradient_left(penalty, at, now, moved)
        # An exact step that does not halve the gradient has met its rounding.
        is_settled, previous = left <= enough or (is_exact and left > 0.5 * previous), left
    return Round(steps, np.sqrt(moved.distance / now.row_weight) / now.sigma, is_settled, damping)
