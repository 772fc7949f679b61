"""Starts for one problem with more columns than rows: each solves it on fewer columns."""

import numpy as np

from pqsvm.solvers.batch import ITERATIONS, SOLVED, STATUS, Problems, Solutions
from pqsvm.solvers.linear.matrix import correlations
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.starts.reduction import Reduction
from pqsvm.solvers.linear.starts.row_space import RowSpace

MOST_SETS = 50  # of columns; after these the Newton solver goes on with all
ROUGH_TOL = 0.03  # while columns are still coming in, a rough solution shows well enough which
NEARLY_ALL_IN = 1.05  # the largest correlation over the chosen columns', from which fits are exact
WORTH_KEEPING = 0.7  # of that level: an unused column with less is dropped again
FIRST_COLUMNS, SPARE_COLUMNS = 100, 10
EQUAL = 1e-12  # correlations this close are taken for copies of one column
GUESS_TOL = 0.1
# Of the worst wrong sign: a merged column that is nearer than this to turning may be next.
NEARLY_TURNED = 0.3
GAP_SHARE = 0.05  # of the target gap, that the columns left out may cost


def _strongest(sizes: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """The columns with the largest correlations, and only one of several equal ones."""
    levels = np.rint(sizes / max(sizes.max(), 1e-290) / EQUAL)
    order = np.argsort(levels)
    ranked = levels[order]
    is_new = np.diff(ranked, prepend=-1.0) > 0
    is_new[ranked.searchsorted(levels[chosen])] = False
    return order[is_new][-count:]


def _balanced_guess(problem: Problems) -> np.ndarray:
    """Multipliers that follow the targets, and sum to one on each side."""
    dual = problem.weights * problem.targets
    for side in (dual > 0, dual < 0):
        dual[side] /= np.abs(dual[side]).sum()
    return dual


def on_few_columns(solver: Solver, problem: Problems, C: float, r: float, state: Solutions) -> None:
    """With the ℓ1 penalty, solve on a working set of columns, and add the most correlated."""
    rows, w, report = problem.rows, state.coef[0, 0], state.report[0, 0]
    tol, limit, steps = solver.settings.tol, solver.settings.max_iter, 0.0
    dual = state.dual[0] if state.dual.any() else _balanced_guess(problem)
    chosen, current = np.flatnonzero(w), solver.with_settings(tol=ROUGH_TOL)
    for turn in range(MOST_SETS):
        solver.workers.check()
        sizes = np.abs(correlations(solver.matrix, rows, dual))
        level = sizes[chosen].max() if turn else 0.0
        wanted = int(np.count_nonzero(sizes > level * (1.0 + 2.0 * GAP_SHARE * tol**2)))
        if (wanted == 0 and (turn == 0 or current is solver)) or 0 <= limit <= steps:
            break
        is_near = turn and (sizes.max() < NEARLY_ALL_IN * level or turn > MOST_SETS // 3)
        if is_near or tol >= ROUGH_TOL or limit >= 0:
            current = solver
        elif turn and current is not solver and report[STATUS] == SOLVED:
            chosen = chosen[(w[chosen] != 0) | (sizes[chosen] > WORTH_KEEPING * level)]
        count = max(min(len(rows), FIRST_COLUMNS), int(np.count_nonzero(w)) // 2)
        count = min(count, 2 * wanted + SPARE_COLUMNS)
        chosen = np.union1d(chosen, _strongest(sizes, chosen, count))
        if turn and report[STATUS] != SOLVED:
            state.clear()
        Reduction(chosen).solve(current, problem, C, r, state)
        dual, steps = state.dual[0], steps + report[ITERATIONS]
    solver.finish(problem, C, r, state, steps)


def on_merged_columns(
    solver: Solver, problem: Problems, C: float, r: float, state: Solutions
) -> None:
    """With the max penalty nearly all weights are ± the largest, by their correlation's sign.

    Columns with a clear sign act as one. The ℓ2 fit gives the first guess at the signs.
    """
    rows, d, report, steps = problem.rows, solver.X.shape[1], state.report[0, 0], 0.0
    guess = state
    if not state.dual.any():
        space, rough = RowSpace(solver, problem), solver.settings._replace(tol=GUESS_TOL)
        guess = Solutions.zeros(problem, 1, space.features.shape[1])
        Solver.on(space.features, rough, solver.workers).finish(space.problems, C, 2.0, guess, 0)
    correlation, is_kept = correlations(solver.matrix, rows, guess.dual[0]), np.zeros(d, bool)
    count = int(2.0 * (len(rows) * d) ** 0.5)  # between the n that stay free and all d
    is_kept[np.argpartition(np.abs(correlation), count)[:count]] = True
    signs = np.where(correlation < 0, -1.0, 1.0)
    for _ in range(MOST_SETS):
        solver.workers.check()
        merged = signs * ~is_kept
        Reduction(np.flatnonzero(is_kept), merged).solve(solver, problem, C, r, state)
        steps += report[ITERATIONS]
        if report[STATUS] != SOLVED and solver.settings.max_iter < 0:
            state.clear()
            break
        correlation = correlations(solver.matrix, rows, state.dual[0])
        against = -merged * correlation
        small = GAP_SHARE * solver.settings.tol**2 * np.abs(correlation).sum()
        if against[against > 0].sum() <= small or 0 <= solver.settings.max_iter <= steps:
            break
        is_kept |= against > -NEARLY_TURNED * against.max()
    solver.finish(problem, C, r, state, steps)
