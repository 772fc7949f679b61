"""One pass of dual coordinate descent over sparse rows (Hsieh et al., 2008).

When α_i y_i moves, w_j follows by `share[j]` times that column's part of the move, and b by
`bias_share` times the move. With shares of one and no bias this is the plain ℓ2 method.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import fill
from pqsvm.solvers.linear.matrix import Matrix, sparse_dot


class Sweeper(NamedTuple):
    matrix: Matrix
    rows: np.ndarray
    signed_weights: np.ndarray
    C: float
    squared: bool
    dual: np.ndarray
    order: np.ndarray  # the live rows come first
    lengths: np.ndarray  # Σ share x² for each row
    share: np.ndarray


class Sweep(NamedTuple):
    live: int
    worst: float  # the largest pull that moved a multiplier
    gap: float  # the visited rows' part of the duality gap
    imbalance: float  # Σ α y


@inner
def shuffle(order: np.ndarray, state: np.uint64) -> np.uint64:
    """A fixed pseudo-random shuffle, so that a fit is repeatable."""
    for k in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]
    return state


@inner
def sum_squares(matrix: Matrix, rows: np.ndarray, out: np.ndarray) -> None:
    """Each column's Σ x² over these rows."""
    fill(out, 0.0)
    for row in rows:
        for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
            out[matrix.columns[at]] += matrix.values[at] ** 2


@inner
def measure_rows(sweeper: Sweeper) -> None:
    matrix = sweeper.matrix
    for i, row in enumerate(sweeper.rows):
        length = 0.0
        for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
            length += matrix.values[at] ** 2 * sweeper.share[matrix.columns[at]]
        sweeper.lengths[i] = length


@inner
def sweep(
    sweeper: Sweeper,
    live: int,
    threshold: float,
    w: np.ndarray,
    anchor: float,
    bias_share: float,
    imbalance: float,
) -> Sweep:
    """Visit the live rows, and drop those that are held at a bound by more than `threshold`.

    The bias is `anchor + bias_share * imbalance`.
    """
    matrix, dual, order, share = sweeper.matrix, sweeper.dual, sweeper.order, sweeper.share
    gap, worst, kept = 0.0, 0.0, 0
    for k in range(live):
        i = order[k]
        row, weight, alpha = sweeper.rows[i], sweeper.signed_weights[i], abs(dual[i])
        sign, cost = math.copysign(1.0, weight), sweeper.C * abs(weight)
        slack = 1.0 - sign * (sparse_dot(matrix, row, w) + anchor + bias_share * imbalance)
        if sweeper.squared:
            ridge, cap = 0.5 / cost, np.inf
            gap += cost * max(slack, 0.0) ** 2 - alpha * (slack - 0.5 * ridge * alpha)
        else:
            ridge, cap = 0.0, cost
            gap += cost * max(slack, 0.0) - alpha * slack
        pull = slack - ridge * alpha
        if (alpha == 0.0 and pull < -threshold) or (alpha == cap and pull > threshold):
            continue
        order[k], order[kept] = order[kept], i
        kept += 1
        new = min(max(alpha + pull / (sweeper.lengths[i] + bias_share + ridge + 1e-300), 0.0), cap)
        if new != alpha:
            worst = max(worst, abs(pull))
            for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
                j = matrix.columns[at]
                w[j] += sign * (new - alpha) * matrix.values[at] * share[j]
            imbalance += sign * (new - alpha)
            dual[i] = sign * new
    return Sweep(kept, worst, gap, imbalance)
