"""Solve small problems whole, along a path of C, without returning to Python in between."""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.kernels.formulas import SIGMOID, Formula, self_value
from pqsvm.kernels.tiles import load_sources
from pqsvm.runtime.compiled import entry, inlined, inner
from pqsvm.runtime.vectors import copy, fill
from pqsvm.solvers.batch import STALLED, STATUS, Problems, Settings, Solutions
from pqsvm.solvers.kernel.certificate import certify, follow_up
from pqsvm.solvers.kernel.dual import Dual, intercept_and_epsilon, moved
from pqsvm.solvers.kernel.problem import (
    Problem,
    first_target,
    make_feasible,
    problem_at,
    score,
    step_limit,
    with_cost,
)
from pqsvm.solvers.kernel.row_cache import RowCache, Slots, add_row, emptied
from pqsvm.solvers.kernel.small import Outcome, Scratch, optimise

LARGEST_FACE = 1024


class Supply(NamedTuple):
    """Where kernel values come from: `matrix`, or else the rows of an X.

    With all three empty, the workspace's cache already holds the whole block.
    """

    matrix: np.ndarray
    formula: Formula
    double: np.ndarray
    single: np.ndarray
    centre: np.ndarray


class Workspace(NamedTuple):
    dual: Dual
    scratch: Scratch
    full: Slots
    short: Slots
    active: np.ndarray
    columns: np.ndarray
    norms: np.ndarray
    kept_beta: np.ndarray
    kept_gradient: np.ndarray


def workspace(n: int, n_columns: int, n_values: float, budget: float) -> Workspace:
    """Allocate for problems of up to n rows, with a cache of at most `n_values`.

    A small part of the whole fit's `budget` goes to the factor of a Newton step.
    """
    full = np.empty(int(min(n * n, max(n_values, 4 * n))))
    short = np.empty(int(min(n * n, LARGEST_FACE**2, max(budget / 25, 64 * n))))
    return Workspace(
        Dual.empty(n),
        Scratch.empty(n + 1),
        Slots(full, *np.empty((3, n), np.int64)),
        Slots(short, *np.empty((3, n), np.int64)),
        np.empty(n + 1, np.int64),
        np.empty((n + 1) * n_columns),
        *np.empty((3, n)),
    )


@inner
def _open(supply: Supply, rows: np.ndarray, space: Workspace, diagonal: np.ndarray) -> RowCache:
    """Lay a problem's cache over the workspace, and fill in its kernel's diagonal."""
    n, d = len(rows), len(supply.centre)
    cache = RowCache(
        supply.matrix,
        rows,
        supply.formula,
        space.columns[d:],
        space.norms,
        space.columns[:d],
        emptied(space.full, n),
        space.active,
        space.short,
    )
    if len(supply.double):
        load_sources(supply.double, rows, supply.centre, cache.columns, cache.norms)
    elif len(supply.single):
        load_sources(supply.single, rows, supply.centre, cache.columns, cache.norms)
    for k in range(n):
        if len(supply.matrix):
            diagonal[k] = supply.matrix[rows[k], rows[k]]
        elif d:
            diagonal[k] = self_value(supply.formula, cache.norms[k])
        else:
            diagonal[k], cache.full.slot_of[k] = space.full.values[k * n + k], k
    return cache


@inner
def _start(dual: Dual, cache: RowCache, problem: Problem, start: np.ndarray, C: float) -> None:
    n = len(problem.rows)
    copy(start, dual.beta)
    make_feasible(dual.beta[:n], problem, C)
    copy(problem.targets, dual.gradient)
    fill(dual.ridge[:n], 0.0)
    for k in range(n):
        if dual.beta[k] != 0.0:
            add_row(cache, k, -dual.beta[k], 0.0, dual.gradient)


@inlined
def _move_by(dual: Dual, cache: RowCache, k: int, step: float) -> None:
    dual.gradient[k] -= step * dual.ridge[k]
    add_row(cache, k, -step, 0.0, dual.gradient)


@inner
def _pin_to_zero(dual: Dual, cache: RowCache, gone: int, likeness: np.ndarray) -> None:
    """Take one variable out, and hand its share to the rows most like it."""
    rest = dual.beta[gone]
    dual.beta[gone] = dual.low[gone] = dual.high[gone] = 0.0
    _move_by(dual, cache, gone, -rest)
    fill(likeness, 0.0)
    add_row(cache, gone, 2.0, 0.0, likeness)
    while dual.balanced and rest != 0.0:
        heir, best = -1, -np.inf
        for k in range(len(dual.beta)):
            has_room = dual.beta[k] < dual.high[k] if rest > 0.0 else dual.beta[k] > dual.low[k]
            if has_room and likeness[k] - dual.diagonal[k] > best:
                heir, best = k, likeness[k] - dual.diagonal[k]
        if heir < 0:
            return
        before = dual.beta[heir]
        dual.beta[heir] = after = moved(before, rest, dual.low[heir], dual.high[heir])
        step = rest if after == before + rest else after - before
        _move_by(dual, cache, heir, step)
        rest -= step


@inner
def _leave_each_out(
    dual: Dual,
    cache: RowCache,
    problem: Problem,
    space: Workspace,
    convex: bool,
    target: float,
    limit: int,
    scores: np.ndarray,
    stop: np.ndarray,
) -> int:
    """Refit without each row whose score is not NaN, and score it. Returns the worst status."""
    n, status = len(dual.beta), 0
    copy(dual.beta, space.kept_beta)
    copy(dual.gradient, space.kept_gradient)
    for gone in range(n):
        if math.isnan(scores[gone]):
            continue
        low, high = dual.low[gone], dual.high[gone]
        _pin_to_zero(dual, cache, gone, space.scratch.before[:n])
        outcome = optimise(dual, cache, space.scratch, convex, target, limit, stop)
        status = max(status, outcome.status)
        scores[gone] = score(dual, problem, gone) + intercept_and_epsilon(dual)[0]
        copy(space.kept_beta[:n], dual.beta)
        copy(space.kept_gradient[:n], dual.gradient)
        dual.low[gone], dual.high[gone] = low, high
    return status


@entry
def solve_paths(
    supply: Supply,
    problems: Problems,
    first: int,
    end: int,
    costs: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    left_out: np.ndarray,
    space: Workspace,
    stop: np.ndarray,
) -> None:
    """Solve problems `first` to `end`, each from what `solutions` holds for the first cost.

    `left_out` is empty, or shaped like `solutions.dual`. Each of its entries that is not NaN
    becomes that row's score under the machine trained without it.
    """
    limit = step_limit(settings)
    for k in range(first, end):
        problem, low, high = problem_at(problems, k), problems.starts[k], problems.starts[k + 1]
        cache = _open(supply, problem.rows, space, space.dual.diagonal)
        _start(space.dual, cache, problem, solutions.dual[0][low:high], costs[0])
        indefinite = supply.formula.kind == SIGMOID
        for c in range(len(costs)):
            C, report, out = costs[c], solutions.report[c, k], solutions.dual[c][low:high]
            dual = with_cost(space.dual, problem, C, settings)
            tighter = target = first_target(dual, problem, C, settings.tol)
            outcome = Outcome(0, STALLED, indefinite)
            while True:
                convex, left = not outcome.indefinite, limit - outcome.steps
                latest = optimise(dual, cache, space.scratch, convex, target, left, stop)
                outcome = follow_up(outcome, latest, dual, problem, report, settings.tol)
                tighter = certify(dual, problem, C, settings, target, outcome, 0.0, out, report)
                if tighter == 0.0 or latest.status == STALLED:
                    break
                target = tighter
            indefinite = outcome.indefinite
            if len(left_out):
                scores = left_out[c][low:high]
                status = _leave_each_out(
                    dual, cache, problem, space, not indefinite, target, limit, scores, stop
                )
                if status != STALLED or target >= 0.5 * settings.tol:
                    report[STATUS] = max(report[STATUS], status)


@entry
def solve_part(
    supply: Supply,
    rows: np.ndarray,
    part: Dual,
    convex: bool,
    target: float,
    max_steps: int,
    space: Workspace,
    stop: np.ndarray,
) -> Outcome:
    """Improve a working set in place, and fill in its diagonal."""
    cache = _open(supply, rows, space, part.diagonal)
    return optimise(part, cache, space.scratch, convex, target, max_steps, stop)
