"""One whole training run: from a training set and a recipe to solved machines."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pqsvm.kernels.basis import Kernel
from pqsvm.kernels.norms import bias_shift
from pqsvm.model.probability import Calibration, calibrate, margin_summaries
from pqsvm.model.scheme import Scheme
from pqsvm.runtime.cluster import cluster_is_active, cluster_size, spread
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import REPORT_SIZE, Solutions
from pqsvm.solvers.signed import Problems
from pqsvm.training.outcome import check_kernel, raise_for_failure
from pqsvm.training.recipe import Recipe, check_size
from pqsvm.training.starts import Start
from pqsvm.training.statistics import content_folds
from pqsvm.training.trainers import Trainer

CALIBRATION_FOLDS = 5
PIECE_ENTRIES, LEAST_PIECE = 2**20, 16  # rows summed over machines, and machines
CHUNK_SCORES = 2**22  # machine scores that are held at once


class Labelled(NamedTuple):
    """The labels and weights of some rows, and the machines that they call for."""

    classes: np.ndarray
    labels: np.ndarray  # indices into `classes`
    sample_weight: np.ndarray  # zero also where the class's weight is
    class_weight: np.ndarray
    scheme: Scheme

    @property
    def weights(self) -> np.ndarray:
        return self.sample_weight * self.class_weight[self.labels]


def labelled(
    recipe: Recipe, classes: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray
) -> Labelled:
    sample_weight, class_weight, present = recipe.weigh(classes, labels, sample_weight)
    scheme = recipe.scheme(classes, present)
    check_kernel(recipe, scheme)
    check_size(scheme, labels)
    return Labelled(classes, labels, sample_weight, class_weight, scheme)


class Machines(NamedTuple):
    trainer: Trainer
    kernel: Kernel
    problems: Problems
    solutions: Solutions
    side_norms: np.ndarray
    n_rows: int
    row_numbers: np.ndarray | None = None  # in the training set, if X is only some of its rows


def _solve_columns(
    recipe: Recipe,
    kernel: Kernel,
    X: Any,
    weights: np.ndarray,
    n_jobs: int | None,
    problems: Problems,
    smaller: np.ndarray,
    start: Solutions,
) -> Solutions:
    """A cluster worker's part of a fit."""
    solutions, problems = start.copy(), Problems(*map(np.array, problems))
    with Workers(n_jobs) as workers:
        trainer = recipe.trainer(kernel, X, weights, workers)
        recipe.solve(trainer, X, problems, np.array([recipe.C]), smaller, solutions)
    return solutions


def train(
    recipe: Recipe, X: Any, data: Labelled, start: Start | None, workers: Workers
) -> Machines:
    scheme = data.scheme
    kernel = recipe.resolved_kernel(X, data.sample_weight)
    trainer = recipe.trainer(kernel, X, data.sample_weight, workers)
    if recipe.is_linear and start is None and scheme.code.shape[1] > LEAST_PIECE:
        length = len(data.labels) * np.count_nonzero(scheme.code) / scheme.code.size
        step = max(LEAST_PIECE, int(PIECE_ENTRIES / length))
        if step < scheme.code.shape[1] and not (recipe.probability or cluster_is_active()):
            return _train_in_pieces(recipe, trainer, X, data, step)
    problems = scheme.problems(data.labels, data.weights, np.arange(len(data.labels)))
    solutions = Solutions.zeros(problems, 1, trainer.n_coefficients)
    if start is not None:
        start.seed(problems, solutions)
    if problems.size > 1 and cluster_is_active():
        cuts = np.unique(np.linspace(0, problems.size, 2 * cluster_size() + 1).astype(int)).tolist()
        spans = list(pairwise(cuts))
        tasks = [
            (problems.run(*own), scheme.smaller[slice(*own)], solutions.run(problems, *own))
            for own in spans
        ]
        shared = recipe, kernel, X, data.sample_weight, workers.n_jobs
        for span, found in zip(
            spans, spread(_solve_columns, (shared + task for task in tasks)), strict=True
        ):
            solutions.run(problems, *span).assign(found)
    else:
        recipe.solve(trainer, X, problems, np.array([recipe.C]), scheme.smaller, solutions)
    return _checked(recipe, trainer, kernel, data, problems, solutions)


def _train_in_pieces(
    recipe: Recipe, trainer: Trainer, X: Any, data: Labelled, step: int
) -> Machines:
    """Solve some linear machines at a time, and keep only their support vectors' entries."""
    scheme, rows, weights = data.scheme, np.arange(len(data.labels)), data.weights
    n_machines, kept, duals = scheme.code.shape[1], [], []
    coef, report = (
        np.zeros((1, n_machines, trainer.n_coefficients)),
        np.zeros((1, n_machines, REPORT_SIZE)),
    )
    for own in (slice(low, low + step) for low in range(0, n_machines, step)):
        problems = scheme.problems(data.labels, weights, rows, own)
        found = Solutions(np.zeros((1, len(problems.rows))), coef[:, own], report[:, own])
        recipe.solve(trainer, X, problems, np.array([recipe.C]), scheme.smaller[own], found)
        used = np.flatnonzero(found.dual[0] * recipe.keeps_support)
        starts = used.searchsorted(problems.starts)
        kept.append(Problems(starts, problems.rows[used], problems.signed_weights[used]))
        duals.append(found.dual[:, used])
    solutions = Solutions(np.hstack(duals), coef, report)
    return _checked(recipe, trainer, None, data, Problems.joined(kept), solutions)


def _checked(
    recipe: Recipe,
    trainer: Trainer,
    kernel: Kernel,
    data: Labelled,
    problems: Problems,
    solutions: Solutions,
) -> Machines:
    raise_for_failure(recipe, data.scheme, data.classes, solutions.report)
    norms = trainer.side_norms(problems, solutions, data.scheme.exponents)[0]
    return Machines(trainer, kernel, problems, solutions, norms, len(data.labels))


def shifts_of(
    trainer: Trainer, scheme: Scheme, problems: Problems, solutions: Solutions
) -> np.ndarray:
    """b*, shaped (C, machine): f = g − b*."""
    if not scheme.is_shifted:
        return np.zeros(solutions.report.shape[:2])
    return bias_shift(trainer.side_norms(problems, solutions, scheme.exponents))


def calibration(recipe: Recipe, X: Any, data: Labelled, machines: Machines) -> Calibration:
    """Fit probabilities to the scores that each row gets from machines that never saw it."""
    trainer, scheme, weights = machines.trainer, data.scheme, data.weights
    rows = np.flatnonzero(weights)
    labels, content = data.labels[rows], X
    if recipe.kernel == "precomputed":
        content = (X @ data.sample_weight)[:, None]
    # Rows without weight get a class of their own, so that they do not move the others.
    folds = content_folds(
        content, np.where(weights > 0, data.labels, -1), CALIBRATION_FOLDS, recipe.seed
    )[rows]
    used = [fold for fold in range(CALIBRATION_FOLDS) if (folds == fold).any()]
    n_machines = scheme.code.shape[1]
    held = [(machines.problems, machines.solutions, folds < 0)] if (folds < 0).any() else []
    if used:
        problems = Problems.joined(
            [scheme.problems(labels, weights[rows] * (folds != fold), rows) for fold in used]
        )
        solutions = Solutions.zeros(problems, 1, trainer.n_coefficients)
        Start.of(machines.problems, machines.solutions).seed(problems, solutions)
        smaller = np.tile(scheme.smaller, len(used))
        recipe.solve(trainer, X, problems, np.array([recipe.C]), smaller, solutions)
        for k, fold in enumerate(used):
            span = k * n_machines, (k + 1) * n_machines
            held.append((problems.run(*span), solutions.run(problems, *span), folds == fold))
    pairs = (data.labels, scheme.code) if scheme.is_pairwise else None
    n_present = int(scheme.present.sum())
    summaries = np.empty((min(n_machines, 2), n_present, len(rows)))
    for own_problems, own_solutions, chosen in held:
        shifts = shifts_of(trainer, scheme, own_problems, own_solutions)
        places, step = np.flatnonzero(chosen), max(256, CHUNK_SCORES // n_machines)
        for part in (places[low : low + step] for low in range(0, len(places), step)):
            scores = trainer.scores(
                own_problems, own_solutions, scheme.smaller, X, rows[part], pairs
            )
            scores -= shifts
            summaries[..., part] = margin_summaries(scheme, scores[:, 0])
    ranks = scheme.present.cumsum() - 1
    return calibrate(summaries, ranks[labels], data.sample_weight[rows])
