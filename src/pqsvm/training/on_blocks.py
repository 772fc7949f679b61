"""Train linear and landmark machines on a Dask array or data frame."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from dask.delayed import Delayed
from numpy.typing import DTypeLike

from pqsvm.errors import InputError
from pqsvm.kernels.basis import Basis
from pqsvm.kernels.norms import conjugate
from pqsvm.model.fitted import Model
from pqsvm.model.heads import Head, Regressor
from pqsvm.runtime.partitions import Block, each, gathered, kept
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Problems, Solutions
from pqsvm.solvers.linear.paths import LARGEST_FACTOR
from pqsvm.solvers.linear.remote_rows import solve_remotely
from pqsvm.training.far_targets import near_limits
from pqsvm.training.fitting import model_of
from pqsvm.training.landmarks import LandmarkTrainer, landmark_features
from pqsvm.training.linear_trainer import LinearTrainer
from pqsvm.training.outcome import Shortfall, check_head, check_report
from pqsvm.training.recipe import Recipe
from pqsvm.training.statistics import entry_variance
from pqsvm.training.tasks import ALL_MACHINES, Regressing, Targets, Task
from pqsvm.training.trainers import Machines, Trainer
from pqsvm.training.units import Units

TARGETS_A_BLOCK = 65  # enough to place the median, and the usual distance from it, roughly
CLEAR_OF_TUBE = 0.01  # of the targets' range: far more than a fit's own error

# The estimator's check of a block's y and weights.
TargetReader = Callable[[np.ndarray, np.ndarray], Targets]


def check_supported(recipe: Recipe, n_columns: int) -> None:
    has_free_margin = recipe.task.nu is not None and not isinstance(recipe.task, Regressing)
    for setting, is_set in (
        ("loss='zero_one'", recipe.zero_one),
        ("probability=True", recipe.probability),
        ("This estimator", has_free_margin),
    ):
        if is_set:
            raise InputError(f"{setting} needs X in memory; call X.compute() first.")
    if not recipe.is_linear and (recipe.n_landmarks is None or recipe.kernel == "precomputed"):
        raise InputError(
            "An exact kernel fit needs X in memory. For Dask input use kernel='linear', or set "
            "n_landmarks; or call X.compute() first."
        )
    if (size := n_columns if recipe.is_linear else recipe.n_landmarks or 0) >= LARGEST_FACTOR:
        raise InputError(
            f"A fit on Dask input sends a matrix of {size:,} by {size:,} at each step, and the "
            f"limit is {LARGEST_FACTOR - 1:,} features or landmarks."
        )


def _digest(block: Block, read: TargetReader) -> Targets:
    """A few weighted targets with the block's class totals, or with its mean and variance."""
    values, weights, classes, *_ = read(block.y, block.sample_weight)
    if len(classes):
        return Targets(np.arange(len(classes)), np.bincount(values, weights), classes)
    shares = weights / (weights.sum() or 1.0)
    mean = shares @ values
    deviation = np.sqrt(shares @ (values - mean) ** 2)
    return Targets(mean + deviation * np.array([-1.0, 1.0]), np.full(2, weights.sum() / 2))


def _merged(digests: list[Targets]) -> Targets:
    weights = np.concatenate([own.sample_weight for own in digests])
    if not weights.any():
        raise InputError("Every sample weight is zero; at least one must be a non-zero number.")
    if len(digests[0].classes) == 0:
        return Targets(np.concatenate([own.values for own in digests]), weights)
    names = np.concatenate([own.classes for own in digests])
    classes, labels = np.unique(names, return_inverse=True)
    return Targets(labels, weights, classes)


def _targets(block: Block, whole: Targets) -> Targets:
    """The block's targets, under the classes and class weights of the whole set."""
    if len(whole.classes) == 0:
        return Targets(block.y.astype(np.float64), block.sample_weight)
    labels = np.searchsorted(whole.classes, block.y)
    weights = block.sample_weight * (whole.class_weight > 0)[labels]
    return whole._replace(values=labels, sample_weight=weights)


def _summary(block: Block, whole: Targets) -> np.ndarray:
    """Rows, rows with weight, total weight, and the mean and variance of the entries."""
    weights = _targets(block, whole).sample_weight
    if not weights.any():
        return np.array([len(weights), 0, 0, 0, 0])
    mean = weights @ block.X.mean(axis=1, dtype=np.float64) / weights.sum()
    variance = entry_variance(block.X, weights)
    return np.array([len(weights), np.count_nonzero(weights), weights.sum(), mean, variance])


def _pick(block: Block, ranks: np.ndarray, whole: Targets) -> tuple[np.ndarray, ...]:
    targets = _targets(block, whole)
    rows = np.flatnonzero(targets.sample_weight)[ranks]
    return block.X[rows], targets.values[rows], rows


def _problem(
    block: Block, task: Task, head: Head, whole: Targets, k: int, units: Units | None
) -> Problems:
    problem = task.problems(head, _targets(block, whole), np.arange(len(block.X)), slice(k, k + 1))
    return problem if units is None else units.problems(problem)


def _features(
    block: Block, basis: Basis | None, whitening: np.ndarray | None, dtype: DTypeLike
) -> np.ndarray:
    if basis is None:
        return block.X
    with Workers(1) as workers:
        return landmark_features(block.X, len(block.X), basis, whitening, dtype, workers)


def _solve(
    recipe: Recipe,
    blocks: list[Delayed],
    head: Head,
    whole: Targets,
    features_for: Callable[[bool], list[Delayed]],
    solutions: Solutions,
    workers: Workers,
) -> None:
    """`features_for(whitened)` gives the blocks' features."""
    costs, units, powers = np.array([recipe.C]), None, conjugate(head.smaller)
    if isinstance(head, Regressor):
        units = Units.of(whole.values, whole.sample_weight, powers[0], recipe.settings)
        costs = units.costs(costs)
    matrices, whitened = [], None
    for k, r in enumerate(powers.tolist()):
        if whitened != (r == 2.0):
            matrices, whitened = kept(features_for(r == 2.0)), r == 2.0
        parts = kept(each(_problem, blocks, shared=(recipe.task, head, whole, k, units)))
        found = solutions.coef[0, k], solutions.report[0, k]
        solve_remotely(matrices, parts, float(costs[0]), r, recipe.settings, *found)
        workers.advance(1 / head.n_machines)
    if units:
        units.leave(solutions)


def _landmarks(
    recipe: Recipe, blocks: list[Delayed], whole: Targets, lengths: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that a fit in memory would draw, their targets and their numbers."""
    ranks, firsts = recipe.landmark_ranks(int(counts.sum())), (counts.cumsum() - counts).astype(int)
    parts = np.split(ranks, ranks.searchsorted(firsts[1:]))
    own = [part - first for part, first in zip(parts, firsts, strict=True)]
    picked = gathered(each(_pick, blocks, own, shared=[whole]))
    points, values, rows = map(np.concatenate, zip(*picked, strict=True))
    offsets = np.repeat(lengths.cumsum() - lengths, list(map(len, own)))
    return points, values, rows + offsets.astype(np.int64)


def train_on_blocks(
    recipe: Recipe, blocks: list[Delayed], n_columns: int, read: TargetReader, workers: Workers
) -> tuple[Model, Shortfall]:
    """Far targets are first moved closer, as `far_targets` explains."""
    task = recipe.task
    if isinstance(task, Regressing) and not recipe.settings.squared:
        sample = np.concatenate(gathered(each(_some_targets, blocks, shared=[read])))
        for limits in near_limits(sample, task.epsilon) if len(sample) else ():
            near = each(_with_near_targets, blocks, shared=[limits])
            model, shortfall = _train(recipe, near, n_columns, read, workers)
            added = recipe.C * sum(gathered(each(_loss_beyond, blocks, shared=(limits, model))))
            if np.isfinite(added):
                found = model.training
                objective = found.objective + added * recipe.objective_unit
                gap = found.duality_gap * found.objective / objective
                training = found._replace(objective=objective, duality_gap=gap)
                return replace(model, training=training), shortfall
    return _train(recipe, blocks, n_columns, read, workers)


def _some_targets(block: Block, read: TargetReader) -> np.ndarray:
    """Evenly spaced order statistics, with the least and the largest."""
    values = np.sort(read(block.y, block.sample_weight).values[block.sample_weight > 0])
    count = min(len(values), TARGETS_A_BLOCK)
    return values[np.linspace(0, len(values) - 1, count).round().astype(int)]


def _with_near_targets(block: Block, limits: tuple[float, float]) -> Block:
    return block._replace(y=block.y.astype(np.float64).clip(*limits))


def _loss_beyond(block: Block, limits: tuple[float, float], model: Model) -> float:
    """The loss that moving the targets took away; infinite if the model has reached one of them."""
    near = _with_near_targets(block, limits).y
    moves = (block.y.astype(np.float64) - near) * block.sample_weight
    moved = np.flatnonzero(moves)
    if len(moved) == 0:
        return 0.0
    with Workers(1) as workers:
        residuals = (near[moved] - model.predict(block.X[moved], workers)) * np.sign(moves[moved])
    clear = model.training.epsilon[0] + CLEAR_OF_TUBE * (limits[1] - limits[0])
    return float(np.abs(moves).sum()) if (residuals > clear).all() else np.inf


def _train(
    recipe: Recipe, blocks: list[Delayed], n_columns: int, read: TargetReader, workers: Workers
) -> tuple[Model, Shortfall]:
    """Only the landmarks come back from the workers: the multipliers stay where the rows are."""
    task = recipe.task
    whole = task.weigh(_merged(gathered(each(_digest, blocks, shared=[read]))))
    head = task.head(whole)
    check_head(recipe, head)
    summaries = gathered(each(_summary, blocks, shared=[whole]))
    lengths, counts, weights, means, variances = np.transpose(summaries)
    n_rows, rows, values = int(lengths.sum()), np.empty(0, np.int64), whole.values[:0]
    trainer: Trainer = LinearTrainer(np.empty((0, n_columns)), recipe.settings, workers)
    features_for = partial(_block_features, blocks, None)
    if not recipe.is_linear:
        spread = variances + (means - np.average(means, weights=weights)) ** 2
        kernel = recipe.kernel_for(n_columns, lambda: np.average(spread, weights=weights))
        points, values, rows = _landmarks(recipe, blocks, whole, lengths, counts)
        places = np.arange(len(rows))
        trainer = LandmarkTrainer(kernel, points, n_rows, places, recipe.settings, workers)
        features_for = partial(_block_features, blocks, trainer)
    problems = Problems.of_sides(np.zeros(head.n_machines + 1, np.int64), rows[:0], np.empty(0))
    solutions = Solutions.zeros(problems, 1, trainer.n_coefficients)
    _solve(recipe, blocks, head, whole, features_for, solutions, workers)
    task.finish(head, problems, solutions, ALL_MACHINES)
    check_report(recipe, head, solutions.report)
    machines = Machines(trainer, problems, solutions, head.smaller, task.layout(head, values))
    return model_of(recipe, head, machines, whole, n_rows, rows), Shortfall.of(solutions.report)


def _block_features(
    blocks: list[Delayed], landmarks: LandmarkTrainer | None, whitened: bool
) -> list[Delayed]:
    if landmarks is None:
        return each(_features, blocks, shared=(None, None, None))
    whitening = landmarks.whitening if whitened else None
    return each(_features, blocks, shared=(landmarks.basis, whitening, landmarks.dtype))
