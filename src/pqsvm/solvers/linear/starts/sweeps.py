"""One pass of dual coordinate descent over sparse rows (Hsieh et al., 2008).

When β_i moves, w_j follows by `share[j]` times that column's part of the move, and b by
`bias_share` times the move. With shares of one and no bias this is the plain ℓ2 method.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import fill
from pqsvm.solvers.batch import Problems
from pqsvm.solvers.linear.matrix import Matrix, sparse_dot, stored
from pqsvm.solvers.linear.rows import soft_threshold

MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's 64-bit generator


class Sweeper(NamedTuple):
    matrix: Matrix
    problem: Problems  # just one
    C: float
    squared: bool
    dual: np.ndarray
    order: np.ndarray  # the active rows come first
    lengths: np.ndarray  # Σ share x² for each row
    share: np.ndarray


class Sweep(NamedTuple):
    active: int
    worst: float  # the largest violation that moved a multiplier
    gap: float  # the visited rows' part of the duality gap
    imbalance: float  # Σ β


def clip_to_bounds(dual: np.ndarray, problem: Problems, C: float, squared: bool) -> None:
    dual[np.where(dual > 0, problem.high, problem.low) == 0] = 0.0
    if C < np.inf and not squared:
        np.clip(dual, C * problem.low, C * problem.high, out=dual)


@inner
def shuffle(order: np.ndarray, state: np.uint64) -> np.uint64:
    """A fixed pseudo-random shuffle, so that a fit is repeatable."""
    for k in range(len(order) - 1, 0, -1):
        state = state * np.uint64(MULTIPLIER) + np.uint64(INCREMENT)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]
    return state


@inner
def sum_squares(matrix: Matrix, rows: np.ndarray, out: np.ndarray) -> None:
    """Each column's Σ x² over these rows."""
    fill(out, 0.0)
    for row in rows:
        for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
            out[matrix.columns[at]] += stored(matrix, at) ** 2


@inner
def measure_rows(sweeper: Sweeper) -> None:
    matrix = sweeper.matrix
    for i, row in enumerate(sweeper.problem.rows):
        length = 0.0
        for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
            length += stored(matrix, at) ** 2 * sweeper.share[matrix.columns[at]]
        sweeper.lengths[i] = length


@inner
def sweep(
    sweeper: Sweeper,
    active: int,
    threshold: float,
    w: np.ndarray,
    anchor: float,
    bias_share: float,
    imbalance: float,
) -> Sweep:
    """Visit the active rows, and drop those that are held in place by more than `threshold`.

    The bias is `anchor + bias_share * imbalance`.
    """
    matrix, problem, C, squared, dual, order, lengths, share = sweeper
    epsilon, cap = problem.epsilon[0], np.inf if squared else C
    gap, worst, kept = 0.0, 0.0, 0
    for k in range(active):
        i = np.uint64(order[k])
        row, low, high, beta = problem.rows[i], problem.low[i], problem.high[i], dual[i]
        residual = problem.targets[i] - sparse_dot(matrix, row, w) - anchor - bias_share * imbalance
        outside = soft_threshold(residual, epsilon)
        loss = max(high * outside, low * outside) * (abs(outside) if squared else 1.0)
        ridge = 0.5 / (C * max(high, -low)) if squared else 0.0
        gap += C * loss - beta * (residual - 0.5 * ridge * beta) + epsilon * abs(beta)
        lower, upper = cap * low if low else 0.0, cap * high if high else 0.0
        slope = residual - ridge * beta
        rise = slope - (epsilon if beta >= 0.0 else -epsilon) if beta < upper else -np.inf
        fall = -slope - (epsilon if beta <= 0.0 else -epsilon) if beta > lower else -np.inf
        violation = max(rise, fall)
        if violation < -threshold:
            continue
        order[k], order[kept] = order[kept], order[k]
        kept += 1
        if violation > 0.0:
            reach = 1.0 / max(lengths[i] + bias_share + ridge, 1e-290)
            new = min(max(soft_threshold(beta + reach * slope, reach * epsilon), lower), upper)
            for at in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
                j = matrix.columns[at]
                w[j] += (new - beta) * stored(matrix, at) * share[j]
            dual[i], imbalance, worst = new, imbalance + (new - beta), max(worst, violation)
    return Sweep(kept, worst, gap, imbalance)
