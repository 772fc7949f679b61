"""Any penalty on large sparse data: dual coordinate passes alternate with the proximal map.

This is the alternating direction method of multipliers, with one pass in place of the exact ℓ2
fit. It runs in stages of growing length. Each sets the columns' shares anew, so that w and the
multipliers move about equally far. For r = 1 and ∞ the iterates circle the optimum, so a stage
ends at their mean, and it leaves out the columns whose part is already plain.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from pqsvm.runtime.compiled import entry
from pqsvm.runtime.vectors import add_multiple
from pqsvm.solvers.batch import Settings
from pqsvm.solvers.linear.matrix import Matrix, as_matrix, force_of
from pqsvm.solvers.linear.penalty import Penalty, respond
from pqsvm.solvers.linear.sweeps import Sweeper, measure_rows, shuffle, sum_squares, sweep
from pqsvm.solvers.signed import Problems

LEAST_PASSES = 8
WHOLE_EVERY = 8  # passes' worth of work between two that visit every row
# Stiffness grows more slowly than a column's weight, because heavy columns decide the dual bound.
TEMPERING = 0.7
LEEWAY = 5.0


@entry
def _sum_squares(matrix: Matrix, rows: np.ndarray, out: np.ndarray) -> None:
    sum_squares(matrix, rows, out)


@entry
def _alternate(
    sweeper: Sweeper,
    penalty: Penalty,
    x: np.ndarray,
    force: np.ndarray,
    bias_share: float,
    passes: int,
    vectors: np.ndarray,
    dual_sum: np.ndarray,
    stop: np.ndarray,
) -> tuple[int, int]:
    """Improve x = (w, b), with force = Σ α y (x, 1). Returns the live rows and all the visits.

    `vectors[0]` and `dual_sum` gather the sums of the iterates.
    """
    n, d = len(sweeper.rows), len(penalty.copy)
    x_sum, lead, before = vectors[0], vectors[1], vectors[2]
    live, threshold, state, visited, due = n, np.inf, np.uint64(passes), 0, 0
    measure_rows(sweeper)
    for _ in range(passes):
        if stop[0]:
            break
        for j in range(d):
            penalty.multiplier[j] = force[j]
        respond(penalty, 0.0, x, x, 0.0)
        for j in range(d):
            lead[j] = before[j] = 2.0 * penalty.copy[j] - x[j]
            x[j] = penalty.copy[j]
        x[d] += bias_share * force[d]
        if visited >= due or live == 0:
            live, due = n, visited + WHOLE_EVERY * n
        state, visited = shuffle(sweeper.order[:live], state), visited + live
        live, threshold, _, force[d] = sweep(
            sweeper, live, threshold, lead, x[d], bias_share, force[d]
        )
        for j in range(d):
            force[j] += (lead[j] - before[j]) * penalty.stiffness[j]
        add_multiple(1.0, x, x_sum)
        add_multiple(1.0, sweeper.dual, dual_sum)
    return live, visited


class Alternation:
    """Improves `w` and `dual` in place, and keeps b in `bias`."""

    def __init__(
        self,
        X: Any,
        problem: Problems,
        C: float,
        r: float,
        settings: Settings,
        w: np.ndarray,
        bias: float,
        dual: np.ndarray,
    ) -> None:
        self.X, self.problem, self.C, self.r, self.settings = X, problem, C, r, settings
        self.w, self.bias, self.dual = w, bias, dual
        self.kinked = r in (1.0, np.inf)
        self.order, self.live = np.arange(len(dual)), len(dual)
        self.force = np.full(len(w), np.inf)
        self.stiffness = 0.0  # for each unit of a column's weight
        self.passes, self.visited, self.n_columns = 0, 0, len(w)

    def _undecided(self) -> Any:
        """The matrix P of w = P u that drops unused columns, or merges those at the largest |w|."""
        w, force = self.w, force_of(self.X, self.problem.rows, self.dual)
        doubt, self.force = 2.0 * np.abs(force - self.force), force
        if self.r == 1.0:
            kept, merged = (w != 0) | (np.abs(force) + doubt > 0.49), np.zeros(len(w), bool)
        else:
            merged = self.kinked & (np.abs(w) >= np.abs(w).max()) & (np.sign(w) * force > doubt)
            kept = ~merged
        if kept.all() or not kept.any():
            return None
        used, size = np.flatnonzero(kept | merged), int(kept.sum())
        entries = np.where(merged, np.sign(w), 1.0)[used]
        columns = np.where(merged, size, kept.cumsum() - 1)[used].astype(np.int32)
        shape = len(w), size + merged.any()
        return sparse.csr_array((entries, (used.astype(np.int32), columns)), shape)

    def _column_stiffness(self, matrix: Matrix, u: np.ndarray, force: np.ndarray) -> np.ndarray:
        weights, totals = np.empty((2, len(u)))
        _sum_squares(matrix, self.problem.rows[self.order[: max(self.live, 1)]], weights)
        _sum_squares(matrix, self.problem.rows, totals)
        typical = np.median(weights[weights > 0]) if weights.any() else 1.0
        # A light column may gain live rows at any moment, so all of its rows count.
        light = np.where(totals > 0, np.minimum(totals, typical), typical)
        tempered = np.maximum(
            light, typical * (weights / typical) ** TEMPERING * (weights > typical)
        )
        if not self.stiffness:
            largest = min(self.C * np.abs(self.problem.signed_weights).mean(), typical**-0.5)
            self.stiffness = largest * (weights / tempered).sum() / self.live + 1e-100
        if self.kinked or not u.any():
            return self.stiffness * tempered
        sizes, r = np.abs(u), self.r
        if r > 3.0:
            # A steep penalty changes so fast with w that the stiffness must be made to keep up.
            log_penalty = np.log(0.5 * r) + logsumexp(r * np.log(sizes[sizes > 0]))
            natural = np.exp(np.clip(log_penalty - np.log(tempered @ sizes**2), -500.0, 200.0))
            shrinkage = min(1.0, LEEWAY * natural / self.stiffness)
            self.dual *= shrinkage
            force *= shrinkage
            self.stiffness = np.clip(self.stiffness, natural / LEEWAY, natural * LEEWAY)
        stiffness = self.stiffness * tempered
        sizes = np.maximum(sizes, 0.1 * sizes.mean())
        log_curvature = np.log(0.5 * r * (r - 1.0)) + (r - 2.0) * np.log(sizes)
        stiffness += np.exp(np.minimum(log_curvature, np.log(1e3 * stiffness)))
        return stiffness

    def stage(self, most_passes: int, stop: np.ndarray) -> None:
        reduction, X, u, force = self._undecided(), self.X, self.w, self.force
        if reduction is not None:
            X, force = X @ reduction, force @ reduction
            u = u @ reduction / abs(reduction).sum(axis=0)
        matrix, n, d = as_matrix(X), len(self.dual), len(u)
        stiffness = self._column_stiffness(matrix, u, force)
        _, rows, signed = self.problem
        squared, dual, lengths = self.settings.squared, self.dual, np.empty(n)
        sweeper = Sweeper(
            matrix, rows, signed, self.C, squared, dual, self.order, lengths, 1.0 / stiffness
        )
        x, first_dual = np.append(u, self.bias), dual.copy()
        vectors, dual_sum = np.zeros((3, d + 1)), np.zeros(n)
        passes = min(max(LEAST_PASSES, self.passes // 5), most_passes)
        self.live, visited = _alternate(
            sweeper,
            Penalty(self.r, stiffness, *np.zeros((5, d))),
            x,
            np.append(force, dual.sum()),
            2.0 * self.settings.fit_intercept / (self.stiffness * max(self.live, 1)),
            passes,
            vectors,
            dual_sum,
            stop,
        )
        if self.kinked and passes > LEAST_PASSES:
            x, dual[:] = vectors[0] / passes, dual_sum / passes
            at_bound = np.abs(dual) > (1.0 - 1e-10) * self.C * np.abs(signed)
            dual[at_bound & (not squared)] = self.C * signed[at_bound & (not squared)]
        primal_move, dual_move = (
            stiffness @ (x[:d] - u) ** 2,
            (lengths * (dual - first_dual)) @ (dual - first_dual),
        )
        if primal_move > 0 and dual_move > 0:
            self.stiffness *= np.clip(0.6 * dual_move / primal_move, 1e-4, 1e4) ** 0.25
        self.w[:], self.bias = x[:d] if reduction is None else reduction @ x[:d], x[d]
        self.passes, self.visited, self.n_columns = self.passes + passes, self.visited + visited, d

    def has_outspent_newton(self, largest_factor: int) -> bool:
        """Whether the passes so far took longer than a hundred or so factorisations would."""
        rows = max(self.live, int(np.count_nonzero(self.dual)) // 4)
        side, row_cost = min(rows, self.n_columns), self.X.nnz / self.X.shape[0] + 10.0
        return side <= largest_factor and self.visited * row_cost > side**2 * (side + rows)
