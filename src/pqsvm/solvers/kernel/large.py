"""Solve one problem that is too large to hold, along a path of C.

The method is `decomposition`, or `growing_core` where kernel values are costly. Either works on
rough values first. An `audit` follows, and float64 takes over if a few audits do not settle it.
"""

import numpy as np

from pqsvm.kernels.formulas import POLY
from pqsvm.kernels.gram import Gram
from pqsvm.kernels.points import INTEGER_ERROR, SINGLE_ERROR
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import SOLVED, STALLED, Problems, Settings, Solutions
from pqsvm.solvers.kernel.audit import ALLOWED_ERROR, MOST_AUDITS, ROUGH_AIM, Audit
from pqsvm.solvers.kernel.decomposition import Decomposition
from pqsvm.solvers.kernel.dual import Dual
from pqsvm.solvers.kernel.growing_core import GrowingCore
from pqsvm.solvers.kernel.large_steps import (
    audit_status,
    continue_audit,
    feasible_start,
    judge,
    set_cost,
)
from pqsvm.solvers.kernel.problem import NO_LIMIT
from pqsvm.solvers.kernel.routes import is_costly
from pqsvm.solvers.kernel.small import Outcome
from pqsvm.solvers.kernel.working_sets import Progress, StoredSets, WorkingSets

# The solve's own vectors come out of the budget, down to this share of it for kernel values.
VALUES_A_ROW, LEAST_SHARE = 24, 0.4


class LargeSolve:
    """It works on `gram`, if that is rough, for as long as audits find that good enough."""

    def __init__(
        self,
        exact: Gram,
        gram: Gram,
        problems: Problems,
        k: int,
        budget: float,
        workers: Workers,
    ) -> None:
        self.exact, self.gram, self.workers = exact, gram, workers
        self.problems, self.k, self.entries = problems, k, problems.span(k)
        self.rows, self.targets = problems.rows[self.entries], problems.targets[self.entries]
        self.budget = max(budget - VALUES_A_ROW * len(self.rows), LEAST_SHARE * budget)
        self.dual, self.audit = Dual.empty(len(self.rows)), Audit.empty(len(self.rows))
        self.core: GrowingCore | None = None
        self.indefinite = exact.is_sigmoid
        self.error = 0.0  # that the last audit allowed

    def solve_path(self, costs: np.ndarray, settings: Settings, found: Solutions) -> None:
        self.dual.beta[:], self.dual.ridge[:] = found.dual[0, self.entries], 0.0
        feasible_start(self.dual.beta, self.problems, self.k, costs[0])
        self.audit = Audit.empty(len(self.rows), len(costs))
        self._begin(self.gram)
        for c, C in enumerate(costs):
            self._solve_cost(C, settings, found.dual[c, self.entries], found.report[c, self.k])

    def _solve_cost(
        self, C: float, settings: Settings, out: np.ndarray, report: np.ndarray
    ) -> None:
        problem = self.problems, self.k, C, settings
        epsilon, mass, capped, target = set_cost(self.dual, self.audit, *problem)
        self.dual = self.dual._replace(
            epsilon=epsilon, mass=mass, capped=capped, balanced=settings.fit_intercept
        )
        limit = settings.max_iter if settings.max_iter >= 0 else NO_LIMIT
        outcome = Outcome(0, STALLED, self.indefinite)
        while target > 0.0:
            progress = Progress(limit=limit - outcome.steps, indefinite=outcome.indefinite)
            self._reach(target, settings.tol, progress)
            latest = Outcome(progress.steps, progress.status, progress.indefinite)
            fields, target = judge(
                self.dual, *problem, target, outcome, latest, self.error, out, report
            )
            outcome = Outcome(*fields)
        self.indefinite = outcome.indefinite

    def _begin(self, gram: Gram) -> None:
        """Choose the method for this precision, and find the gradients that it needs."""
        dual, audit, rows, workers = self.dual, self.audit, self.rows, self.workers
        self.gram, self.error, self.core, self.decomposition = gram, 0.0, None, None
        audit.drift[:], audit.staleness[:], audit.anchor[:] = 0.0, 0.0, 0.0
        if gram is not self.exact:
            audit.exposure[:] = gram.exposures[rows]
            audit.rate[0] = INTEGER_ERROR if gram.points and gram.points.integer else SINGLE_ERROR
        dual.diagonal[:] = self._usual_diagonal()
        sets = (StoredSets if is_costly(gram) else WorkingSets)(
            gram, len(rows), self.budget, self.problems.size == 1, workers
        )
        self.decomposition = Decomposition(gram, sets, workers)
        # A sample has no use for sums that are fixed over all the rows.
        has_sums = self.problems.total[self.k] != 0 or self.problems.mass[self.k] != 0
        if isinstance(sets, StoredSets) and not has_sums:
            self.core = GrowingCore(gram, sets, dual, rows, self.targets, audit, workers)
        else:
            dual.gradient[:] = (
                self.targets - self._scores(gram, slice(None)) - dual.ridge * dual.beta
            )

    def _usual_diagonal(self) -> float:
        """It stands in for a variable's own until that has been in a working set."""
        if self.exact.is_convex and self.exact.kernel.kind != POLY:  # type: ignore[union-attr]
            return 1.0
        few = self.rows[:: len(self.rows) // 16 + 1].copy()
        return float(np.median(self.exact.block(few, self.workers).diagonal()))

    def _scores(self, gram: Gram, chosen: np.ndarray | slice) -> np.ndarray:
        support = np.flatnonzero(self.dual.beta)
        return gram.product(
            self.rows[chosen], self.rows[support], self.dual.beta[support], self.workers
        )

    def _reach(self, target: float, tol: float, progress: Progress) -> None:
        for audits in range(MOST_AUDITS if self.gram is not self.exact else 0):
            if audits or not audit_status(self.dual, self.problems, self.k, tol, target)[1]:
                self._descend(ROUGH_AIM * target, progress)
            if progress.status != SOLVED:
                break
            if not audit_status(self.dual, self.problems, self.k, tol, target)[0]:
                return
            self.error = ALLOWED_ERROR * target if audits else 0.0
            if self._audited_violation() + 2.0 * self.error <= target:
                return
        if self.gram is not self.exact:
            self._begin(self.exact)
            progress.status = SOLVED
        self._descend(target, progress)

    def _descend(self, target: float, progress: Progress) -> None:
        if self.core is not None:
            if self.core.descend(self.dual, target, progress):
                return
            if progress.status == SOLVED or self.gram is self.exact:
                self.core.score(self.dual, np.flatnonzero(self.audit.staleness))
            self.core = None
        assert self.decomposition is not None
        self.decomposition.descend(self.dual, self.rows, target, progress)

    def _audited_violation(self) -> float:
        count = 0
        while True:
            count, violation = continue_audit(
                self.audit, self.dual, self.targets, self.error, count
            )
            if count == 0:
                return violation
            self.audit.scores[:count] = self._scores(self.exact, self.audit.doubtful[:count])
