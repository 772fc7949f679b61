"""Minimise ½‖w‖₁ + C Σ s max(0, 1 − m)² on sparse columns, by proximal Newton steps.

Each step is a lasso on the rows that have a loss and the columns that may be used, solved by
coordinate descent with Anderson's extrapolation. It only prepares a start: the Newton solver
certifies the result, and finishes it if need be.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.runtime.compiled import entry
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Settings
from pqsvm.solvers.linear.sweeps import shuffle

MOST_STEPS = 200
MOST_SWEEPS = 400


class Columns(NamedTuple):
    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray


def columns_of(X: Any) -> Columns:
    matrix = sparse.csc_array(X)
    rows = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return Columns(
        matrix.data.astype(np.float64, copy=False), rows, matrix.indptr.astype(np.uint64)
    )


@entry
def _column_sums(columns: Columns, factors: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(out)):
        total = 0.0
        for at in range(columns.starts[j], columns.starts[j + 1]):
            total += columns.values[at] * factors[columns.rows[at]]
        out[j] = total


@entry
def _add_columns(
    columns: Columns, chosen: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for k in range(len(chosen)):
        if factors[k] != 0.0:
            for at in range(columns.starts[chosen[k]], columns.starts[chosen[k] + 1]):
                out[columns.rows[at]] += factors[k] * columns.values[at]


@entry
def _restrict(
    columns: Columns, chosen: np.ndarray, roots: np.ndarray, part: Columns, moments: np.ndarray
) -> None:
    """Copy the chosen columns on the rows with a weight, scaled by the weights' roots."""
    count = np.uint64(0)
    for k in range(len(chosen)):
        part.starts[k] = count
        for at in range(columns.starts[chosen[k]], columns.starts[chosen[k] + 1]):
            row = columns.rows[at]
            part.values[count], part.rows[count] = columns.values[at] * roots[row], row
            count += np.uint64(roots[row] > 0.0)
        first = second = 0.0
        for at in range(part.starts[k], count):
            first += part.values[at] * roots[part.rows[at]]
            second += np.float64(part.values[at]) ** 2
        moments[0, k], moments[1, k] = first, second
    part.starts[len(chosen)] = count


@entry
def _sweep(
    part: Columns,
    means: np.ndarray,
    totals: np.ndarray,
    curvatures: np.ndarray,
    pulls: np.ndarray,
    w: np.ndarray,
    change: np.ndarray,
    order: np.ndarray,
    goal: float,
) -> float:
    """Descend on the lasso until no coordinate is off by more than `goal`. Returns b's move.

    `change` follows the scaled scores. Columns are centred implicitly, so b is always at its best.
    """
    bias, state, live = 0.0, np.uint64(1), len(order)
    for _ in range(MOST_SWEEPS):
        state = shuffle(order[:live], state)
        worst, kept, is_whole = 0.0, 0, live == len(order)
        for k in range(live):
            j = order[k]
            pull = pulls[j] - bias * totals[j]
            for at in range(part.starts[j], part.starts[j + 1]):
                pull -= part.values[at] * change[part.rows[at]]
            aim = w[j] * curvatures[j] + pull
            new = (aim - min(max(aim, -0.5), 0.5)) / curvatures[j]
            if new == 0.0 and w[j] == 0.0 and abs(pull) < 0.4:
                continue
            order[k], order[kept] = order[kept], j
            kept += 1
            step = new - w[j]
            if step != 0.0:
                worst = max(worst, abs(step) * curvatures[j])
                for at in range(part.starts[j], part.starts[j + 1]):
                    change[part.rows[at]] += step * part.values[at]
                w[j], bias = new, bias - step * means[j]
        if worst <= goal and is_whole:
            break
        live = len(order) if worst <= goal else kept
    return bias


def descend_primal(
    columns: Columns,
    signed: np.ndarray,
    C: float,
    settings: Settings,
    w: np.ndarray,
    bias: float,
    workers: Workers,
) -> tuple[float, np.ndarray, int, bool]:
    """Improve w in place. `signed` is y s for every row of X, zero for one that is left out.

    Returns b, α y for every row, the number of steps, and whether they got near the optimum.
    """
    signs, costs, d = np.sign(signed), 2.0 * C * np.abs(signed), len(w)
    scores, pulls = np.full(len(signed), bias), np.empty(d)
    _add_columns(columns, np.arange(d), w, scores)
    room = len(columns.values) + 1
    part = Columns(
        np.empty(room, np.float32), np.empty(room, np.uint32), np.empty(d + 1, np.uint64)
    )
    target = max(settings.tol**2, 1e-10)
    for steps in range(MOST_STEPS + 1):
        workers.check()
        slack = np.maximum(1.0 - signs * scores, 0.0)
        dual, weights = signs * costs * slack, costs * (slack > 0)
        _column_sums(columns, dual, pulls)
        excess = np.where(w == 0, np.abs(pulls) - 0.5, np.abs(pulls - np.copysign(0.5, w)))
        size, imbalance = 0.5 * np.abs(w).sum(), dual.sum() * settings.fit_intercept
        objective, worst = size + 0.5 * costs @ slack**2, max(excess.max(), abs(imbalance))
        enough = 0.2 * target * objective / (size + 1e-3 * objective)
        if worst <= enough or steps in (MOST_STEPS, settings.max_iter) or not weights.any():
            break
        chosen = np.flatnonzero((w != 0) | (excess > -0.05))
        most = 2 * np.count_nonzero(w) + 500
        if len(chosen) > most:
            rank = np.where(w[chosen] != 0, np.inf, excess[chosen])
            chosen = np.sort(chosen[np.argpartition(-rank, most)[:most]])
        moments, own = np.empty((2, len(chosen))), w[chosen]
        _restrict(columns, chosen, np.sqrt(weights), part, moments)
        totals, squares = moments
        means = totals / weights.sum() * settings.fit_intercept
        curvatures = np.maximum(squares - means * totals, 1e-6 * squares + 1e-12)
        move = imbalance / weights.sum()
        move += _sweep(
            part,
            means,
            totals,
            curvatures,
            pulls[chosen] - move * totals,
            own,
            np.zeros(len(signed)),
            np.arange(len(chosen)),
            max(0.1 * worst, 0.3 * enough),
        )
        step, change = own - w[chosen], np.full(len(signed), move)
        _add_columns(columns, chosen, step, change)
        for t in 0.5 ** np.arange(30):
            new = np.maximum(1.0 - signs * (scores + t * change), 0.0)
            gain = 0.5 * (np.abs(w[chosen] + t * step) - np.abs(w[chosen])).sum()
            if gain + 0.5 * costs @ ((new - slack) * (new + slack)) <= 1e-15 * objective:
                break
        else:
            break
        w[chosen] += t * step
        scores += t * change
        bias += t * move
    return bias, dual, steps, worst <= max(enough, 1e-4)
