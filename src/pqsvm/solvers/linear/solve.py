"""Solve a batch of linear machines, each by the route that suits its shape."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest

import numpy as np

from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import (
    INTERCEPT,
    Settings,
    Solutions,
)
from pqsvm.solvers.linear import sparse_routes, wide
from pqsvm.solvers.linear.compact import Compact
from pqsvm.solvers.linear.matrix import SPARSE
from pqsvm.solvers.linear.paths import LARGEST_FACTOR, largest_factor
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.signed import Problems, signed

MANY_COLUMNS = 256  # beyond this, factoring all the columns is no longer the quickest way
FEW_ROWS = 300

Route = Callable[[Solver, Problems, float, Solutions], None]  # solves one problem in place


def solve_linear(
    features: Compact,
    problems: Problems,
    costs: np.ndarray,
    powers: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    workers: Workers,
) -> None:
    """Improve `solutions` in place. `powers` holds each problem's r."""
    problems = signed(problems)
    X, used, offset = features
    own = solutions
    if not isinstance(used, slice):
        own = solutions._replace(coef=np.ascontiguousarray(solutions.coef[..., used]))
    if offset is not None:
        own.report[..., INTERCEPT] += own.coef @ offset
    _solve_batch(Solver(X, settings, workers), problems, costs, powers, own)
    if offset is not None:
        own.report[..., INTERCEPT] -= own.coef @ offset
    if own is not solutions:
        solutions.coef[:] = 0.0
        solutions.coef[..., used] = own.coef


def _solve_batch(
    solver: Solver, problems: Problems, costs: np.ndarray, powers: np.ndarray, solutions: Solutions
) -> None:
    lengths, d, workers = problems.lengths, solver.X.shape[1], solver.workers
    efforts = (lengths * (8.0 * d + 100.0) + d * np.minimum(lengths, d) ** 2 + 5e3) * len(costs)
    work, longest = float(efforts.sum()), lengths.max()

    def solve_run(span: tuple[int, int]) -> None:
        first, end = span
        wide_ones = range(first, end) if d > 32 else ()
        routes = [_route(solver, lengths[k], powers[k], costs) for k in wide_ones]
        if longest < solver.many_rows and not any(routes):
            solver.newton(problems, first, end, costs, powers, solutions)
        else:
            for k, route in zip_longest(range(first, end), routes):
                problem, views = problems.run(k, k + 1), solutions.run(problems, k, k + 1)
                if route:
                    _follow(route, solver, problem, costs, views)
                else:
                    solver.start_from_sample(problem, costs[0], powers[k], views)
                    solver.newton(problems, k, k + 1, costs, powers, solutions)
        workers.advance(end - first)

    workers.map(solve_run, workers.spans(efforts, work), work)


def _route(solver: Solver, n: int, r: float, costs: np.ndarray) -> Route | None:
    """A quicker way than Newton's method on all the columns, if there is one."""
    d, soft = solver.X.shape[1], costs[-1] < np.inf
    if solver.matrix.form != SPARSE:
        if r == 2.0 and 1.5 * n < d and n <= LARGEST_FACTOR and n * d > 2e4:
            return wide.in_row_space
        if r == np.inf and d > max(16 * n, MANY_COLUMNS) and n <= LARGEST_FACTOR:
            return wide.on_merged_columns
        return wide.on_few_columns if r == 1.0 and d > max(n / 2, MANY_COLUMNS) else None
    if d <= MANY_COLUMNS:
        return None
    if r == 2.0 and soft:
        return sparse_routes.by_dual_descent
    if r == 1.0 and soft and solver.settings.squared:
        return sparse_routes.by_primal_descent
    # Between p = 1 and 1.03 the penalty is too steep for first-order steps to be worth it.
    few = largest_factor(solver.matrix, np.inf) if 30.0 < r < np.inf else FEW_ROWS
    if min(n, d) > few:
        return partial(sparse_routes.by_alternation, r)
    return wide.on_few_columns if r == 1.0 else None


def _follow(
    route: Route, solver: Solver, problem: Problems, costs: np.ndarray, solutions: Solutions
) -> None:
    state = Solutions(*(part[:1].copy() for part in solutions))
    for c, C in enumerate(costs.tolist()):
        route(solver, problem, C, state)
        Solutions(*(part[c : c + 1] for part in solutions)).assign(state)
