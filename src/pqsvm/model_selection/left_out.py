"""Leave-one-out from one full fit, which starts every refit and shows which can be spared."""

from dataclasses import dataclass

import numpy as np

from pqsvm.kernels.basis import basis_of
from pqsvm.kernels.gram import Gram
from pqsvm.kernels.norms import bias_shift
from pqsvm.model.scheme import Scheme
from pqsvm.model_selection.contest import is_by_votes, next_machines
from pqsvm.model_selection.rescaling import Rescaling
from pqsvm.solvers.batch import INTERCEPT, STATUS, Solutions
from pqsvm.solvers.kernel.solve import LARGEST_STORED_WHOLE, solve_kernel
from pqsvm.solvers.signed import Problems, general
from pqsvm.training.kernel_trainer import KernelTrainer, fit_side_by_side
from pqsvm.training.starts import balanced, without_rows
from pqsvm.training.trainers import LinearTrainer, Trainer

BATCH_ENTRIES = 2**18
MOST_STACKED = 32  # folds


def can_skip_rows(trainer: Trainer, scheme: Scheme) -> bool:
    """With a kernel shift or kernel features, every row affects the model."""
    if isinstance(trainer, KernelTrainer):
        return bool((scheme.exponents == 2.0).all())
    return isinstance(trainer, LinearTrainer)


@dataclass
class LeftOut:
    """Turns each scheme's (row, C, machine) `scores` into those of the machines without that row.

    The schemes share their code and their lesser exponents. Rows marked `skipped` stay as they are.
    """

    trainer: Trainer
    schemes: list[Scheme]
    problems: Problems
    solutions: Solutions
    costs: np.ndarray
    skipped: np.ndarray
    scores: list[np.ndarray]

    def rescore(self) -> None:
        """Only a machine's support vectors can change it by leaving."""
        trainer, problems = self.trainer, self.problems
        wanted = self._influential() & ~self.skipped[problems.rows]
        if isinstance(trainer, KernelTrainer) and problems.lengths.max() <= LARGEST_STORED_WHOLE:
            gram = trainer.gram
            if gram.fits and not gram.is_narrow:
                gram.store(trainer.workers)
            if gram.is_on_hand:
                self._refit_in_solver(trainer, wanted)
                return
        size = max(int(problems.lengths.max()), trainer.n_coefficients)
        step, owners = max(trainer.workers.count, BATCH_ENTRIES // size), problems.owners
        for c in range(len(self.costs)):
            entries = np.flatnonzero(wanted[c])
            for low in range(0, len(entries), step):
                own = entries[low : low + step]
                self._refit(trainer, c, owners[own], problems.rows[own], np.zeros_like(own))

    def rescore_rescaled(
        self,
        X: np.ndarray,
        rescaling: Rescaling,
        labels_only: bool,
    ) -> None:
        """Every machine changes with the scale of X, so several folds are solved as one batch."""
        n, n_machines, workers = len(X), self.problems.size, self.trainer.workers
        by_votes = labels_only and all(map(is_by_votes, self.schemes)) and self.costs[-1] < np.inf
        size = max(X.size // 2, 2 * n if by_votes else len(self.problems.rows), 2 * n_machines)
        step = int(np.clip(BATCH_ENTRIES // size, 1, min(MOST_STACKED, 1 + n // 8)))

        def refit_folds(folds: np.ndarray) -> None:
            trainer = _same_on(self.trainer, rescaling.stacked(X, folds))
            for c in range(len(self.costs)):
                known = np.zeros((len(folds), n_machines), bool)
                while (wanted := self._next(folds, c, known) if by_votes else ~known).any():
                    places, machines = np.nonzero(wanted)
                    self._refit(trainer, c, machines, folds[places], n * places)
                    known |= wanted

        folds = np.flatnonzero(~self.skipped)
        chunks = [folds[low : low + step] for low in range(0, len(folds), step)]
        side_by_side = not isinstance(self.trainer, KernelTrainer) or fit_side_by_side(
            n, self.trainer.gram.budget, workers
        )
        workers.map(refit_folds, chunks, 200.0 * n * n * side_by_side)

    def _next(self, folds: np.ndarray, c: int, known: np.ndarray) -> np.ndarray:
        pairs = zip(self.schemes, self.scores, strict=True)
        return np.any(
            [next_machines(scheme, own[folds, c], known) for scheme, own in pairs], axis=0
        )

    def _influential(self) -> np.ndarray:
        """(C, entry). With no multiplier off its bounds, b is a midpoint that any row may move."""
        problems, dual = self.problems, self.solutions.dual
        shares = dual / (problems.signed_weights * np.minimum(self.costs, 1e300)[:, None])
        free = (dual != 0) & (np.abs(shares - 1.0) > 1e-6)
        pinned = np.logical_or.reduceat(free, problems.starts[:-1], axis=1)
        return (dual != 0) | ~pinned[:, problems.owners]

    def _refit_in_solver(self, trainer: KernelTrainer, wanted: np.ndarray) -> None:
        problems, solutions, costs = self.problems, self.solutions, self.costs
        # Copies of the problems, each with a share of the rows, keep every thread busy.
        copies = -(-trainer.workers.count // problems.size)
        repeated = Problems.joined([problems] * copies)
        again = Solutions(*(np.concatenate([part] * copies, axis=1) for part in solutions))
        share = np.arange(len(problems.rows)) % copies
        left_out = np.where(np.hstack([wanted & (share == k) for k in range(copies)]), 0.0, np.nan)
        solve_kernel(
            trainer.gram,
            general(repeated),
            costs,
            trainer.settings,
            again,
            trainer.workers,
            left_out,
        )
        statuses = again.report[..., STATUS].reshape(len(costs), copies, -1)
        solutions.report[..., STATUS] = statuses.max(axis=1)
        at_cost, entries = np.nonzero(wanted)
        values = left_out[at_cost, share[entries] * len(share) + entries]
        for own in self.scores:
            own[problems.rows[entries], at_cost, problems.owners[entries]] = values

    def _refit(
        self, trainer: Trainer, c: int, machines: np.ndarray, gone: np.ndarray, offsets: np.ndarray
    ) -> None:
        """Solve each machine without one row, on the copy of X that starts at its offset."""
        trainer.workers.check()
        full, smaller = self.solutions, self.schemes[0].smaller[machines]
        batch, dual = without_rows(self.problems, full.dual[c], machines, gone, offsets)
        if isinstance(trainer, KernelTrainer):
            dual = balanced(batch, dual)
        found = Solutions(dual[None], full.coef[c, machines][None], full.report[c, machines][None])
        trainer.solve(batch, self.costs[c : c + 1], smaller, found)
        if found.report[0, :, STATUS].any():
            np.maximum.at(full.report[c, :, STATUS], machines, found.report[0, :, STATUS])
        values = (
            _own_products(trainer, batch, found, gone + offsets) + found.report[0, :, INTERCEPT]
        )
        for scheme, own in zip(self.schemes, self.scores, strict=True):
            own[gone, c, machines] = values
            if scheme.is_shifted:
                norms = trainer.side_norms(batch, found, scheme.exponents[machines])
                own[gone, c, machines] -= bias_shift(norms)[0]


def _same_on(trainer: Trainer, X: np.ndarray) -> Trainer:
    if not isinstance(trainer, KernelTrainer):
        return LinearTrainer(X, trainer.settings, trainer.workers)
    gram = Gram(trainer.gram.kernel, X, len(X), trainer.gram.budget)
    gram.prefer_single_rows()
    return KernelTrainer(gram, trainer.settings, trainer.workers)


def _own_products(
    trainer: Trainer, batch: Problems, found: Solutions, rows: np.ndarray
) -> np.ndarray:
    """w·x for each problem and the one row that goes with it."""
    if isinstance(trainer, LinearTrainer):
        points = trainer.X[rows]
        points = points if isinstance(points, np.ndarray) else points.toarray()
        return np.einsum("kj,kj->k", points, found.coef[0])
    assert isinstance(trainer, KernelTrainer)
    gram, entries = trainer.gram, np.flatnonzero(found.dual[0])
    is_used = np.zeros(gram.n_rows, bool)
    is_used[batch.rows[entries]] = True
    distinct, lines = np.unique(rows, return_inverse=True)
    basis = basis_of(gram.kernel, gram.X, np.flatnonzero(is_used))
    owners, columns = batch.owners[entries], is_used.cumsum()[batch.rows[entries]] - 1
    values = basis.block(gram.X, distinct, trainer.workers)[lines[owners], columns]
    return np.bincount(owners, values * found.dual[0, entries], batch.size)
