"""Trainers: each solves batches of binary problems on one X, in one kind of feature space."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from pqsvm.kernels.basis import Basis, Kernel, basis_of, plain_weights
from pqsvm.kernels.gram import Gram
from pqsvm.kernels.roots import inverse_root, root_times
from pqsvm.kernels.tiles import Weights
from pqsvm.norms import conjugate, dual_norms
from pqsvm.solvers.batch import INTERCEPT, NORM, Problems, Settings, Solutions
from pqsvm.solvers.kernel.solve import solve_kernel
from pqsvm.solvers.linear.solve import solve_linear
from pqsvm.threads import Workers

BLOCK_VALUES = 2**18  # entries of X that are converted at once

# The training rows' labels and the code, where the problems are its class pairs: their scores
# have a quicker layout.
Pairs = tuple[np.ndarray, np.ndarray] | None


class Trainer(ABC):
    """`smaller` is each problem's lesser exponent: all that training depends on."""

    n_coefficients: int  # the last axis of `Solutions.coef`

    def __init__(self, settings: Settings, workers: Workers) -> None:
        self.settings, self.workers = settings, workers

    @abstractmethod
    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        """Improve `solutions` in place, from what they hold for the first cost."""

    @abstractmethod
    def products(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs,
    ) -> np.ndarray:
        """w·x for these rows of X, shaped (row, C, problem)."""

    def scores(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs = None,
    ) -> np.ndarray:
        """g = w·x + b, before any shift."""
        scores = self.products(problems, solutions, smaller, X, rows, pairs)
        scores += solutions.report[..., INTERCEPT]
        return scores

    def side_norms(
        self, problems: Problems, solutions: Solutions, exponents: np.ndarray
    ) -> np.ndarray:
        """The norms of w that measure each side's margin, shaped (C, problem, side)."""
        norms = np.repeat(solutions.report[..., NORM, None], 2, axis=-1)
        unequal = np.flatnonzero(exponents[:, 0] != exponents[:, 1])
        if len(unequal):
            self._measure_sides(problems, solutions, exponents, unequal, norms)
        return norms

    def _measure_sides(
        self,
        problems: Problems,
        solutions: Solutions,
        exponents: np.ndarray,
        chosen: np.ndarray,
        norms: np.ndarray,
    ) -> None:
        vectors = np.repeat(solutions.coef[:, chosen, None], 2, axis=2)
        norms[:, chosen] = dual_norms(vectors, exponents[chosen])


def plane_products(X: Any, coef: Any, rows: np.ndarray | slice) -> np.ndarray:
    """X[rows] @ coef.T in float64, without a float64 copy of a float32 X."""
    X = X[rows]
    if X.dtype == np.float64 or not isinstance(X, np.ndarray):
        products = X @ coef.T
        return products if isinstance(products, np.ndarray) else products.toarray()
    out, step = np.empty((len(X), coef.shape[0])), max(1, BLOCK_VALUES // X.shape[1])
    for low in range(0, len(X), step):
        out[low : low + step] = X[low : low + step].astype(np.float64) @ coef.T
    return out


class LinearTrainer(Trainer):
    def __init__(self, X: Any, settings: Settings, workers: Workers) -> None:
        super().__init__(settings, workers)
        self.X, self.n_coefficients = X, X.shape[1]

    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        powers = conjugate(smaller)
        solve_linear(self.X, problems, costs, powers, self.settings, solutions, self.workers)

    def products(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs,
    ) -> np.ndarray:
        coef = solutions.coef
        flat = plane_products(X, coef.reshape(-1, coef.shape[2]), rows)
        return flat.reshape(len(rows), *coef.shape[:2])


def _runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """The stretches over which `flags` stays the same."""
    cuts = [0, *(np.flatnonzero(flags[1:] != flags[:-1]) + 1).tolist(), len(flags)]
    return [(cuts[k], cuts[k + 1]) for k in range(len(cuts) - 1)]


def support_weights(
    problems: Problems, dual: np.ndarray, n_rows: int, labels: np.ndarray | None, code: Any = None
) -> tuple[np.ndarray, Weights]:
    """The rows with a non-zero coefficient, by class, and those coefficients for each C in turn.

    With a one-against-one `code` they take LIBSVM's layout; otherwise there is a row a machine.
    """
    n_costs, n_machines = len(dual), problems.size
    entries = np.flatnonzero(dual[0] if n_costs == 1 else dual.any(axis=0))
    rows = problems.rows[entries]
    if n_machines == 1:
        order = slice(None) if labels is None else np.argsort(labels[rows], kind="stable")
        return rows[order], plain_weights(dual.take(entries[order], axis=1))
    place = np.zeros(n_rows, np.int64)
    place[rows] = 1
    support = np.flatnonzero(place)
    if labels is not None:
        support = support[np.argsort(labels[support], kind="stable")]
    place[support] = np.arange(len(support))
    machines = np.searchsorted(problems.starts, entries, side="right") - 1
    if code is None or labels is None:
        values = np.zeros((n_costs, n_machines, len(support)))
        values[:, machines, place[rows]] = dual.take(entries, axis=1)
        return support, plain_weights(values.reshape(n_costs * n_machines, len(support)))
    starts, outputs = pairwise_layout(code, labels[support])
    present = np.flatnonzero(code.any(axis=1))
    # Both orders are by class, so a machine's slot is its other class's rank among the others.
    rank = np.searchsorted(present, labels[rows])
    earlier, later = np.triu_indices(len(present), 1)
    slots = np.where(rank == earlier[machines], later[machines] - 1, earlier[machines])
    values = np.zeros((n_costs, outputs.shape[1], len(support)))
    values[:, slots, place[rows]] = dual.take(entries, axis=1)
    if n_costs > 1:
        outputs = np.hstack([outputs + c * n_machines for c in range(n_costs)])
    flat = values.reshape(outputs.shape[1], len(support))
    return support, Weights(flat, starts, outputs, n_costs * n_machines)


def pairwise_layout(code: np.ndarray, sorted_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each class's support vectors start, and the machines that each class is in."""
    classes, machines = np.nonzero(code)
    n_present = int(code.any(axis=1).sum())
    starts = np.searchsorted(sorted_labels, np.append(classes[:: n_present - 1], len(code)))
    return starts, np.ascontiguousarray(machines).reshape(n_present, n_present - 1)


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
        for first, end in _runs(standard):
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


def landmark_features(
    X: Any, n_rows: int, basis: Basis, whitening: np.ndarray | None, dtype: Any, workers: Workers
) -> np.ndarray:
    features, step = np.empty((n_rows, basis.size), dtype), max(256, 2**20 // basis.size)

    def fill_band(low: int) -> None:
        block = basis.block(X, np.arange(low, min(low + step, n_rows)), workers)
        features[low : low + step] = block if whitening is None else block @ whitening

    workers.map(fill_band, range(0, n_rows, step), basis.work(n_rows) * (1 + 0.02 * basis.size))
    return features


class LandmarkTrainer(Trainer):
    """Linear machines on the kernel values at a few of the rows (Nyström's approximation)."""

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        n_rows: int,
        landmarks: np.ndarray,
        settings: Settings,
        workers: Workers,
    ) -> None:
        super().__init__(settings, workers)
        self.X, self.n_rows, self.landmarks = X, n_rows, landmarks
        self.n_coefficients = len(landmarks)
        self.basis = basis_of(kernel, X, landmarks)
        self.dtype = np.float32 if n_rows * len(landmarks) > 2**24 else np.float64
        self._stored: tuple[bool, LinearTrainer] | None = None

    @cached_property
    def whitening(self) -> np.ndarray:
        return inverse_root(self.basis.block(self.X, self.landmarks, self.workers))

    def _on_features(self, whitened: bool) -> LinearTrainer:
        if self._stored is None or self._stored[0] != whitened:
            self._stored, whitening = None, self.whitening if whitened else None
            features = landmark_features(
                self.X, self.n_rows, self.basis, whitening, self.dtype, self.workers
            )
            self._stored = whitened, LinearTrainer(features, self.settings, self.workers)
        return self._stored[1]

    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        for first, end in _runs(smaller == 2.0):
            views = solutions.run(problems, first, end)
            part = views.copy()
            trainer = self._on_features(bool(smaller[first] == 2.0))
            trainer.solve(problems.run(first, end), costs, smaller[first:end], part)
            views.assign(part)

    def landmark_weights(self, solutions: Solutions, smaller: np.ndarray) -> Weights:
        coef = solutions.coef.copy()
        if (smaller == 2.0).any():
            coef[:, smaller == 2.0] = coef[:, smaller == 2.0] @ self.whitening
        return plain_weights(coef.reshape(-1, self.n_coefficients))

    def products(
        self,
        problems: Problems,
        solutions: Solutions,
        smaller: np.ndarray,
        X: Any,
        rows: np.ndarray,
        pairs: Pairs,
    ) -> np.ndarray:
        sums = self.basis.sums(X, rows, self.landmark_weights(solutions, smaller), self.workers)
        return sums.reshape(len(rows), *solutions.coef.shape[:2])
