"""The compiled way into the Newton solver: a run of problems, each along its values of C."""

import math

import numpy as np

from pqsvm.runtime.compiled import entry, inner
from pqsvm.runtime.vectors import add_multiple, copy, dot, fill
from pqsvm.solvers.batch import (
    EPSILON,
    GAP,
    INTERCEPT,
    ITERATIONS,
    SOLVED,
    STALLED,
    STATUS,
    Problems,
    Settings,
    Solutions,
)
from pqsvm.solvers.flat import Losses
from pqsvm.solvers.linear.matrix import add_rows, copy_row
from pqsvm.solvers.linear.newton import describe_flat, minimise
from pqsvm.solvers.linear.row_side import forget_products
from pqsvm.solvers.linear.rows import NO_CAP, Rows, survey, weighted_squares
from pqsvm.solvers.linear.starts.pivots import pivot
from pqsvm.solvers.linear.starts.rough_descent import descend_roughly
from pqsvm.solvers.linear.task import Answer, Task
from pqsvm.solvers.linear.workspace import LARGEST_FACTOR, Workspace

__all__ = ["LARGEST_FACTOR", "solve_paths"]

CENTRE_ROWS = 64  # any centre is exact, since b is free, so a few rows' mean is enough
AT_BOUND = 1.0 - 1e-6  # a multiplier this near its bound was there before it was balanced
NEAR_BOUND = 0.99
ON_KINK = 1e-4  # a row this near a kink of its loss is taken to have a free multiplier
SAFE_RANGE = 1e280  # multipliers beyond it, or its inverse, are no use as a start
REUSE_SHARE = 1e-3  # of the target gap, under which one C's solution also serves the next


@inner
def _describe(rows: Rows, r: float, settings: Settings) -> Task:
    """The task, but for its C."""
    (residuals, low, high, epsilon), n = rows.losses, len(rows.numbers)
    others, positive, negative = 0, 0.0, 0.0
    for i in range(n):
        residuals[i] = target = rows.targets[i]
        others += not (((target == 1.0) & (low[i] == 0.0)) | ((target == -1.0) & (high[i] == 0.0)))
        positive, negative = positive + high[i], negative + low[i]
    has_margin, losses = others == 0 and epsilon == 0.0, rows.losses
    if has_margin and n > 2:
        # With w = 0, two rows can stand for the two sides.
        losses = Losses(rows.working.z[:2], rows.working.lower[:2], rows.working.upper[:2], 0.0)
        losses.residuals[0], losses.low[0], losses.high[0] = 1.0, 0.0, positive
        losses.residuals[1], losses.low[1], losses.high[1] = -1.0, negative, 0.0
    flat, weight = describe_flat(losses, settings)
    return Task(np.nan, r, settings, n, weight, has_margin, flat, np.inf, False)


@inner
def _centre_columns(rows: Rows, spare: np.ndarray) -> None:
    design, n, picked = rows.design, len(rows.numbers), rows.picked
    fill(design.centre, 0.0)
    if design.matrix.is_sparse or not design.unit:
        return
    # Measured from one of the rows, so that a constant column becomes exactly zero.
    copy_row(design, rows.numbers[0], 1.0, 0, spare)
    copy(spare[:-1], design.centre)
    count = min(n, CENTRE_ROWS)
    for k in range(count):
        picked.numbers[k], picked.factors[k] = rows.numbers[k * n // count], 1.0 / count
    fill(spare, 0.0)
    add_rows(design, picked.numbers[:count], picked.factors, spare)
    add_multiple(1.0, spare[:-1], design.centre)


@inner
def _start_from_dual(rows: Rows, dual: np.ndarray, growth: float, cap: float) -> float:
    """Load `growth * dual`, within its bounds and in units of the largest. Returns that one."""
    low, high, largest = rows.losses.low, rows.losses.high, 0.0
    for i in range(len(dual)):
        own = high[i] if dual[i] > 0.0 else -low[i]
        rows.beta[i] = min(max(growth * dual[i] / own, -cap), cap) if own > 0.0 else 0.0
        largest = max(largest, abs(rows.beta[i]))
    if not 1.0 / SAFE_RANGE < largest < SAFE_RANGE:
        fill(rows.beta, 0.0)
        return 0.0
    largest = cap if largest > AT_BOUND * cap else largest
    for i in range(len(dual)):
        beta, own = rows.beta[i], high[i] if dual[i] > 0.0 else -low[i]
        beta = math.copysign(1.0, beta) if abs(beta) > AT_BOUND * cap else beta / largest
        rows.beta[i] = beta if own == max(high[i], -low[i]) else beta * own / max(high[i], -low[i])
    return largest


@inner
def _start_from_plane(rows: Rows, x: np.ndarray, squared: bool) -> None:
    """Load the multipliers that the plane's residuals call for, in units of C."""
    survey(rows, x, squared)
    residuals, low, high, epsilon = rows.losses
    for i in range(len(rows.beta)):
        outside = abs(residuals[i]) - epsilon
        side = high[i] if residuals[i] > 0.0 else low[i]
        if squared:
            share = 2.0 * max(outside, 0.0)
        elif abs(outside) < ON_KINK:
            side, share = side or high[i] + low[i], 0.5
        else:
            share = 1.0 if outside > 0.0 else 0.0
        rows.beta[i] = share * side / max(high[i], -low[i])


@inner
def _reuse(before: Answer, cost: float, largest: float, task: Task, answer: Answer) -> bool:
    """With no multiplier at its bound, the solution at a smaller cost is nearly this one too."""
    if task.settings.squared or not 0.0 < largest < cost <= task.C:
        return False
    gap = max(before.report[GAP], 1e-16) * (task.C - largest) / (cost - largest)
    if not gap < REUSE_SHARE * task.settings.tol**2 or before.report[STATUS] != SOLVED:
        return False
    copy(before.coef, answer.coef)
    copy(before.dual, answer.dual)
    copy(before.report, answer.report)
    answer.report[GAP] = gap
    return True


@inner
def _solve_with_retry(
    rows: Rows, task: Task, space: Workspace, start: float, answer: Answer
) -> None:
    """A start or a short cut can mislead, and must never be why an answer is worse."""
    at = space.at
    for is_retry in (False, True):
        for j in range(len(at.x)):
            at.spread[j] = math.sqrt(space.system.squares[j] / task.total_weight)
        minimise(rows, Task(*task[:-1], is_retry), space.penalty, space.system, at, start, answer)
        if answer.report[STATUS] != STALLED:
            break
        start = 0.0
        fill(rows.beta, 0.0)
        fill(at.x, 0.0)
    answer.report[INTERCEPT] -= dot(answer.coef, space.design.centre)
    answer.report[EPSILON] = rows.losses.epsilon


@entry
def solve_paths(
    problems: Problems,
    first: int,
    end: int,
    costs: np.ndarray,
    powers: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    space: Workspace,
) -> None:
    """Solve problems `first` to `end`, each from what `solutions` holds for the first cost."""
    design, at, gram = space.design, space.at, space.system.gram
    d = design.matrix.n_columns
    for k in range(first, end):
        own = slice(problems.starts[k], problems.starts[k + 1])
        numbers, targets, r = problems.rows[own], problems.targets[own], powers[k]
        n = len(numbers)
        low, high = problems.low[own], problems.high[own]
        losses = Losses(space.residuals[:n], low, high, problems.epsilon[k])
        beta, change = space.beta[:n], space.change[:n]
        rows = Rows(
            design,
            numbers,
            targets,
            losses,
            beta,
            change,
            space.working,
            space.picked,
            space.results,
        )

        # Nothing may be left of the last problem: a result must not depend on its neighbours.
        gram.size[0] = gram.peak[0] = 0
        fill(gram.holds[:n], False)
        forget_products(space.system.products)
        fill(space.penalty.coupling, 0.0)
        fill(at.step, 0.0)
        described = _describe(rows, r, settings)
        _centre_columns(rows, at.step)
        weighted_squares(rows, space.system.squares)
        may_pivot = r == 2.0 and len(space.basis.inverse) > 0 and settings.max_iter < 0

        for c in range(len(costs)):
            C, last = costs[c], max(c - 1, 0)
            task = Task(C, *described[1:])
            cap = NO_CAP if settings.squared else min(C, NO_CAP)
            coef, dual, report = solutions.coef, solutions.dual, solutions.report
            before = Answer(coef[last, k], dual[last][own], report[last, k])
            answer = Answer(coef[c, k], dual[c][own], report[c, k])
            start = _start_from_dual(rows, before.dual, 1.0, cap)
            if c > 0 and _reuse(before, costs[last], start, task, answer):
                continue
            if c > 0 and np.inf > C and (start > NEAR_BOUND * costs[last] or costs[last] > C):
                # Rows at the old bound will mostly be at the new one.
                start = _start_from_dual(rows, before.dual, C / costs[last], cap)
            copy(before.coef, at.x)
            at.x[d] = design.unit * (before.report[INTERCEPT] + dot(design.centre, at.x))

            pivots, found = 0, space.working.z[:n]
            if start == 0.0 and c == 0 and np.inf > C and dot(before.coef, before.coef) > 0.0:
                _start_from_plane(rows, at.x, settings.squared)
                start = C
            if start == 0.0 and r == 2.0 and len(space.rough.w):
                squares, stop = space.system.squares, space.system.stop
                error = descend_roughly(rows, task, space.rough, squares, stop, at.descent, found)
                task = Task(*task[:-2], error, False)
            elif may_pivot and cap < NO_CAP:
                pivots = pivot(rows, space.basis, C, start, at.descent, found)
                may_pivot = pivots > 0 or start == 0.0
            if pivots > 0 or task.start_error < np.inf:
                start = _start_from_dual(rows, found, 1.0, cap)
                copy(at.descent, at.x)
            _solve_with_retry(rows, task, space, start, answer)
            answer.report[ITERATIONS] += pivots
