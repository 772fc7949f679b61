"""Fit probabilities to the scores that each row gets from machines that never saw it."""

from collections.abc import Iterator
from dataclasses import replace

import joblib
import numpy as np
from scipy import sparse

from pqsvm.kernels.basis import take_rows
from pqsvm.model.fitted import Rows, row_chunks
from pqsvm.model.heads import Classifier
from pqsvm.model.probability import calibrate, margin_summaries
from pqsvm.solvers.batch import EPSILON, Problems, Solutions
from pqsvm.training.classifying import Classifying
from pqsvm.training.machines import Job, has_unique_optimum
from pqsvm.training.starts import Start
from pqsvm.training.statistics import BLOCK_VALUES
from pqsvm.training.tasks import Targets
from pqsvm.training.trainers import Machines

FOLDS = 5
NEVER_HELD_OUT = -1
SAME_KEY = 1e-13  # relative: copies of a row have keys that differ by rounding at most


def calibrated(job: Job, C: float, full: Machines, c: int) -> Classifier:
    """The job's head, with probabilities. `full` has its machines for C at place `c`."""
    head, X = job.head, job.trainer.X
    assert isinstance(head, Classifier)
    kept = np.flatnonzero(job.targets.weights)
    job = replace(job, targets=job.targets.take(kept), rows=job.rows[kept])
    folds = _deal(job)
    used = np.unique(folds[folds != NEVER_HELD_OUT]).tolist()
    summaries = np.empty((min(head.n_machines, 2), int(head.scheme.present.sum()), len(kept)))

    def score(fold: int, machines: Machines, c: int) -> None:
        places, shifts = np.flatnonzero(folds == fold), machines.shifts(head)
        for chunk in row_chunks(len(places), machines.solutions.report[..., 0].size):
            scores = machines.scores(X, job.rows[places[chunk]]) - shifts
            summaries[..., places[chunk]] = margin_summaries(head.scheme, scores[:, c])

    if (folds == NEVER_HELD_OUT).any():
        score(NEVER_HELD_OUT, full, c)
    for fold, machines in zip(used, _fit_folds(job, folds, used, C, full, c), strict=True):
        score(fold, machines, 0)
    ranks = head.scheme.present.cumsum() - 1
    fitted = calibrate(summaries, ranks[job.targets.values], job.targets.sample_weight)
    return replace(head, calibration=fitted)


def _fit_folds(
    job: Job, folds: np.ndarray, used: list[int], C: float, full: Machines, c: int
) -> Iterator[Machines]:
    task, trainer, head, cost = job.recipe.task, job.trainer, job.head, np.array([C])
    start = Start.of(full, c) if has_unique_optimum(job.recipe, trainer, head) else None
    if isinstance(task, Classifying) and task.nu is not None:
        # A ν machine is the C machine with C = 1 / ρ, and that exists in every fold.
        task = replace(task, nu=None, machine_weight=-1.0 / full.solutions.report[c, :, EPSILON])
        job, start = replace(job, recipe=replace(job.recipe, task=task)), None
    jobs = [replace(job, targets=_reweighed(job.targets, folds != fold)) for fold in used]
    if not jobs or job.piece < head.n_machines:
        yield from (machines for own in jobs for _, machines in own.along(cost, start))
        return
    # One batch shares its kernel values among the folds, and keeps all threads busy.
    problems, size = Problems.joined([own.problems() for own in jobs]), head.n_machines
    solutions = Solutions.zeros(problems, 1, trainer.n_coefficients)
    if start is not None:
        start.seed(trainer, problems, solutions, np.arange(problems.size) % size)
    job.run(problems, cost, np.tile(head.smaller, len(jobs)), solutions)
    for first in range(0, problems.size, size):
        own = problems.run(first, first + size), solutions.run(problems, first, first + size)
        yield Machines(trainer, *own, head.smaller, job.layout)


def _reweighed(targets: Targets, trains: np.ndarray) -> Targets:
    """Let a fold's training rows carry their classes' whole weight.

    At a small C, scores grow with that weight, and the intercept swings on the least imbalance.
    The fold's scores would then say little of the model that they are to calibrate.
    """
    labels, weights = targets.values, targets.sample_weight * trains
    whole, kept = (np.bincount(labels, own)[labels] for own in (targets.sample_weight, weights))
    return targets._replace(sample_weight=weights * (whole / kept))


def _deal(job: Job) -> np.ndarray:
    """Each row's fold. Groups stay whole, as do copies of a row, and row order plays no part."""
    labels, groups, keys = job.targets.values, job.targets.groups, _content_keys(job)
    # Each unit, a group or a distinct row, is dealt with the rarest class that it holds.
    order = np.lexsort((keys, labels, np.bincount(labels)[labels]))
    if groups is None:
        keys, lined_up, is_new = keys[order], labels[order], np.ones(len(labels), bool)
        is_new[1:] = keys[1:] - keys[:-1] > SAME_KEY * np.abs(keys[1:])
        is_new[1:] |= lined_up[1:] != lined_up[:-1]
        units, first_places = np.empty(len(labels), np.int64), np.flatnonzero(is_new)
        units[order] = is_new.cumsum() - 1
    else:
        units = np.unique(groups, return_inverse=True)[1]
        first_places = np.unique(units[order], return_index=True)[1]
    classes = labels[order[first_places]]
    by_class = np.lexsort((first_places, classes))
    ranks = np.empty(len(classes), np.int64)
    ranks[by_class] = np.arange(len(classes)) - classes[by_class].searchsorted(classes[by_class])
    folds = ranks[units] % FOLDS
    # Without a fold that holds all of a class, its machines could not be trained.
    is_in_fold = np.zeros((labels.max() + 1, FOLDS), bool)
    is_in_fold[labels, folds] = True
    is_needed = np.bincount(units, is_in_fold.sum(axis=1)[labels] == 1) > 0
    folds[is_needed[units]] = NEVER_HELD_OUT
    return folds


def _content_keys(job: Job) -> np.ndarray:
    """A number for each row that depends on its content alone."""
    X, rows = job.trainer.X, job.rows
    if job.recipe.kernel == "precomputed":
        direction = np.zeros(X.shape[1])
        direction[rows] = job.targets.sample_weight
    elif _is_numeric(X):
        direction = np.random.default_rng(job.recipe.seed).standard_normal(X.shape[1])
    else:
        items = take_rows(X if isinstance(X, list) else np.asarray(X), rows)
        return np.array([int(joblib.hash(item)[:10], 16) for item in items], np.float64)
    step = len(rows) if sparse.issparse(X) else max(1, BLOCK_VALUES // X.shape[1])
    return np.concatenate(
        [X[rows[low : low + step]] @ direction for low in range(0, len(rows), step)]
    )


def _is_numeric(X: Rows) -> bool:
    """Only a user's kernel function is given anything else."""
    if isinstance(X, np.ndarray):
        return X.ndim == 2 and X.dtype.kind in "fiub" and bool(np.isfinite(X.sum()))
    return sparse.issparse(X)
