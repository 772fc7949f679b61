"""Leave-one-out from one full fit: only a machine's support vectors can change it by leaving."""

import numpy as np

from pqsvm.multiclass.scheme import Scheme
from pqsvm.norms import bias_shift
from pqsvm.solvers.batch import INTERCEPT, STATUS, Problems, Solutions
from pqsvm.solvers.kernel.solve import LARGEST_STORED_WHOLE, solve_kernel
from pqsvm.training.kernel_trainer import KernelTrainer
from pqsvm.training.starts import balanced
from pqsvm.training.trainers import LinearTrainer, Trainer

BATCH_ENTRIES = 2**18


def can_skip_rows(trainer: Trainer, scheme: Scheme) -> bool:
    """With a kernel shift or kernel features, every row affects the model."""
    if isinstance(trainer, KernelTrainer):
        return bool((scheme.exponents == 2.0).all())
    return isinstance(trainer, LinearTrainer)


def _influential(problems: Problems, solutions: Solutions, costs: np.ndarray) -> np.ndarray:
    """(C, entry). With no multiplier off its bounds, b is a midpoint that any row may move."""
    shares = solutions.dual / (problems.signed_weights * np.minimum(costs, 1e300)[:, None])
    free = (solutions.dual != 0) & (np.abs(shares - 1.0) > 1e-6)
    pinned = np.logical_or.reduceat(free, problems.starts[:-1], axis=1)
    return (solutions.dual != 0) | ~pinned[:, problems.owners]


def rescore_left_out(
    trainer: Trainer,
    schemes: list[Scheme],
    problems: Problems,
    solutions: Solutions,
    costs: np.ndarray,
    skipped: np.ndarray,
    scores: list[np.ndarray],
) -> None:
    """Turn each scheme's (row, C, machine) scores into those of the machines without that row.

    The schemes share their code and their lesser exponents. Rows marked `skipped` stay as they are.
    """
    wanted = _influential(problems, solutions, costs) & ~skipped[problems.rows]
    if isinstance(trainer, KernelTrainer) and problems.lengths.max() <= LARGEST_STORED_WHOLE:
        gram = trainer.gram
        if gram.fits and not gram.is_narrow:
            gram.store(trainer.workers)
        if gram.is_on_hand:
            _refit_in_solver(trainer, problems, solutions, costs, wanted, scores)
            return
    for c in range(len(costs)):
        entries = np.flatnonzero(wanted[c])
        size = max(int(problems.lengths.max()), trainer.n_coefficients)
        step = max(trainer.workers.count, BATCH_ENTRIES // size)
        for low in range(0, len(entries), step):
            own = entries[low : low + step]
            _refit_in_batch(trainer, schemes, problems, solutions, costs, c, own, scores)


def _refit_in_solver(
    trainer: KernelTrainer,
    problems: Problems,
    solutions: Solutions,
    costs: np.ndarray,
    wanted: np.ndarray,
    scores: list[np.ndarray],
) -> None:
    # Copies of the problems, each with a share of the rows, keep every thread busy.
    copies = -(-trainer.workers.count // problems.size)
    repeated = Problems.joined([problems] * copies)
    again = Solutions(*(np.concatenate([part] * copies, axis=1) for part in solutions))
    share = np.arange(len(problems.rows)) % copies
    left_out = np.where(np.hstack([wanted & (share == k) for k in range(copies)]), 0.0, np.nan)
    solve_kernel(trainer.gram, repeated, costs, trainer.settings, again, trainer.workers, left_out)
    statuses = again.report[..., STATUS].reshape(len(costs), copies, -1)
    solutions.report[..., STATUS] = statuses.max(axis=1)
    at_cost, entries = np.nonzero(wanted)
    values = left_out[at_cost, share[entries] * len(share) + entries]
    for own in scores:
        own[problems.rows[entries], at_cost, problems.owners[entries]] = values


def _refit_in_batch(
    trainer: Trainer,
    schemes: list[Scheme],
    problems: Problems,
    solutions: Solutions,
    costs: np.ndarray,
    c: int,
    entries: np.ndarray,
    scores: list[np.ndarray],
) -> None:
    trainer.workers.check()
    machines = np.searchsorted(problems.starts, entries, side="right") - 1
    lows, highs = problems.starts[machines].tolist(), problems.starts[machines + 1].tolist()
    pieces = [
        piece
        for low, gone, high in zip(lows, entries.tolist(), highs, strict=True)
        for piece in (slice(low, gone), slice(gone + 1, high))
    ]
    rows, weights, dual = (
        np.concatenate([array[piece] for piece in pieces])
        for array in (problems.rows, problems.signed_weights, solutions.dual[c])
    )
    batch = Problems(np.append(0, (problems.lengths[machines] - 1).cumsum()), rows, weights)
    if isinstance(trainer, KernelTrainer):
        dual = balanced(batch, dual)
    found = Solutions(
        dual[None], solutions.coef[c, machines][None], solutions.report[c, machines][None]
    )
    smaller = schemes[0].smaller[machines]
    trainer.solve(batch, costs[c : c + 1], smaller, found)
    np.maximum.at(solutions.report[c, :, STATUS], machines, found.report[0, :, STATUS])
    gone = problems.rows[entries]
    if isinstance(trainer, KernelTrainer):
        values = trainer.scores(batch, found, smaller, trainer.gram.X, gone)[:, 0].diagonal()
    else:
        assert isinstance(trainer, LinearTrainer)
        points = trainer.X[gone]
        points = points if isinstance(points, np.ndarray) else points.toarray()
        values = np.einsum("kj,kj->k", points, found.coef[0]) + found.report[0, :, INTERCEPT]
    for scheme, own in zip(schemes, scores, strict=True):
        norms = trainer.side_norms(batch, found, scheme.exponents[machines])
        own[gone, c, machines] = values - bias_shift(norms)[0]
