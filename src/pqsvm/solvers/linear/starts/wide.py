"""Starts for one problem with more columns than rows: each solves it on fewer columns."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pqsvm.solvers.batch import INTERCEPT, ITERATIONS, SOLVED, STATUS, Problems, Solutions
from pqsvm.solvers.linear.matrix import correlations
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.starts.reduction import Reduction, solve_on

BLOCK_VALUES, LEAST_BLOCK_WIDTH = 2**19, 256  # of the pieces of X that are copied at once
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


def in_row_space(solver: Solver, problem: Problems, C: float, r: float, state: Solutions) -> None:
    """With the ℓ2 penalty w lies in the span of the rows, so n columns can stand for all d."""
    X, rows, w, report = solver.X, problem.rows, state.coef[0, 0], state.report[0, 0]
    step = max(LEAST_BLOCK_WIDTH, BLOCK_VALUES // len(rows))
    origin = X[rows[0]].astype(np.float64) * solver.settings.fit_intercept
    blocks = [slice(low, low + step) for low in range(0, len(w), step)]
    factored = solver.derived.get("row space")
    if factored is None or not np.array_equal(factored[0], rows):
        gram = np.zeros((len(rows), len(rows)))
        for block in blocks:
            centred = X[rows, block] - origin[block]
            gram += centred @ centred.T
        factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
        factored = solver.derived["row space"] = rows, np.tril(factor[:, :rank]), pivots
    _, factor, pivots = factored
    steps, rank = 0.0, factor.shape[1]
    if rank:
        features = np.empty((len(rows), rank))
        features[pivots - 1] = factor
        report[INTERCEPT] += origin @ w
        coef = state.dual[0] @ features
        solve_on(features, solver, problem, C, r, state, coef)
        mix = solve_triangular(factor[:rank], coef, trans="T", lower=True, check_finite=False)
        for block in blocks:
            w[block] = mix @ (X[rows[pivots[:rank] - 1], block] - origin[block])
        report[INTERCEPT] -= origin @ w
        steps = report[ITERATIONS]
    solver.finish(problem, C, r, state, steps)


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
        guess = state.copy()
        in_row_space(solver.with_settings(tol=GUESS_TOL), problem, C, 2.0, guess)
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
