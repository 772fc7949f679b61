"""Dual coordinate descent for the ℓ2 penalty on sparse rows.

It only prepares a start: the Newton solver certifies the result, and finishes it if need be.
The free bias is an augmented Lagrangian multiplier on Σ α y = 0. Heavy columns, such as the
commonest words of a text, would keep every step short, so they are treated likewise: within a pass
their weights follow only a share of Σ α y x, and between passes they catch up.
"""

import numpy as np

from pqsvm.runtime.compiled import entry
from pqsvm.runtime.vectors import dot, fill
from pqsvm.solvers.batch import INTERCEPT, ITERATIONS, Settings
from pqsvm.solvers.linear.matrix import sparse_add
from pqsvm.solvers.linear.sweeps import Sweeper, measure_rows, shuffle, sum_squares, sweep

MOST_PASSES = 3000  # counted in passes over all rows


@entry
def descend_dual(
    sweeper: Sweeper,
    settings: Settings,
    w: np.ndarray,
    report: np.ndarray,
    vectors: np.ndarray,
    stop: np.ndarray,
) -> None:
    matrix, rows, signed_weights, C, squared, dual, order, _, share = sweeper
    n, imbalance, lag, settled = len(rows), 0.0, vectors[0], vectors[1]
    sum_squares(matrix, rows, share)
    fill(lag, 0.0)
    for i in range(n):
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
    measure_rows(sweeper)
    stiffness = 3.0 * heaviest / n if settings.fit_intercept else 0.0
    anchor = report[INTERCEPT] if settings.fit_intercept else 0.0
    target = 0.5 * max(settings.tol**2, 1e-10)
    live, state, threshold, visited, passes = n, np.uint64(1), np.inf, 0, 0
    total = energy = checked_gap = 0.0
    while visited < MOST_PASSES * n and not stop[0] and passes != settings.max_iter:
        state = shuffle(order[:live], state)
        for j in range(len(w)):
            w[j] += share[j] * lag[j]
        is_whole, visited, passes = live == n, visited + live, passes + 1
        live, worst, gap, imbalance = sweep(
            sweeper, live, threshold, w, anchor, stiffness, imbalance
        )
        anchor, threshold = anchor + stiffness * imbalance, 0.5 * worst
        for j in range(len(w)):
            lag[j] = (w[j] - settled[j]) * (1.0 / share[j] - 1.0)
            settled[j] = w[j]
        gap += 0.5 * dot(lag, lag)
        if is_whole:
            total, energy, checked_gap = 0.0, 0.5 * dot(w, w), gap
            for i in range(n):
                total += abs(dual[i])
                if squared:
                    energy += 0.25 * dual[i] ** 2 / (C * abs(signed_weights[i]))
        # The gap was summed while w moved, so it runs about half a pass behind.
        if gap <= target * (total - energy) and is_whole:
            break
        if gap <= max(target * (total - energy), 0.01 * checked_gap) or live == 0:
            live = n
    report[INTERCEPT], report[ITERATIONS] = anchor, passes
