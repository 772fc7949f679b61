"""Many shuffles of the targets as one batch of problems, on features that no fold changes.

Shuffling the targets only changes which row of X each entry of a problem stands for. So the
problems are made once, and each fold of each shuffle takes some of their entries.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from pqsvm.model.heads import Head
from pqsvm.model_selection.answers import PREDICT, Search
from pqsvm.model_selection.scoring import Measure, measure_directly
from pqsvm.runtime.threads import Workers, serial_blas
from pqsvm.solvers.batch import STATUS, Problems, Solutions
from pqsvm.training.machines import has_unique_optimum
from pqsvm.training.tasks import Detecting, Targets
from pqsvm.training.trainers import Machines, Trainer

BATCH_ENTRIES = 2**17  # enough to make Python's part small, and few enough to stay in the cache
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
    if not is_euclidean or recipe.gamma == "auto" or recipe.is_nonconvex:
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
    trainer: Trainer
    head: Head
    problems: Problems  # of all the rows, under their own targets
    targets: Targets
    C: float
    measure: Measure
    n_folds: int

    @classmethod
    def of(cls, search: Search, measure: Measure, workers: Workers) -> Self | None:
        """None unless a row's entry is the same in every fold, whichever row of X it goes with."""
        (family,), targets = search.families, search.targets
        recipe, task = family.recipe, family.recipe.task
        if family.steps or recipe.scales_gamma or recipe.n_landmarks or isinstance(task, Detecting):
            return None
        if set(search.methods) - {PREDICT} or np.ptp(targets.sample_weight):
            return None
        targets = task.weigh(targets)
        head = task.head(targets)
        trainer = recipe.trainer(search.matrix, targets.sample_weight, workers)
        # The entries come in another order than a refit's, which must not show.
        is_unique = has_unique_optimum(recipe, trainer, head, may_factor=True)
        if (
            not (is_unique and task.is_separable_by_row and targets.weights.all())
            or head.is_shifted
        ):
            return None
        trainer.share_among_folds()
        problems = task.problems(head, targets, np.arange(len(targets.values)))
        return cls(trainer, head, problems, targets, recipe.C, measure, search.splits.size)

    @property
    def batch_size(self) -> int:
        return max(1, BATCH_ENTRIES // (self.n_folds * len(self.problems.rows)))

    def scores(self, orders: np.ndarray, folds: np.ndarray) -> np.ndarray | None:
        """Each shuffle's mean score. `folds` is (shuffle, row): the fold that tests each row.

        None if a fold lacks a class, a fit falls short or the measure is not one of ours.
        """
        (n_shuffles, n), base, n_folds = orders.shape, self.problems, self.n_folds
        truth = self.targets.take(orders.ravel())
        cells = (folds + n_folds * np.arange(n_shuffles)[:, None]).ravel()
        if len(truth.classes):
            k = len(truth.classes)
            tested = np.bincount(cells * k + truth.values, minlength=n_shuffles * n_folds * k)
            if (tested.reshape(-1, k) == np.bincount(self.targets.values)).any():
                return None
        machines = self._fit(orders, folds)
        if machines.solutions.report[..., STATUS].any():
            return None
        scores = machines.scores(self.trainer.X, np.arange(n)).reshape(n, -1, base.size)
        outcomes = self.head.outcomes(scores[np.tile(np.arange(n), n_shuffles), cells])
        by_fold = np.argsort(cells, kind="stable")
        starts = np.append(0, np.bincount(cells).cumsum())
        found = measure_directly(self.measure, truth.take(by_fold), outcomes[None, by_fold], starts)
        return None if found is None else found.reshape(n_shuffles, n_folds).mean(axis=1)

    def _fit(self, orders: np.ndarray, folds: np.ndarray) -> Machines:
        base, n_folds = self.problems, self.n_folds
        rows = np.argsort(orders, axis=1)[:, base.rows]  # (shuffle, entry): who has this target
        tested_in = np.take_along_axis(folds, rows, axis=1)
        trains = tested_in[:, None] != np.arange(n_folds)[:, None]  # (shuffle, fold, entry)
        lengths = np.add.reduceat(trains, base.starts[:-1], axis=2, dtype=np.int64).ravel()
        entries = np.broadcast_to(np.arange(len(base.rows)), trains.shape)[trains]
        sources = np.arange(len(lengths)) % base.size
        problems = base.select(np.append(0, lengths.cumsum()), entries, sources)
        problems = problems._replace(rows=np.broadcast_to(rows[:, None], trains.shape)[trains])
        smaller = self.head.smaller[sources]
        solutions = Solutions.zeros(problems, 1, self.trainer.n_coefficients)
        self.trainer.solve(problems, np.array([self.C]), smaller, solutions)
        return Machines(self.trainer, problems, solutions, smaller)
