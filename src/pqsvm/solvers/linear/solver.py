"""The Newton solver on one X, as Python calls it. It holds the only certificate."""

from copy import copy
from typing import Self

import numpy as np

from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import ITERATIONS, Problems, Settings, Solutions
from pqsvm.solvers.linear.matrix import Features, as_matrix
from pqsvm.solvers.linear.paths import solve_paths
from pqsvm.solvers.linear.workspace import workspace


class Solver:
    def __init__(self, X: Features, settings: Settings, workers: Workers) -> None:
        self.X, self.matrix, self.settings, self.workers = X, as_matrix(X), settings, workers
        # What a start has derived from X, by name, for the other problems of the batch.
        self.derived: dict[str, tuple] = {}

    def with_settings(self, **changes: float) -> Self:
        other = copy(self)
        other.settings = self.settings._replace(**changes)  # type: ignore[arg-type]
        return other

    def newton(
        self,
        problems: Problems,
        first: int,
        end: int,
        costs: np.ndarray,
        powers: np.ndarray,
        solutions: Solutions,
    ) -> None:
        """Solve problems `first` to `end` along `costs`."""
        longest = int(problems.lengths[first:end].max())
        space = workspace(self.matrix, longest, self.settings.room, self.workers.stop)
        solve_paths(
            self.matrix, problems, first, end, costs, powers, self.settings, solutions, space
        )

    def finish(self, problem: Problems, C: float, r: float, state: Solutions, steps: float) -> None:
        """Certify `state`, which took `steps`, and improve it if it falls short."""
        limit = self.settings.max_iter
        solver = self if limit < 0 else self.with_settings(max_iter=max(0, limit - int(steps)))
        solver.newton(problem, 0, 1, np.array([C], float), np.array([r], float), state)
        state.report[0, 0, ITERATIONS] += steps
