"""The trainer of exact kernel machines."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pqsvm.kernels.basis import basis_of, plain_weights
from pqsvm.kernels.gram import Gram
from pqsvm.kernels.norms import dual_norms
from pqsvm.kernels.roots import root_norms
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import NORM, Settings, Solutions
from pqsvm.solvers.kernel.solve import solve_kernel
from pqsvm.solvers.signed import Problems, general
from pqsvm.training.support import support_weights
from pqsvm.training.trainers import LinearTrainer, Pairs, Trainer, runs_of


def fit_side_by_side(n_rows: int, budget: float, workers: Workers) -> bool:
    """Each fit claims a cache of its own, so large ones must take turns, with all the threads."""
    return n_rows * min(n_rows, 2000) * workers.count <= 2 * budget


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
            solve_kernel(
                self.gram, general(problems), costs, self.settings, solutions, self.workers
            )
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
        # Machines on the same rows share their passes over the kernel.
        by_rows: dict[tuple[bytes, bool], list[int]] = {}
        for k in chosen.tolist():
            key = problems.rows[problems.span(k)].tobytes(), bool(exponents[k].min() == 2.0)
            by_rows.setdefault(key, []).append(k)
        for (_, is_standard), own in by_rows.items():
            duals = np.stack([solutions.dual[:, problems.span(k)] for k in own], axis=1)
            if not is_standard:
                norms[:, own] = dual_norms(np.stack([duals] * 2, axis=2), exponents[own])
                continue
            duals[solutions.report[:, own, NORM] == 0] = 0.0
            rows, sides = (
                problems.rows[problems.span(own[0])],
                np.tile(exponents[own], (len(duals), 1)),
            )
            found = root_norms(self._multiplier(rows), duals.reshape(-1, len(rows)), sides)
            norms[:, own] = found.reshape(len(duals), len(own), 2)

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

        def multiply(vectors: np.ndarray) -> np.ndarray:
            spread = np.zeros((len(matrix), len(vectors)))
            spread[places] = vectors.T
            bands = [matrix[low : low + 512] for low in range(0, len(matrix), 512)]
            parts = workers.map(lambda band: band @ spread, bands, 0.3 * matrix.size)
            return np.concatenate(parts)[places].T

        return multiply
