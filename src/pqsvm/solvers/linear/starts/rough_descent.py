"""A start for r = 2 on many dense columns: dual coordinate descent on a rounded copy of X.

From nothing, the first Newton steps have most rows free, and each costs as much as a hundred such
passes. The passes find nearly all the support vectors, and leave only the last few steps.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.prefetch import prefetch_span
from pqsvm.runtime.vectors import dot, fill
from pqsvm.solvers.linear.rows import Rows
from pqsvm.solvers.linear.starts.rounded import Rounded, aligned_zeros
from pqsvm.solvers.linear.starts.sweeps import UNMEASURED, Bias, Coordinates, shuffle, sweeping
from pqsvm.solvers.linear.task import Task

# The passes end at this violation. All rows are visited again there, and once on the way.
GOAL, FIRST_RECHECK = 0.05, 0.5
# They may cost about half of what Newton steps from nothing would. Those take BUDGET visits (plain
# and squared loss) for each entry of X, and their factors count as FACTOR_ROWS rows a column.
LEAST_PASSES, BUDGET, FACTOR_ROWS = 3, (0.015, 0.006), 10
BIAS_WEIGHT = 3.0  # over the active rows, b counts as much as this many of them
SHRINKING = 0.25  # a row is dropped if it is held by this share of the last pass's worst violation
FETCHED = 512  # entries of a row; the processor then follows by itself
SINGLE_RANGE = 1e15  # sizes beyond it, or its inverse, would leave float32's range when multiplied


class RoundedForm(NamedTuple):
    """Arrays of float32, with an entry for each column, beside the rows."""

    rounded: Rounded
    centre: np.ndarray  # the problem's, measured from the copy's origin
    w: np.ndarray


def new_form(rounded: Rounded) -> RoundedForm:
    return RoundedForm(rounded, *aligned_zeros((2, rounded.values.shape[1]), np.float32))


@inner
def _fetch(form: RoundedForm, row: int) -> None:
    prefetch_span(form.rounded.values[row], 0, min(len(form.w), FETCHED))


@inner
def _score(form: RoundedForm, row: int) -> float:
    values, step, total = (
        form.rounded.values[row],
        np.float32(form.rounded.steps[row]),
        np.float32(0),
    )
    for j in range(len(values)):
        total += (step * np.float32(values[j]) - form.centre[j]) * form.w[j]
    return np.float64(total)


@inner
def _length(form: RoundedForm, row: int) -> float:
    values, step, total = (
        form.rounded.values[row],
        np.float32(form.rounded.steps[row]),
        np.float32(0),
    )
    for j in range(len(values)):
        entry = step * np.float32(values[j]) - form.centre[j]
        total += entry * entry
    return np.float64(total)


@inner
def _follow(form: RoundedForm, row: int, move: float) -> None:
    values, step, factor = (
        form.rounded.values[row],
        np.float32(form.rounded.steps[row]),
        np.float32(move),
    )
    for j in range(len(values)):
        form.w[j] += factor * (step * np.float32(values[j]) - form.centre[j])


_sweep = sweeping(_fetch, _score, _length, _follow)


@inner
def descend_roughly(
    rows: Rows,
    task: Task,
    form: RoundedForm,
    squares: np.ndarray,
    stop: np.ndarray,
    x: np.ndarray,
    dual: np.ndarray,
) -> float:
    """Write x = (w, b) and `dual`. Returns the worst violation, or infinity if they are no use."""
    (_, low, high, epsilon), n, d, length = rows.losses, len(dual), len(x) - 1, 0.0
    for j in range(d):
        form.centre[j] = rows.design.centre[j] - form.rounded.origin[j]
        length += squares[j] / task.total_weight
    if (
        not 1.0 / SINGLE_RANGE
        < min(length, task.C * task.total_weight / n)
        <= length
        < SINGLE_RANGE
    ):
        return np.inf
    order, lengths, squared = rows.working.position, rows.change, task.settings.squared
    own = Coordinates(
        rows.numbers, rows.targets, low, high, dual, order, lengths, epsilon, task.C, squared
    )
    fill(form.w, 0.0)
    for i in range(n):
        order[i], dual[i], lengths[i] = i, 0.0, UNMEASURED
    active, state, threshold, worst = n, np.uint64(1), np.inf, np.inf
    b, imbalance, visits, recheck = 0.0, 0.0, 0, FIRST_RECHECK
    budget = LEAST_PASSES * n + BUDGET[int(squared)] * d * (n + FACTOR_ROWS * min(n, d))
    while visits < budget and not stop[0]:
        state = shuffle(order[:active], state)
        bias = Bias(b, rows.design.unit * BIAS_WEIGHT * length / active, imbalance)
        is_whole, visits = active == n, visits + active
        active, worst, _, imbalance = _sweep(form, own, active, threshold, bias)
        b, threshold = b + bias.share * imbalance, SHRINKING * worst
        if worst <= GOAL and is_whole:
            break
        if worst <= recheck or active == 0:
            active, recheck = n, GOAL
    for j in range(d):
        x[j] = form.w[j]
    x[d] = b
    return worst if dot(x, x) < np.inf else np.inf
