"""The trainer of exact kernel machines."""

from typing import Any

import numpy as np

from pqsvm.kernels.basis import basis_of
from pqsvm.kernels.gram import Gram
from pqsvm.kernels.roots import root_times
from pqsvm.norms import dual_norms
from pqsvm.solvers.batch import NORM, Problems, Settings, Solutions
from pqsvm.solvers.kernel.solve import solve_kernel
from pqsvm.threads import Workers
from pqsvm.training.support import support_weights
from pqsvm.training.trainers import LinearTrainer, Pairs, Trainer, runs_of


class KernelTrainer(Trainer):
    """The exact kernel machines. `Solutions.dual` holds each row's coefficient in the model."""

    n_coefficients = 0

    def __init__(self, gram: Gram, settings: Settings, workers: Workers) -> None:
        super().__init__(settings, workers)
        self.gram = gram

    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        standard = smaller == 2.0
        if standard.all():
            solve_kernel(self.gram, problems, costs, self.settings, solutions, self.workers)
            return
        others = np.flatnonzero(~standard)
        longest = int(problems.lengths[others].max())
        # The features, and half as much again for the linear solver's factor and working columns.
        need = 1.5 * longest**2
        if need > self.gram.budget:
            megabytes = need * 8 / 2**20
            raise ValueError(
                f"With a kernel and min(p, q) other than 2, each of {longest:,} rows has "
                f"{longest:,} features: {megabytes:,.0f} MB, which is more than cache_size. Set "
                f"cache_size={int(megabytes) + 1}, or n_landmarks, or keep min(p, q) = 2."
            )
        for first, end in runs_of(standard):
            if standard[first]:
                views = solutions.run(problems, first, end)
                part = views.copy()
                self.solve(problems.run(first, end), costs, smaller[first:end], part)
                views.assign(part)

        settings = self.settings._replace(
            room=min((self.gram.budget - longest**2) / 2, 2.0 * (longest + 1) ** 2)
        )

        def solve_on_features(k: int) -> None:
            entries = problems.span(k)
            rows = problems.rows[entries]
            own = Problems.single(np.arange(len(rows)), problems.signed_weights[entries])
            found = Solutions.zeros(own, len(costs), len(rows))
            features = LinearTrainer(self.gram.block(rows, self.workers), settings, self.workers)
            features.solve(own, costs, smaller[k : k + 1], found)
            solutions.dual[:, entries], solutions.report[:, k] = (
                found.coef[:, 0],
                found.report[:, 0],
            )

        side_by_side = self.workers.count * 3 * longest**2 <= self.gram.budget
        side_by_side = side_by_side and not callable(self.gram.kernel)
        self.workers.map(solve_on_features, others.tolist(), 100.0 * longest**2 * side_by_side)

    def products(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs,
    ) -> np.ndarray:
        gram = self.gram
        labels, code = pairs or (None, None)
        support, weights = support_weights(problems, solutions.dual, gram.n_rows, labels, code)
        if X is gram.X and gram.matrix is not None and gram.kernel is not None:
            basis, X = basis_of(None, gram.matrix, support), gram.matrix
        else:
            basis = basis_of(gram.kernel, gram.X, support)
        sums = basis.sums(X, rows, weights, self.workers)
        return sums.reshape(len(rows), len(solutions.dual), problems.size)

    def _measure_sides(
        self,
        problems: Problems,
        solutions: Solutions,
        exponents: np.ndarray,
        chosen: np.ndarray,
        norms: np.ndarray,
    ) -> None:
        for k in chosen.tolist():
            rows, duals = problems.rows[problems.span(k)], solutions.dual[:, problems.span(k)]
            if exponents[k].min() == 2.0:
                duals = np.array([self._coordinates(rows, dual) for dual in duals])
                duals[solutions.report[:, k, NORM] == 0] = 0.0
            norms[:, k] = dual_norms(np.repeat(duals[:, None], 2, axis=1), exponents[k])

    def _coordinates(self, rows: np.ndarray, dual: np.ndarray) -> np.ndarray:
        """w under the kernel PCA map."""
        gram, workers = self.gram, self.workers
        if gram.matrix is None and len(rows) ** 2 <= gram.budget:
            return root_times(gram.block(rows, workers).dot, dual)
        return root_times(lambda vector: gram.product(rows, rows, vector, workers), dual)
