"""Solve a large dual whose kernel values are costly, on a core of rows that grows.

The core is a stored working set that holds every support vector. It begins as a sample, and takes
in the rows near the margin from ever larger ones (chunking: Boser, Guyon and Vapnik, 1992). Other
gradients are not kept up. A score moves by at most ‖Δw‖ √k(x, x), so a row is scored again only
once that could have brought it to the margin.
"""

import numpy as np

from pqsvm.kernels.formulas import POLY
from pqsvm.kernels.gram import Gram
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import SOLVED, STALLED
from pqsvm.solvers.kernel.audit import Audit
from pqsvm.solvers.kernel.dual import Dual
from pqsvm.solvers.kernel.large_steps import overshoots
from pqsvm.solvers.kernel.problem import NO_LIMIT
from pqsvm.solvers.kernel.working_sets import Progress, StoredSets, part_of, put_back

FIRST_SAMPLE, SAMPLE_GROWTH = 600, 3
LEAST_OF_EACH_SIGN = 50  # in the first sample, or a rare class would have no margin to be near
# While rows are still to come the core is solved to the first violation, and then once to the
# second, before the rows within NEAR of the margin are scored again.
SAMPLE_ACCURACY, NEAR_ACCURACY, NEAR = 0.2, 0.02, 0.45
# Rows this close to the core's extreme gradients join it too, as they would likely be next.
SAMPLE_SLACK, NEAR_SLACK, LAST_SLACK = 0.15, 0.1, 0.02
FAR = 0.3  # a row that is no support vector leaves from this distance, when the block is moved
UNSCORED = 1e100  # the staleness of a row that has never been scored


def _sampling_order(targets: np.ndarray) -> np.ndarray:
    order = np.random.default_rng(0).permutation(len(targets))
    is_positive = targets[order] > 0
    ranks = np.where(is_positive, is_positive.cumsum(), (~is_positive).cumsum())
    return np.concatenate([order[ranks <= LEAST_OF_EACH_SIGN], order[ranks > LEAST_OF_EACH_SIGN]])


class GrowingCore:
    def __init__(
        self,
        gram: Gram,
        sets: StoredSets,
        dual: Dual,
        rows: np.ndarray,
        targets: np.ndarray,
        audit: Audit,
        workers: Workers,
    ) -> None:
        """The gradients need not be known yet."""
        self.gram, self.sets, self.workers = gram, sets, workers
        self.rows, self.targets, self.audit = rows, targets, audit
        self.members, self.overshoot = np.flatnonzero(dual.beta), np.empty(len(rows))
        self.samples = [np.flatnonzero(dual.beta == 0)]
        if len(self.members) == 0:
            cuts = [FIRST_SAMPLE]
            while 1.5 * SAMPLE_GROWTH * cuts[-1] < len(rows):
                cuts.append(SAMPLE_GROWTH * cuts[-1])
            self.members, *self.samples = map(np.sort, np.split(_sampling_order(targets), cuts))
        dual.gradient[:], audit.staleness[:] = targets, UNSCORED
        self.score(dual, self.members)
        # √k(x, x), or where that is unknown, a bound that has every row scored after each move.
        is_poly = gram.is_convex and gram.kernel.kind == POLY  # type: ignore[union-attr]
        has_lengths = gram.is_convex and (not is_poly or len(gram.exposures) > 0)
        self.lengths = UNSCORED if not has_lengths else gram.exposures[rows] if is_poly else 1.0

    def descend(self, dual: Dual, target: float, progress: Progress) -> bool:
        """Bring the violation within `target`. Returns False if the core has outgrown its room."""
        while self.samples:
            if not self._solve(dual, max(target, SAMPLE_ACCURACY), progress):
                return False
            self._admit(dual, self.samples.pop(0), SAMPLE_SLACK)
        before = dual.beta.copy()
        if not self._solve(dual, max(target, NEAR_ACCURACY), progress):
            return False
        if (dual.beta != before).any():
            self._admit(dual, self._doubtful(NEAR), NEAR_SLACK)
        while self._solve(dual, target, progress):
            doubtful = self._doubtful(np.inf)
            if self._admit(dual, doubtful, LAST_SLACK, 0.0) == 0:
                progress.status = SOLVED if self.is_solved else STALLED
                return True
        return False

    def score(self, dual: Dual, chosen: np.ndarray) -> None:
        """Compute these gradients afresh."""
        support, audit = np.flatnonzero(dual.beta), self.audit
        sources, factors = self.rows[support], dual.beta[support]
        scores = (
            self.gram.product(self.rows[chosen], sources, factors, self.workers)
            if len(chosen)
            else 0.0
        )
        dual.gradient[chosen] = (
            self.targets[chosen] - scores - dual.ridge[chosen] * dual.beta[chosen]
        )
        audit.staleness[chosen], audit.drift[chosen] = 0.0, audit.drift.max()

    def _solve(self, dual: Dual, target: float, progress: Progress) -> bool:
        """Solve the core. Returns whether the method can go on."""
        if len(self.members) > len(self.sets.block) and self.sets.stride:
            is_far = (dual.beta[self.members] == 0) & (self.overshoot[self.members] < -FAR)
            self.members = self.members[~is_far]
        if len(self.members) > self.sets.capacity:
            return False
        self.members = members = self.members[self.sets.prepare(self.rows[self.members])]
        self.part = part = part_of(dual, members)
        self.is_solved = self.sets.solve(part, self.rows[members], target, NO_LIMIT, progress)
        change = part.beta - dual.beta[members]
        if change.any():
            move = abs(change @ (dual.gradient[members] - part.gradient)) ** 0.5
            self.audit.staleness[:] += (move + 1e-50) * self.lengths
            self.audit.staleness[members] = 0.0
        put_back(dual, members, part)
        overshoots(dual, part, self.overshoot)
        if not self.is_solved and self.sets.supply.rough:
            progress.status = STALLED
        return progress.status == SOLVED

    def _doubtful(self, reach: float) -> np.ndarray:
        """The rows outside the core that may violate, if none has moved by more than `reach`."""
        is_doubtful = self.overshoot + np.minimum(self.audit.staleness, reach) > 0
        is_doubtful[self.members] = False
        return np.flatnonzero(is_doubtful)

    def _admit(self, dual: Dual, chosen: np.ndarray, slack: float, least: float = -np.inf) -> int:
        """Score these rows. If one overshoots by over `least`, take in those within `slack`."""
        self.score(dual, chosen)
        overshoots(dual, self.part, self.overshoot)
        own = self.overshoot[chosen]
        entrants = chosen[own > -slack] if (own > least).any() else chosen[:0]
        self.members = np.concatenate([self.members, entrants])
        return len(entrants)
