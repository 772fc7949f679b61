"""The ℓ1 penalty with the squared loss on sparse columns, by proximal Newton steps.

Each step is a lasso on the rows that have a loss and the columns that may be used, solved by
coordinate descent (as in Yuan, Ho and Lin's "newGLMNET", 2012).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pqsvm.runtime.compiled import entry
from pqsvm.runtime.prefetch import prefetch_span
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import INTERCEPT, Problems, Solutions
from pqsvm.solvers.linear.certificate import ROUNDING
from pqsvm.solvers.linear.matrix import (
    AHEAD,
    Matrix,
    as_matrix,
    correlations,
    products,
    scattered_dot,
    stored,
)
from pqsvm.solvers.linear.rows import soft_threshold
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.starts.alternation import by_alternation
from pqsvm.solvers.linear.starts.sweeps import shuffle

MOST_STEPS, MOST_SWEEPS, MOST_HALVINGS = 200, 400, 30
# A weight leaves zero at a correlation of ½. Columns this near it join a step, and stay active.
NEARLY_USED, STILL_ACTIVE = 0.45, 0.4
SPARE_COLUMNS = 500  # a step takes at most these, and twice the columns in use
SMALLEST_GAP = 1e-10  # below it, Newton steps are quicker
# The worst violation that is left costs about itself times ‖w‖₁ in the gap. It may take this share
# of the target, and ‖w‖₁ counts as at least LEAST_PENALTY of the objective.
GAP_SHARE, LEAST_PENALTY = 0.2, 1e-3
FORCING, LAST_FORCING = 0.1, 0.3  # a lasso is solved to this share of the violation, or of the goal
LEAST_CURVATURE = 1e-6  # of a column's own, since centring may leave it none
# A lasso that takes so many sweeps while its goal is still this loose is too ill-conditioned for
# coordinate descent, and alternation ends sooner.
CRAWLING, FAR_GOAL = 120, 1e-3
NEAR_ENOUGH = 1e-4  # a violation from which the Newton solver ends quickly


class Lasso(NamedTuple):
    """The chosen columns on the rows that have a loss, scaled by the roots of their weights."""

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    totals: np.ndarray  # Σ weight x
    squares: np.ndarray  # Σ weight x²


@entry
def _restrict(columns: Matrix, chosen: np.ndarray, roots: np.ndarray, lasso: Lasso) -> None:
    count = np.uint64(0)
    for k in range(len(chosen)):
        lasso.starts[k] = count
        for at in range(columns.row_starts[chosen[k]], columns.row_starts[chosen[k] + 1]):
            row = columns.columns[at]
            lasso.values[count], lasso.rows[count] = stored(columns, at) * roots[row], row
            count += np.uint64(roots[row] > 0.0)
        total = squares = 0.0
        for at in range(lasso.starts[k], count):
            total += lasso.values[at] * roots[lasso.rows[at]]
            squares += np.float64(lasso.values[at]) ** 2
        lasso.totals[k], lasso.squares[k] = total, squares
    lasso.starts[len(chosen)] = count


@entry
def _solve_lasso(
    lasso: Lasso,
    means: np.ndarray,
    slopes: np.ndarray,
    w: np.ndarray,
    change: np.ndarray,
    order: np.ndarray,
    goal: float,
) -> tuple[float, int]:
    """Descend until no coordinate is off by more than `goal`. Returns b's move, and the sweeps.

    `change` follows the scaled scores. Columns are centred implicitly, so b is always at its best.
    """
    bias, state, active = 0.0, np.uint64(1), len(order)
    for sweeps in range(1, MOST_SWEEPS + 1):  # noqa: B007
        state = shuffle(order[:active], state)
        worst, kept, is_whole = 0.0, 0, active == len(order)
        for k in range(active):
            j = order[k]
            slope, squares = slopes[j] - bias * lasso.totals[j], lasso.squares[j]
            if k + AHEAD < active:
                soon = order[k + AHEAD]
                prefetch_span(lasso.values, lasso.starts[soon], lasso.starts[soon + 1])
                prefetch_span(lasso.rows, lasso.starts[soon], lasso.starts[soon + 1])
            slope -= scattered_dot(
                lasso.values, lasso.rows, lasso.starts[j], lasso.starts[j + 1], change
            )
            curvature = max(squares - means[j] * lasso.totals[j], LEAST_CURVATURE * squares + 1e-12)
            new = soft_threshold(w[j] * curvature + slope, 0.5) / curvature
            if new == 0.0 and w[j] == 0.0 and abs(slope) < STILL_ACTIVE:
                continue
            order[k], order[kept] = order[kept], j
            kept += 1
            step = new - w[j]
            if step != 0.0:
                worst = max(worst, abs(step) * curvature)
                for at in range(lasso.starts[j], lasso.starts[j + 1]):
                    change[lasso.rows[at]] += step * lasso.values[at]
                w[j], bias = new, bias - step * means[j]
        if worst <= goal and is_whole:
            break
        active = len(order) if worst <= goal else kept
    return bias, sweeps


class ProximalNewton:
    """Improves `state` in place. Its vectors over rows have an entry for every row of X."""

    def __init__(self, solver: Solver, problem: Problems, C: float, state: Solutions) -> None:
        if "columns" not in solver.derived:
            solver.derived["columns"] = as_matrix(sparse.csc_array(solver.X).T)
        self.columns = solver.derived["columns"]._replace(board=solver.matrix.board)
        self.settings = solver.settings
        self.w, self.report = state.coef[0, 0], state.report[0, 0]
        self.n_rows, self.epsilon = solver.X.shape[0], problem.epsilon[0]
        self.costs, self.residuals, self.least, self.most = np.zeros((4, self.n_rows))
        rows = problem.rows
        self.costs[rows] = 2.0 * C * problem.weights
        self.least[rows[problem.low < 0]], self.most[rows[problem.high > 0]] = -np.inf, np.inf
        self.residuals[rows] = problem.targets - self.report[INTERCEPT]
        self.residuals -= correlations(self.columns, np.arange(len(self.w)), self.w)
        self.is_crawling = False
        room = len(self.columns.columns) + 1
        self.values, self.rows = np.empty(room, np.float32), np.empty(room, np.uint32)

    def outside(self, residuals: np.ndarray) -> np.ndarray:
        """The part of each residual that has a loss."""
        if self.epsilon:
            residuals = residuals - np.clip(residuals, -self.epsilon, self.epsilon)
        return np.minimum(np.maximum(residuals, self.least), self.most)

    def run(self, workers: Workers) -> tuple[int, bool]:
        """Returns the steps, and whether they got near the optimum."""
        w, settings = self.w, self.settings
        for steps in range(MOST_STEPS + 1):
            workers.check()
            outside = self.outside(self.residuals)
            dual = self.costs * outside
            slopes = products(self.columns, np.arange(len(w)), dual)
            excess = np.where(w == 0, np.abs(slopes) - 0.5, np.abs(slopes - np.copysign(0.5, w)))
            penalty, imbalance = 0.5 * np.abs(w).sum(), dual.sum() * settings.fit_intercept
            objective, worst = penalty + 0.5 * dual @ outside, max(excess.max(), abs(imbalance))
            share = objective / (penalty + LEAST_PENALTY * objective) if objective else 1.0
            enough = GAP_SHARE * max(settings.tol**2, SMALLEST_GAP) * share
            if worst <= enough or steps in (MOST_STEPS, settings.max_iter) or not dual.any():
                break
            chosen, goal = self._choose(excess), max(FORCING * worst, LAST_FORCING * enough)
            step, move = self._direction(chosen, outside, slopes, imbalance, goal)
            if not self._line_search(chosen, step, move, outside, objective) or self.is_crawling:
                break
        return steps, worst <= max(enough, NEAR_ENOUGH)

    def _choose(self, excess: np.ndarray) -> np.ndarray:
        chosen = np.flatnonzero((self.w != 0) | (excess > NEARLY_USED - 0.5))
        most = 2 * np.count_nonzero(self.w) + SPARE_COLUMNS
        if len(chosen) <= most:
            return chosen
        rank = np.where(self.w[chosen] != 0, np.inf, excess[chosen])
        return np.sort(chosen[np.argpartition(-rank, most)[:most]])

    def _direction(
        self,
        chosen: np.ndarray,
        outside: np.ndarray,
        slopes: np.ndarray,
        imbalance: float,
        goal: float,
    ) -> tuple[np.ndarray, float]:
        """The steps of the chosen weights and of b."""
        weights, size, new = self.costs * (outside != 0), len(chosen), self.w[chosen]
        lasso = Lasso(self.values, self.rows, np.empty(size + 1, np.uint64), *np.empty((2, size)))
        _restrict(self.columns, chosen, np.sqrt(weights), lasso)
        means = lasso.totals / weights.sum() * self.settings.fit_intercept
        move = imbalance / weights.sum()
        slopes = slopes[chosen] - move * lasso.totals
        more, sweeps = _solve_lasso(
            lasso, means, slopes, new, np.zeros(self.n_rows), np.arange(size), goal
        )
        self.is_crawling = sweeps > CRAWLING and goal > FAR_GOAL
        return new - self.w[chosen], move + more

    def _line_search(
        self, chosen: np.ndarray, step: np.ndarray, move: float, old: np.ndarray, objective: float
    ) -> bool:
        w, change = self.w[chosen], correlations(self.columns, chosen, step) + move
        for t in 0.5 ** np.arange(MOST_HALVINGS):
            new = self.outside(self.residuals - t * change)
            rise = (np.abs(w + t * step) - np.abs(w)).sum() + self.costs @ (
                (new - old) * (new + old)
            )
            if 0.5 * rise <= ROUNDING * objective:
                self.w[chosen] += t * step
                self.residuals -= t * change
                self.report[INTERCEPT] += t * move
                return True
        return False


def by_primal_descent(
    solver: Solver, problem: Problems, C: float, r: float, state: Solutions
) -> None:
    method = ProximalNewton(solver, problem, C, state)
    steps, is_near = method.run(solver.workers)
    state.dual[0] = (method.costs * method.outside(method.residuals))[problem.rows]
    if is_near or steps == solver.settings.max_iter:
        solver.finish(problem, C, r, state, steps)
    else:
        state.clear()
        by_alternation(solver, problem, C, r, state)
