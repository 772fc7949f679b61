"""The dual that the kernel solvers work on, and its optimality conditions.

    maximise  Σ t_i β_i − ε Σ |β_i| − ½ βᵀ(K + diag(ridge))β   over  low ≤ β ≤ high,  Σβ fixed

The ridge stands for a squared loss. The gradient of the smooth part is g = t − (K + diag(ridge))β.
A variable moves on the positive or the negative *side* of zero, and stops at zero on its way from
one to the other. Each side has a *level*, b + ε and b − ε. At the optimum no variable that can rise
has a gradient above its side's level, and none that can fall has one below it. The excess is the
violation, which LIBSVM holds to `tol` (Chang and Lin, 2011).

Where ε is free, Σ|β| is fixed too. Each side then keeps its own sum, and has a level of its own.
"""

from typing import NamedTuple, Self

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.extremes import larger, smaller

ROUNDOFF = 2.0**-52
NO_GRADIENT = 1e300  # stands for infinity where no variable can move
# Rounding alone may leave a variable this far from a stop: shares of the largest, and of its range.
SNAP_OF_LARGEST, SNAP_OF_RANGE = 1e-10, 1e-12
SPENT = 1e-11  # a share of the mass that rounding alone can leave over


class Dual(NamedTuple):
    beta: np.ndarray
    gradient: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ridge: np.ndarray
    diagonal: np.ndarray  # of K alone
    epsilon: float  # zero where it is free
    mass: float  # Σ|β| where ε is free, else zero
    capped: bool  # ε may not be negative, so `mass` is only an upper limit
    balanced: bool  # Σβ is fixed, as there is an intercept

    @classmethod
    def empty(
        cls, n: int, epsilon: float = 0.0, capped: bool = False, balanced: bool = True
    ) -> Self:
        beta, gradient, low, high, ridge, diagonal = np.empty((6, n))
        return cls(beta, gradient, low, high, ridge, diagonal, epsilon, 0.0, capped, balanced)


class Interval(NamedTuple):
    """The level of one side must be at least `top` and at most `bottom`."""

    top: float  # the largest gradient that can rise
    bottom: float  # the least gradient that can fall


class Bracket(NamedTuple):
    positive: Interval
    negative: Interval
    violation: float
    by_sides: bool  # a step must keep to one side, as it would otherwise change the mass


@inner
def first_of(room: Dual, n: int, epsilon: float, mass: float, capped: bool, balanced: bool) -> Dual:
    """A dual of n variables, laid over the arrays of a larger one."""
    return Dual(
        room.beta[:n],
        room.gradient[:n],
        room.low[:n],
        room.high[:n],
        room.ridge[:n],
        room.diagonal[:n],
        epsilon,
        mass,
        capped,
        balanced,
    )


@inner
def copy_variables(dual: Dual, chosen: np.ndarray, part: Dual) -> None:
    for a in range(len(chosen)):
        k = chosen[a]
        part.beta[a], part.gradient[a] = dual.beta[k], dual.gradient[k]
        part.low[a], part.high[a] = dual.low[k], dual.high[k]
        part.ridge[a], part.diagonal[a] = dual.ridge[k], dual.diagonal[k]


@inner
def has_targets(dual: Dual) -> bool:
    """Targets are of order one, but a ν classifier has none and may be on any scale."""
    return dual.mass == 0.0 or dual.capped


@inner
def ceiling(beta: float, high: float) -> float:
    """Where a rising variable stops."""
    return 0.0 if beta < 0.0 else high


@inner
def floor(beta: float, low: float) -> float:
    return 0.0 if beta > 0.0 else low


@inner
def is_free(beta: float, low: float, high: float) -> bool:
    return (low < beta) & (beta < high) & (beta != 0.0)


@inner
def moved(beta: float, step: float, low: float, high: float) -> float:
    """β + step, landing exactly on a stop that the step reaches."""
    if step >= ceiling(beta, high) - beta:
        return ceiling(beta, high)
    return floor(beta, low) if step <= floor(beta, low) - beta else beta + step


@inner
def used_mass(beta: np.ndarray) -> float:
    total = 0.0
    for k in range(len(beta)):
        total += abs(beta[k])
    return total


@inner
def spare_mass(dual: Dual) -> float:
    """How much Σ|β| may still grow."""
    if dual.mass == 0.0:
        return np.inf
    spare = dual.mass - used_mass(dual.beta) if dual.capped else 0.0
    return spare if spare > SPENT * dual.mass else 0.0


@inner
def _extremes(dual: Dual, snap: float) -> tuple[Interval, Interval]:
    """Each side's own interval. A variable within `snap` of a stop counts as at it."""
    positive_top = negative_top = -NO_GRADIENT
    positive_bottom = negative_bottom = NO_GRADIENT
    for k in range(len(dual.beta)):
        beta, gradient = dual.beta[k], dual.gradient[k]
        near = min(snap, SNAP_OF_RANGE * (dual.high[k] - dual.low[k]))
        rises, falls = beta < dual.high[k] - near, beta > dual.low[k] + near
        rises_above, falls_below = rises & (beta >= -near), falls & (beta <= near)
        positive_top = larger(positive_top, gradient if rises_above else -NO_GRADIENT)
        negative_top = larger(negative_top, gradient if beta < -near else -NO_GRADIENT)
        positive_bottom = smaller(positive_bottom, gradient if beta > near else NO_GRADIENT)
        negative_bottom = smaller(negative_bottom, gradient if falls_below else NO_GRADIENT)
    return Interval(positive_top, positive_bottom), Interval(negative_top, negative_bottom)


@inner
def bracket(dual: Dual, snap: float) -> Bracket:
    """What the gradients say about each side's level, given how the two levels are tied."""
    positive, negative = _extremes(dual, snap)
    if spare_mass(dual) == 0.0:
        within = max(positive.top - positive.bottom, negative.top - negative.bottom)
        if not dual.capped:
            return Bracket(positive, negative, within, True)
        # A step that moves both of its variables towards zero frees mass, which a cap allows.
        across = negative.top - positive.bottom
        return Bracket(
            Interval(max(positive.top, negative.top), positive.bottom),
            Interval(negative.top, min(negative.bottom, positive.bottom)),
            max(within, across),
            within >= across,
        )
    epsilon = dual.epsilon
    top = max(positive.top - epsilon, negative.top + epsilon)
    bottom = min(positive.bottom - epsilon, negative.bottom + epsilon)
    violation = top - bottom
    if not dual.balanced:
        violation = max(top, -bottom)
        top, bottom = violation, -violation
    return Bracket(
        Interval(top + epsilon, bottom + epsilon),
        Interval(top - epsilon, bottom - epsilon),
        violation,
        False,
    )


@inner
def excesses(
    beta: float, gradient: float, low: float, high: float, positive: float, negative: float
) -> tuple[float, float]:
    """How strongly a variable wants to rise, and to fall, if the sides have these levels."""
    rise = gradient - (positive if beta >= 0.0 else negative)
    fall = (positive if beta > 0.0 else negative) - gradient
    return rise if beta < high else -NO_GRADIENT, fall if beta > low else -NO_GRADIENT


@inner
def pair_violation(beta: float, gradient: float, low: float, high: float, edges: Bracket) -> float:
    """The violation of the worst pair that a variable is in. LIBSVM shrinks it away if negative."""
    rise = excesses(beta, gradient, low, high, edges.positive.bottom, edges.negative.bottom)[0]
    fall = excesses(beta, gradient, low, high, edges.positive.top, edges.negative.top)[1]
    return max(rise, fall)


@inner
def overshoot(beta: float, gradient: float, low: float, high: float, edges: Bracket) -> float:
    """How far a gradient is beyond the bracket's extremes, in a way that its variable can move."""
    rise = excesses(beta, gradient, low, high, edges.positive.top, edges.negative.top)[0]
    fall = excesses(beta, gradient, low, high, edges.positive.bottom, edges.negative.bottom)[1]
    return max(rise, fall)


@inner
def middle(interval: Interval) -> float:
    if interval.top == -NO_GRADIENT:
        return interval.bottom
    if interval.bottom == NO_GRADIENT:
        return interval.top
    return 0.5 * (interval.top + interval.bottom)


@inner
def _snap(beta: np.ndarray) -> float:
    """The distance from a stop that rounding alone may have left."""
    largest = 0.0
    for k in range(len(beta)):
        largest = larger(largest, abs(beta[k]))
    return SNAP_OF_LARGEST * largest


@inner
def _free_gradients(dual: Dual, side: float, snap: float) -> tuple[float, int]:
    """The sum of the gradients of one side's free variables, and their count."""
    total, count = 0.0, 0
    for k in range(len(dual.beta)):
        beta, near = dual.beta[k], min(snap, SNAP_OF_RANGE * (dual.high[k] - dual.low[k]))
        free = (side * beta > near) & (beta < dual.high[k] - near) & (beta > dual.low[k] + near)
        total += dual.gradient[k] if free else 0.0
        count += free
    return total, count


@inner
def intercept_and_epsilon(dual: Dual) -> tuple[float, float]:
    """LIBSVM's choice of a level: the mean over the free variables, or else the middle."""
    if not dual.balanced:
        return 0.0, dual.epsilon
    snap = _snap(dual.beta)
    edges = bracket(dual, snap)
    positive_sum, n_positive = _free_gradients(dual, 1.0, snap)
    negative_sum, n_negative = _free_gradients(dual, -1.0, snap)
    positive = positive_sum / n_positive if n_positive else middle(edges.positive)
    negative = negative_sum / n_negative if n_negative else middle(edges.negative)
    if spare_mass(dual) == 0.0:
        epsilon = 0.5 * (positive - negative)
        return 0.5 * (positive + negative), max(epsilon, 0.0) if dual.capped else epsilon
    if n_positive + n_negative == 0:
        return positive - dual.epsilon, dual.epsilon
    total = positive_sum + negative_sum - dual.epsilon * (n_positive - n_negative)
    return total / (n_positive + n_negative), dual.epsilon


@inner
def rounding(dual: Dual) -> float:
    """Estimate the error that float64 leaves in the gradient."""
    squares = largest = 0.0
    for k in range(len(dual.beta)):
        squares += dual.beta[k] ** 2 * abs(dual.diagonal[k])
        largest = larger(largest, abs(dual.diagonal[k]) if dual.beta[k] != 0.0 else 0.0)
    return 2.0 * ROUNDOFF * (2.0 * has_targets(dual) + np.sqrt(squares * largest))
