"""Routes for one problem on many sparse columns: first-order steps, then the certificate."""

import numpy as np

from pqsvm.solvers.batch import (
    INTERCEPT,
    ITERATION_LIMIT,
    ITERATIONS,
    NOT_SEPARABLE,
    SOLVED,
    STALLED,
    STATUS,
    Solutions,
)
from pqsvm.solvers.linear.alternation import Alternation
from pqsvm.solvers.linear.dual_descent import descend_dual
from pqsvm.solvers.linear.paths import largest_factor
from pqsvm.solvers.linear.primal_descent import descend_primal
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.sweeps import Sweeper
from pqsvm.solvers.linear.wide import on_few_columns
from pqsvm.solvers.signed import Problems

MOST_PASSES = 200_000
PASSES_BEFORE_A_TRY, STEPS_A_TRY = 150, 300


def _within_bounds(solver: Solver, problem: Problems, C: float, state: Solutions) -> np.ndarray:
    signed, dual = problem.signed_weights, state.dual[0]
    if not solver.settings.squared:
        dual[:] = signed * np.minimum(dual / signed, C)
    return dual


def by_dual_descent(solver: Solver, problem: Problems, C: float, state: Solutions) -> None:
    (_, rows, signed), w, report = problem, state.coef[0, 0], state.report[0, 0]
    dual, settings, n = _within_bounds(solver, problem, C, state), solver.settings, len(rows)
    buffers = np.arange(n), np.empty(n), np.empty(len(w))
    sweeper = Sweeper(solver.matrix, rows, signed, C, settings.squared, dual, *buffers)
    descend_dual(sweeper, settings, w, report, np.empty((2, len(w))), solver.workers.stop)
    solver.finish(problem, C, 2.0, state, report[ITERATIONS])


def by_primal_descent(solver: Solver, problem: Problems, C: float, state: Solutions) -> None:
    signed, w, report = np.zeros(solver.X.shape[0]), state.coef[0, 0], state.report[0, 0]
    signed[problem.rows] = problem.signed_weights
    report[INTERCEPT], dual, steps, converged = descend_primal(
        solver.columns, signed, C, solver.settings, w, report[INTERCEPT], solver.workers
    )
    state.dual[0] = dual[problem.rows]
    if converged or steps == solver.settings.max_iter:
        solver.finish(problem, C, 1.0, state, steps)
    else:
        state.clear()
        by_alternation(1.0, solver, problem, C, state)


def by_alternation(r: float, solver: Solver, problem: Problems, C: float, state: Solutions) -> None:
    """Alternate until the certificate holds. When that drags on, give Newton steps a try."""
    settings, w, report = solver.settings, state.coef[0, 0], state.report[0, 0]
    dual = _within_bounds(solver, problem, C, state)
    run = Alternation(solver.X, problem, C, r, settings, w, report[INTERCEPT], dual)
    most = MOST_PASSES if settings.max_iter < 0 else settings.max_iter
    next_try, found, largest = PASSES_BEFORE_A_TRY, state, largest_factor(solver.matrix, np.inf)
    while run.passes < most:
        run.stage(most - run.passes, solver.workers.stop)
        solver.workers.check()
        report[INTERCEPT] = run.bias
        found = state.copy()
        tries = run.passes >= next_try and run.has_outspent_newton(largest)
        allowed = min(STEPS_A_TRY, most - run.passes) if tries else 0
        judge = solver.with_settings(max_iter=allowed, tol=max(settings.tol, 1e-5))
        if tries and r == 1.0:
            on_few_columns(judge, problem, C, found)
        else:
            judge.finish(problem, C, r, found, 0)
        next_try = 4 * run.passes if tries else next_try
        if found.report[0, 0, STATUS] in (SOLVED, NOT_SEPARABLE):
            break
    state.assign(found)
    report[ITERATIONS] += run.passes
    if report[STATUS] == ITERATION_LIMIT and settings.max_iter < 0:
        report[STATUS] = STALLED
    elif report[STATUS] != NOT_SEPARABLE:
        solver.finish(problem, C, r, state, report[ITERATIONS])
