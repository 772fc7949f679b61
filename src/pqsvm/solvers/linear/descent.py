"""One round of the Newton solver: minimise the smoothed objective, with the multipliers fixed."""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import add_multiple, copy, dot, fill
from pqsvm.solvers.linear.direction import System, newton_step
from pqsvm.solvers.linear.penalty import Penalty, respond
from pqsvm.solvers.linear.rows import Rows, aim, along, move

# Added to the Hessian, in units of one row: after a step that was cut short, and always.
DAMPING, LEAST_DAMPING = 2e-4, 1e-13


class Iterate(NamedTuple):
    """Vectors with an entry for each column, and a last one for b."""

    x: np.ndarray
    step: np.ndarray
    force: np.ndarray  # Σ α y x
    descent: np.ndarray
    spread: np.ndarray  # each column's root mean square


class Smoothing(NamedTuple):
    """The constants of one round."""

    live: int
    log_weight: float
    sigma: float
    gain: float
    cap: float
    row_weight: float  # the mean of s
    strictness: float  # the squared gradient that may be left, for each unit of progress
    noise: float  # the rounding in the gradient
    brake: float  # the damping after a step that was cut short


class Round(NamedTuple):
    steps: int
    distance: float  # Σ s (β⁺ − β)²
    settled: bool
    damping: float


@inner
def _line_search(
    rows: Rows,
    penalty: Penalty,
    at: Iterate,
    now: Smoothing,
    slope: float,
    first: float,
    most: float,
) -> float:
    """Find a near zero of the slope along the step, and leave `penalty` evaluated there."""
    start = dot(penalty.gradient, at.step)
    low, low_slope, high, high_slope, t = 0.0, slope, np.inf, 0.0, min(first, most)
    for attempt in range(30):
        respond(penalty, now.log_weight, at.x, at.step, t)
        rise, curvature = along(rows, now.live, now.gain, now.cap, t)
        here = slope + rise + dot(penalty.gradient, at.step) - start
        if abs(here) <= -0.05 * slope or attempt == 29 or (here < 0.0 and t >= most):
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
            t = min(t, 10.0 * low, most)
        elif not low < t < high:
            share = low_slope / (low_slope - high_slope)
            t = low + (high - low) * (min(max(share, 0.1), 0.9) if share > 0.0 else 0.1)
    return t


@inner
def _set_diagonal(penalty: Penalty, at: Iterate, damping: float, diagonal: np.ndarray) -> None:
    """Fill in the descent direction and the diagonal part of the Hessian."""
    d, unrest, level = len(penalty.gradient), 0.0, 0.0
    for j in range(d):
        at.descent[j] = at.force[j] - penalty.gradient[j]
        diagonal[j] = penalty.curvature[j] + damping * at.spread[j] ** 2
    at.descent[d], diagonal[d] = at.force[d], damping
    if 2.0 <= penalty.r < np.inf:
        return
    # A weight near a kink of the penalty is stiffened, or the step would stop at the first one.
    for j in range(d):
        unrest += (at.descent[j] / at.spread[j]) ** 2 / d
        level = max(level, abs(penalty.copy[j]))
    for j in range(d):
        room = abs(penalty.copy[j]) if penalty.r < 2.0 else level - abs(penalty.copy[j])
        push = 0.07 * np.sqrt(unrest) * at.spread[j] / max(room, 1e-200)
        diagonal[j] += min(push, penalty.stiffness[j] - penalty.curvature[j])


@inner
def descend(
    rows: Rows,
    penalty: Penalty,
    system: System,
    at: Iterate,
    now: Smoothing,
    leash: float,
    budget: int,
    damping: float,
) -> Round:
    """Take Newton steps until the gradient is small beside the multipliers' move.

    The round is cut short when the margins have moved by `leash`: frozen rows then need a look.
    """
    d = len(penalty.gradient)
    distance = move(rows, now.live, 0.0, now.cap, at.force)[0]
    respond(penalty, now.log_weight, at.x, at.step, 0.0)
    previous = np.inf
    for steps in range(1, budget + 1):
        _set_diagonal(penalty, at, damping * now.gain * now.row_weight, system.diagonal)
        copy(at.descent, at.step)
        newton_step(rows, system, now.live, now.gain, now.cap, penalty.coupling, at.step)
        decrement = dot(at.descent, at.step)
        if not 0.0 < decrement < np.inf or system.stop[0]:
            fill(at.step, 0.0)
            return Round(steps, distance, True, damping)
        pace = aim(rows, now.live, at.step) + 1e-300
        t = _line_search(rows, penalty, at, now, -decrement, min(1.0, 2.0 / pace), leash / pace)
        distance, size, surprise = move(rows, now.live, t * now.gain, now.cap, at.force)
        add_multiple(t, at.step, at.x)
        if t >= leash / pace:
            return Round(steps, distance, False, damping)
        leash -= t * pace

        exact = surprise == 0.0 and t > 0.9 and damping <= LEAST_DAMPING
        if t < 0.12:
            damping = max(damping, now.brake)
        elif t > 0.7:
            damping = max(damping * (0.45 if surprise > 0.0 else 1e-3) / max(t, 1.0), LEAST_DAMPING)
        progress, leftover = distance / now.sigma, at.force[d] ** 2
        for j in range(d):
            # In a column so small that the penalty rules it, a gradient moves no margin.
            held = penalty.curvature[j] / (now.gain * now.row_weight) if penalty.r == 2.0 else 0.0
            scale = max(at.spread[j] ** 2, 1e-4 * held)
            leftover += (at.force[j] - penalty.gradient[j]) ** 2 / scale
            if penalty.r != 2.0:
                progress += (penalty.gradient[j] - penalty.multiplier[j]) ** 2 / penalty.stiffness[
                    j
                ]
        leftover /= d + 1
        # Where the multipliers collapse, their new size sets the standard.
        enough = max(now.strictness * min(progress, size / now.sigma), now.noise**2)
        if leftover <= enough or (exact and leftover > 0.5 * previous):
            return Round(steps, distance, True, damping)
        previous = leftover
    return Round(budget, distance, False, damping)
