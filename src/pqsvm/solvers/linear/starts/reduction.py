"""A problem on fewer columns: some are kept, some merged into one, and the rest dropped."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.solvers.batch import Problems, Solutions
from pqsvm.solvers.linear.matrix import Features, products
from pqsvm.solvers.linear.solver import Solver


class Reduction(NamedTuple):
    """w is u on the kept columns, and `signs` times a last entry of u on the merged ones."""

    kept: np.ndarray
    signs: np.ndarray | None = None  # for each column; zero unless it is merged

    def features(self, solver: Solver, rows: np.ndarray) -> Features:
        X = solver.X
        is_dense = isinstance(X, np.ndarray)
        kept = X[np.ix_(rows, self.kept)] if is_dense else X[:, self.kept][rows]
        if self.signs is None:
            return kept
        merged = products(solver.matrix, rows, self.signs)[:, None]
        if is_dense:
            return np.hstack([kept, merged])
        return sparse.hstack([kept, sparse.csr_array(merged)], format="csr")

    def reduce(self, w: np.ndarray) -> np.ndarray:
        return w[self.kept] if self.signs is None else np.append(w[self.kept], np.abs(w).max())

    def expand(self, u: np.ndarray, w: np.ndarray) -> None:
        w[:] = 0.0 if self.signs is None else u[-1] * self.signs
        w[self.kept] = u[: len(self.kept)]

    def solve(
        self, solver: Solver, problem: Problems, C: float, r: float, state: Solutions
    ) -> None:
        u, features = self.reduce(state.coef[0, 0]), self.features(solver, problem.rows)
        own = problem._replace(rows=np.arange(len(problem.rows)))
        narrow = Solver.on(features, solver.settings, solver.workers, solver.matrix.board)
        narrow.finish(own, C, r, Solutions(state.dual, u[None, None], state.report), 0)
        self.expand(u, state.coef[0, 0])
