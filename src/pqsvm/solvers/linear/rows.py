"""Everything that the Newton solver keeps or sums for each row.

Row i has the multiplier s_i β_i. At the residual e = t − g it proposes

    β⁺ = clip(soft_threshold(z, gain ε), lower, upper),    z = keep β + gain e.

Rows that are safely at a bound, or at zero, are left out of a round's working set (shrinking).
Only these functions touch the rows, so `remote_rows` overrides them to solve on a cluster.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner, scanning
from pqsvm.runtime.vectors import fill
from pqsvm.solvers.flat import Losses
from pqsvm.solvers.linear.matrix import Design, add_rows, column_squares, scores
from pqsvm.solvers.overridable import overridable

NO_CAP = 1e300  # stands for infinity where it may be multiplied by zero
AT_CAP = 1.0 - 1e-14  # allows for the rounding of β s


class WorkingSet(NamedTuple):
    """The rows that a round works on, packed at the front."""

    position: np.ndarray  # in the problem
    number: np.ndarray  # in X
    weight: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    beta: np.ndarray
    z: np.ndarray
    proposal: np.ndarray


class Picked(NamedTuple):
    """A list of rows of X, each with a factor, on its way into a sum."""

    numbers: np.ndarray
    factors: np.ndarray


class Rows(NamedTuple):
    design: Design
    numbers: np.ndarray
    targets: np.ndarray
    losses: Losses  # its residuals are those of the last `survey`
    beta: np.ndarray
    change: np.ndarray  # of the working set's scores along a step; after a survey, of all scores
    working: WorkingSet
    picked: Picked


class Update(NamedTuple):
    """The constants of the rule for β⁺."""

    keep: float
    gain: float
    cap: float  # the bound on |β|


class Survey(NamedTuple):
    """What one pass over all rows finds."""

    loss: float
    drift: float  # mean change of the scores since the last pass
    least_positive: float  # the extreme scores of the rows that may have β > 0,
    most_positive: float
    least_negative: float  # and of the others
    most_negative: float


class Multipliers(NamedTuple):
    """Sums over the multipliers, apart for each sign."""

    positive_mass: float  # Σ s |β|
    negative_mass: float
    positive_value: float  # Σ s (t β − ε |β|)
    negative_value: float
    squares: float  # Σ s β²
    largest: float  # max |β|, each in units of its own bound


@inner
def soft_threshold(z: float, threshold: float) -> float:
    return z - min(max(z, -threshold), threshold)


@inner
def is_free(beta: float, lower: float, upper: float) -> bool:
    return (beta > lower) & (beta < upper) & (beta != 0.0)


@overridable
@inner
def weighted_squares(rows: Rows, out: np.ndarray) -> None:
    """out[j] = Σ s x_j², with the total weight times `unit` last."""
    for i in range(len(rows.numbers)):
        rows.picked.factors[i] = max(rows.losses.high[i], -rows.losses.low[i])
    column_squares(rows.design, rows.numbers, rows.picked.factors, out)


@overridable
@scanning
def survey(rows: Rows, x: np.ndarray, squared: bool) -> Survey:
    """Recompute every residual at x."""
    scores(rows.design, rows.numbers, x, rows.change)
    residuals, low, high, epsilon = rows.losses
    loss = drift = 0.0
    least_positive = least_negative = np.inf
    most_positive = most_negative = -np.inf
    for i in range(len(rows.numbers)):
        score, positive = rows.change[i], high[i] > 0.0
        residual = rows.targets[i] - score
        outside = soft_threshold(residual, epsilon)
        plain = max(high[i] * outside, low[i] * outside)
        loss += plain * abs(outside) if squared else plain
        rows.change[i] = abs(residual - residuals[i])
        drift += min(rows.change[i], 1.0)
        residuals[i] = residual
        least_positive = min(least_positive, score if positive else np.inf)
        most_positive = max(most_positive, score if positive else -np.inf)
        least_negative = min(least_negative, np.inf if positive else score)
        most_negative = max(most_negative, -np.inf if positive else score)
    drift /= len(rows.numbers)
    return Survey(loss, drift, least_positive, most_positive, least_negative, most_negative)


@overridable
@scanning
def select_working_set(rows: Rows, update: Update, reach: float, momentum: float) -> int:
    """Take every row whose β could change if its score moved by `reach`. Returns their number.

    A row's reach grows by `momentum` times its own last move.
    """
    (residuals, low, high, epsilon), working, count = rows.losses, rows.working, 0
    at_cap, is_taken = update.cap * AT_CAP, rows.picked.numbers
    for i in range(len(rows.numbers)):
        beta, residual, room = rows.beta[i], residuals[i], reach + momentum * rows.change[i]
        scaled = beta * max(high[i], -low[i])
        may_rise = (residual + room >= (epsilon if beta >= 0.0 else -epsilon)) & (
            scaled < at_cap * high[i]
        )
        may_fall = (residual - room <= (-epsilon if beta <= 0.0 else epsilon)) & (
            scaled > at_cap * low[i]
        )
        is_taken[i] = may_rise | may_fall
    for i in range(len(rows.numbers)):  # apart, so that the loop above vectorises
        working.position[np.uint64(count)] = i
        count += is_taken[i]
    for k in range(count):
        at = np.uint64(working.position[k])
        weight = max(high[at], -low[at])
        working.number[k], working.weight[k] = rows.numbers[at], weight
        working.lower[k] = -update.cap if low[at] == -weight else update.cap * (low[at] / weight)
        working.upper[k] = update.cap if high[at] == weight else update.cap * (high[at] / weight)
        working.beta[k] = working.proposal[k] = rows.beta[at]
        working.z[k] = update.keep * rows.beta[at] + update.gain * residuals[at]
    return count


@overridable
@inner
def aim(rows: Rows, count: int, step: np.ndarray) -> float:
    """Record how the working set's scores change along `step`, and return their mean change."""
    scores(rows.design, rows.working.number[:count], step, rows.change)
    total = 0.0
    for k in range(count):
        total += abs(rows.change[k])
    return total / max(count, 1)


@overridable
@scanning
def along(rows: Rows, count: int, gain: float, t: float) -> tuple[float, float]:
    """Return the rise of the loss's slope at t along the step, and its curvature there."""
    working, threshold = rows.working, gain * rows.losses.epsilon
    rise = curvature = 0.0
    for k in range(count):
        change, lower, upper = rows.change[k], working.lower[k], working.upper[k]
        beta = soft_threshold(working.z[k] - t * gain * change, threshold)
        weighted = working.weight[k] * change
        rise += weighted * (working.proposal[k] - min(max(beta, lower), upper))
        curvature += weighted * change if is_free(beta, lower, upper) else 0.0
    return rise, gain * curvature


@inner
def _add_picked(rows: Rows, numbers: np.ndarray, out: np.ndarray) -> None:
    """out += Σ picked.factors[k] X[numbers[k]], skipping the zeros."""
    picked, count = rows.picked, 0
    for k in range(len(numbers)):
        factor = picked.factors[k]
        picked.numbers[np.uint64(count)], picked.factors[np.uint64(count)] = numbers[k], factor
        count += factor != 0.0
    add_rows(rows.design, picked.numbers[:count], picked.factors, out)


class Move(NamedTuple):
    distance: float  # Σ s (β⁺ − β)²
    size: float  # Σ s β⁺²
    crossed: float  # the squared part of the move that a kink changed


@overridable
@scanning
def move(rows: Rows, count: int, gain: float, t: float, correlation: np.ndarray) -> Move:
    """Go t along the step, and keep `correlation` = Σ s β⁺ x up to date."""
    working, threshold = rows.working, gain * rows.losses.epsilon
    distance = size = crossed = 0.0
    for k in range(count):
        before, weight = working.proposal[k], working.weight[k]
        lower, upper = working.lower[k], working.upper[k]
        z = working.z[k] - t * gain * rows.change[k]
        after = min(max(soft_threshold(z, threshold), lower), upper)
        linear = z - math.copysign(threshold, before) if is_free(before, lower, upper) else before
        crossed += weight * (after - linear) ** 2
        distance += weight * (after - working.beta[k]) ** 2
        size += weight * after * after
        working.z[k], working.proposal[k] = z, after
        rows.picked.factors[k] = weight * (after - before)
    _add_picked(rows, working.number[:count], correlation)
    return Move(distance, size, crossed)


@overridable
@scanning
def accept(rows: Rows, count: int) -> Multipliers:
    """Make the first `count` proposals the new multipliers."""
    for k in range(count):
        rows.beta[np.uint64(rows.working.position[k])] = rows.working.proposal[k]
    _, low, high, epsilon = rows.losses
    positive_mass = negative_mass = positive_value = negative_value = squares = largest = 0.0
    for i in range(len(rows.numbers)):
        beta, weight = rows.beta[i], max(high[i], -low[i])
        up, down = weight * max(beta, 0.0), weight * max(-beta, 0.0)
        positive_mass += up
        negative_mass += down
        positive_value += up * (rows.targets[i] - epsilon)
        negative_value -= down * (rows.targets[i] + epsilon)
        squares += weight * beta * beta
        own = high[i] if beta > 0.0 else -low[i] if beta < 0.0 else weight
        largest = max(largest, abs(beta) if own == weight else (up + down) / own)
    return Multipliers(
        positive_mass, negative_mass, positive_value, negative_value, squares, largest
    )


@overridable
@inner
def write_dual(rows: Rows, positive: float, negative: float, dual: np.ndarray) -> None:
    """Write s β, with each sign scaled by its factor."""
    for i in range(len(rows.numbers)):
        beta, weight = rows.beta[i], max(rows.losses.high[i], -rows.losses.low[i])
        dual[i] = (positive if beta > 0.0 else negative if beta < 0.0 else 0.0) * weight * beta


@overridable
@inner
def correlate(rows: Rows, positive: float, negative: float, correlation: np.ndarray) -> None:
    """Sum Σ s β x afresh, with each sign scaled by its factor."""
    write_dual(rows, positive, negative, rows.picked.factors)
    fill(correlation, 0.0)
    _add_picked(rows, rows.numbers, correlation)
