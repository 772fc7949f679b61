"""The loss as a function of the intercept alone: its best value, and so the best of w = 0.

The loss is convex and piecewise linear (or quadratic) in b, with a kink wherever a residual
reaches ±ε. The search narrows a bracket from kink to kink, so it needs no sorting.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner, scanning
from pqsvm.runtime.extremes import larger, smaller
from pqsvm.solvers.overridable import overridable

LEVEL = 1e-13  # a slope below this share of the total weight is the rounding of zero
MOST_PROBES = 300  # each probe rules out a piece or more; about ten are usual
HIDDEN = 1e300
LEAST_CUT = 0.02  # of a bracket, so that the secant rule cannot crawl


class Losses(NamedTuple):
    """Σ high (residual − b − ε)₊ − low (b − residual − ε)₊. With w = 0, residuals are targets."""

    residuals: np.ndarray
    low: np.ndarray
    high: np.ndarray
    epsilon: float


class Piece(NamedTuple):
    """The loss at some b, and the kinks around it: below ≤ b < above."""

    loss: float
    slope: float
    curvature: float
    weight: float  # of all entries
    below: float
    above: float


@inner
def hidden_unless(counts: bool) -> float:
    """What to add to a value so that a running minimum passes it over.

    A choice between the value and infinity would keep the loop from vectorising.
    """
    return 0.0 if counts else HIDDEN


@inner
def revealed(extreme: float) -> float:
    """An extreme of hidden values alone is infinite."""
    return extreme if abs(extreme) < 0.5 * HIDDEN else extreme * np.inf


@overridable
@scanning
def piece_at(losses: Losses, squared: bool, b: float) -> Piece:
    loss = slope = active = weight = 0.0
    below, above = -HIDDEN, HIDDEN
    for i in range(len(losses.residuals)):
        high, low = losses.high[i], losses.low[i]
        left, right = losses.residuals[i] - losses.epsilon, losses.residuals[i] + losses.epsilon
        under, over = high if left > b else 0.0, -low if right <= b else 0.0
        short, excess = left - b, b - right
        first_moment = under * short + over * excess
        loss += under * short * short + over * excess * excess if squared else first_moment
        slope += 2.0 * (over * excess - under * short) if squared else over - under
        active += under + over
        weight += max(high, -low)
        highest = larger(
            left - hidden_unless((high > 0.0) & (left <= b)), right - hidden_unless(over > 0.0)
        )
        lowest = smaller(
            left + hidden_unless(under > 0.0), right + hidden_unless((low < 0.0) & (right > b))
        )
        below, above = larger(below, highest), smaller(above, lowest)
    return Piece(
        loss, slope, 2.0 * active if squared else 0.0, weight, revealed(below), revealed(above)
    )


@inner
def best_intercept(losses: Losses, squared: bool, total: float) -> float:
    """Minimise the loss plus `total` b. Of an interval, take the midpoint or the one finite end."""
    low, low_slope, high, high_slope = -np.inf, 0.0, np.inf, 0.0
    b, stride = 0.0, 2.0
    for _ in range(MOST_PROBES):
        piece = piece_at(losses, squared, b)
        slope, below, above = piece.slope + total, piece.below, piece.above
        if piece.curvature == 0.0 and abs(slope) <= LEVEL * piece.weight:
            return above if below == -np.inf else below if above == np.inf else (below + above) / 2
        b -= slope / piece.curvature if squared else stride * slope / piece.weight
        if squared and below <= b <= above:
            return b
        if slope < 0.0:
            low, low_slope = above, slope
        else:
            high, high_slope = below, slope
        if low >= high:
            return above if slope < 0.0 else below
        if high - low == np.inf:
            b = max(b, low) if slope < 0.0 else min(b, high - 1e-9 * (1.0 + abs(high)))
            stride *= 4.0
        elif not (squared and low <= b < high):
            share = min(max(low_slope / (low_slope - high_slope), LEAST_CUT), 1.0 - LEAST_CUT)
            b = low + share * (high - low)
            b = b if b < high else low
    return b


@inner
def flat_model(losses: Losses, squared: bool, fit_intercept: bool) -> tuple[float, float]:
    """Return the loss of w = 0 and its best b. `losses.residuals` must hold the targets."""
    b = 0.0
    for is_squared in (False, True):
        if fit_intercept:
            b = best_intercept(losses, is_squared, 0.0)
        loss = piece_at(losses, is_squared, b).loss
        # Where some b leaves no loss, both losses have the same interval of them.
        if loss == 0.0 or not squared:
            break
    return loss, b
