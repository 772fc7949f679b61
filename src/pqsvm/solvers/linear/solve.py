"""Solve a batch of linear machines, by the route that suits the shape of X."""

from typing import Any

import numpy as np

from pqsvm.solvers.batch import Problems, Settings, Solutions
from pqsvm.solvers.linear.matrix import as_matrix
from pqsvm.solvers.linear.paths import solve_paths, workspace
from pqsvm.threads import Workers

T = np.zeros(48)
T[:22] = [
    1e-13,
    0.4,
    0.1,
    0.3,
    1e-4,
    1.0,
    0.3,
    3.0,
    0.02,
    0.1,
    0.5,
    10,
    5,
    3,
    5,
    0,
    1.0,
    0.5,
    1.0,
    1.0,
    4.0,
    0.5,
]
T[22:40] = 3, 1, 1, 10, 1, 0.01, 15, 2, 0.3, 4, 2, 32, 30, 7, 0, 0.01, 1, 1e-4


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
    matrix, lengths, d = as_matrix(X), problems.lengths, X.shape[1]
    efforts = (lengths * (8.0 * d + 100.0) + d * np.minimum(lengths, d) ** 2 + 5e3) * len(costs)
    work = float(efforts.sum())

    def solve_run(span: tuple[int, int]) -> None:
        first, end = span
        space = workspace(matrix, int(lengths[first:end].max()))
        solve_paths(
            matrix, problems, first, end, costs, powers, settings, solutions, space, workers.stop, T
        )
        workers.advance(end - first)

    workers.map(solve_run, workers.spans(efforts, work), work)
