"""Everything that the Newton solver keeps or sums for each row.

Row i has a multiplier α_i = s_i β_i. At margin m it proposes β⁺ = clip(z, 0, cap), with
z = keep β + gain (1 − m). Rows that are safely at a bound are frozen, and skipped until the next
pass over all rows.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner, scanning
from pqsvm.runtime.vectors import fill
from pqsvm.solvers.linear.matrix import Design, add_rows, scores


class Rows(NamedTuple):
    design: Design
    numbers: np.ndarray
    signed_weight: np.ndarray
    beta: np.ndarray
    margin: np.ndarray
    # The rows that are not frozen, packed at the front.
    live_index: np.ndarray
    live_weight: np.ndarray
    live_position: np.ndarray
    z: np.ndarray
    proposal: np.ndarray
    change: np.ndarray  # of the scores along a step; between inner solves, of the margins
    # A short queue of rows on their way into a sum.
    queue_index: np.ndarray
    queue_factor: np.ndarray


class Survey(NamedTuple):
    """What one pass over all rows finds."""

    loss: float
    drift: float  # mean change of the margins since the last pass
    least_positive: float  # the extreme values of w·x + b
    most_positive: float
    least_negative: float
    most_negative: float


@scanning
def survey(rows: Rows, x: np.ndarray, squared: bool) -> Survey:
    """Recompute every margin at x."""
    scores(rows.design, rows.numbers, x, rows.change)
    loss = drift = 0.0
    least_positive = least_negative = np.inf
    most_positive = most_negative = -np.inf
    for i in range(len(rows.numbers)):
        weight, score = rows.signed_weight[i], rows.change[i]
        positive = weight > 0.0
        margin = score if positive else -score
        shortfall = max(0.0, 1.0 - margin)
        loss += abs(weight) * (shortfall * shortfall if squared else shortfall)
        rows.change[i] = abs(margin - rows.margin[i])
        drift += min(rows.change[i], 1.0)
        rows.margin[i] = margin
        least_positive = min(least_positive, score if positive else np.inf)
        most_positive = max(most_positive, score if positive else -np.inf)
        least_negative = min(least_negative, np.inf if positive else score)
        most_negative = max(most_negative, -np.inf if positive else score)
    drift /= len(rows.numbers)
    return Survey(loss, drift, least_positive, most_positive, least_negative, most_negative)


@inner
def thaw(rows: Rows, keep: float, gain: float, cap: float, reach: float, own: float) -> int:
    """Choose the live rows: all that could leave their bound if their margin moved by `reach`."""
    count = 0
    for i in range(len(rows.numbers)):
        beta, slack = rows.beta[i], rows.margin[i] - 1.0
        room = reach + own * rows.change[i]
        rows.live_index[count] = rows.numbers[i]
        rows.live_weight[count] = rows.signed_weight[i]
        rows.live_position[count] = i
        rows.z[count] = keep * beta - gain * slack
        rows.proposal[count] = beta
        count += not (((beta == 0.0) & (slack > room)) | ((beta == cap) & (-slack > room)))
    return count


@inner
def aim(rows: Rows, live: int, step: np.ndarray) -> float:
    """Record how the live margins change along `step`, and return their mean change."""
    scores(rows.design, rows.live_index[:live], step, rows.change)
    total = 0.0
    for k in range(live):
        change = rows.change[k]
        rows.change[k] = change if rows.live_weight[k] > 0.0 else -change
        total += abs(change)
    return total / max(live, 1)


@scanning
def along(rows: Rows, live: int, gain: float, cap: float, t: float) -> tuple[float, float]:
    """Return the rise of the loss's slope at t along the step, and its curvature there."""
    rise = curvature = 0.0
    for k in range(live):
        z = rows.z[k] - t * gain * rows.change[k]
        pull = abs(rows.live_weight[k]) * rows.change[k]
        rise += pull * (rows.proposal[k] - min(max(z, 0.0), cap))
        curvature += pull * rows.change[k] if (z > 0.0) & (z < cap) else 0.0
    return rise, gain * curvature


@inner
def move(
    rows: Rows, live: int, shift: float, cap: float, force: np.ndarray
) -> tuple[float, float, float]:
    """Lower z by `shift` times the recorded change, and keep `force` = Σ α⁺ y x up to date.

    Returns Σ s (β⁺ − β)², Σ s β⁺², and the squared part of the move that crossed a kink.
    """
    queued, distance, size, surprise = 0, 0.0, 0.0, 0.0
    for k in range(live):
        before, weight = rows.proposal[k], rows.live_weight[k]
        z = rows.z[k] - shift * rows.change[k]
        after = min(max(z, 0.0), cap)
        expected = z if (before > 0.0) & (before < cap) else before
        surprise += abs(weight) * (after - expected) ** 2
        distance += abs(weight) * (after - rows.beta[np.uint64(rows.live_position[k])]) ** 2
        size += abs(weight) * after * after
        rows.z[k], rows.proposal[k] = z, after
        rows.queue_index[np.uint64(queued)] = rows.live_index[k]
        rows.queue_factor[np.uint64(queued)] = weight * (after - before)
        queued += after != before
        if queued == len(rows.queue_index) or k == live - 1:
            add_rows(rows.design, rows.queue_index[:queued], rows.queue_factor, force)
            queued = 0
    return distance, size, surprise


class Multipliers(NamedTuple):
    total: float  # Σ α
    squares: float  # Σ s β²
    largest: float  # max β
    imbalance: float  # Σ α y


@scanning
def accept(rows: Rows, live: int) -> Multipliers:
    """Make the proposals the new multipliers."""
    for k in range(live):
        rows.beta[np.uint64(rows.live_position[k])] = rows.proposal[k]
    total = squares = largest = imbalance = 0.0
    for i in range(len(rows.numbers)):
        beta, weight = rows.beta[i], rows.signed_weight[i]
        total += abs(weight) * beta
        squares += abs(weight) * beta * beta
        imbalance += weight * beta
        largest = max(largest, beta)
    return Multipliers(total, squares, largest, imbalance)


@inner
def total_force(rows: Rows, positive: float, negative: float, force: np.ndarray) -> None:
    """Sum Σ α y x afresh, with each class's α scaled by its factor."""
    fill(force, 0.0)
    queued, last = 0, len(rows.numbers) - 1
    for i in range(last + 1):
        weight = rows.signed_weight[i]
        rows.queue_index[np.uint64(queued)] = rows.numbers[i]
        factor = positive if weight > 0.0 else negative
        rows.queue_factor[np.uint64(queued)] = factor * weight * rows.beta[i]
        queued += rows.beta[i] > 0.0
        if queued == len(rows.queue_index) or i == last:
            add_rows(rows.design, rows.queue_index[:queued], rows.queue_factor, force)
            queued = 0


@scanning
def hinge_stretch(rows: Rows, shift: float) -> tuple[float, float, float]:
    """With b raised by `shift`: the hinge loss's slope in b, and the nearest kink on each side."""
    slope, below, above = 0.0, -np.inf, np.inf
    for i in range(len(rows.numbers)):
        weight = rows.signed_weight[i]
        kink = 1.0 - rows.margin[i] if weight > 0.0 else rows.margin[i] - 1.0
        passed = kink <= shift
        slope -= weight if passed == (weight < 0.0) else 0.0
        below = max(below, kink if passed else -np.inf)
        above = min(above, np.inf if passed else kink)
    return slope, below, above


@inner
def write_dual(rows: Rows, positive: float, negative: float, dual: np.ndarray) -> None:
    """Write α y, with each class's α scaled by its factor."""
    for i in range(len(dual)):
        weight = rows.signed_weight[i]
        factor = positive if weight > 0.0 else negative
        dual[i] = factor * weight * rows.beta[i] if rows.beta[i] > 0.0 else 0.0
