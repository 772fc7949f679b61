"""With r = 2, w lies in the span of the rows, so n columns can stand for all d.

The new columns are a pivoted Cholesky factor of the rows' Gram matrix. One factor serves every
problem of a batch, and every C.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from pqsvm.solvers.batch import INTERCEPT, Problems, Solutions
from pqsvm.solvers.linear.solver import Solver

BLOCK_VALUES, LEAST_BLOCK_WIDTH = 2**14, 128  # of the pieces of X that are copied at once


class RowSpace:
    """`problems` are the batch's, on the rows of `features`. X must be dense."""

    def __init__(self, solver: Solver, problems: Problems) -> None:
        self.X, (rows, places) = solver.X, np.unique(problems.rows, return_inverse=True)
        self.problems = problems._replace(rows=places)
        # One class measures its plane from the origin. Any other problem may be centred.
        may_shift = solver.settings.fit_intercept and not problems.total[0]
        self.origin = self.X[rows[0]].astype(np.float64) * may_shift
        step = max(LEAST_BLOCK_WIDTH, BLOCK_VALUES // len(rows))
        self.blocks = [slice(low, low + step) for low in range(0, len(self.origin), step)]
        gram = np.zeros((len(rows), len(rows)))
        for block in self.blocks:
            solver.workers.check()
            centred = self.X[rows, block] - self.origin[block]
            gram += centred @ centred.T
        factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
        self.features = np.zeros((len(rows), max(rank, 1)))
        self.features[pivots - 1, :rank] = np.tril(factor[:, :rank])
        self.basis, self.triangle = rows[pivots[:rank] - 1], factor[:rank, :rank]

    def enter(self, solutions: Solutions) -> Solutions:
        """The start on the new columns. It shares the multipliers and the reports."""
        problems, coef = (
            self.problems,
            np.zeros((*solutions.coef.shape[:2], self.features.shape[1])),
        )
        if solutions.dual[0].any():
            parts = solutions.dual[0], problems.rows, problems.starts
            coef[0] = sparse.csr_array(parts, (problems.size, len(self.features))) @ self.features
            solutions.report[0, :, INTERCEPT] += solutions.coef[0] @ self.origin
        return Solutions(solutions.dual, coef, solutions.report)

    def leave(self, found: Solutions, solutions: Solutions) -> None:
        coef = found.coef.reshape(-1, found.coef.shape[2])[:, : len(self.basis)]
        mix = solve_triangular(self.triangle, coef.T, trans="T", lower=True, check_finite=False).T
        for block in self.blocks:
            planes = mix @ (self.X[self.basis, block] - self.origin[block])
            solutions.coef[..., block] = planes.reshape(*found.coef.shape[:2], -1)
        solutions.report[..., INTERCEPT] -= solutions.coef @ self.origin
