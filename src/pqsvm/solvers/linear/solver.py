"""The Newton solver on one X, as Python calls it. It holds the only certificate."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import ITERATIONS, Settings, Solutions
from pqsvm.solvers.linear.matrix import as_matrix
from pqsvm.solvers.linear.paths import solve_paths, workspace
from pqsvm.solvers.linear.primal_descent import Columns, columns_of
from pqsvm.solvers.signed import Problems

SAMPLE_STEP = 16


class Solver:
    def __init__(self, X: Any, settings: Settings, workers: Workers) -> None:
        self.X, self.matrix, self.settings, self.workers = X, as_matrix(X), settings, workers
        # From here a start from a sample pays: early for the smooth loss, late for the hinge.
        d = X.shape[1]
        self.many_rows = SAMPLE_STEP * (max(250, 4 * d) if settings.squared else max(4000, 30 * d))
        # The last rows that `in_row_space` factored, for other machines on the same rows.
        self.factored: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def start_from_sample(
        self, problem: Problems, C: float, r: float, solutions: Solutions
    ) -> None:
        """Give a cold problem with many rows the plane of a rough fit on a sample of them."""
        signed = problem.signed_weights
        is_cold = C < np.inf and self.settings.max_iter < 0 and not solutions.dual[0].any()
        if len(signed) < self.many_rows or not is_cold:
            return
        # A small class is kept whole, and each class keeps its total weight.
        sides = np.flatnonzero(signed > 0), np.flatnonzero(signed < 0)
        picks = [side[:: min(SAMPLE_STEP, 1 + len(side) // 256)] for side in sides]
        weights = [
            signed[pick] * (len(side) / len(pick)) for side, pick in zip(sides, picks, strict=True)
        ]
        sample = Problems.single(problem.rows[np.concatenate(picks)], np.concatenate(weights))
        found = Solutions.zeros(sample, 1, self.X.shape[1])
        rough = self.with_settings(tol=0.1)
        rough.start_from_sample(sample, C, r, found)
        rough.newton(sample, 0, 1, np.array([C]), np.array([r]), found)
        # A sample that its plane separates says little about where the multipliers will be.
        if np.count_nonzero(found.dual) > 3 * self.X.shape[1]:
            solutions.coef[0], solutions.report[0] = found.coef[0], found.report[0]

    def newton(
        self,
        problems: Problems,
        first: int,
        end: int,
        costs: np.ndarray,
        powers: np.ndarray,
        solutions: Solutions,
    ) -> None:
        space = workspace(self.matrix, int(problems.lengths[first:end].max()), self.settings.room)
        solve_paths(
            self.matrix,
            problems,
            first,
            end,
            costs,
            powers,
            self.settings,
            solutions,
            space,
            self.workers.stop,
        )

    def with_settings(self, **changes: Any) -> Self:
        return type(self)(self.X, self.settings._replace(**changes), self.workers)

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.X)

    def finish(self, problem: Problems, C: float, r: float, state: Solutions, steps: float) -> None:
        """Certify `state`, which took `steps`, and improve it if it falls short."""
        limit = self.settings.max_iter
        solver = self if limit < 0 else self.with_settings(max_iter=max(0, limit - int(steps)))
        solver.newton(problem, 0, 1, np.array([C]), np.array([r]), state)
        state.report[0, 0, ITERATIONS] += steps
