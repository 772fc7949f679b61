"""Quicker ways to the optimum of one linear problem, each for one shape of X.

Every route ends in the Newton solver, which holds the only certificate.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pqsvm.solvers.batch import (
    INTERCEPT,
    ITERATIONS,
    ITERATION_LIMIT,
    NOT_SEPARABLE,
    SOLVED,
    STALLED,
    STATUS,
    Problems,
    Settings,
    Solutions,
)
from pqsvm.solvers.linear.dual_descent import descend_dual
from pqsvm.solvers.linear.matrix import SPARSE, as_matrix
from pqsvm.solvers.linear.paths import LARGEST_FACTOR, largest_factor, solve_paths, workspace
from pqsvm.solvers.linear.primal_descent import Columns, columns_of, descend_primal
from pqsvm.solvers.linear.sweeps import Sweeper
from pqsvm.solvers.linear.alternation import Alternation
from pqsvm.threads import Workers

SAMPLE_STEP = 16
MANY_COLUMNS = 256  # beyond this, factoring all the columns is no longer the quickest way
FEW_ROWS = 300
MOST_PASSES, FIRST_TRY, STEPS_A_TRY = 200_000, 150, 300

Route = Callable[[Problems, float, Solutions], None]  # one problem at one C, solved in place


class Solver:
    def __init__(self, X: Any, settings: Settings, workers: Workers) -> None:
        self.X, self.matrix, self.settings, self.workers = X, as_matrix(X), settings, workers
        # From here a start from a sample pays: early for the smooth loss, late for the hinge.
        d = X.shape[1]
        self.many_rows = SAMPLE_STEP * (max(250, 4 * d) if settings.squared else max(4000, 30 * d))
        self._factored: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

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
        rough = Solver(self.X, self.settings._replace(tol=0.1), self.workers)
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

    def route(self, n: int, r: float, costs: np.ndarray) -> Route | None:
        """A quicker way than Newton's method on all the columns, if there is one."""
        d, soft = self.X.shape[1], costs[-1] < np.inf
        if self.matrix.form != SPARSE:
            if r == 2.0 and 1.5 * n < d and n <= LARGEST_FACTOR and n * d > 2e4:
                return self._in_row_space
            return self._on_few_columns if r == 1.0 and d > MANY_COLUMNS and d > n / 2 else None
        if d <= MANY_COLUMNS:
            return None
        if r == 2.0 and soft:
            return self._by_dual_descent
        if r == 1.0 and soft and self.settings.squared:
            return self._by_primal_descent
        # Between p = 1 and 1.03 the penalty is too steep for first-order steps to be worth it.
        few = largest_factor(self.matrix, np.inf) if 30.0 < r < np.inf else FEW_ROWS
        if min(n, d) > few:
            return partial(self._by_alternation, r)
        return self._on_few_columns if r == 1.0 else None

    def _finish(
        self, problem: Problems, C: float, r: float, state: Solutions, steps: float
    ) -> None:
        """Certify `state`, which took `steps`, and improve it if it falls short."""
        limit, solver = self.settings.max_iter, self
        if limit >= 0:
            rest = self.settings._replace(max_iter=max(0, limit - int(steps)))
            solver = Solver(self.X, rest, self.workers)
        solver.newton(problem, 0, 1, np.array([C]), np.array([r]), state)
        state.report[0, 0, ITERATIONS] += steps

    def _by_dual_descent(self, problem: Problems, C: float, state: Solutions) -> None:
        n, d, report = len(problem.rows), self.X.shape[1], state.report[0, 0]
        _, rows, signed = problem
        dual, squared = self._within_bounds(problem, C, state), self.settings.squared
        sweeper = Sweeper(
            self.matrix, rows, signed, C, squared, dual, np.arange(n), np.empty(n), np.empty(d)
        )
        vectors = np.empty((2, d))
        descend_dual(sweeper, self.settings, state.coef[0, 0], report, vectors, self.workers.stop)
        self._finish(problem, C, 2.0, state, report[ITERATIONS])

    def _within_bounds(self, problem: Problems, C: float, state: Solutions) -> np.ndarray:
        signed, dual = problem.signed_weights, state.dual[0]
        if not self.settings.squared:
            dual[:] = signed * np.minimum(dual / signed, C)
        return dual

    def _by_alternation(self, r: float, problem: Problems, C: float, state: Solutions) -> None:
        """Alternate until the certificate holds. When that drags on, give Newton steps a try."""
        settings, report, w = self.settings, state.report[0, 0], state.coef[0, 0]
        dual = self._within_bounds(problem, C, state)
        run = Alternation(self.X, problem, C, r, settings, w, report[INTERCEPT], dual)
        most = MOST_PASSES if settings.max_iter < 0 else settings.max_iter
        next_try, found = FIRST_TRY, state
        while run.passes < most:
            run.stage(most - run.passes, self.workers.stop)
            self.workers.check()
            report[INTERCEPT] = run.bias
            found = state.copy()
            tries = run.passes >= next_try and run.has_outspent_newton(largest_factor(self.matrix, np.inf))
            allowed = min(STEPS_A_TRY, most - run.passes) if tries else 0
            rough = settings._replace(max_iter=allowed, tol=max(settings.tol, 1e-5))
            judge = Solver(self.X, rough, self.workers)
            if tries and r == 1.0:
                judge._on_few_columns(problem, C, found)
            else:
                judge._finish(problem, C, r, found, 0)
            next_try = 4 * run.passes if tries else next_try
            if found.report[0, 0, STATUS] in (SOLVED, NOT_SEPARABLE):
                break
        state.assign(found)
        report[ITERATIONS] += run.passes
        if report[STATUS] == ITERATION_LIMIT and settings.max_iter < 0:
            report[STATUS] = STALLED
        elif report[STATUS] != NOT_SEPARABLE:
            self._finish(problem, C, r, state, report[ITERATIONS])

    @cached_property
    def _columns(self) -> Columns:
        return columns_of(self.X)

    def _by_primal_descent(self, problem: Problems, C: float, state: Solutions) -> None:
        signed, report = np.zeros(self.X.shape[0]), state.report[0, 0]
        signed[problem.rows] = problem.signed_weights
        report[INTERCEPT], dual, steps, converged = descend_primal(
            self._columns,
            signed,
            C,
            self.settings,
            state.coef[0, 0],
            report[INTERCEPT],
            self.workers,
        )
        state.dual[0] = dual[problem.rows]
        if converged or steps == self.settings.max_iter:
            self._finish(problem, C, 1.0, state, steps)
        else:
            state.assign(Solutions.zeros(problem, 1, self.X.shape[1]))
            self._by_alternation(1.0, problem, C, state)

    def _on_other_features(
        self,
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
        Solver(features, self.settings, self.workers)._finish(own, C, r, inner, 0)
        return coef

    def _in_row_space(self, problem: Problems, C: float, state: Solutions) -> None:
        """With the ℓ2 penalty w lies in the span of the rows, so n columns can stand for all d."""
        rows, d = problem.rows, self.X.shape[1]
        step = max(256, 2**19 // len(rows))
        origin = self.X[rows[0]].astype(np.float64) * self.settings.fit_intercept
        blocks = [slice(low, low + step) for low in range(0, d, step)]
        factored = self._factored
        if factored is None or not np.array_equal(factored[0], rows):
            gram = np.zeros((len(rows), len(rows)))
            for block in blocks:
                centred = self.X[rows, block] - origin[block]
                gram += centred @ centred.T
            factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
            factored = self._factored = rows, np.tril(factor[:, :rank]), pivots
        _, factor, pivots = factored
        steps, rank = 0.0, factor.shape[1]
        if rank:
            features = np.empty((len(rows), rank))
            features[pivots - 1] = factor
            state.report[0, 0, INTERCEPT] += origin @ state.coef[0, 0]
            coef = self._on_other_features(
                features, problem, C, 2.0, state, state.dual[0] @ features
            )
            mix = solve_triangular(factor[:rank], coef, trans="T", lower=True, check_finite=False)
            for block in blocks:
                state.coef[0, 0, block] = mix @ (
                    self.X[rows[pivots[:rank] - 1], block] - origin[block]
                )
            state.report[0, 0, INTERCEPT] -= origin @ state.coef[0, 0]
            steps = state.report[0, 0, ITERATIONS]
        self._finish(problem, C, 2.0, state, steps)

    def _on_few_columns(self, problem: Problems, C: float, state: Solutions) -> None:
        """With the ℓ1 penalty, solve on some columns and add those that the multipliers pull on."""
        X, rows, w, report = self.X, problem.rows, state.coef[0, 0], state.report[0, 0]
        signed, steps = problem.signed_weights, 0.0
        dual = (
            state.dual[0]
            if state.dual.any()
            else signed / np.where(signed > 0, signed[signed > 0].sum(), -signed[signed < 0].sum())
        )
        chosen, is_first = np.flatnonzero(w), True
        for _ in range(50):
            self.workers.check()
            spread = np.zeros(X.shape[0], X.dtype if is_first else np.float64)
            spread[rows] = dual
            pulls = np.abs(_times(spread, X))
            level = 0.0 if is_first else pulls[chosen].max() * (1.0 + 0.1 * self.settings.tol**2)
            pulls[chosen] = 0.0
            wanted = int(np.count_nonzero(pulls > level))
            if wanted == 0 or (0 <= self.settings.max_iter <= steps):
                break
            count = max(min(len(rows), 100), int(np.count_nonzero(w)) // 2)
            count = min(count, len(w) - len(chosen), 2 * wanted + 10)
            chosen = np.union1d(chosen, np.argpartition(-pulls, count - 1)[:count])
            features = X[np.ix_(rows, chosen)] if isinstance(X, np.ndarray) else X[:, chosen][rows]
            if not is_first and report[STATUS] != SOLVED:
                state.dual[:], report[INTERCEPT], w[:] = 0.0, 0.0, 0.0
            w[chosen] = self._on_other_features(features, problem, C, 1.0, state, w[chosen])
            dual, steps, is_first = state.dual[0], steps + report[ITERATIONS], False
        self._finish(problem, C, 1.0, state, steps)


def _times(vector: np.ndarray, X: Any) -> np.ndarray:
    """vector @ X, without a float64 copy of a float32 X."""
    if isinstance(X, np.ndarray) and X.dtype != vector.dtype:
        return np.einsum("i,ij->j", vector, X)
    return vector @ X
