"""The trainer of linear machines."""

from functools import partial

import numpy as np
from scipy import sparse

from pqsvm.kernels.norms import conjugate
from pqsvm.model.planes import Matrix, Planes
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Problems, Settings, Solutions
from pqsvm.solvers.linear.compact import compact
from pqsvm.solvers.linear.solve import solve_linear
from pqsvm.training.far_targets import solve_with_far_targets
from pqsvm.training.trainers import Machines, RefittingTrainer
from pqsvm.training.units import Units, has_tube

FULL_COLUMN = 8  # with more entries a column on average, too few are empty to be worth finding
MOST_USED_SHARE = 0.75  # with more of the columns in use, dropping the rest gains too little
# Planes of a sparse X are stored sparse from this many weights, if under this share is non-zero.
LEAST_SPARSE_SIZE, MOST_SPARSE_SHARE = 2**19, 0.25


def _without_empty_columns(X: Matrix) -> tuple[Matrix, np.ndarray | None]:
    """Hashed features, or a few documents of a large vocabulary, leave most columns empty."""
    if isinstance(X, np.ndarray) or not 0 < X.nnz <= FULL_COLUMN * X.shape[1]:
        return X, None
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    used = np.flatnonzero(is_used)
    if len(used) > MOST_USED_SHARE * X.shape[1]:
        return X, None
    place = np.empty(X.shape[1], X.indices.dtype)
    place[used] = np.arange(len(used))
    return type(X)((X.data, place[X.indices], X.indptr), (X.shape[0], len(used))), used


class LinearTrainer(RefittingTrainer):
    """`Solutions.coef` has only the columns of X that are not empty."""

    def __init__(self, X: Matrix, settings: Settings, workers: Workers) -> None:
        super().__init__(X, settings, workers)
        self._narrow, self._used = _without_empty_columns(X)
        self.n_coefficients = self._narrow.shape[1]
        self._compact = compact(self._narrow, settings.fit_intercept)

    def solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        solve = partial(self._solve, costs=costs, smaller=smaller, solutions=solutions)
        solve_with_far_targets(solve, problems, costs, self.settings, solutions)

    def _solve(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        powers, units = conjugate(smaller), None
        if has_tube(problems):
            units = Units.of(problems.targets, problems.high, powers[0], self.settings)
            problems, costs = units.problems(problems), units.costs(costs)
            units.enter(solutions)
        solve_linear(self._compact, problems, costs, powers, self.settings, solutions, self.workers)
        if units:
            units.leave(solutions)

    def features(self, machines: Machines) -> Planes:
        coef = machines.solutions.coef.reshape(-1, self.n_coefficients)
        shape = len(coef), self.X.shape[1]
        size = shape[0] * shape[1]
        is_large = not isinstance(self.X, np.ndarray) and size >= LEAST_SPARSE_SIZE
        if is_large and np.count_nonzero(is_set := coef != 0) < MOST_SPARSE_SHARE * size:
            entries = np.flatnonzero(is_set)
            starts = entries.searchsorted(np.arange(len(coef) + 1) * self.n_coefficients)
            columns = entries % self.n_coefficients
            columns = columns if self._used is None else self._used[columns]
            return Planes(sparse.csr_matrix((coef.ravel()[entries], columns, starts), shape))
        if self._used is None:
            return Planes(coef)
        whole = np.zeros(shape)
        whole[:, self._used] = coef
        return Planes(whole)

    def side_norms(
        self, machines: Machines, chosen: np.ndarray, exponents: np.ndarray
    ) -> np.ndarray:
        assert isinstance(machines.features, Planes)
        n_costs, size = machines.solutions.report.shape[:2]
        outputs = (size * np.arange(n_costs)[:, None] + chosen).ravel()
        norms = machines.features.side_norms(outputs, np.tile(exponents, (n_costs, 1)))
        return norms.reshape(n_costs, len(chosen), 2)

    def start_coefficients(self, planes: Planes) -> np.ndarray | None:
        if planes.coef.shape[1] != self.X.shape[1]:
            return None
        return (planes if self._used is None else Planes(planes.coef[:, self._used])).dense

    def on(self, X: np.ndarray) -> "LinearTrainer":
        return LinearTrainer(X, self.settings, self.workers)

    def own_products(self, machines: Machines, rows: np.ndarray) -> np.ndarray:
        points = self._narrow[rows]
        points = points if isinstance(points, np.ndarray) else points.toarray()
        return np.einsum("kj,kj->k", points, machines.solutions.coef[0])
