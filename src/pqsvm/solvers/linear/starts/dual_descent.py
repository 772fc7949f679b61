"""Dual coordinate descent for the ℓ2 penalty on sparse rows.

The free bias is an augmented Lagrangian multiplier on Σ β = 0. Heavy columns, such as the
commonest words of a text, would keep every step short, so they are treated likewise: within a pass
their weights follow only a share of Σ β x, and between passes they catch up.
"""

import numpy as np

from pqsvm.runtime.compiled import entry, inner
from pqsvm.runtime.vectors import dot, fill
from pqsvm.solvers.batch import INTERCEPT, Problems, Settings, Solutions
from pqsvm.solvers.linear.matrix import sparse_add
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.starts.sparse_sweep import SparseForm, sum_squares, sweep
from pqsvm.solvers.linear.starts.sweeps import (
    Bias,
    Coordinates,
    clip_to_bounds,
    coordinates_of,
    shuffle,
)

MOST_PASSES = 3000  # counted in passes over all rows
# A column is heavy above this multiple of the rows' mean squared length, once heavy ones are
# capped; but never below LEAST_HEAVY / C, where the bounds cut steps shorter than it would.
HEAVY, LEAST_HEAVY, CAPPING_TURNS = 2.5, 30.0, 4
BIAS_WEIGHT = 3.0  # b acts as a column this many times the heaviest
SMALLEST_GAP = 1e-10  # below it, Newton steps are quicker
GAP_SHARE = 0.5  # of the target: the gap is summed while w moves, so it is only an estimate
SHRINKING = 0.5  # a row is dropped if it is held by this share of the last pass's worst violation
RECHECK = 0.01  # all rows are visited again when the gap has fallen by this factor


@inner
def _set_shares(form: SparseForm, own: Coordinates) -> float:
    """Returns the most weight that a column is left with."""
    share, heaviest = form.share, np.inf
    sum_squares(form.matrix, own.numbers, share)
    for _ in range(CAPPING_TURNS):
        total = 0.0
        for j in range(len(share)):
            total += min(share[j], heaviest)
        heaviest = max(HEAVY * total / len(own.dual), LEAST_HEAVY / own.C)
    for j in range(len(share)):
        share[j] = heaviest / max(share[j], heaviest)
    return heaviest


@inner
def _dual_value(own: Coordinates, w: np.ndarray) -> float:
    value = -0.5 * dot(w, w)
    for i, beta in enumerate(own.dual):
        value += own.targets[i] * beta - own.epsilon * abs(beta)
        if own.squared:
            value -= 0.25 * beta**2 / (own.C * max(own.high[i], -own.low[i]))
    return value


@entry
def _descend(
    form: SparseForm,
    own: Coordinates,
    settings: Settings,
    bias: float,
    lag: np.ndarray,
    before: np.ndarray,
    stop: np.ndarray,
) -> tuple[float, int]:
    """Returns b and the passes. `lag` is Σ β x − w, and `before` is w, as of the last pass."""
    (_, w, share), dual, n, imbalance = form, own.dual, len(own.dual), 0.0
    bias_share = BIAS_WEIGHT * _set_shares(form, own) / n * settings.fit_intercept
    fill(lag, 0.0)
    for i in range(n):
        if dual[i] != 0.0:
            sparse_add(form.matrix, own.numbers[i], dual[i], lag)
            imbalance += dual[i]
    for j in range(len(w)):
        lag[j], before[j] = lag[j] - w[j], w[j]
    target = GAP_SHARE * max(settings.tol**2, SMALLEST_GAP)
    active, state, threshold, visited, passes = n, np.uint64(1), np.inf, 0, 0
    allowed = checked_gap = 0.0
    while visited < MOST_PASSES * n and not stop[0] and passes != settings.max_iter:
        state = shuffle(own.order[:active], state)
        for j in range(len(w)):
            w[j] += share[j] * lag[j]
        is_whole, visited, passes = active == n, visited + active, passes + 1
        active, worst, gap, imbalance = sweep(
            form, own, active, threshold, Bias(bias, bias_share, imbalance)
        )
        bias, threshold = bias + bias_share * imbalance, SHRINKING * worst
        for j in range(len(w)):
            lag[j], before[j] = (w[j] - before[j]) * (1.0 / share[j] - 1.0), w[j]
        gap += 0.5 * dot(lag, lag)
        if is_whole:
            allowed, checked_gap = target * _dual_value(own, w), gap
            if gap <= allowed:
                break
        if gap <= max(allowed, RECHECK * checked_gap) or active == 0:
            active = n
    return bias, passes


def by_dual_descent(
    solver: Solver, problem: Problems, C: float, r: float, state: Solutions
) -> None:
    settings, dual, w, report = solver.settings, state.dual[0], state.coef[0, 0], state.report[0, 0]
    clip_to_bounds(dual, problem, C, settings.squared)
    order, (share, lag, before) = np.arange(len(dual)), np.empty((3, len(w)))
    own = coordinates_of(problem, C, settings.squared, dual, order)
    bias = report[INTERCEPT] * settings.fit_intercept
    report[INTERCEPT], passes = _descend(
        SparseForm(solver.matrix, w, share), own, settings, bias, lag, before, solver.workers.stop
    )
    solver.finish(problem, C, r, state, passes)
