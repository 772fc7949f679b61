"""Routes for one problem with more columns than rows: each solves it on fewer columns."""

from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pqsvm.solvers.batch import INTERCEPT, ITERATIONS, SOLVED, STATUS, Solutions
from pqsvm.solvers.linear.matrix import force_of
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.signed import Problems

MOST_SETS = 50
ROUGH_TOL = 0.03
BLOCK_VALUES = 2**19  # entries of X that are copied at once


def _on_features(
    solver: Solver,
    features: Any,
    problem: Problems,
    C: float,
    r: float,
    state: Solutions,
    coef: np.ndarray,
) -> np.ndarray:
    """Solve on `features`, a row for each of the problem's. Returns their coefficients."""
    own = problem._replace(rows=np.arange(len(problem.rows)))
    inner = Solutions(state.dual, coef[None, None], state.report)
    Solver(features, solver.settings, solver.workers).finish(own, C, r, inner, 0)
    return coef


def in_row_space(solver: Solver, problem: Problems, C: float, state: Solutions) -> None:
    """With the ℓ2 penalty w lies in the span of the rows, so n columns can stand for all d."""
    X, rows, w, report = solver.X, problem.rows, state.coef[0, 0], state.report[0, 0]
    step = max(256, BLOCK_VALUES // len(rows))
    origin = X[rows[0]].astype(np.float64) * solver.settings.fit_intercept
    blocks = [slice(low, low + step) for low in range(0, len(w), step)]
    factored = solver.factored
    if factored is None or not np.array_equal(factored[0], rows):
        gram = np.zeros((len(rows), len(rows)))
        for block in blocks:
            centred = X[rows, block] - origin[block]
            gram += centred @ centred.T
        factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
        factored = solver.factored = rows, np.tril(factor[:, :rank]), pivots
    _, factor, pivots = factored
    steps, rank = 0.0, factor.shape[1]
    if rank:
        features = np.empty((len(rows), rank))
        features[pivots - 1] = factor
        report[INTERCEPT] += origin @ w
        coef = _on_features(solver, features, problem, C, 2.0, state, state.dual[0] @ features)
        mix = solve_triangular(factor[:rank], coef, trans="T", lower=True, check_finite=False)
        for block in blocks:
            w[block] = mix @ (X[rows[pivots[:rank] - 1], block] - origin[block])
        report[INTERCEPT] -= origin @ w
        steps = report[ITERATIONS]
    solver.finish(problem, C, 2.0, state, steps)


def _strongest(pulls: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """Columns with the largest pulls. Of equal ones, which may be copies, one is enough for now."""
    levels = np.rint(pulls * (1e12 / max(pulls.max(), 1e-290)))
    order = np.argsort(levels)
    ranked = levels[order]
    is_new = np.diff(ranked, prepend=-1.0) > 0
    is_new[ranked.searchsorted(levels[chosen])] = False
    return order[is_new][-count:]


def on_few_columns(solver: Solver, problem: Problems, C: float, state: Solutions) -> None:
    """With the ℓ1 penalty, solve on some columns and add those that the multipliers pull on."""
    X, rows, w, report = solver.X, problem.rows, state.coef[0, 0], state.report[0, 0]
    signed, steps, dual, limit = (
        problem.signed_weights,
        0.0,
        state.dual[0],
        solver.settings.max_iter,
    )
    if not dual.any():
        dual = signed / np.where(signed > 0, signed[signed > 0].sum(), -signed[signed < 0].sum())
    # While columns are still coming in, a rough solution shows well enough which.
    chosen, is_first, current = np.flatnonzero(w), True, solver.with_settings(tol=ROUGH_TOL)
    for turn in range(MOST_SETS):
        solver.workers.check()
        pulls = np.abs(force_of(X, rows, dual))
        level = 0.0 if is_first else pulls[chosen].max()
        wanted = int(np.count_nonzero(pulls > level * (1.0 + 0.1 * solver.settings.tol**2)))
        if (wanted == 0 and (is_first or current is solver)) or 0 <= limit <= steps:
            break
        is_near = not is_first and (pulls.max() < 1.05 * level or turn > MOST_SETS // 3)
        if is_near or solver.settings.tol >= ROUGH_TOL or limit >= 0:
            current = solver
        elif not is_first and current is not solver and report[STATUS] == SOLVED:
            chosen = chosen[(w[chosen] != 0) | (pulls[chosen] > 0.7 * level)]
        count = max(min(len(rows), 100), int(np.count_nonzero(w)) // 2)
        chosen = np.union1d(chosen, _strongest(pulls, chosen, min(count, 2 * wanted + 10)))
        features = X[np.ix_(rows, chosen)] if isinstance(X, np.ndarray) else X[:, chosen][rows]
        if not is_first and report[STATUS] != SOLVED:
            state.clear()
        w[chosen] = _on_features(current, features, problem, C, 1.0, state, w[chosen])
        dual, steps, is_first = state.dual[0], steps + report[ITERATIONS], False
    solver.finish(problem, C, 1.0, state, steps)


def on_merged_columns(solver: Solver, problem: Problems, C: float, state: Solutions) -> None:
    """With the max penalty nearly all weights are ± the largest, as the multipliers pull them.

    Columns with a clear pull act as one. The ℓ2 fit gives the first guess at the pulls.
    """
    X, rows, w, report = solver.X, problem.rows, state.coef[0, 0], state.report[0, 0]
    guess, steps = state, 0.0
    if not state.dual.any():
        guess = state.copy()
        in_row_space(solver.with_settings(tol=0.1), problem, C, guess)
    force, kept = force_of(X, rows, guess.dual[0]), np.zeros(len(w), bool)
    count = int(2.0 * (len(rows) * len(w)) ** 0.5)
    kept[np.argpartition(np.abs(force), count)[:count]] = True
    signs = np.where(force < 0, -1.0, 1.0)
    for _ in range(MOST_SETS):
        solver.workers.check()
        merged, chosen = signs * ~kept, np.flatnonzero(kept)
        features = np.empty((len(rows), len(chosen) + 1))
        features[:, :-1] = X[np.ix_(rows, chosen)]
        features[:, -1] = [X[row] @ merged for row in rows]
        start = np.append(w[chosen], np.abs(w).max())
        coef = _on_features(solver, features, problem, C, np.inf, state, start)
        steps += report[ITERATIONS]
        if report[STATUS] != SOLVED and solver.settings.max_iter < 0:
            state.clear()
            break
        w[:], w[chosen] = coef[-1] * signs, coef[:-1]
        force = force_of(X, rows, state.dual[0])
        against = -merged * force
        small = 0.05 * solver.settings.tol**2 * np.abs(force).sum()
        if against[against > 0].sum() <= small or 0 <= solver.settings.max_iter <= steps:
            break
        # A column that the multipliers nearly turn may be next.
        kept |= against > -0.3 * against.max()
    solver.finish(problem, C, np.inf, state, steps)
