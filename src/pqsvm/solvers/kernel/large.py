"""Solve a dual that is too large to hold: shrink it, and improve one working set at a time."""

from typing import Protocol

import numpy as np

from pqsvm.kernels.basis import centre_of
from pqsvm.kernels.formulas import RBF, SIGMOID, Formula
from pqsvm.kernels.gram import Gram
from pqsvm.runtime.compiled import read_only
from pqsvm.runtime.threads import WORTH_WATCHING, Workers
from pqsvm.solvers.batch import ITERATION_LIMIT, ITERATIONS, SOLVED, STALLED, Settings
from pqsvm.solvers.kernel.paths import (
    Supply,
    Workspace,
    certify_table,
    rank_table,
    set_table_cost,
    solve_part,
    workspace,
)
from pqsvm.solvers.kernel.rough import Audit, Rough
from pqsvm.solvers.kernel.smo import BETA, DIAGONAL, GRADIENT, HIGH, LOW

LEAST_SET, LARGEST_SET = 256, 8192
MOST_IDLE_ROUNDS = 300
MOST_AUDITS = 4

_NO_DOUBLE = read_only(np.empty((0, 0)))
_NO_SINGLE = read_only(np.empty((0, 0), np.float32))


def workspace_for(gram: Gram, n: int, budget: float) -> Workspace:
    n_columns = gram.X.shape[1] if gram.is_narrow else 0
    return workspace(n, n_columns, budget if gram.is_on_hand else n * n, gram.budget)


def supply_of(gram: Gram, rows: np.ndarray, space: Workspace, workers: Workers) -> Supply:
    """A source of kernel values among `rows`. Dear ones are put on the workspace's shelf now."""
    formula = gram.kernel if isinstance(gram.kernel, Formula) else Formula(RBF, 0.0, 0.0, 0)
    if gram.matrix is not None:
        return Supply(gram.matrix, formula, _NO_DOUBLE, _NO_SINGLE, np.empty(0))
    if not gram.is_narrow:
        gram.block(rows, workers, space.values[: len(rows) ** 2].reshape(len(rows), len(rows)))
        return Supply(_NO_DOUBLE, formula, _NO_DOUBLE, _NO_SINGLE, np.empty(0))
    X, centre = read_only(gram.X), centre_of(formula, gram.X, rows)
    if X.dtype == np.float32:
        return Supply(_NO_DOUBLE, formula, _NO_DOUBLE, X, centre)
    return Supply(_NO_DOUBLE, formula, X, _NO_SINGLE, centre)


class Products(Protocol):
    def product(
        self,
        rows: np.ndarray,
        sources: np.ndarray,
        factors: np.ndarray,
        workers: Workers,
        again: np.ndarray,
    ) -> np.ndarray: ...


class Decomposition:
    """One machine's solve. A table holds the first six fields of a `Dual`, a column a variable."""

    def __init__(
        self,
        gram: Gram,
        products: Products,
        settings: Settings,
        n_rows: int,
        budget: float,
        workers: Workers,
    ) -> None:
        self.gram, self.products, self.settings, self.workers = gram, products, settings, workers
        room = LARGEST_SET if gram.is_on_hand else max(LEAST_SET, budget**0.5)
        self.largest_set = int(min(LARGEST_SET, room, n_rows))
        # Where the set's own kernel block is dear, a small set wastes less of it.
        self.first_set = 1024 if gram.is_on_hand else 512
        self.space = workspace_for(gram, self.largest_set, budget)
        self.indefinite = isinstance(gram.kernel, Formula) and gram.kernel.kind == SIGMOID
        self.steps, self.status = 0, SOLVED
        self.draws = np.random.default_rng(0)

    def solve_path(
        self,
        rows: np.ndarray,
        weights: np.ndarray,
        costs: np.ndarray,
        duals: np.ndarray,
        reports: np.ndarray,
        rough: Rough | None,
    ) -> None:
        """`rough` is given where the products are in float32."""
        table = np.zeros((6, len(rows)))
        table[BETA], table[GRADIENT] = duals[0], np.sign(weights)
        self._shift(table, rows, slice(None), rows, table[BETA], np.zeros(len(rows), bool))
        for C, out, report in zip(costs.tolist(), duals, reports, strict=True):
            target = set_table_cost(table, weights, C, self.settings)
            self.steps, self.status = 0, SOLVED
            audit = rough and Audit(self.gram, rough, rows, np.sign(weights), self.workers)
            while True:
                if audit and not self._descend_roughly(table, rows, target, audit):
                    audit, rough, self.products = None, None, self.gram
                if not audit:
                    self._descend(table, rows, target)
                state = target, self.status, self.indefinite
                if not certify_table(table, weights, C, self.settings, *state, out, report):
                    break
                target *= 0.1
            report[ITERATIONS] = self.steps

    def _descend_roughly(
        self, table: np.ndarray, rows: np.ndarray, target: float, audit: Audit
    ) -> bool:
        """Return whether float32 got there. If not, all gradients are left exact."""
        for _ in range(MOST_AUDITS):
            self._descend(table, rows, 0.97 * target)
            if self.status != SOLVED:
                break
            audit.run(table, self.settings.fit_intercept, target)
            excess = rank_table(table, self.settings.fit_intercept, np.empty(len(rows)))
            if excess <= 0.99 * target:
                return True
        audit.renew(table, np.arange(len(rows)))
        self.status = SOLVED if self.status == STALLED else self.status
        return False

    def _shift(
        self,
        table: np.ndarray,
        rows: np.ndarray,
        targets: np.ndarray | slice,
        sources: np.ndarray,
        change: np.ndarray,
        again: np.ndarray,
    ) -> None:
        moved = np.flatnonzero(change)
        if len(moved):
            table[GRADIENT, targets] -= self.products.product(
                rows[targets], sources[moved], change[moved], self.workers, again[moved]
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
            n_free = int(np.count_nonzero(free))
            size = (self.first_set + int(1.3 * n_free)) * (1 + idle // 30)
            size = min(size, self.largest_set)
            near = max(2 * size, n_free + size + int(np.count_nonzero((urgency > 0) & ~free)))
            if near < min(len(chosen), n // 2):
                urgency[free] = np.inf
                chosen = np.sort(np.argpartition(urgency, -near)[-near:])
            is_level = size < len(chosen) < n // 2
            if len(chosen) > size and not is_level:
                chosen = self._most_urgent(table, urgency, free, size)
            part, sources = np.take(table, chosen, axis=1), rows[chosen]
            if is_level:
                self._descend(part, sources, max(target, 0.05 * excess))
            else:
                self._solve_set(part, sources, max(0.9 * target, 0.15 * excess))
            change = part[BETA] - table[BETA, chosen]
            if self.status == SOLVED and not change.any():
                self.status = STALLED
            others = np.ones(n, bool)
            others[chosen] = False
            if len(chosen) < n:
                again = (part[BETA] > part[LOW]) & (part[BETA] < part[HIGH])
                self._shift(table, rows, np.flatnonzero(others), sources, change, again)
            for field in (BETA, GRADIENT, DIAGONAL):
                table[field, chosen] = part[field]

    def _most_urgent(
        self, table: np.ndarray, urgency: np.ndarray, free: np.ndarray, size: int
    ) -> np.ndarray:
        """The free variables if they fit, and a draw from those that must rise and must fall.

        The worst violators lie together, and a few of them settle the rest. Filling half of the
        set at random gets many more variables moved in each round.
        """
        kept = np.flatnonzero(free)
        if len(kept) < 0.9 * size:
            urgency[kept] = -np.inf
        else:
            kept = kept[:0]
        candidates = np.flatnonzero(urgency > -np.inf)
        rises = table[BETA].take(candidates) < table[HIGH].take(candidates)
        sides = [candidates[rises], candidates[~rises]]
        picks, room = [kept], size - len(kept)
        for side, other in (sides, sides[::-1]):
            count = max(room // 2, room - len(other))
            if len(side) > count:
                keys = urgency[side]
                worst = keys.argmax()
                keys[worst] = np.inf
                keys[self.draws.integers(len(side), size=int(0.45 * count))] = 1e300
                side = side[np.argpartition(keys, -count)[-count:]]
            picks.append(side)
        return np.sort(np.concatenate(picks))

    def _solve_set(self, part: np.ndarray, rows: np.ndarray, target: float) -> None:
        supply = supply_of(self.gram, rows, self.space, self.workers)
        max_iter = self.settings.max_iter
        # A set is cut short at a size that Ctrl-C can wait for; the next one takes over.
        allowed = 20 * len(rows) if max_iter < 0 else min(20 * len(rows), max_iter - self.steps)
        arguments = self.settings.fit_intercept, not self.indefinite, target, allowed
        (code,) = self.workers.map(
            lambda _: solve_part(supply, rows, part, *arguments, self.space, self.workers.stop),
            [None],
            WORTH_WATCHING * (len(rows) > 2048),
        )
        self.steps += code // 16
        self.indefinite |= bool(code & 8)
        if 0 <= max_iter <= self.steps:
            self.status = ITERATION_LIMIT
        elif code & 7 not in (ITERATION_LIMIT, STALLED):
            self.status = code & 7
