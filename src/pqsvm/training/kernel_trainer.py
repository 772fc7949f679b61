"""The trainer of exact kernel machines."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pqsvm.errors import InputError
from pqsvm.kernels.basis import Kernel, basis_of, plain_weights
from pqsvm.kernels.formulas import Formula
from pqsvm.kernels.gram import Gram
from pqsvm.kernels.norms import dual_norms
from pqsvm.kernels.roots import multiplier, root_norms
from pqsvm.model.fitted import Rows, row_count
from pqsvm.model.heads import Head
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import NORM, STATUS, Problems, Settings, Solutions
from pqsvm.solvers.kernel.solve import NOTHING_LEFT_OUT, can_leave_out, solve_kernel
from pqsvm.training.far_targets import solve_with_far_targets
from pqsvm.training.linear_trainer import LinearTrainer
from pqsvm.training.trainers import Machines, RefittingTrainer, runs_of
from pqsvm.training.units import Units, has_tube

USUAL_CACHED_ROWS = 2000  # kernel rows that a large fit keeps, for an estimate of its memory
# A fit on kernel features holds them, and half as much again for its factor and working columns.
FEATURE_MEMORY = 1.5
FEATURE_FIT_COST = 100.0  # nanoseconds for each of those n² features
# Of the largest diagonal value: more than the rounding of a kernel that was made in float32.
DEFINITE_WITHIN = 1e-5


def fit_side_by_side(n_rows: int, budget: float, workers: Workers) -> bool:
    """Each fit claims a cache of its own, so large ones must take turns, with all the threads."""
    return n_rows * min(n_rows, USUAL_CACHED_ROWS) * workers.count <= 2 * budget


class KernelTrainer(RefittingTrainer):
    """`Solutions.dual` holds each row's coefficient in the model."""

    n_coefficients = 0

    def __init__(
        self, kernel: Kernel, X: Rows, budget: float, settings: Settings, workers: Workers
    ) -> None:
        super().__init__(X, settings, workers)
        self.kernel, self.gram = kernel, Gram(kernel, X, row_count(X), budget)

    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        standard = smaller == 2.0
        if standard.all():
            solve = partial(self._solve_standard, costs=costs, solutions=solutions)
            solve_with_far_targets(solve, problems, costs, self.settings, solutions)
            return
        self._solve_on_features(problems, np.flatnonzero(~standard), costs, smaller, solutions)
        for first, end in runs_of(standard):
            if standard[first]:
                views = solutions.run(problems, first, end)
                part = views.copy()
                self._solve_standard(problems.run(first, end), costs, part)
                views.assign(part)

    def _solve_standard(
        self,
        problems: Problems,
        costs: np.ndarray,
        solutions: Solutions,
        left_out: np.ndarray = NOTHING_LEFT_OUT,
    ) -> None:
        settings, units = self.settings, None
        if has_tube(problems):
            units = Units.of(problems.targets, problems.high, 2.0, settings)
            problems, costs = units.problems(problems), units.costs(costs)
            settings = units.kernel_settings(settings)
            units.enter(solutions)
        solve_kernel(self.gram, problems, costs, settings, solutions, self.workers, left_out)
        if units:
            units.leave(solutions)
            left_out[...] = units.centre + units.scale * left_out

    def _solve_on_features(
        self,
        problems: Problems,
        chosen: np.ndarray,
        costs: np.ndarray,
        smaller: np.ndarray,
        solutions: Solutions,
    ) -> None:
        """Mangasarian's generalised SVM: a linear machine on each row's kernel values."""
        longest, budget = int(problems.lengths[chosen].max()), self.gram.budget
        if FEATURE_MEMORY * longest**2 > budget:
            megabytes = FEATURE_MEMORY * longest**2 * 8 / 2**20
            raise InputError(
                f"With a kernel and min(p, q) other than 2, each of {longest:,} rows has "
                f"{longest:,} features: {megabytes:,.0f} MB, which is more than cache_size. Set "
                f"cache_size={int(megabytes) + 1}, or n_landmarks, or keep min(p, q) = 2."
            )
        room = min((budget - longest**2) / 2, 2.0 * (longest + 1) ** 2)
        settings = self.settings._replace(room=room)

        def solve_one(k: int) -> None:
            problem = problems.run(k, k + 1)
            own = problem._replace(rows=np.arange(len(problem.rows)))
            found = Solutions.zeros(own, len(costs), len(own.rows))
            linear = LinearTrainer(
                self.gram.block(problem.rows, self.workers), settings, self.workers
            )
            linear.solve(own, costs, smaller[k : k + 1], found)
            solutions.dual[:, problems.span(k)] = found.coef[:, 0]
            solutions.report[:, k] = found.report[:, 0]

        side_by_side = self.workers.count * 2 * FEATURE_MEMORY * longest**2 <= budget
        side_by_side = side_by_side and not callable(self.kernel)
        self.workers.map(solve_one, chosen.tolist(), FEATURE_FIT_COST * longest**2 * side_by_side)

    def products(self, machines: Machines, X: Rows, rows: np.ndarray) -> np.ndarray:
        (support, weights), gram = machines.support, self.gram
        if X is self.X and gram.matrix is not None:
            return basis_of(None, gram.matrix, support).sums(
                gram.matrix, rows, weights, self.workers
            )
        return basis_of(self.kernel, gram.X, support).sums(X, rows, weights, self.workers)

    def side_norms(
        self, machines: Machines, chosen: np.ndarray, exponents: np.ndarray
    ) -> np.ndarray:
        problems, solutions = machines.problems, machines.solutions
        norms = np.empty((len(solutions.dual), len(chosen), 2))
        # Machines on the same rows share their passes over the kernel.
        by_rows: dict[tuple[bytes, bool], list[int]] = {}
        for place, k in enumerate(chosen.tolist()):
            key = problems.rows[problems.span(k)].tobytes(), bool(exponents[place].min() == 2.0)
            by_rows.setdefault(key, []).append(place)
        for (_, is_standard), places in by_rows.items():
            own = chosen[places]
            duals = np.stack([solutions.dual[:, problems.span(k)] for k in own], axis=1)
            if not is_standard:
                norms[:, places] = dual_norms(np.stack([duals] * 2, axis=2), exponents[places])
                continue
            duals[solutions.report[:, own, NORM] == 0] = 0.0
            rows = problems.rows[problems.span(own[0])]
            sides = np.tile(exponents[places], (len(duals), 1))
            found = root_norms(self._multiplier(rows), duals.reshape(-1, len(rows)), sides)
            norms[:, places] = found.reshape(len(duals), len(own), 2)
        return norms

    def _multiplier(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Vectors times the kernel among `rows`, whose root gives w under the kernel PCA map."""
        gram, workers = self.gram, self.workers
        if gram.matrix is not None and 2 * len(rows) > gram.n_rows:
            matrix, places = gram.matrix, rows
        elif len(rows) ** 2 <= gram.budget:
            matrix, places = gram.block(rows, workers), np.arange(len(rows))
        else:
            basis = basis_of(gram.kernel, gram.X, rows)
            return lambda vectors: basis.sums(gram.X, rows, plain_weights(vectors), workers).T

        multiply_all = multiplier(matrix, workers)

        def multiply(vectors: np.ndarray) -> np.ndarray:
            spread = np.zeros((len(vectors), len(matrix)))
            spread[:, places] = vectors
            return multiply_all(spread)[:, places]

        return multiply

    def is_convex(self, *, may_factor: bool) -> bool:
        if isinstance(self.kernel, Formula):
            return True  # the recipe knows the formulas that are not
        if not (may_factor and self.gram.fits):
            return False
        self.gram.store(self.workers)
        matrix = np.array(self.gram.matrix, np.float64)
        matrix.flat[:: len(matrix) + 1] += DEFINITE_WITHIN * np.abs(matrix.diagonal()).max()
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return False
        return True

    def share_among_folds(self) -> bool:
        self.gram.store(self.workers)
        return self.kernel is None or self.gram.matrix is not None

    def on(self, X: np.ndarray) -> "KernelTrainer":
        return KernelTrainer(self.kernel, X, self.gram.budget, self.settings, self.workers)

    def own_products(self, machines: Machines, rows: np.ndarray) -> np.ndarray:
        gram, problems, dual = self.gram, machines.problems, machines.solutions.dual[0]
        entries = np.flatnonzero(dual)
        is_used = np.zeros(gram.n_rows, bool)
        is_used[problems.rows[entries]] = True
        distinct, lines = np.unique(rows, return_inverse=True)
        basis = basis_of(gram.kernel, gram.X, np.flatnonzero(is_used))
        owners, columns = problems.owners[entries], is_used.cumsum()[problems.rows[entries]] - 1
        values = basis.block(gram.X, distinct, self.workers)[lines[owners], columns]
        return np.bincount(owners, values * dual[entries], problems.size)

    def left_out_scores(
        self, machines: Machines, costs: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray | None:
        problems, solutions = machines.problems, machines.solutions
        if not can_leave_out(self.gram, problems):
            return None
        # Copies of the problems, each with a share of the rows, keep every thread busy.
        copies = -(-self.workers.count // problems.size)
        again = Solutions(*(np.concatenate([part] * copies, axis=1) for part in solutions))
        entries = np.arange(len(problems.rows))
        share = entries % copies
        scores = np.where(np.hstack([wanted & (share == k) for k in range(copies)]), 0.0, np.nan)
        self._solve_standard(Problems.joined([problems] * copies), costs, again, scores)
        statuses = again.report[..., STATUS].reshape(len(costs), copies, -1)
        solutions.report[..., STATUS] = statuses.max(axis=1)
        return scores[:, share * len(entries) + entries]

    def depends_on_support_alone(self, head: Head) -> bool:
        """Under a shift, w has a coordinate for every row."""
        return not head.is_shifted
