"""Solve a batch of linear problems, as `solvers.batch` states them."""

import numpy as np

from pqsvm.runtime.sharing import map_with_help
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import INTERCEPT, ITERATIONS, Problems, Settings, Solutions
from pqsvm.solvers.linear.compact import Compact
from pqsvm.solvers.linear.nu import solve_nu, solve_one_class
from pqsvm.solvers.linear.own_columns import OwnColumns
from pqsvm.solvers.linear.routes import (
    follow,
    solve_run,
    wants_own_columns,
    wants_rounded_copy,
    wants_row_space,
)
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.starts.rounded import rounded_copy
from pqsvm.solvers.linear.starts.row_space import RowSpace

# Rough nanoseconds of one fit: for each entry of X, each row, each term of a factor, and the fit.
ENTRY_COST, ROW_COST, FACTOR_COST, FIT_COST = 5.0, 150.0, 0.1, 5e3
LEAST_THREADED_SEARCH = 3e5
LEAST_SHARED_ENTRIES = 5e5  # a smaller sparse fit has too few loops to repay a helper's start
CHECK_COST = 1.0  # for each entry of X, of certifying a solution


def solve_linear(
    features: Compact,
    problems: Problems,
    costs: np.ndarray,
    powers: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    workers: Workers,
) -> None:
    """Improve `solutions` in place. `powers` holds each problem's r.

    The problems are all of one kind. With the squared loss, an entry's bounds are −s and s, or one
    of them is zero.
    """
    X, offset = features.X, features.offset
    if problems.total[0] and offset is not None:
        X, offset = features.original, None  # one class measures its plane from the origin
    if offset is not None:
        solutions.report[..., INTERCEPT] += solutions.coef @ offset
    solver = Solver.on(X, settings, workers)
    if wants_own_columns(solver, problems):
        _solve_reduced(OwnColumns(X, problems), solver, costs, powers, solutions)
    elif wants_row_space(solver, problems, costs, powers):
        _solve_reduced(RowSpace(solver, problems), solver, costs, powers, solutions)
        _certify(solver, problems, costs, powers, solutions)
    else:
        _solve(solver, problems, costs, powers, solutions)
    if offset is not None:
        solutions.report[..., INTERCEPT] -= solutions.coef @ offset


def _solve_reduced(
    reduced: OwnColumns | RowSpace,
    solver: Solver,
    costs: np.ndarray,
    powers: np.ndarray,
    solutions: Solutions,
) -> None:
    narrow, found = (
        Solver.on(reduced.features, solver.settings, solver.workers),
        reduced.enter(solutions),
    )
    _solve(narrow, reduced.problems, costs, powers, found)
    reduced.leave(found, solutions)


def _certify(
    solver: Solver, problems: Problems, costs: np.ndarray, powers: np.ndarray, solutions: Solutions
) -> None:
    """Judge each solution on X itself, and improve it if it falls short."""
    steps = solutions.report[..., ITERATIONS].copy()
    for c in range(len(costs)):
        at_cost = Solutions(*(part[c : c + 1] for part in solutions))
        _solve(solver, problems, costs[c : c + 1], powers, at_cost, is_check=True)
    solutions.report[..., ITERATIONS] += steps


def _solve(
    common: Solver,
    problems: Problems,
    costs: np.ndarray,
    powers: np.ndarray,
    solutions: Solutions,
    is_check: bool = False,
) -> None:
    route = solve_one_class if problems.total[0] else solve_nu if problems.mass[0] else None
    workers, lengths, d = common.workers, problems.lengths, common.X.shape[1]
    if not is_check and wants_rounded_copy(common, problems, costs, powers, solutions):
        common = common._replace(rounded=rounded_copy(common.X, workers))

    def solve_span(span: tuple[int, int], board: np.ndarray) -> None:
        solver = common.with_board(board)
        if route is None:
            solve_run(solver, problems, span, costs, powers, solutions)
        else:
            for k in range(*span):
                problem, views = problems.run(k, k + 1), solutions.run(problems, k, k + 1)
                follow(route, solver, problem, costs, float(powers[k]), views)
        workers.advance(0 if is_check else span[1] - span[0])

    efforts = [
        CHECK_COST * n * d if is_check else len(costs) * _effort(n, d) for n in lengths.tolist()
    ]
    # A search over small fits is mostly Python, and threads would only contend for its lock.
    work = 0.0 if route and max(efforts) < LEAST_THREADED_SEARCH else sum(efforts)
    is_serial = common.matrix.is_sparse and len(common.matrix.columns) < LEAST_SHARED_ENTRIES
    map_with_help(workers, solve_span, workers.spans(efforts, work), work, not is_serial)


def _effort(n: int, d: int) -> float:
    return n * (ENTRY_COST * d + ROW_COST) + FACTOR_COST * d * min(n, d) ** 2 + FIT_COST
