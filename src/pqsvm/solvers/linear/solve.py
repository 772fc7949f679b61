"""Solve a batch of linear problems, as `solvers.batch` states them."""

import numpy as np

from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import INTERCEPT, Problems, Settings, Solutions
from pqsvm.solvers.linear.compact import Compact
from pqsvm.solvers.linear.nu import solve_nu, solve_one_class
from pqsvm.solvers.linear.routes import follow, solve_run
from pqsvm.solvers.linear.solver import Solver

# Rough nanoseconds of one fit: for each entry of X, each row, and the fit itself.
ENTRY_COST, ROW_COST, FIT_COST = 8.0, 100.0, 5e3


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
    route = solve_one_class if problems.total[0] else solve_nu if problems.mass[0] else None
    if route is solve_one_class and offset is not None:
        X, offset = features.original, None  # its plane is measured from the origin
    solver, lengths, d = Solver(X, settings, workers), problems.lengths, X.shape[1]

    def solve_span(span: tuple[int, int]) -> None:
        if route is None:
            solve_run(solver, problems, span, costs, powers, solutions)
        else:
            for k in range(*span):
                problem, views = problems.run(k, k + 1), solutions.run(problems, k, k + 1)
                follow(route, solver, problem, costs, float(powers[k]), views)
        workers.advance(span[1] - span[0])

    factoring = d * np.minimum(lengths, d) ** 2
    efforts = (lengths * (ENTRY_COST * d + ROW_COST) + factoring + FIT_COST) * len(costs)
    work = float(efforts.sum())
    if offset is not None:
        solutions.report[..., INTERCEPT] += solutions.coef @ offset
    workers.map(solve_span, workers.spans(efforts, work), work)
    if offset is not None:
        solutions.report[..., INTERCEPT] -= solutions.coef @ offset
