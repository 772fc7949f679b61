"""The Newton solver on one X, as Python calls it. It holds the only certificate."""

from typing import NamedTuple, Self

import numpy as np

from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import ITERATIONS, Problems, Settings, Solutions
from pqsvm.solvers.linear.matrix import Features, Matrix, as_matrix
from pqsvm.solvers.linear.paths import solve_paths
from pqsvm.solvers.linear.starts.rounded import NOT_ROUNDED, Rounded
from pqsvm.solvers.linear.workspace import workspace


class Solver(NamedTuple):
    X: Features
    matrix: Matrix
    settings: Settings
    workers: Workers
    rounded: Rounded
    derived: dict[str, Matrix]  # what a start has made of X, for the other problems of the batch

    @classmethod
    def on(
        cls, X: Features, settings: Settings, workers: Workers, board: np.ndarray | None = None
    ) -> Self:
        return cls(X, as_matrix(X, board), settings, workers, NOT_ROUNDED, {})

    def with_settings(self, **changes: float) -> Self:
        return self._replace(settings=self.settings._replace(**changes))  # type: ignore[arg-type]

    def with_board(self, board: np.ndarray) -> Self:
        """The solver for one thread."""
        return self._replace(matrix=self.matrix._replace(board=board))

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
        # The workspace decides the order of sums, so it must not depend on how the batch is cut.
        settings, longest = self.settings, int(problems.lengths.max())
        unit = float(settings.fit_intercept)
        space = workspace(
            self.matrix, longest, settings.room, unit, self.workers.stop, self.rounded
        )
        solve_paths(problems, first, end, costs, powers, settings, solutions, space)

    def finish(self, problem: Problems, C: float, r: float, state: Solutions, steps: float) -> None:
        """Certify `state`, which took `steps`, and improve it if it falls short."""
        limit = self.settings.max_iter
        solver = self if limit < 0 else self.with_settings(max_iter=max(0, limit - int(steps)))
        solver.newton(problem, 0, 1, np.array([C], float), np.array([r], float), state)
        state.report[0, 0, ITERATIONS] += steps
