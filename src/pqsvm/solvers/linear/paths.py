"""The compiled way into the Newton solver: a run of problems, each along its values of C."""

import math

import numpy as np

from pqsvm.runtime.compiled import entry, inner
from pqsvm.runtime.vectors import copy, dot, fill
from pqsvm.solvers.batch import (
    GAP,
    INTERCEPT,
    ITERATIONS,
    SOLVED,
    STALLED,
    STATUS,
    Settings,
    Solutions,
)
from pqsvm.solvers.linear.descent import Iterate
from pqsvm.solvers.linear.direction import BLOCK, FEW_COLUMNS, System
from pqsvm.solvers.linear.matrix import SPARSE, Design, Matrix, add_rows, column_squares, copy_row
from pqsvm.solvers.linear.newton import Task, minimise
from pqsvm.solvers.linear.penalty import Penalty
from pqsvm.solvers.linear.pivots import LARGEST_BASIS, Basis, pivot
from pqsvm.solvers.linear.rows import Rows, survey
from pqsvm.solvers.signed import Problems

QUEUE = 256
LARGEST_FACTOR = 4096

Workspace = tuple[np.ndarray, ...]


def largest_factor(matrix: Matrix, room: float) -> int:
    """The side of the largest matrix that a thread factors."""
    largest = int(min(LARGEST_FACTOR, room**0.5))
    if matrix.form == SPARSE:
        return min(largest, max(1024, math.isqrt(len(matrix.values))))
    return largest


def workspace(matrix: Matrix, n_rows: int, room: float) -> Workspace:
    """Allocate what one thread needs for problems of up to `n_rows` rows."""
    size = matrix.n_columns + 1
    largest = largest_factor(matrix, room)
    has_gram = size <= FEW_COLUMNS or size <= min(largest, 2 * n_rows, (room / 2) ** 0.5)
    side = size if has_gram else min(n_rows, largest)
    slots = min(size, n_rows) + 2
    slots = slots if slots <= LARGEST_BASIS and size <= 4 * LARGEST_BASIS else 0
    return (
        np.zeros((19, size)),
        np.empty((9, max(n_rows, QUEUE))),
        np.empty((4, max(n_rows, QUEUE)), np.int64),
        np.empty(n_rows, np.uint8),
        np.empty(size * size if has_gram else 0),
        np.empty(side * side),
        np.empty(BLOCK * side),
        np.zeros(2, np.int64),
        np.empty((slots, slots)),
        np.empty((slots, size)),
        np.empty((6, slots)),
    )


@inner
def _measure_columns(rows: Rows, at: Iterate) -> None:
    """Set the centre and the spread of the columns. Any centre is exact, since b is free."""
    design, n = rows.design, len(rows.numbers)
    centre = design.centre
    fill(centre, 0.0)
    if design.unit and design.matrix.form != SPARSE:
        # Measured from one of the rows, so that a constant column becomes exactly zero.
        copy_row(design, rows.numbers[0], 1.0, 0, at.step)
        copy(at.step[: len(centre)], centre)
        count = min(n, 64)
        for k in range(count):
            rows.queue_index[k], rows.queue_factor[k] = rows.numbers[k * n // count], 1.0 / count
        fill(at.step, 0.0)
        add_rows(design, rows.queue_index[:count], rows.queue_factor, at.step)
        for j in range(len(centre)):
            centre[j] += at.step[j]
    column_squares(design, rows.numbers, rows.signed_weight, at.spread)


@inner
def _start_from(rows: Rows, dual: np.ndarray, growth: float, cap: float) -> float:
    """Load the multipliers in units of the largest, and return that one."""
    largest = 0.0
    for i in range(len(dual)):
        rows.beta[i] = min(max(growth * dual[i] / rows.signed_weight[i], 0.0), cap)
        largest = max(largest, rows.beta[i])
    if not 1e-280 < largest < 1e280:
        fill(rows.beta, 0.0)
        return 0.0
    if largest > (1.0 - 1e-6) * cap:
        largest = cap
    for i in range(len(dual)):
        rows.beta[i] = 1.0 if rows.beta[i] > (1.0 - 1e-6) * cap else rows.beta[i] / largest
    return largest


@inner
def _start_from_plane(rows: Rows, x: np.ndarray, C: float, squared: bool) -> float:
    """As `_start_from`, with the multipliers that the plane's margins call for."""
    survey(rows, x, squared)
    for i in range(len(rows.beta)):
        shortfall = max(1.0 - rows.margin[i], 0.0)
        rows.beta[i] = 2.0 * shortfall if squared else 1.0 * (shortfall > 0.0)
    return C


@entry
def solve_paths(
    matrix: Matrix,
    problems: Problems,
    first: int,
    end: int,
    costs: np.ndarray,
    powers: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    space: Workspace,
    stop: np.ndarray,
) -> None:
    """Solve problems `first` to `end`, each from what `solutions` holds for the first cost."""
    vectors, reals, integers, in_gram, gram, factor, block, gram_sizes = space[:8]
    basis = Basis(*space[8:])
    d = matrix.n_columns
    design = Design(matrix, vectors[0][:d], 1.0 if settings.fit_intercept else 0.0)
    at = Iterate(vectors[1], vectors[2], vectors[3], vectors[4], vectors[5])
    for k in range(first, end):
        penalty = Penalty(
            powers[k],
            vectors[6][:d],
            vectors[7][:d],
            vectors[8][:d],
            vectors[9][:d],
            vectors[10][:d],
            vectors[11],
        )
        low, high = problems.starts[k], problems.starts[k + 1]
        n = high - low
        weights = problems.signed_weights[low:high]
        rows = Rows(
            design,
            problems.rows[low:high],
            weights,
            reals[0][:n],
            reals[1][:n],
            integers[0],
            reals[2],
            integers[1],
            reals[3],
            reals[4],
            reals[5],
            integers[2][:QUEUE],
            reals[6][:QUEUE],
        )
        system = System(
            gram,
            in_gram[:n],
            gram_sizes,
            factor,
            block,
            integers[3],
            reals[7],
            reals[8],
            vectors[12],
            vectors[13:18],
            stop,
        )
        may_pivot = powers[k] == 2.0 and len(basis.inverse) and settings.max_iter < 0
        fill(system.in_gram, 0)
        gram_sizes[0] = gram_sizes[1] = 0
        fill(rows.margin, 0.0)
        fill(penalty.coupling, 0.0)
        positive = negative = 0.0
        for i in range(n):
            positive += max(weights[i], 0.0)
            negative += max(-weights[i], 0.0)
        _measure_columns(rows, at)
        copy(at.spread, vectors[18])
        largest = 0.0
        for c in range(len(costs)):
            source = max(c - 1, 0)
            previous = solutions.dual[source][low:high]
            cap = np.inf if settings.squared else costs[c]
            largest = _start_from(rows, previous, 1.0, cap)
            coef, dual = solutions.coef[c, k], solutions.dual[c][low:high]
            report = solutions.report[c, k]
            if c > 0 and not settings.squared and 0.0 < largest < costs[source] <= costs[c]:
                # With no multiplier at its bound, the last solution is nearly this one's too.
                before = solutions.report[source, k]
                gap = max(before[GAP], 1e-16) * (costs[c] - largest) / (costs[source] - largest)
                if gap < 1e-3 * settings.tol**2 and before[STATUS] == SOLVED:
                    copy(previous, dual)
                    copy(solutions.coef[source, k], coef)
                    copy(before, report)
                    report[GAP] = gap
                    continue
            if c > 0 and (largest > 0.99 * costs[source] or costs[c] < costs[source]):
                # Rows at the old bound will mostly be at the new one.
                growth = costs[c] / costs[source]
                largest = _start_from(rows, previous, growth if growth < np.inf else 1.0, cap)
            copy(solutions.coef[source, k], at.x)
            bias = solutions.report[source, k, INTERCEPT] + dot(design.centre, at.x)
            at.x[d] = design.unit * bias
            pivots = 0
            if largest == 0.0 and c == 0 and costs[0] < np.inf and dot(at.x[:d], at.x) > 0.0:
                largest = _start_from_plane(rows, at.x, costs[0], settings.squared)
            elif may_pivot and cap < np.inf:
                pivots = pivot(rows, basis, cap, largest, at.descent, rows.z[:n])
                may_pivot = pivots > 0 or largest == 0.0
                if pivots > 0:
                    largest = _start_from(rows, rows.z[:n], 1.0, cap)
                    copy(at.descent, at.x)
            for again in (False, True):
                task = Task(costs[c], powers[k], n, positive, negative, settings, again)
                for j in range(d + 1):
                    at.spread[j] = math.sqrt(vectors[18, j] / (positive + negative))
                minimise(task, rows, penalty, system, at, largest, coef, dual, report)
                if report[STATUS] != STALLED:
                    break
                # A start or a short cut can mislead, and must never be why an answer is worse.
                largest = 0.0
                fill(rows.beta, 0.0)
                fill(at.x, 0.0)
            report[ITERATIONS] += pivots
