"""Solve the machines of one training set along a path of C, in bounded memory.

A single fit, a fold of a search and a fold of a calibration all come through here.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pqsvm.model.heads import Classifier, Head
from pqsvm.model.planes import Planes
from pqsvm.solvers.batch import REPORT_SIZE, Problems, Solutions
from pqsvm.training.recipe import Recipe
from pqsvm.training.starts import Start
from pqsvm.training.tasks import ALL_MACHINES, Layout, Targets
from pqsvm.training.trainers import Machines, Trainer
from pqsvm.training.zero_one import search_zero_one

PIECE_VALUES = 2**19  # entries and weights of the linear machines that are solved at once
LEAST_PIECE = 16  # machines, so that every thread has some
# The solutions along a path may take this share of `cache_size`. Scoring them takes three times
# as much, and two folds may be at it.
PATH_SHARE = 1 / 12


def has_unique_optimum(
    recipe: Recipe, trainer: Trainer, head: Head, *, may_factor: bool = False
) -> bool:
    """Whether `tol` pins the scores, so that a start which saw other rows leaves no trace.

    At and near the exponents 1 and ∞, a weight that only a held-out row decides would survive.
    """
    is_standard = bool((head.smaller == 2.0).all()) and not recipe.depends_on_start
    return is_standard and trainer.is_convex(may_factor=may_factor)


def solve_batch(
    recipe: Recipe,
    trainer: Trainer,
    problems: Problems,
    costs: np.ndarray,
    smaller: np.ndarray,
    solutions: Solutions,
) -> None:
    trainer.solve(problems, costs, smaller, solutions)
    if recipe.zero_one:
        workers = trainer.workers
        advance, workers.advance = workers.advance, lambda steps: None
        search_zero_one(trainer, problems, costs, smaller, solutions)
        workers.advance = advance


@dataclass
class Job:
    """The machines of one training set. `rows` gives each target's row of the trainer's X."""

    recipe: Recipe
    trainer: Trainer
    head: Head
    targets: Targets
    rows: np.ndarray
    layout: Layout

    @property
    def machine_size(self) -> float:
        """The numbers in one machine's solution, on average."""
        share, head = 1.0, self.head
        if isinstance(head, Classifier) and head.n_machines > 1:
            share = len(head.scheme.words.signs) / head.scheme.code.size
        return share * len(self.rows) + self.trainer.n_coefficients + REPORT_SIZE

    @property
    def piece(self) -> int:
        """How many machines are solved at once. Kernel machines share too much to be parted."""
        if not self.recipe.is_linear or self.head.n_machines <= LEAST_PIECE:
            return self.head.n_machines
        return max(LEAST_PIECE, int(PIECE_VALUES / self.machine_size))

    def problems(self, machines: slice = ALL_MACHINES) -> Problems:
        return self.recipe.task.problems(self.head, self.targets, self.rows, machines)

    def along(
        self, costs: np.ndarray, start: Start | None = None, *, keeps_solutions: bool = False
    ) -> Iterator[tuple[slice, Machines]]:
        """Yield stretches of the costs with their machines. Each starts from the one before.

        Many linear machines keep only their planes and support vectors, unless `keeps_solutions`.
        """
        recipe, n_machines = self.recipe, self.head.n_machines
        is_whole, step = keeps_solutions or self.piece >= n_machines, 1
        if is_whole and len(costs) > 1 and not recipe.depends_on_start:
            step = max(1, int(PATH_SHARE * recipe.budget / (n_machines * self.machine_size)))
        for low in range(0, len(costs), step):
            own = slice(low, low + step)
            if is_whole:
                machines = self.solve(costs[own], start)
            else:
                machines = self._solve_in_pieces(costs[own], start)
            yield own, machines
            if own.stop < len(costs):
                is_sound = not recipe.depends_on_start and self.trainer.is_convex(may_factor=False)
                start = Start.of(machines, step - 1) if is_sound else None

    def solve(
        self, costs: np.ndarray, start: Start | None, machines: slice = ALL_MACHINES
    ) -> Machines:
        problems, smaller = self.problems(machines), self.head.smaller[machines]
        solutions = Solutions.zeros(problems, len(costs), self.trainer.n_coefficients)
        if start is not None:
            start.seed(self.trainer, problems, solutions, np.arange(self.head.n_machines)[machines])
        self.run(problems, costs, smaller, solutions)
        self.recipe.task.finish(self.head, problems, solutions, machines)
        return Machines(self.trainer, problems, solutions, smaller, self.layout)

    def run(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        solve_batch(self.recipe, self.trainer, problems, costs, smaller, solutions)

    def _solve_in_pieces(self, cost: np.ndarray, start: Start | None) -> Machines:
        """Keep of each piece of linear machines only its planes and its support vectors."""
        kept, duals, reports, planes = [], [], [], []
        for low in range(0, self.head.n_machines, self.piece):
            piece = self.solve(cost, start, slice(low, low + self.piece))
            problems, (dual, _, report) = piece.problems, piece.solutions
            used = np.flatnonzero(dual[0] * self.recipe.keeps_support)
            kept.append(problems.select(used.searchsorted(problems.starts), used, ALL_MACHINES))
            duals.append(dual[:, used])
            reports.append(report)
            assert isinstance(piece.features, Planes)
            planes.append(piece.features)
        no_coef = np.empty((1, self.head.n_machines, 0))
        solutions = Solutions(np.hstack(duals), no_coef, np.hstack(reports))
        problems = Problems.joined(kept)
        machines = Machines(self.trainer, problems, solutions, self.head.smaller, self.layout)
        machines.features = Planes.stacked(planes)
        return machines
