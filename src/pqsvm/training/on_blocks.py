"""Train linear and landmark machines on a Dask array or data frame."""

from typing import Any

import numpy as np

from pqsvm.kernels.formulas import Formula
from pqsvm.kernels.norms import conjugate
from pqsvm.model.scheme import Scheme
from pqsvm.runtime.partitions import Block, blocks_of, each, gathered, kept
from pqsvm.runtime.threads import Workers
from pqsvm.solvers import batch
from pqsvm.solvers.batch import Solutions
from pqsvm.solvers.linear.paths import LARGEST_FACTOR
from pqsvm.solvers.linear.remote_rows import solve_remotely
from pqsvm.solvers.signed import Problems
from pqsvm.training.landmarks import LandmarkTrainer, landmark_features
from pqsvm.training.machines import Labelled, Machines, labelled
from pqsvm.training.outcome import raise_for_failure
from pqsvm.training.recipe import Recipe
from pqsvm.training.statistics import entry_variance
from pqsvm.training.trainers import LinearTrainer, Trainer


def _check_supported(recipe: Recipe, d: int) -> None:
    if recipe.zero_one or recipe.probability:
        setting = "loss='zero_one'" if recipe.zero_one else "probability=True"
        raise ValueError(f"{setting} needs X in memory; call X.compute() first.")
    if not recipe.is_linear and (recipe.n_landmarks is None or recipe.kernel == "precomputed"):
        raise ValueError(
            "An exact kernel fit needs X in memory. For Dask input use kernel='linear', or set "
            "n_landmarks; or call X.compute() first."
        )
    if (size := d if recipe.is_linear else recipe.n_landmarks or 0) >= LARGEST_FACTOR:
        raise ValueError(
            f"A fit on Dask input sends a matrix of {size:,} by {size:,} at each step, and the "
            f"limit is {LARGEST_FACTOR - 1:,} features or landmarks."
        )


def _class_totals(block: Block, encode: Any, check_weights: Any) -> tuple[np.ndarray, np.ndarray]:
    classes, labels = encode(block.y, len(block.X))
    weights = block.sample_weight
    weights = check_weights(weights, len(labels)) if weights.any() else weights
    return classes, np.bincount(labels, weights)


def _weights(block: Block, data: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class, and its sample weight where that class has any weight."""
    labels = np.searchsorted(data.classes, block.y)
    return labels, block.sample_weight * (data.class_weight > 0)[labels]


def _summary(block: Block, data: Labelled) -> np.ndarray:
    """Rows, rows with weight, total weight, and the mean and variance of the entries."""
    weights = _weights(block, data)[1]
    if not weights.any():
        return np.array([len(weights), 0, 0, 0, 0])
    mean = weights @ block.X.mean(axis=1, dtype=np.float64) / weights.sum()
    variance = entry_variance(block.X, weights)
    return np.array([len(weights), np.count_nonzero(weights), weights.sum(), mean, variance])


def _pick(block: Block, ranks: np.ndarray, data: Labelled) -> tuple[np.ndarray, ...]:
    labels, weights = _weights(block, data)
    rows = np.flatnonzero(weights)[ranks]
    return block.X[rows], labels[rows], rows


def _share(block: Block, data: Labelled, column: np.ndarray) -> batch.Problems:
    labels, weights = _weights(block, data)
    signed = weights * (data.class_weight * column)[labels]
    rows = np.flatnonzero(signed)
    return batch.Problems.of_sides(np.array([0, len(rows)]), rows, signed[rows])


def _features(
    block: Block, basis: Any = None, whitening: Any = None, dtype: Any = None
) -> np.ndarray:
    if basis is None:
        return block.X
    with Workers(1) as workers:
        return landmark_features(block.X, len(block.X), basis, whitening, dtype, workers)


def _solve(
    recipe: Recipe, blocks: list[Any], data: Labelled, trainer: Trainer, solutions: Solutions
) -> None:
    scheme: Scheme = data.scheme
    matrices, whitened = kept(each(_features, blocks)), None
    for k, r in enumerate(conjugate(scheme.smaller).tolist()):
        if isinstance(trainer, LandmarkTrainer) and whitened != (r == 2.0):
            whitened = r == 2.0
            arguments = trainer.basis, trainer.whitening if whitened else None, trainer.dtype
            matrices = kept(each(_features, blocks, shared=arguments))
        shares = kept(each(_share, blocks, shared=(data, scheme.code[:, k])))
        solve_remotely(
            matrices,
            shares,
            recipe.C,
            r,
            recipe.settings,
            solutions.coef[0, k],
            solutions.report[0, k],
        )
        trainer.workers.advance(1 / len(scheme.smaller))


def train_on_blocks(
    recipe: Recipe, X: Any, y: Any, sample_weight: Any, checks: tuple[Any, ...], workers: Workers
) -> tuple[np.ndarray, Labelled, Machines]:
    """Returns the only rows that come back (the landmarks, if any), their labels, and the machines.

    `checks` are the estimator's functions that check rows, labels and weights.
    """
    d = X.shape[1]
    _check_supported(recipe, d)
    blocks = kept(blocks_of(X, y, sample_weight, checks[0]))
    names, totals = map(
        np.concatenate, zip(*gathered(each(_class_totals, blocks, shared=checks[1:])), strict=True)
    )
    classes, labels = np.unique(names, return_inverse=True)
    data = labelled(recipe, classes, labels, totals)
    lengths, counts, weights, means, variances = np.transpose(
        gathered(each(_summary, blocks, shared=[data]))
    )
    n_rows, kernel = int(lengths.sum()), None
    points, labels, rows = np.empty((0, d)), labels[:0], np.empty(0, np.int64)
    trainer: Trainer = LinearTrainer(points, recipe.settings, workers)
    if not recipe.is_linear:
        spread = variances + (means - np.average(means, weights=weights)) ** 2
        kernel = recipe.kernel_for(d, lambda: np.average(spread, weights=weights))
        ranks, firsts = (
            recipe.landmark_ranks(int(counts.sum())),
            np.append(0, counts.cumsum()).astype(int),
        )
        own = [
            part - first
            for part, first in zip(
                np.split(ranks, ranks.searchsorted(firsts[1:-1])), firsts, strict=False
            )
        ]
        picked = gathered(each(_pick, blocks, own, shared=[data]))
        points, labels, rows = map(np.concatenate, zip(*picked, strict=True))
        rows += np.repeat(lengths.cumsum() - lengths, list(map(len, own))).astype(np.int64)
        assert isinstance(kernel, Formula) or callable(kernel)
        trainer = LandmarkTrainer(
            kernel, points, n_rows, np.arange(len(rows)), recipe.settings, workers
        )
    scheme = data.scheme
    problems = Problems(np.zeros(scheme.code.shape[1] + 1, np.int64), rows[:0], np.empty(0))
    solutions = Solutions.zeros(problems, 1, trainer.n_coefficients)
    _solve(recipe, blocks, data, trainer, solutions)
    raise_for_failure(recipe, scheme, classes, solutions.report)
    norms = trainer.side_norms(problems, solutions, scheme.exponents)[0]
    data = data._replace(labels=labels, sample_weight=np.ones(len(labels)))
    return points, data, Machines(trainer, kernel, problems, solutions, norms, n_rows, rows)
