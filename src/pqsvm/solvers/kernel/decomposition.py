"""Improve a large dual one working set at a time, and keep every gradient up (Joachims, 1999).

A set is solved loosely on one thread; all threads then update the other gradients. Once most
variables are settled, the same is done among the rest alone, and so on: shrinking, by levels.
"""

import numpy as np

from pqsvm.kernels.gram import Gram
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import SOLVED, STALLED
from pqsvm.solvers.kernel.dual import Dual
from pqsvm.solvers.kernel.large_steps import N_GROUPS, rank
from pqsvm.solvers.kernel.working_sets import Progress, StoredSets, WorkingSets, part_of, put_back

# A set holds the free variables, with a third as many again, and this many more. A stored one is
# smaller, as all of its values are made whether SMO reads them or not.
FRESH_ROWS, FRESH_STORED_ROWS, FREE_GROWTH = 1024, 512, 1.3
# A set, or a level, is solved until this share of the violation is left. More would be undone.
SET_ACCURACY, LEVEL_ACCURACY = 0.15, 0.05
NEARLY_ALL = 0.9  # a set aims this far under the target, so that rounding cannot leave it short
# Steps for each variable of a set, before the next set takes over. Where that cuts a set short the
# kernel is ill-conditioned, and later sets get long enough for Newton steps to pay.
FIRST_STEPS_EACH, STEPS_GROWTH, MOST_STEPS_EACH = 20, 4, 1280
RANDOM_SHARE = 0.45  # see `_most_urgent`
# A round that takes less than a tenth off the least violation is idle. So many enlarge the sets,
# and so many, with one more for each 50 rows, end the solve.
IDLE_ROUNDS_TO_GROW, MOST_IDLE_ROUNDS = 30, 300


class Decomposition:
    def __init__(self, gram: Gram, sets: WorkingSets, workers: Workers) -> None:
        self.gram, self.sets, self.workers = gram, sets, workers
        self.fresh_rows = FRESH_STORED_ROWS if isinstance(sets, StoredSets) else FRESH_ROWS
        self.steps_each = FIRST_STEPS_EACH
        self.draws = np.random.default_rng(0)

    def descend(self, dual: Dual, rows: np.ndarray, target: float, progress: Progress) -> None:
        """Bring the violation among these rows within `target`."""
        n = len(rows)
        urgency, groups = np.empty(n), np.empty(n, np.int8)
        lowest, idle = np.inf, 0
        while progress.status == SOLVED and (violation := rank(dual, urgency, groups)) > target:
            lowest, idle = (violation, 0) if violation < 0.9 * lowest else (lowest, idle + 1)
            chosen, is_level = self._choose(dual, urgency, groups, 1 + idle // IDLE_ROUNDS_TO_GROW)
            if not is_level:
                chosen = chosen[self.sets.prepare(rows[chosen])]
            part = part_of(dual, chosen)
            if is_level:
                self.descend(part, rows[chosen], max(target, LEVEL_ACCURACY * violation), progress)
            else:
                self._solve_set(
                    part, rows[chosen], max(NEARLY_ALL * target, SET_ACCURACY * violation), progress
                )
            has_moved = self._update(dual, rows, chosen, part)
            if progress.status == SOLVED and (not has_moved or idle > MOST_IDLE_ROUNDS + n // 50):
                progress.status = STALLED

    def _solve_set(self, part: Dual, rows: np.ndarray, aim: float, progress: Progress) -> None:
        before, most = progress.steps, self.steps_each * len(rows)
        self.sets.solve(part, rows, aim, most, progress)
        if progress.steps - before >= most:
            self.steps_each = min(STEPS_GROWTH * self.steps_each, MOST_STEPS_EACH)

    def _update(self, dual: Dual, rows: np.ndarray, chosen: np.ndarray, part: Dual) -> bool:
        """Take in the move of the chosen variables. Returns whether there was any."""
        change = part.beta - dual.beta[chosen]
        moved = np.flatnonzero(change)
        if len(moved) and len(chosen) < len(rows):
            is_other = np.ones(len(rows), bool)
            is_other[chosen] = False
            others, sources = np.flatnonzero(is_other), rows[chosen[moved]]
            dual.gradient[others] -= self.gram.product(
                rows[others], sources, change[moved], self.workers
            )
        put_back(dual, chosen, part)
        return len(moved) > 0

    def _choose(
        self, dual: Dual, urgency: np.ndarray, groups: np.ndarray, enlargement: int
    ) -> tuple[np.ndarray, bool]:
        """The next variables to work on, and whether they are a level, being too many for a set."""
        n, chosen = len(urgency), np.flatnonzero(urgency > -np.inf)
        free = (dual.beta > dual.low) & (dual.beta < dual.high) & (dual.beta != 0.0)
        n_free = int(np.count_nonzero(free))
        size = min((self.fresh_rows + int(FREE_GROWTH * n_free)) * enlargement, self.sets.capacity)
        # A level has the free variables, the violators, and a set's worth of the nearest others.
        near = max(2 * size, n_free + size + int(np.count_nonzero((urgency > 0) & ~free)))
        if near < min(len(chosen), n // 2):
            urgency[free] = np.inf
            chosen = np.sort(np.argpartition(urgency, -near)[-near:])
        if len(chosen) <= size or len(chosen) < n // 2:
            return chosen, len(chosen) > size
        return self._most_urgent(urgency, groups, np.flatnonzero(free), size), False

    def _most_urgent(
        self, urgency: np.ndarray, groups: np.ndarray, free: np.ndarray, size: int
    ) -> np.ndarray:
        """The free variables if they fit, and equally many from each group of the others.

        The worst violators lie together, and a few of them settle the rest. Filling half of the
        set at random gets many more variables moved in each round.
        """
        kept = free if len(free) < 0.9 * size else free[:0]
        urgency[kept] = -np.inf
        candidates = np.flatnonzero(urgency > -np.inf)
        own = groups[candidates]
        by_size = sorted((candidates[own == group] for group in range(N_GROUPS)), key=len)
        picks, room = [kept], size - len(kept)
        for done, members in enumerate(by_size):
            count = room // (N_GROUPS - done)
            if len(members) > count:
                keys = urgency[members]
                worst = keys.argmax()
                keys[self.draws.integers(len(members), size=int(RANDOM_SHARE * count))] = 1e300
                keys[worst] = np.inf
                members = members[np.argpartition(keys, -count)[-count:]]
            picks.append(members)
            room -= len(members)
        return np.sort(np.concatenate(picks))
