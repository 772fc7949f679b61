"""Solve a dual that is too large to hold: shrink it, and improve one working set at a time."""

from typing import Protocol

import numpy as np

from pqsvm.kernels.basis import centre_of
from pqsvm.kernels.formulas import RBF, SIGMOID, Formula
from pqsvm.kernels.gram import Gram
from pqsvm.runtime.compiled import read_only
from pqsvm.runtime.threads import WORTH_WATCHING, Workers
from pqsvm.solvers.batch import ITERATION_LIMIT, SOLVED, STALLED, Problems, Settings, Solutions
from pqsvm.solvers.kernel.dual import Dual
from pqsvm.solvers.kernel.paths import Supply, Workspace, solve_part, workspace
from pqsvm.solvers.kernel.problem import NO_LIMIT
from pqsvm.solvers.kernel.small import Outcome
from pqsvm.solvers.kernel.smo import MOST_VARIABLES
from pqsvm.solvers.kernel.working_set import N_GROUPS, feasible_start, judge, rank, set_cost, take

LEAST_SET, LARGEST_SET = 256, MOST_VARIABLES
MOST_IDLE_ROUNDS = 300

_NO_DOUBLE = read_only(np.empty((0, 0)))
_NO_SINGLE = read_only(np.empty((0, 0), np.float32))


def workspace_for(gram: Gram, n: int, budget: float) -> Workspace:
    n_columns = gram.X.shape[1] if gram.is_narrow else 0
    return workspace(n, n_columns, budget if gram.is_on_hand else n * n, gram.budget)


def supply_of(gram: Gram, rows: np.ndarray, space: Workspace, workers: Workers) -> Supply:
    """A source of kernel values among `rows`. Costly ones are put in the workspace's cache now."""
    formula = gram.kernel if isinstance(gram.kernel, Formula) else Formula(RBF, 0.0, 0.0, 0)
    if gram.matrix is not None:
        return Supply(gram.matrix, formula, _NO_DOUBLE, _NO_SINGLE, np.empty(0))
    if not gram.is_narrow:
        gram.block(rows, workers, space.full.values[: len(rows) ** 2].reshape(len(rows), len(rows)))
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
    """One machine's solve."""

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
        # Where the set's own kernel block is costly, a small set wastes less of it.
        self.first_set = 1024 if gram.is_on_hand else 512
        self.space = workspace_for(gram, self.largest_set, budget)
        self.indefinite = isinstance(gram.kernel, Formula) and gram.kernel.kind == SIGMOID
        self.steps, self.limit, self.status = 0, NO_LIMIT, SOLVED
        self.draws = np.random.default_rng(0)

    def solve_path(self, problems: Problems, k: int, costs: np.ndarray, found: Solutions) -> None:
        entries, settings = problems.span(k), self.settings
        rows = problems.rows[entries]
        dual = Dual.empty(len(rows))._replace(balanced=settings.fit_intercept)
        dual.beta[:], dual.gradient[:] = found.dual[0, entries], problems.targets[entries]
        dual.ridge[:], dual.diagonal[:] = 0.0, 0.0
        few = rows[:: len(rows) // 16 + 1]
        dual.diagonal[:] = np.median(self.gram.block(few, self.workers).diagonal())
        feasible_start(dual.beta, problems, k, costs[0])
        self._shift(dual, rows, slice(None), rows, dual.beta, np.zeros(len(rows), bool))
        for C, out, report in zip(costs, found.dual[:, entries], found.report[:, k], strict=True):
            epsilon, mass, capped, target = set_cost(dual, problems, k, C, settings)
            dual = dual._replace(epsilon=epsilon, mass=mass, capped=capped)
            outcome = Outcome(0, STALLED, self.indefinite)
            while target > 0.0:
                self.steps, self.status = 0, SOLVED
                self.limit = (
                    settings.max_iter - outcome.steps if settings.max_iter >= 0 else NO_LIMIT
                )
                self._descend(dual, rows, target)
                latest = Outcome(self.steps, self.status, self.indefinite)
                outcome, target = judge(
                    dual, problems, k, C, settings, target, outcome, latest, 0.0, out, report
                )

    def _shift(
        self,
        dual: Dual,
        rows: np.ndarray,
        targets: np.ndarray | slice,
        sources: np.ndarray,
        change: np.ndarray,
        again: np.ndarray,
    ) -> None:
        moved = np.flatnonzero(change)
        if len(moved):
            dual.gradient[targets] -= self.products.product(
                rows[targets], sources[moved], change[moved], self.workers, again[moved]
            )

    def _descend(self, dual: Dual, rows: np.ndarray, target: float) -> None:
        """Bring the violation among these rows within `target`."""
        n = len(rows)
        urgency, groups = np.empty(n), np.empty(n, np.int8)
        lowest, idle = np.inf, 0
        while self.status == SOLVED:
            self.workers.check()
            excess = rank(dual, urgency, groups)
            if not excess > target:
                return
            lowest, idle = (excess, 0) if excess < 0.9 * lowest else (lowest, idle + 1)
            if idle > MOST_IDLE_ROUNDS + n // 50:
                self.status = STALLED
                return
            chosen = np.flatnonzero(urgency > -np.inf)
            free = (dual.beta > dual.low) & (dual.beta < dual.high) & (dual.beta != 0.0)
            n_free = int(np.count_nonzero(free))
            size = (self.first_set + int(1.3 * n_free)) * (1 + idle // 30)
            size = min(size, self.largest_set)
            near = max(2 * size, n_free + size + int(np.count_nonzero((urgency > 0) & ~free)))
            if near < min(len(chosen), n // 2):
                urgency[free] = np.inf
                chosen = np.sort(np.argpartition(urgency, -near)[-near:])
            is_level = size < len(chosen) < n // 2
            if len(chosen) > size and not is_level:
                chosen = self._most_urgent(urgency, groups, free, size)
            part, sources = Dual.empty(len(chosen)), rows[chosen]
            part = Dual(*part[:6], dual.epsilon, take(dual, chosen, part), *dual[-2:])
            if is_level:
                self._descend(part, sources, max(target, 0.05 * excess))
            else:
                self._solve_set(part, sources, max(0.9 * target, 0.15 * excess))
            change = part.beta - dual.beta[chosen]
            if self.status == SOLVED and not change.any():
                self.status = STALLED
            others = np.ones(n, bool)
            others[chosen] = False
            if len(chosen) < n:
                again = (part.beta > part.low) & (part.beta < part.high) & (part.beta != 0.0)
                self._shift(dual, rows, np.flatnonzero(others), sources, change, again)
            dual.beta[chosen], dual.gradient[chosen] = part.beta, part.gradient
            dual.diagonal[chosen] = part.diagonal

    def _most_urgent(
        self, urgency: np.ndarray, groups: np.ndarray, free: np.ndarray, size: int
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
        own = groups[candidates]
        sides = sorted((candidates[own == group] for group in range(N_GROUPS)), key=len)
        picks, room = [kept], size - len(kept)
        for done, side in enumerate(sides):
            count = room // (N_GROUPS - done)
            if len(side) > count:
                keys = urgency[side]
                keys[keys.argmax()] = np.inf
                drawn = self.draws.integers(len(side), size=int(0.45 * count))
                keys[drawn] = np.maximum(keys[drawn], 1e300)
                side = side[np.argpartition(keys, -count)[-count:]]
            picks.append(side)
            room -= len(side)
        return np.sort(np.concatenate(picks))

    def _solve_set(self, part: Dual, rows: np.ndarray, target: float) -> None:
        supply = supply_of(self.gram, rows, self.space, self.workers)
        # A set is cut short at a size that Ctrl-C can wait for; the next one takes over.
        arguments = not self.indefinite, target, min(20 * len(rows), self.limit - self.steps)
        (outcome,) = self.workers.map(
            lambda _: solve_part(supply, rows, part, *arguments, self.space, self.workers.stop),
            [None],
            WORTH_WATCHING * (len(rows) > 2048),
        )
        self.steps += outcome.steps
        self.indefinite |= outcome.indefinite
        if self.steps >= self.limit:
            self.status = ITERATION_LIMIT
        elif outcome.status not in (ITERATION_LIMIT, STALLED):
            self.status = outcome.status
