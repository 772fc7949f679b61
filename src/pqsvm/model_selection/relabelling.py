"""Many shuffles of the targets as one batch of problems.

Shuffling the targets only changes which row of X each entry of a problem stands for. So the
problems are made once, and each fold of each shuffle takes some of their entries.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from pqsvm.model.heads import Head
from pqsvm.model_selection.answers import Search
from pqsvm.model_selection.measures import OF_DECISIONS, ScoredRows, is_direct, measure_directly
from pqsvm.model_selection.rescaling import Rescaling
from pqsvm.model_selection.scoring import Measure
from pqsvm.runtime.threads import Workers, serial_blas
from pqsvm.solvers.batch import INTERCEPT, STATUS, Problems, Solutions
from pqsvm.training.kernel_trainer import KernelTrainer
from pqsvm.training.machines import has_unique_optimum
from pqsvm.training.recipe import Recipe
from pqsvm.training.tasks import Detecting, Targets
from pqsvm.training.trainers import Machines, Trainer

BATCH_ENTRIES = 2**17  # enough to make Python's part small, and few enough to stay in the cache
# With gamma="scale" each fold has a copy of X. Above this many values in one, or in its kernel
# for all machines, the fits outlast the Python that batching saves.
MOST_RESCALED = 2**20
VALUES_AN_ENTRY = 16  # of such a copy, that take as much room as an entry does in the solver
KERNEL_TOL_SHARE = 0.01  # a kernel fit must go further, to match a linear fit's gap of tol²
WIDE = 1.5  # columns for each row, from which turning X costs less than it saves


def in_row_space(search: Search) -> Search:
    """Turn a wide X into as many columns as it has rows, and one more, with the same products."""
    (family,), X = search.families, search.matrix
    recipe = family.recipe
    if family.steps or not isinstance(X, np.ndarray) or X.ndim != 2 or X.shape[1] < WIDE * len(X):
        return search
    head = recipe.task.head(recipe.task.weigh(search.targets))
    is_euclidean = recipe.kernel in ("rbf", "poly") or (
        recipe.is_linear and (head.exponents == 2.0).all()
    )
    if not is_euclidean or recipe.gamma == "auto" or recipe.depends_on_start:
        return search
    # gamma="scale" depends on the rows' lengths and on their parts along (1, 1, …, 1). So that
    # direction is taken first, and a reflection then makes it the new space's own such direction.
    n, d = X.shape
    with serial_blas:
        triangle = linalg.qr(np.vstack([np.ones(d), X]).T, mode="r", check_finite=False)[0]
    turned = triangle[: n + 1, 1:].T
    normal = np.full(len(turned.T), len(turned.T) ** -0.5)
    normal[0] -= np.sign(triangle[0, 0])
    turned = turned - np.outer(turned @ normal, 2.0 * normal / (normal @ normal))
    return replace(search, matrix=np.ascontiguousarray(turned))


@dataclass
class Relabelling:
    """A *cell* is one fold of one shuffle."""

    recipe: Recipe
    trainer: Trainer
    head: Head
    problems: Problems  # of all the rows, under their own targets
    targets: Targets
    measure: Measure
    n_folds: int

    @classmethod
    def of(cls, search: Search, measure: Measure, workers: Workers) -> Self | None:
        """None unless a row's entry is the same in every fold, whichever row of X it goes with."""
        (family,), targets, X = search.families, search.targets, search.matrix
        recipe, task = family.recipe, family.recipe.task
        if family.steps or recipe.n_landmarks or isinstance(task, Detecting) or task.nu:
            return None
        if not is_direct(measure) or np.ptp(targets.sample_weight):
            return None
        targets = task.weigh(targets)
        head = task.head(targets)
        if recipe.scales_gamma and not (
            recipe.kernel == "rbf"
            and isinstance(X, np.ndarray)
            and len(X) * max(len(X) * head.n_machines, X.shape[1]) <= MOST_RESCALED
        ):
            return None
        is_wide = isinstance(X, np.ndarray) and X.shape[1] > len(X)
        if recipe.is_linear and is_wide and (head.exponents == 2.0).all():
            # With more columns than rows, the same machines come sooner from the rows' products.
            centred = X - X.mean(axis=0, dtype=np.float64) * recipe.settings.fit_intercept
            settings = recipe.settings._replace(tol=KERNEL_TOL_SHARE * recipe.settings.tol)
            recipe, X = (
                replace(recipe, kernel="precomputed", settings=settings),
                centred @ centred.T,
            )
        trainer = recipe.trainer(X, targets.sample_weight, workers)
        # The entries come in another order than a refit's, which must not show.
        is_unique = has_unique_optimum(recipe, trainer, head, may_factor=True)
        if not (is_unique and targets.weights.all()) or head.is_shifted:
            return None
        trainer.share_among_folds()
        problems = task.problems(head, targets, np.arange(len(targets.values)))
        return cls(recipe, trainer, head, problems, targets, measure, search.splits.size)

    @property
    def batch_size(self) -> int:
        size = len(self.problems.rows)
        if self.recipe.scales_gamma:
            size = max(size, self.trainer.X.size // VALUES_AN_ENTRY)
        return max(1, BATCH_ENTRIES // (self.n_folds * size))

    def scores(self, orders: np.ndarray, folds: np.ndarray) -> np.ndarray | None:
        """Each shuffle's mean score. `folds` is (shuffle, row): the fold that tests each row.

        None if a fold lacks a class, a fit falls short or the measure is not defined.
        """
        (n_shuffles, n), truth = orders.shape, self.targets.take(orders.ravel())
        cells = (folds + self.n_folds * np.arange(n_shuffles)[:, None]).ravel()
        by_cell = np.argsort(cells, kind="stable")
        tested = ScoredRows(truth.take(by_cell), np.append(0, np.bincount(cells).cumsum()))
        problems = self._problems(orders, folds, tested)
        if problems is None:
            return None
        rows = np.tile(np.arange(n), n_shuffles)
        find = self._rescaled_scores if self.recipe.scales_gamma else self._shared_scores
        if (scores := find(problems, rows[by_cell], cells[by_cell])) is None:
            return None
        read = self.head.decisions if self.measure in OF_DECISIONS else self.head.outcomes
        found = measure_directly(self.measure, tested, [read(scores)])
        return None if found is None else found.reshape(n_shuffles, self.n_folds).mean(axis=1)

    def _problems(
        self, orders: np.ndarray, folds: np.ndarray, tested: ScoredRows
    ) -> Problems | None:
        base, n_folds, targets = self.problems, self.n_folds, self.targets
        rows = np.argsort(orders, axis=1)[:, base.rows]  # (shuffle, entry): who has this target
        tested_in = np.take_along_axis(folds, rows, axis=1)
        trains = tested_in[:, None] != np.arange(n_folds)[:, None]  # (shuffle, fold, entry)
        lengths = np.add.reduceat(trains, base.starts[:-1], axis=2, dtype=np.int64).ravel()
        entries = np.broadcast_to(np.arange(len(base.rows)), trains.shape)[trains]
        sources = np.arange(len(lengths)) % base.size
        problems = base.select(np.append(0, lengths.cumsum()), entries, sources)
        if len(targets.classes):
            totals = np.bincount(targets.values, targets.sample_weight)
            left = totals - tested.by_class(tested.values)
            if left.min() < targets.sample_weight[0] / 2:
                return None
            if not self.recipe.task.is_separable_by_row:
                factors = self._class_weights(left) / targets.class_weight
                factors = factors[problems.owners // base.size, targets.values[problems.rows]]
                problems = problems._replace(
                    low=problems.low * factors, high=problems.high * factors
                )
        return problems._replace(rows=np.broadcast_to(rows[:, None], trains.shape)[trains])

    def _class_weights(self, totals: np.ndarray) -> np.ndarray:
        """(cell, class), from the classes' total weights. Few cells differ in those."""
        kinds, places = np.unique(totals, axis=0, return_inverse=True)
        classes, weigh = self.targets.classes, self.recipe.task.weigh
        weighed = [weigh(Targets(np.arange(len(classes)), own, classes)) for own in kinds]
        return np.array([own.class_weight for own in weighed])[places.ravel()]

    def _solve(self, trainer: Trainer, problems: Problems) -> Machines | None:
        smaller = np.resize(self.head.smaller, problems.size)
        solutions = Solutions.zeros(problems, 1, trainer.n_coefficients)
        trainer.solve(problems, np.array([self.recipe.C]), smaller, solutions)
        is_solved = not solutions.report[..., STATUS].any()
        return Machines(trainer, problems, solutions, smaller) if is_solved else None

    def _shared_scores(
        self, problems: Problems, rows: np.ndarray, cells: np.ndarray
    ) -> np.ndarray | None:
        """(tested row, machine): each row's scores under the machines of its cell."""
        if (machines := self._solve(self.trainer, problems)) is None:
            return None
        n = len(self.targets.values)
        scores = machines.scores(self.trainer.X, np.arange(n))
        return scores.reshape(n, -1, self.problems.size)[rows, cells]

    def _rescaled_scores(
        self, problems: Problems, rows: np.ndarray, cells: np.ndarray
    ) -> np.ndarray | None:
        """As `_shared_scores`, where each cell has its own gamma, and so its own copy of X."""
        trainer, X, size = self.trainer, self.trainer.X, self.problems.size
        assert isinstance(trainer, KernelTrainer)
        n, n_cells, owners = len(X), problems.size // size, problems.owners
        held_out = np.zeros((n_cells, n))
        held_out[cells, rows] = 1.0
        rescaling = Rescaling.of_gamma(X, self.targets.sample_weight, 2, held_out)
        if rescaling.irregular.any():
            return None
        stacked = problems._replace(rows=problems.rows + n * (owners // size))
        machines = self._solve(trainer.on(rescaling.stacked(X, np.arange(n_cells))), stacked)
        if machines is None:
            return None
        dual = np.zeros((problems.size, n))
        dual[owners, problems.rows] = machines.solutions.dual[0]
        # Under another gamma, the RBF kernel is a power of itself.
        with np.errstate(divide="ignore"):
            logs = np.log(trainer.gram.block(np.arange(n), trainer.workers))
        values = np.exp(logs[rows] * rescaling.factors[cells] ** 2)
        scores = np.einsum("imj,ij->im", dual.reshape(n_cells, size, n)[cells], values)
        return scores + machines.solutions.report[0, :, INTERCEPT].reshape(n_cells, size)[cells]
