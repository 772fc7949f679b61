"""Solve a dual that is too large to hold: shrink it, and improve one working set at a time."""

from typing import Protocol

import numpy as np

from pqsvm.compiled import read_only
from pqsvm.kernels.basis import centre_of
from pqsvm.kernels.formulas import RBF, SIGMOID, Formula
from pqsvm.kernels.gram import Gram
from pqsvm.solvers.batch import ITERATION_LIMIT, ITERATIONS, SOLVED, STALLED, Settings
from pqsvm.solvers.kernel.paths import (
    Supply,
    certify_table,
    rank_table,
    set_table_cost,
    solve_part,
    workspace,
)
from pqsvm.threads import WORTH_WATCHING, Workers

BETA, GRADIENT, LOW, HIGH, RIDGE, DIAGONAL = range(6)

LEAST_SET, LARGEST_SET = 512, 3072
MOST_IDLE_ROUNDS = 300
TUNE = [0.1, 0.1, 512, 1.5]

_NO_DOUBLE = read_only(np.empty((0, 0)))
_NO_SINGLE = read_only(np.empty((0, 0), np.float32))


def supply_of(gram: Gram, rows: np.ndarray, workers: Workers) -> tuple[Supply, np.ndarray]:
    """Return a source of kernel values among `rows`, and what it calls those rows."""
    formula = gram.kernel if isinstance(gram.kernel, Formula) else Formula(RBF, 0.0, 0.0, 0)
    if gram.matrix is not None:
        return Supply(gram.matrix, formula, _NO_DOUBLE, _NO_SINGLE, np.empty(0)), rows
    if not gram.is_narrow:
        block = gram.block(rows, workers)
        return Supply(block, formula, _NO_DOUBLE, _NO_SINGLE, np.empty(0)), np.arange(len(rows))
    X, centre = read_only(gram.X), centre_of(formula, gram.X, rows)
    if X.dtype == np.float32:
        return Supply(_NO_DOUBLE, formula, _NO_DOUBLE, X, centre), rows
    return Supply(_NO_DOUBLE, formula, X, _NO_SINGLE, centre), rows


class Products(Protocol):
    def product(
        self, rows: np.ndarray, sources: np.ndarray, factors: np.ndarray, workers: Workers
    ) -> np.ndarray: ...


class Decomposition:
    """One machine's solve. A table holds the first six fields of a `Dual`, a column a variable."""

    def __init__(
        self, gram: Gram, products: Products, settings: Settings, budget: float, workers: Workers
    ) -> None:
        self.gram, self.products, self.settings, self.workers = gram, products, settings, workers
        self.largest_set = int(min(LARGEST_SET, max(LEAST_SET, (0.4 * gram.budget) ** 0.5)))
        n_columns = gram.X.shape[1] if gram.is_narrow else 0
        self.space = workspace(self.largest_set, n_columns, budget)
        self.indefinite = isinstance(gram.kernel, Formula) and gram.kernel.kind == SIGMOID
        self.steps, self.status = 0, SOLVED

    def solve_path(
        self,
        rows: np.ndarray,
        weights: np.ndarray,
        costs: np.ndarray,
        duals: np.ndarray,
        reports: np.ndarray,
    ) -> None:
        table = np.zeros((6, len(rows)))
        table[BETA], table[GRADIENT] = duals[0], np.sign(weights)
        self._shift(table, rows, slice(None), rows, table[BETA])
        for C, out, report in zip(costs.tolist(), duals, reports, strict=True):
            target = set_table_cost(table, weights, C, self.settings)
            self.steps, self.status = 0, SOLVED
            while True:
                self._descend(table, rows, target)
                state = target, self.status, self.indefinite
                if not certify_table(table, weights, C, self.settings, *state, out, report):
                    break
                target *= 0.1
            report[ITERATIONS] = self.steps

    def _shift(
        self,
        table: np.ndarray,
        rows: np.ndarray,
        targets: np.ndarray | slice,
        sources: np.ndarray,
        change: np.ndarray,
    ) -> None:
        moved = np.flatnonzero(change)
        if len(moved):
            table[GRADIENT, targets] -= self.products.product(
                rows[targets], sources[moved], change[moved], self.workers
            )

    def _descend(self, table: np.ndarray, rows: np.ndarray, target: float) -> None:
        """Bring the violation among these rows within `target`."""
        n = len(rows)
        urgency = np.empty(n)
        lowest, idle = np.inf, 0
        while self.status == SOLVED:
            self.workers.check()
            excess = rank_table(table, self.settings.fit_intercept, urgency)
            if not excess > target:
                return
            lowest, idle = (excess, 0) if excess < 0.9 * lowest else (lowest, idle + 1)
            if idle > MOST_IDLE_ROUNDS + n // 50:
                self.status = STALLED
                return
            chosen = np.flatnonzero(urgency > -np.inf)
            free = (table[BETA] > table[LOW]) & (table[BETA] < table[HIGH])
            size = int(TUNE[2] + TUNE[3] * np.count_nonzero(free))
            size = min(size * (1 + idle // 20), self.largest_set)
            is_level = size < len(chosen) < n // 2
            if len(chosen) > size and not is_level:
                chosen = self._most_urgent(table, urgency, free, chosen, size)
            part, sources = np.take(table, chosen, axis=1), rows[chosen]
            if is_level:
                self._descend(part, sources, max(target, TUNE[0] * excess))
            else:
                self._solve_set(part, sources, max(0.9 * target, TUNE[1] * excess))
            change = part[BETA] - table[BETA, chosen]
            if self.status == SOLVED and not change.any():
                self.status = STALLED
            others = np.ones(n, bool)
            others[chosen] = False
            if len(chosen) < n:
                self._shift(table, rows, np.flatnonzero(others), sources, change)
            for field in (BETA, GRADIENT, DIAGONAL):
                table[field, chosen] = part[field]

    def _most_urgent(
        self,
        table: np.ndarray,
        urgency: np.ndarray,
        free: np.ndarray,
        candidates: np.ndarray,
        size: int,
    ) -> np.ndarray:
        """The free variables if they fit, and the worst of those that must rise and must fall."""
        kept = candidates[:0]
        if np.count_nonzero(free) < 0.8 * size:
            kept, candidates = np.flatnonzero(free), candidates[~free[candidates]]
        beta, gradient = table[BETA, candidates], table[GRADIENT, candidates]
        # Among equals (at the start, all), prefer an even spread over the rows.
        gradient += 1e-13 * (candidates * 0.6180339887 % 1.0)
        picks, half = [kept], (size - len(kept)) // 2
        for sign, able in (
            (-1, beta < table[HIGH, candidates]),
            (1, beta > table[LOW, candidates]),
        ):
            side = candidates[able]
            if len(side) > half:
                side = side[np.argpartition(sign * gradient[able], half)[:half]]
            picks.append(side)
        return np.unique(np.concatenate(picks))

    def _solve_set(self, part: np.ndarray, rows: np.ndarray, target: float) -> None:
        supply, names = supply_of(self.gram, rows, self.workers)
        max_iter = self.settings.max_iter
        # A set is cut short at a size that Ctrl-C can wait for; the next one takes over.
        allowed = 20 * len(rows) if max_iter < 0 else min(20 * len(rows), max_iter - self.steps)
        arguments = self.settings.fit_intercept, not self.indefinite, target, allowed
        (code,) = self.workers.map(
            lambda _: solve_part(supply, names, part, *arguments, self.space, self.workers.stop),
            [None],
            WORTH_WATCHING * (len(rows) > 2048),
        )
        self.steps += code // 16
        self.indefinite |= bool(code & 8)
        if 0 <= max_iter <= self.steps:
            self.status = ITERATION_LIMIT
        elif code & 7 not in (ITERATION_LIMIT, STALLED):
            self.status = code & 7
