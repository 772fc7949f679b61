"""Dual coordinate descent for the ℓ2 penalty on sparse rows (Hsieh et al., 2008).

It only prepares a start: the Newton solver certifies the result, and finishes it if need be.
The free bias is an augmented Lagrangian multiplier on Σ α y = 0. Heavy columns, such as the
commonest words of a text, would keep every step short, so they are treated likewise: within a pass
their weights follow only a share of Σ α y x, and between passes they catch up.
"""

import math

import numpy as np

from pqsvm.compiled import dot, entry, fill, inner
from pqsvm.solvers.batch import INTERCEPT, ITERATIONS, Settings
from pqsvm.solvers.linear.matrix import Matrix, sparse_add, sparse_dot

MOST_PASSES = 3000  # counted in passes over all rows


@inner
def shuffle(order: np.ndarray, state: np.uint64) -> np.uint64:
    """A fixed pseudo-random shuffle, so that a fit is repeatable."""
    for k in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]
    return state


@entry
def descend_dual(
    matrix: Matrix,
    rows: np.ndarray,
    signed_weights: np.ndarray,
    C: float,
    settings: Settings,
    dual: np.ndarray,
    w: np.ndarray,
    report: np.ndarray,
    order: np.ndarray,
    lengths: np.ndarray,
    vectors: np.ndarray,
    stop: np.ndarray,
) -> None:
    n, imbalance, energy = len(rows), 0.0, 0.0
    share, lag, settled = vectors[0], vectors[1], vectors[2]
    fill(share, 0.0)
    fill(lag, 0.0)
    for i in range(n):
        order[i] = i
        for at in range(matrix.row_starts[rows[i]], matrix.row_starts[rows[i] + 1]):
            share[matrix.columns[at]] += matrix.values[at] ** 2
        if dual[i] != 0.0:
            sparse_add(matrix, rows[i], dual[i], lag)
            imbalance += dual[i]
    # The heaviest that a column may be: a multiple of the rows' mean squared length, once capped.
    heaviest = np.inf
    for _ in range(4):
        total = 0.0
        for j in range(len(w)):
            total += min(share[j], heaviest)
        heaviest = max(2.5 * total / n, 30.0 / C)
    for j in range(len(w)):
        share[j] = heaviest / max(share[j], heaviest)
        # lag is Σ α y x − w, as of the last pass.
        lag[j] -= w[j]
        settled[j] = w[j]
    for i in range(n):
        lengths[i] = 0.0
        for at in range(matrix.row_starts[rows[i]], matrix.row_starts[rows[i] + 1]):
            lengths[i] += matrix.values[at] ** 2 * share[matrix.columns[at]]
    stiffness = 3.0 * heaviest / n if settings.fit_intercept else 0.0
    anchor = report[INTERCEPT] if settings.fit_intercept else 0.0
    target = 0.5 * max(settings.tol**2, 1e-10)
    live, state, threshold, visited, passes = n, np.uint64(1), np.inf, 0, 0
    total = energy = checked_gap = 0.0
    while visited < MOST_PASSES * n and not stop[0] and passes != settings.max_iter:
        state = shuffle(order[:live], state)
        for j in range(len(w)):
            w[j] += share[j] * lag[j]
        is_whole, gap, worst, kept = live == n, 0.0, 0.0, 0
        for k in range(live):
            i = order[k]
            weight, alpha = signed_weights[i], abs(dual[i])
            sign, cost = math.copysign(1.0, weight), C * abs(weight)
            slack = 1.0 - sign * (sparse_dot(matrix, rows[i], w) + anchor + stiffness * imbalance)
            if settings.squared:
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
            new = min(max(alpha + pull / (lengths[i] + stiffness + ridge + 1e-300), 0.0), cap)
            if new != alpha:
                worst = max(worst, abs(pull))
                for at in range(matrix.row_starts[rows[i]], matrix.row_starts[rows[i] + 1]):
                    j = matrix.columns[at]
                    w[j] += sign * (new - alpha) * matrix.values[at] * share[j]
                imbalance += sign * (new - alpha)
                dual[i] = sign * new
        anchor += stiffness * imbalance
        for j in range(len(w)):
            lag[j] = (w[j] - settled[j]) * (1.0 / share[j] - 1.0)
            settled[j] = w[j]
        gap += 0.5 * dot(lag, lag)
        visited, passes = visited + live, passes + 1
        live, threshold = kept, 0.5 * worst
        if is_whole:
            total, energy, checked_gap = 0.0, 0.5 * dot(w, w), gap
            for i in range(n):
                total += abs(dual[i])
                if settings.squared:
                    energy += 0.25 * dual[i] ** 2 / (C * abs(signed_weights[i]))
        # The gap was summed while w moved, so it runs about half a pass behind.
        if gap <= target * (total - energy) and is_whole:
            break
        if gap <= max(target * (total - energy), 0.01 * checked_gap) or live == 0:
            live = n
    report[INTERCEPT], report[ITERATIONS] = anchor, passes
