"""A start for a problem with many rows: the plane of a rough fit on a sample of them."""

import numpy as np

from pqsvm.solvers.batch import Problems, Solutions
from pqsvm.solvers.linear.solver import Solver

STRIDE = 16
ROUGH_TOL = 0.1
LEAST_GROUP = 256  # rows of one sign that are kept, so that a rare class is not lost
# The sample's rows, at least and for each column, from which it pays: late for the plain loss,
# whose free rows are few and must all be found again, and early for the squared.
LEAST_ROWS, ROWS_PER_COLUMN = (4000, 1000), (30, 4)
# A sample with fewer support vectors for each column says little about the multipliers.
LEAST_SUPPORT = 3


def many_rows(solver: Solver) -> int:
    loss = solver.settings.squared
    return STRIDE * max(LEAST_ROWS[loss], ROWS_PER_COLUMN[loss] * solver.X.shape[1])


def start_from_sample(
    solver: Solver, problem: Problems, C: float, r: float, solutions: Solutions
) -> None:
    is_cold = C < np.inf and solver.settings.max_iter < 0 and not solutions.dual[0].any()
    if len(problem.rows) < many_rows(solver) or not is_cold:
        return
    sides = problem.low + problem.high
    groups = [np.flatnonzero(mask) for mask in (sides > 0, sides < 0, sides == 0) if mask.any()]
    picks = [group[:: min(STRIDE, 1 + len(group) // LEAST_GROUP)] for group in groups]
    counts, entries = np.array([len(pick) for pick in picks]), np.concatenate(picks)
    # Each group keeps its total weight.
    factors = np.repeat([len(group) for group in groups] / counts, counts)
    sample = problem.select(np.array([0, len(entries)]), entries, slice(None))
    sample = sample._replace(low=sample.low * factors, high=sample.high * factors)
    found, rough = (
        Solutions.zeros(sample, 1, solver.X.shape[1]),
        solver.with_settings(tol=ROUGH_TOL),
    )
    start_from_sample(rough, sample, C, r, found)
    rough.finish(sample, C, r, found, 0)
    if np.count_nonzero(found.dual) > LEAST_SUPPORT * solver.X.shape[1]:
        solutions.coef[0], solutions.report[0] = found.coef[0], found.report[0]
