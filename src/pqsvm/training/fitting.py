"""One whole fit: from a recipe and a training set to a model."""

from itertools import pairwise

import numpy as np

from pqsvm.kernels.basis import take_rows
from pqsvm.kernels.expansion import Expansion
from pqsvm.kernels.norms import bias_shift, margins
from pqsvm.model.fitted import Features, Model, Rows, Support, Training, for_prediction, row_count
from pqsvm.model.heads import Head
from pqsvm.model.planes import Planes
from pqsvm.runtime.cluster import cluster_is_active, cluster_size, spread
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import (
    EPSILON,
    GAP,
    INTERCEPT,
    ITERATIONS,
    OBJECTIVE,
    STATUS,
    Problems,
    Solutions,
)
from pqsvm.training.calibration import calibrated
from pqsvm.training.machines import Job, solve_batch
from pqsvm.training.outcome import Shortfall, check_head, check_report
from pqsvm.training.recipe import Recipe
from pqsvm.training.starts import Start
from pqsvm.training.tasks import Targets
from pqsvm.training.trainers import Machines

TASKS_A_WORKER = 2  # on a cluster, so that a slow task does not leave the others idle


def train(
    recipe: Recipe, X: Rows, targets: Targets, earlier: Model | None, workers: Workers
) -> tuple[Model, Shortfall]:
    """`earlier` is a fit to start from, if it has the same machines."""
    task, advance = recipe.task, workers.advance
    targets = task.weigh(targets)
    head = task.head(targets)
    check_head(recipe, head)
    workers.advance = lambda machines: advance(machines / head.n_machines)
    trainer, rows = (
        recipe.trainer(X, targets.sample_weight, workers),
        np.arange(len(targets.values)),
    )
    kind = _ClusterJob if head.n_machines > 1 and cluster_is_active() else Job
    job = kind(recipe, trainer, head, targets, rows, task.layout(head, targets.values))
    ((_, machines),) = job.along(np.array([recipe.C]), _start(recipe, head, earlier))
    check_report(recipe, head, machines.solutions.report)
    if recipe.probability:
        head = calibrated(job, recipe.C, machines, 0)
    model = model_of(recipe, head, machines, targets, len(rows))
    return model, Shortfall.of(machines.solutions.report)


def _start(recipe: Recipe, head: Head, earlier: Model | None) -> Start | None:
    # A landmark model keeps no multipliers.
    if earlier is None or recipe.n_landmarks is not None:
        return None
    return Start.of_model(earlier) if earlier.head.n_machines == head.n_machines else None


def model_of(
    recipe: Recipe,
    head: Head,
    machines: Machines,
    targets: Targets,
    n_rows: int,
    row_numbers: np.ndarray | None = None,
) -> Model:
    """`row_numbers` places the trainer's rows in the training set, where they are only some."""
    report, norms = machines.solutions.report[0], machines.side_norms(head.exponents)[0]
    training = Training(
        n_rows=n_rows,
        objective=report[:, OBJECTIVE] * recipe.objective_unit,
        duality_gap=report[:, GAP].copy(),
        n_iter=report[:, ITERATIONS].astype(np.int32),
        converged=not report[:, STATUS].any(),
        epsilon=report[:, EPSILON].copy(),
        bias_shift=bias_shift(norms),
        margins=margins(norms),
        class_weight=targets.class_weight,
    )
    intercept, features = report[:, INTERCEPT] - training.bias_shift, machines.features
    if isinstance(features, Planes) and not recipe.keeps_support:
        return Model(Planes(features.dense), intercept, head, None, training)
    rows, weights = machines.support
    labels, counts = machines.layout.labels, np.array([len(rows)])
    if labels is not None:
        counts = np.bincount(labels[rows], minlength=len(targets.classes))
    numbers = rows if row_numbers is None else row_numbers[rows]
    support = Support(
        numbers.astype(np.int32 if n_rows < 2**31 else np.int64),
        counts.astype(np.int32),
        _vectors(features, machines.trainer.X, rows),
        weights,
    )
    features = for_prediction(features, head, recipe.settings.tol)
    return Model(features, intercept, head, support, training)


def _vectors(features: Features, X: Rows, rows: np.ndarray) -> Rows:
    if not isinstance(features, Expansion):
        return take_rows(X, rows)
    return np.empty((0, 0)) if features.kernel is None else features.points


class _ClusterJob(Job):
    """Spreads the machines over a Dask cluster. Each worker gets a copy of X."""

    def run(
        self, problems: Problems, costs: np.ndarray, smaller: np.ndarray, solutions: Solutions
    ) -> None:
        cuts = np.linspace(0, problems.size, TASKS_A_WORKER * cluster_size() + 1).astype(int)
        spans = list(pairwise(np.unique(cuts).tolist()))
        weights = np.zeros(row_count(self.trainer.X))
        weights[self.rows] = self.targets.sample_weight
        shared = self.recipe, self.trainer.X, weights, self.trainer.workers.n_jobs, costs
        tasks = (
            (*shared, problems.run(*own), smaller[slice(*own)], solutions.run(problems, *own))
            for own in spans
        )
        for span, found in zip(spans, spread(_solve_share, tasks), strict=True):
            solutions.run(problems, *span).assign(found)


def _solve_share(
    recipe: Recipe,
    X: Rows,
    weights: np.ndarray,
    n_jobs: int | None,
    costs: np.ndarray,
    problems: Problems,
    smaller: np.ndarray,
    start: Solutions,
) -> Solutions:
    """A cluster worker's part of a fit. Arrays arrive read-only."""
    solutions, problems = start.copy(), Problems(*map(np.array, problems))
    with Workers(n_jobs) as workers:
        trainer = recipe.trainer(X, weights, workers)
        solve_batch(recipe, trainer, problems, np.array(costs), np.array(smaller), solutions)
    return solutions
