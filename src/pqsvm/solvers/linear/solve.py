"""Solve a batch of linear machines, each by the route that suits its shape."""

from typing import Any

import numpy as np

from pqsvm.solvers.batch import (
    INTERCEPT,
    Problems,
    Settings,
    Solutions,
)
from pqsvm.solvers.linear.routes import Route, Solver
from pqsvm.threads import Workers


def solve_linear(
    X: Any,
    problems: Problems,
    costs: np.ndarray,
    powers: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    workers: Workers,
) -> None:
    """Improve `solutions` in place. `powers` holds each problem's r."""
    if settings.fit_intercept and not isinstance(X, np.ndarray) and (offset := _offset(X)).any():
        X = type(X)((X.data - offset[X.indices], X.indices, X.indptr), X.shape)
        solutions.report[..., INTERCEPT] += solutions.coef @ offset
        solve_linear(X, problems, costs, powers, settings, solutions, workers)
        solutions.report[..., INTERCEPT] -= solutions.coef @ offset
        return
    solver = Solver(X, settings, workers)
    lengths, d = problems.lengths, X.shape[1]
    efforts = (lengths * (8.0 * d + 100.0) + d * np.minimum(lengths, d) ** 2 + 5e3) * len(costs)
    work, longest = float(efforts.sum()), lengths.max()

    def solve_run(span: tuple[int, int]) -> None:
        first, end = span
        routes = [solver.route(lengths[k], powers[k], costs) for k in range(first, end) if d > 32]
        if longest < solver.many_rows and not any(routes):
            solver.newton(problems, first, end, costs, powers, solutions)
        else:
            for k in range(first, end):
                problem, views = problems.run(k, k + 1), solutions.run(problems, k, k + 1)
                if route := solver.route(lengths[k], powers[k], costs):
                    _follow(route, problem, costs, views)
                else:
                    solver.start_from_sample(problem, costs[0], powers[k], views)
                    solver.newton(problems, k, k + 1, costs, powers, solutions)
        workers.advance(end - first)

    workers.map(solve_run, workers.spans(efforts, work), work)


def _offset(X: Any) -> np.ndarray:
    """The first row's entries in the columns of a sparse X that are never zero, and else zero.

    Only such a column can be far from zero for its spread, and centring it adds no entry.
    """
    offset = np.zeros(X.shape[1])
    first = common = X.indices[: X.indptr[1]]
    for row in range(0, X.shape[0], X.shape[0] // 8 + 1):
        common = np.intersect1d(common, X.indices[X.indptr[row] : X.indptr[row + 1]], True)
    if len(common):
        full = np.bincount(X.indices, minlength=X.shape[1])[first] == X.shape[0]
        offset[first[full]] = X.data[: X.indptr[1]][full]
    return offset


def _follow(route: Route, problem: Problems, costs: np.ndarray, solutions: Solutions) -> None:
    state = Solutions(*(part[:1].copy() for part in solutions))
    for c, C in enumerate(costs.tolist()):
        route(problem, C, state)
        Solutions(*(part[c : c + 1] for part in solutions)).assign(state)
