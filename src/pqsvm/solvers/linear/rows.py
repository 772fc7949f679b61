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
from pqsvm.runtime.extremes import larger, smaller
from pqsvm.runtime.sharing import part_count, shared, span
from pqsvm.runtime.vectors import fill
from pqsvm.solvers.flat import Losses, hidden_unless, revealed
from pqsvm.solvers.linear.matrix import (
    Design,
    add_partials,
    add_rows_alone,
    column_squares,
    partial_sum,
    parts_of_sum,
    row_time,
    scores_alone,
)
from pqsvm.solvers.overridable import overridable

NO_CAP = 1e300  # stands for infinity where it may be multiplied by zero
AT_CAP = 1.0 - 1e-14  # allows for the rounding of β s
SCAN_TIME = 1.0  # rough nanoseconds for each row, of a loop that does not read X
MOST_RESULTS = 8  # of one part; they fill a cache line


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
    results: np.ndarray  # (part, field): what each part of a shared loop has found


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
    positive_squares: float  # Σ s β²
    negative_squares: float
    largest: float  # max |β|, each in units of its own bound


MULTIPLIER_SUMS = len(Multipliers._fields) - 1  # all but `largest`


@inner
def soft_threshold(z: float, threshold: float) -> float:
    return z - min(max(z, -threshold), threshold)


@inner
def is_free(beta: float, lower: float, upper: float) -> bool:
    return (beta > lower) & (beta < upper) & (beta != 0.0)


@inner
def write_fields(values: tuple[float, ...], out: np.ndarray) -> int:
    for k, value in enumerate(values):
        out[k] = value
    return len(values)


@inner
def _total(rows: Rows, parts: int, field: int) -> float:
    total = 0.0
    for part in range(parts):
        total += rows.results[part, field]
    return total


@overridable
@inner
def weighted_squares(rows: Rows, out: np.ndarray) -> None:
    """out[j] = Σ s x_j², with the total weight times `unit` last."""
    for i in range(len(rows.numbers)):
        rows.picked.factors[i] = max(rows.losses.high[i], -rows.losses.low[i])
    column_squares(rows.design, rows.numbers, rows.picked.factors, out)


@shared
@scanning
def _survey_parts(
    part: int, first: int, end: int, rows: Rows, x: np.ndarray, squared: bool
) -> None:
    scores_alone(rows.design, rows.numbers[first:end], x, rows.change[first:end])
    residuals, low, high, epsilon = rows.losses
    loss = drift = 0.0
    least_positive = least_negative = np.inf
    most_positive = most_negative = -np.inf
    for i in span(first, end):
        score, positive = rows.change[i], high[i] > 0.0
        residual = rows.targets[i] - score
        outside = soft_threshold(residual, epsilon)
        plain = max(high[i] * outside, low[i] * outside)
        loss += plain * abs(outside) if squared else plain
        rows.change[i] = abs(residual - residuals[i])
        drift += min(rows.change[i], 1.0)
        residuals[i] = residual
        least_positive = smaller(least_positive, score + hidden_unless(positive))
        most_positive = larger(most_positive, score - hidden_unless(positive))
        least_negative = smaller(least_negative, score + hidden_unless(not positive))
        most_negative = larger(most_negative, score - hidden_unless(not positive))
    found = loss, drift, least_positive, most_positive, least_negative, most_negative
    write_fields(found, rows.results[part])


@overridable
@inner
def survey(rows: Rows, x: np.ndarray, squared: bool) -> Survey:
    """Recompute every residual at x."""
    matrix, n = rows.design.matrix, len(rows.numbers)
    parts = part_count(n * row_time(matrix))
    _survey_parts(matrix.board, n, parts, (rows, x, squared))
    whole = Survey(0.0, 0.0, np.inf, -np.inf, np.inf, -np.inf)
    for part in range(parts):
        loss, drift, least_up, most_up, least_down, most_down, _, _ = rows.results[part]
        whole = Survey(
            whole.loss + loss,
            whole.drift + drift / n,
            min(whole.least_positive, revealed(least_up)),
            max(whole.most_positive, revealed(most_up)),
            min(whole.least_negative, revealed(least_down)),
            max(whole.most_negative, revealed(most_down)),
        )
    return whole


@shared
@scanning
def _choose_parts(
    part: int, first: int, end: int, rows: Rows, cap: float, reach: float, momentum: float
) -> None:
    """List the chosen rows' positions at the front of this part of `picked.numbers`."""
    (residuals, low, high, epsilon), chosen = rows.losses, rows.picked.numbers
    at_cap, count = cap * AT_CAP, 0
    for i in span(first, end):
        beta, residual, room = rows.beta[i], residuals[i], reach + momentum * rows.change[i]
        scaled = beta * max(high[i], -low[i])
        may_rise = (residual + room >= (epsilon if beta >= 0.0 else -epsilon)) & (
            scaled < at_cap * high[i]
        )
        may_fall = (residual - room <= (-epsilon if beta <= 0.0 else epsilon)) & (
            scaled > at_cap * low[i]
        )
        chosen[i] = may_rise | may_fall
    for i in span(first, end):  # apart, so that the loop above vectorises
        is_chosen, chosen[np.uint64(first + count)] = chosen[i], i
        count += is_chosen
    rows.results[part, 0] = count


@shared
@scanning
def _pack_parts(part: int, first: int, end: int, rows: Rows, update: Update) -> None:
    (residuals, low, high, _), working = rows.losses, rows.working
    start, chosen = int(_total(rows, part, 0)), rows.picked.numbers[first:end]
    count = int(rows.results[part, 0])
    for j in range(count):
        k, at = np.uint64(start + j), np.uint64(chosen[j])
        working.position[k], working.number[k] = at, rows.numbers[at]
        working.lower[k], working.upper[k] = low[at], high[at]
        working.beta[k], working.z[k] = rows.beta[at], residuals[at]
    for i in span(start, start + count):  # apart, so that it vectorises
        working.weight[i] = weight = max(working.upper[i], -working.lower[i])
        working.lower[i] = update.cap * (working.lower[i] / weight)
        working.upper[i] = update.cap * (working.upper[i] / weight)
        working.proposal[i] = working.beta[i]
        working.z[i] = update.keep * working.beta[i] + update.gain * working.z[i]


@overridable
@inner
def select_working_set(rows: Rows, update: Update, reach: float, momentum: float) -> int:
    """Take every row whose β could change if its score moved by `reach`. Returns their number.

    A row's reach grows by `momentum` times its own last move.
    """
    board, n = rows.design.matrix.board, len(rows.numbers)
    parts = part_count(n * SCAN_TIME)
    _choose_parts(board, n, parts, (rows, update.cap, reach, momentum))
    _pack_parts(board, n, parts, (rows, update))
    return int(_total(rows, parts, 0))


@shared
@inner
def _aim_parts(part: int, first: int, end: int, rows: Rows, step: np.ndarray) -> None:
    scores_alone(rows.design, rows.working.number[first:end], step, rows.change[first:end])
    total = 0.0
    for k in span(first, end):
        total += abs(rows.change[k])
    rows.results[part, 0] = total


@overridable
@inner
def aim(rows: Rows, count: int, step: np.ndarray) -> float:
    """Record how the working set's scores change along `step`, and return their mean change."""
    matrix = rows.design.matrix
    parts = part_count(count * row_time(matrix))
    _aim_parts(matrix.board, count, parts, (rows, step))
    return _total(rows, parts, 0) / max(count, 1)


@shared
@scanning
def _along_parts(part: int, first: int, end: int, rows: Rows, gain: float, t: float) -> None:
    working, threshold = rows.working, gain * rows.losses.epsilon
    rise = curvature = 0.0
    for k in span(first, end):
        change, lower, upper = rows.change[k], working.lower[k], working.upper[k]
        beta = soft_threshold(working.z[k] - t * gain * change, threshold)
        weighted = working.weight[k] * change
        rise += weighted * (working.proposal[k] - min(max(beta, lower), upper))
        curvature += weighted * change if is_free(beta, lower, upper) else 0.0
    write_fields((rise, gain * curvature), rows.results[part])


@overridable
@inner
def along(rows: Rows, count: int, gain: float, t: float) -> tuple[float, float]:
    """Return the rise of the loss's slope at t along the step, and its curvature there."""
    parts = part_count(count * SCAN_TIME)
    _along_parts(rows.design.matrix.board, count, parts, (rows, gain, t))
    return _total(rows, parts, 0), _total(rows, parts, 1)


@inner
def _add_picked(
    part: int, first: int, end: int, rows: Rows, numbers: np.ndarray, out: np.ndarray
) -> None:
    """Add Σ picked.factors[k] X[numbers[k]] over one part, skipping the zeros."""
    picked, stop = rows.picked, first
    for k in span(first, end):
        factor = picked.factors[k]
        picked.numbers[np.uint64(stop)], picked.factors[np.uint64(stop)] = numbers[k], factor
        stop += factor != 0.0
    own = partial_sum(rows.design, part, end - first == len(numbers), out)
    add_rows_alone(rows.design, picked.numbers[first:stop], picked.factors[first:stop], own)


class Move(NamedTuple):
    distance: float  # Σ s (β⁺ − β)²
    size: float  # Σ s β⁺²
    crossed: float  # the squared part of the move that a kink changed


@shared
@scanning
def _move_parts(
    part: int,
    first: int,
    end: int,
    rows: Rows,
    count: int,
    gain: float,
    t: float,
    correlation: np.ndarray,
) -> None:
    working, threshold = rows.working, gain * rows.losses.epsilon
    distance = size = crossed = 0.0
    for k in span(first, end):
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
    write_fields((distance, size, crossed), rows.results[part])
    _add_picked(part, first, end, rows, working.number[:count], correlation)


@overridable
@inner
def move(rows: Rows, count: int, gain: float, t: float, correlation: np.ndarray) -> Move:
    """Go t along the step, and keep `correlation` = Σ s β⁺ x up to date."""
    parts = parts_of_sum(rows.design, count)
    _move_parts(rows.design.matrix.board, count, parts, (rows, count, gain, t, correlation))
    add_partials(rows.design, parts, correlation)
    return Move(_total(rows, parts, 0), _total(rows, parts, 1), _total(rows, parts, 2))


@shared
@scanning
def _multiplier_parts(part: int, first: int, end: int, rows: Rows) -> None:
    _, low, high, epsilon = rows.losses
    positive_mass = negative_mass = positive_value = negative_value = 0.0
    positive_squares = negative_squares = largest = 0.0
    for i in span(first, end):
        beta, weight = rows.beta[i], max(high[i], -low[i])
        up, down = weight * max(beta, 0.0), weight * max(-beta, 0.0)
        positive_mass += up
        negative_mass += down
        positive_value += up * (rows.targets[i] - epsilon)
        negative_value -= down * (rows.targets[i] + epsilon)
        positive_squares += up * beta
        negative_squares -= down * beta
        own = high[i] if beta > 0.0 else -low[i] if beta < 0.0 else weight
        largest = larger(largest, abs(beta) if own == weight else (up + down) / own)
    sums = positive_mass, negative_mass, positive_value, negative_value
    write_fields((*sums, positive_squares, negative_squares, largest), rows.results[part])


@overridable
@inner
def accept(rows: Rows, count: int) -> Multipliers:
    """Make the first `count` proposals the new multipliers."""
    for k in range(count):
        rows.beta[np.uint64(rows.working.position[k])] = rows.working.proposal[k]
    parts = part_count(len(rows.numbers) * SCAN_TIME)
    _multiplier_parts(rows.design.matrix.board, len(rows.numbers), parts, (rows,))
    whole = rows.results[0]
    for part in range(1, parts):
        for field in range(MULTIPLIER_SUMS):
            whole[field] += rows.results[part, field]
        whole[MULTIPLIER_SUMS] = max(whole[MULTIPLIER_SUMS], rows.results[part, MULTIPLIER_SUMS])
    return Multipliers(whole[0], whole[1], whole[2], whole[3], whole[4], whole[5], whole[6])


@inner
def _write_dual(
    first: int, end: int, rows: Rows, positive: float, negative: float, dual: np.ndarray
) -> None:
    for i in span(first, end):
        beta, weight = rows.beta[i], max(rows.losses.high[i], -rows.losses.low[i])
        dual[i] = (positive if beta > 0.0 else negative if beta < 0.0 else 0.0) * weight * beta


@overridable
@inner
def write_dual(rows: Rows, positive: float, negative: float, dual: np.ndarray) -> None:
    """Write s β, with each sign scaled by its factor."""
    _write_dual(0, len(rows.numbers), rows, positive, negative, dual)


@shared
@inner
def _correlate_parts(
    part: int, first: int, end: int, rows: Rows, positive: float, negative: float, out: np.ndarray
) -> None:
    _write_dual(first, end, rows, positive, negative, rows.picked.factors)
    _add_picked(part, first, end, rows, rows.numbers, out)


@overridable
@inner
def correlate(rows: Rows, positive: float, negative: float, correlation: np.ndarray) -> None:
    """Sum Σ s β x afresh, with each sign scaled by its factor."""
    design, n = rows.design, len(rows.numbers)
    parts = parts_of_sum(design, n)
    fill(correlation, 0.0)
    _correlate_parts(design.matrix.board, n, parts, (rows, positive, negative, correlation))
    add_partials(design, parts, correlation)
