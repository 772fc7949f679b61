"""Any penalty on large sparse data: dual coordinate passes alternate with the proximal map.

This is the alternating direction method of multipliers, with one pass in place of the exact ℓ2
fit. It runs in stages of growing length. Each sets the columns' penalty parameters τ anew, so that
w and the multipliers move about equally far. For r = 1 and ∞ the iterates circle the optimum, so a
stage ends at their mean, and it leaves out the columns whose part is already plain.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pqsvm.runtime.compiled import entry
from pqsvm.runtime.vectors import add_multiple, copy
from pqsvm.solvers.batch import (
    INTERCEPT,
    ITERATION_LIMIT,
    ITERATIONS,
    NOT_SEPARABLE,
    SOLVED,
    STALLED,
    STATUS,
    Problems,
    Solutions,
)
from pqsvm.solvers.linear.matrix import Matrix, as_matrix, correlations
from pqsvm.solvers.linear.penalty import Penalty, prox
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.starts.reduction import Reduction
from pqsvm.solvers.linear.starts.sparse_sweep import SparseForm, sum_squares, sweep
from pqsvm.solvers.linear.starts.sweeps import (
    Bias,
    Coordinates,
    clip_to_bounds,
    coordinates_of,
    shuffle,
)
from pqsvm.solvers.linear.starts.wide import on_few_columns
from pqsvm.solvers.linear.workspace import largest_factor, new_penalty

MOST_PASSES = 200_000
LEAST_PASSES, STAGE_SHARE = 8, 5  # a stage adds 1 / STAGE_SHARE to the passes so far
WHOLE_EVERY = 8  # passes' worth of work between two that visit every row
# τ grows more slowly than a column's weight, because heavy columns decide the dual bound.
TEMPERING = 0.7
# Above STEEP, the penalty changes so fast with w that τ is held within LEEWAY of its scale.
STEEP, LEEWAY = 3.0, 5.0
# A column's τ also covers the penalty's curvature, up to MOST_CURVATURE times the rest. That is
# measured no nearer to zero than this share of the mean |w|.
MOST_CURVATURE, LEAST_SIZE = 1e3, 0.1
# τ moves a quarter of the way, in its logarithm, to where w moves this share of the multipliers'.
BALANCE, MOST_IMBALANCE, ADAPTATION = 0.6, 1e4, 0.25
BIAS_WEIGHT = 2.0  # b acts as a column this many times the usual
NEARLY_USED = 0.49  # an ℓ1 weight leaves zero at a correlation of ½
AT_BOUND = 1.0 - 1e-10  # a mean of multipliers that were all at their bound
# Newton steps get a try once the passes have cost more than they would, and then ever more rarely.
PASSES_BEFORE_A_TRY, STEPS_A_TRY, WAIT_GROWTH = 150, 300, 4
LEAST_TOL = 1e-5  # below it, Newton steps are quicker
ROW_OVERHEAD = 10.0  # what visiting a row costs beside its entries, in entries


class Stage(NamedTuple):
    """Vectors with an entry for each column and one for b; `dual_sum` has one for each row."""

    x: np.ndarray
    correlation: np.ndarray  # Σ β (x, 1)
    x_sum: np.ndarray
    before: np.ndarray
    dual_sum: np.ndarray


@entry
def _sum_squares(matrix: Matrix, rows: np.ndarray, out: np.ndarray) -> None:
    sum_squares(matrix, rows, out)


@entry
def _alternate(
    form: SparseForm,
    own: Coordinates,
    penalty: Penalty,
    r: float,
    stage: Stage,
    bias_share: float,
    passes: int,
    stop: np.ndarray,
) -> tuple[int, int]:
    """Improve `stage.x`, and sum the iterates. Returns the active rows and all the visits."""
    n, d, (x, correlation, x_sum, before, dual_sum) = len(own.dual), len(penalty.u), stage
    active, threshold, state, visited, due = n, np.inf, np.uint64(passes), 0, 0
    lead = form.w  # the extrapolated w that a pass works on
    for _ in range(passes):
        if stop[0]:
            break
        copy(correlation[:d], penalty.multiplier)
        prox(penalty, r, 0.0, x, x, 0.0)
        for j in range(d):
            lead[j] = before[j] = 2.0 * penalty.u[j] - x[j]
            x[j] = penalty.u[j]
        x[d] += bias_share * correlation[d]
        if visited >= due or active == 0:
            active, due = n, visited + WHOLE_EVERY * n
        state, visited = shuffle(own.order[:active], state), visited + active
        active, threshold, _, correlation[d] = sweep(
            form, own, active, threshold, Bias(x[d], bias_share, correlation[d])
        )
        for j in range(d):
            correlation[j] += (lead[j] - before[j]) * penalty.tau[j]
        add_multiple(1.0, x, x_sum)
        add_multiple(1.0, own.dual, dual_sum)
    return active, visited


class Alternation:
    """Improves `state` in place."""

    def __init__(
        self, solver: Solver, problem: Problems, C: float, r: float, state: Solutions
    ) -> None:
        self.solver, self.problem, self.C, self.r = solver, problem, C, r
        self.w, self.dual, self.report = state.coef[0, 0], state.dual[0], state.report[0, 0]
        clip_to_bounds(self.dual, problem, C, solver.settings.squared)
        self.is_kinked = r in (1.0, np.inf)
        self.order, self.active = np.arange(len(self.dual)), len(self.dual)
        self.correlation = np.full(len(self.w), np.inf)
        self.tau = 0.0  # for each unit of a column's weight
        self.passes, self.visited, self.n_columns = 0, 0, len(self.w)

    def _undecided(self) -> Reduction | None:
        """Drop the unused columns, or merge those at the largest |w|."""
        w, correlation = self.w, correlations(self.solver.matrix, self.problem.rows, self.dual)
        doubt, self.correlation = 2.0 * np.abs(correlation - self.correlation), correlation
        if not self.is_kinked:
            return None
        if self.r == 1.0:
            is_kept, signs = (w != 0) | (np.abs(correlation) + doubt > NEARLY_USED), None
        else:
            is_kept = (np.abs(w) < np.abs(w).max()) | (np.sign(w) * correlation <= doubt)
            signs = np.sign(w) * ~is_kept
        kept = np.flatnonzero(is_kept)
        return Reduction(kept, signs) if 0 < len(kept) < len(w) else None

    def _column_weights(self, matrix: Matrix, rows: np.ndarray) -> np.ndarray:
        weights, totals = np.empty((2, matrix.n_columns))
        _sum_squares(matrix, rows[self.order[: max(self.active, 1)]], weights)
        _sum_squares(matrix, rows, totals)
        typical = np.median(weights[weights > 0]) if weights.any() else 1.0
        # A light column may gain active rows at any moment, so all of its rows count.
        light = np.where(totals > 0, np.minimum(totals, typical), typical)
        heavy = typical * (weights / typical) ** TEMPERING * (weights > typical)
        tempered = np.maximum(light, heavy)
        if not self.tau:
            largest = min(self.C * self.problem.weights.mean(), typical**-0.5)
            self.tau = largest * (weights / tempered).sum() / self.active + 1e-100
        return tempered

    def _column_taus(
        self, weights: np.ndarray, u: np.ndarray, correlation: np.ndarray
    ) -> np.ndarray:
        if self.is_kinked or not u.any():
            return self.tau * weights
        sizes, r = np.abs(u), self.r
        if r > STEEP:
            log_penalty = np.log(0.5 * r) + logsumexp(r * np.log(sizes[sizes > 0]))
            natural = np.exp(np.clip(log_penalty - np.log(weights @ sizes**2), -500.0, 200.0))
            shrinkage = min(1.0, LEEWAY * natural / self.tau)
            self.dual *= shrinkage
            correlation *= shrinkage
            self.tau = np.clip(self.tau, natural / LEEWAY, natural * LEEWAY)
        taus, sizes = self.tau * weights, np.maximum(sizes, LEAST_SIZE * sizes.mean())
        log_curvature = np.log(0.5 * r * (r - 1.0)) + (r - 2.0) * np.log(sizes)
        return taus + np.exp(np.minimum(log_curvature, np.log(MOST_CURVATURE * taus)))

    def _take_mean(self, stage: Stage, passes: int) -> None:
        stage.x[:], self.dual[:] = stage.x_sum / passes, stage.dual_sum / passes
        if self.C < np.inf and not self.solver.settings.squared:
            bound = self.C * np.where(self.dual > 0, self.problem.high, self.problem.low)
            np.copyto(self.dual, bound, where=np.abs(self.dual) > AT_BOUND * np.abs(bound))

    def run_stage(self, most_passes: int) -> None:
        solver, problem, dual, reduction = self.solver, self.problem, self.dual, self._undecided()
        matrix, u, correlation = solver.matrix, self.w, self.correlation
        if reduction is not None:
            matrix, u = as_matrix(reduction.features(solver, problem.rows)), reduction.reduce(u)
            problem = problem._replace(rows=np.arange(len(dual)))
            correlation = correlations(matrix, problem.rows, dual)
        taus = self._column_taus(self._column_weights(matrix, problem.rows), u, correlation)
        squared, d = solver.settings.squared, len(u)
        own = coordinates_of(problem, self.C, squared, dual, self.order)
        x, first_dual = np.append(u, self.report[INTERCEPT]), dual.copy()
        x_sum, lead, before = np.zeros((3, d + 1))
        stage = Stage(x, np.append(correlation, dual.sum()), x_sum, before, np.zeros(len(dual)))
        bias_share = BIAS_WEIGHT * solver.settings.fit_intercept / (self.tau * max(self.active, 1))
        passes = min(max(LEAST_PASSES, self.passes // STAGE_SHARE), most_passes)
        penalty = new_penalty(d)._replace(tau=taus)
        self.active, visited = _alternate(
            SparseForm(matrix, lead, 1.0 / taus),
            own,
            penalty,
            self.r,
            stage,
            bias_share,
            passes,
            solver.workers.stop,
        )
        if self.is_kinked and passes > LEAST_PASSES:
            self._take_mean(stage, passes)
        primal_move, dual_move = taus @ (x[:d] - u) ** 2, own.lengths @ (dual - first_dual) ** 2
        if primal_move > 0 and dual_move > 0:
            ratio = BALANCE * dual_move / primal_move
            self.tau *= np.clip(ratio, 1 / MOST_IMBALANCE, MOST_IMBALANCE) ** ADAPTATION
        if reduction is None:
            self.w[:] = x[:d]
        else:
            reduction.expand(x[:d], self.w)
        self.report[INTERCEPT], self.n_columns = x[d], d
        self.passes, self.visited = self.passes + passes, self.visited + visited

    def has_outspent_newton(self) -> bool:
        """Whether the passes so far took longer than a hundred or so factorisations would."""
        matrix, rows = self.solver.matrix, max(self.active, int(np.count_nonzero(self.dual)) // 4)
        row_cost = len(matrix.columns) / self.solver.X.shape[0] + ROW_OVERHEAD
        side = min(rows, self.n_columns)
        fits = side <= largest_factor(matrix, np.inf)
        return fits and self.visited * row_cost > side**2 * (side + rows)


def by_alternation(solver: Solver, problem: Problems, C: float, r: float, state: Solutions) -> None:
    """Alternate until the certificate holds. When that drags on, give Newton steps a try."""
    settings, report, run = (
        solver.settings,
        state.report[0, 0],
        Alternation(solver, problem, C, r, state),
    )
    most = MOST_PASSES if settings.max_iter < 0 else settings.max_iter
    next_try, found = PASSES_BEFORE_A_TRY, state
    while run.passes < most:
        run.run_stage(most - run.passes)
        solver.workers.check()
        found = state.copy()
        tries = run.passes >= next_try and run.has_outspent_newton()
        allowed = min(STEPS_A_TRY, most - run.passes) if tries else 0
        judge = solver.with_settings(max_iter=allowed, tol=max(settings.tol, LEAST_TOL))
        if tries and r == 1.0:
            on_few_columns(judge, problem, C, r, found)
        else:
            judge.finish(problem, C, r, found, 0)
        next_try = WAIT_GROWTH * run.passes if tries else next_try
        if found.report[0, 0, STATUS] in (SOLVED, NOT_SEPARABLE):
            break
    state.assign(found)
    report[ITERATIONS] += run.passes
    if report[STATUS] == ITERATION_LIMIT and settings.max_iter < 0:
        report[STATUS] = STALLED
    elif report[STATUS] != NOT_SEPARABLE:
        solver.finish(problem, C, r, state, report[ITERATIONS])
