"""Leave-one-out from one full fit, which starts every refit and shows which can be spared."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pqsvm.kernels.norms import bias_shift
from pqsvm.model.fitted import row_chunks
from pqsvm.model.heads import Classifier
from pqsvm.model_selection.answers import DECIDE, PROBABILITIES, Answers, Search
from pqsvm.model_selection.contest import is_by_votes, next_machines
from pqsvm.model_selection.plan import Family
from pqsvm.model_selection.rescaling import Rescaling
from pqsvm.model_selection.sharing import SharedFit, shared_fits
from pqsvm.model_selection.splits import is_plain_scaler, standardised
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import INTERCEPT, STATUS, Solutions
from pqsvm.training.kernel_trainer import fit_side_by_side
from pqsvm.training.machines import Job, has_unique_optimum
from pqsvm.training.starts import balanced, without_rows
from pqsvm.training.tasks import Targets
from pqsvm.training.trainers import Machines, RefittingTrainer, Trainer

BATCH_ENTRIES = 2**18  # of the refits that are solved at once: they stay in the cache
MOST_STACKED = 32  # folds; more save no more Python
AT_BOUND = 1e-6  # a multiplier within this share of its bound may be at it
REFIT_COST = 200.0  # nanoseconds for each row of each fold, roughly


def leave_one_out(
    answers: Answers, family: Family, shared: Trainer | None, workers: Workers
) -> Sequence[int]:
    """Record the folds that follow from the full fit. Returns those that are left to do in full."""
    began, search, recipe = time.perf_counter(), answers.search, family.recipe
    rows, variants = search.splits.rows, family.variants.values()
    if PROBABILITIES in search.methods or not all(
        v.recipe.task.is_separable_by_row for v in variants
    ):
        return range(len(rows))
    targets, rescaling = recipe.task.weigh(search.targets), None
    if shared is None and (rescaled := _rescaled(search, family, targets)):
        X, rescaling = rescaled
        shared = recipe.trainer(X, targets.sample_weight, workers)
    fits = shared_fits(family, targets)
    if not isinstance(shared, RefittingTrainer) or not all(_is_sound(f, shared) for f in fits):
        return range(len(rows))
    skipped = _is_last_of_its_kind(targets)
    if rescaling is not None:
        skipped |= rescaling.irregular
    else:
        shared.share_among_folds()
    for fit in fits:
        job, costs = fit.job(shared, targets, rows, targets.values), fit.costs
        for stretch, machines in job.along(costs, keeps_solutions=True):
            fit.checked(machines)
            refits = _Refits(answers, fit, job, shared, machines, costs[stretch], skipped)
            refits.record(rescaling)
            answers.shortfalls.append(fit.checked(machines))
    answers.book(family, slice(None), (time.perf_counter() - began) / len(rows))
    return np.flatnonzero(skipped).tolist()


def _is_sound(fit: SharedFit, trainer: RefittingTrainer) -> bool:
    is_unique = has_unique_optimum(
        fit.members[0].variant.recipe, trainer, fit.head, may_factor=True
    )
    return is_unique and all(trainer.depends_on_support_alone(head) for _, head in fit.members)


def _is_last_of_its_kind(targets: Targets) -> np.ndarray:
    """Without its only row a class is gone, and with it some of the machines."""
    has_weight = targets.sample_weight > 0
    kinds = targets.values if len(targets.classes) else np.zeros(len(has_weight), np.int64)
    return (np.bincount(kinds, has_weight)[kinds] == 1) & has_weight


def _rescaled(
    search: Search, family: Family, targets: Targets
) -> tuple[np.ndarray, Rescaling] | None:
    """The features of all rows, if each fold's differ from them only by a shift and a stretch."""
    recipe, X, weights = family.recipe, search.matrix, targets.sample_weight
    if not isinstance(X, np.ndarray) or callable(recipe.kernel) or recipe.n_landmarks:
        return None
    if not family.steps:
        degree = 1 if recipe.kernel == "laplacian" else 2
        return (X, Rescaling.of_gamma(X, weights, degree)) if recipe.scales_gamma else None
    # Only equally weighted, standardised columns give every fold the same gamma.
    if not is_plain_scaler(family.steps, search.X) or (recipe.scales_gamma and np.ptp(weights)):
        return None
    X = standardised(X, search.splits.rows, search.splits.rows[:0]).train
    return X, Rescaling.of_scaler(X)


@dataclass
class _Refits:
    """Turns the `full` machines' score for each row into that of the machines without the row."""

    answers: Answers
    fit: SharedFit
    job: Job
    trainer: RefittingTrainer
    full: Machines
    costs: np.ndarray
    skipped: np.ndarray  # rows whose scores are of no use

    def record(self, rescaling: Rescaling | None) -> None:
        full, members, n = self.full, self.fit.members, len(self.skipped)
        shifts = [full.shifts(head) for _, head in members]
        if rescaling is None:
            wanted = self._influential() & ~self.skipped[full.problems.rows]
            found = self._refit_entries(wanted)
        for chunk in row_chunks(n, len(members) * len(self.costs) * full.problems.size):
            rows = np.arange(chunk.start, chunk.stop)
            unshifted = full.scores(self.trainer.X, rows)
            scores = np.stack([unshifted - shift for shift in shifts])
            if rescaling is None:
                problems = full.problems
                c, entries = np.nonzero(
                    wanted & (problems.rows >= chunk.start) & (problems.rows < chunk.stop)
                )
                places = problems.rows[entries] - chunk.start
                scores[:, places, c, problems.owners[entries]] = found[:, c, entries]
            else:
                self._refit_rescaled(rescaling, rows, scores)
            for (variant, head), own in zip(members, scores, strict=True):
                self.answers.record(variant, head, self.costs, own, rows)

    def _influential(self) -> np.ndarray:
        """(C, entry). With no multiplier off its bounds, b is a midpoint that any row may move."""
        problems, dual = self.full.problems, self.full.solutions.dual
        shares = np.abs(dual) / (problems.weights * np.minimum(self.costs, 1e300)[:, None])
        free = (dual != 0) & (np.abs(shares - 1.0) > AT_BOUND)
        pinned = np.logical_or.reduceat(free, problems.starts[:-1], axis=1)
        return (dual != 0) | ~pinned[:, problems.owners]

    def _refit_entries(self, wanted: np.ndarray) -> np.ndarray:
        """(member, C, entry): for each wanted entry, its machine's score without its row."""
        trainer, problems, n_members = self.trainer, self.full.problems, len(self.fit.members)
        if (quick := trainer.left_out_scores(self.full, self.costs, wanted)) is not None:
            return np.broadcast_to(quick, (n_members, *quick.shape))
        found, owners = np.empty((n_members, *wanted.shape)), problems.owners
        size = max(int(problems.lengths.max()), trainer.n_coefficients)
        step = max(trainer.workers.count, BATCH_ENTRIES // size)
        for c in range(len(self.costs)):
            entries = np.flatnonzero(wanted[c])
            for own in (entries[low : low + step] for low in range(0, len(entries), step)):
                gone = problems.rows[own]
                found[:, c, own] = self._refit(trainer, c, owners[own], gone, np.zeros_like(own))
        return found

    def _refit_rescaled(self, rescaling: Rescaling, rows: np.ndarray, scores: np.ndarray) -> None:
        """Every machine changes with the scale of X, so several folds are solved as one batch."""
        X, workers, problems = self.trainer.X, self.trainer.workers, self.full.problems
        n, schemes = len(X), [h.scheme for _, h in self.fit.members if isinstance(h, Classifier)]
        by_votes = bool(schemes) and all(map(is_by_votes, schemes)) and self.costs[-1] < np.inf
        by_votes = by_votes and DECIDE not in self.answers.search.methods
        size = max(X.size // 2, 2 * n if by_votes else len(problems.rows), 2 * problems.size)
        step = int(np.clip(BATCH_ENTRIES // size, 1, min(MOST_STACKED, 1 + n // 8)))

        def undecided(places: np.ndarray, c: int, known: np.ndarray) -> np.ndarray:
            if not by_votes:
                return ~known
            pairs = zip(schemes, scores, strict=True)
            return np.any([next_machines(s, own[places, c], known) for s, own in pairs], axis=0)

        def refit_folds(places: np.ndarray) -> None:
            trainer = self.trainer.on(rescaling.stacked(X, rows[places]))
            for c in range(len(self.costs)):
                known = np.zeros((len(places), problems.size), bool)
                while (wanted := undecided(places, c, known)).any():
                    copies, machines = np.nonzero(wanted)
                    own = places[copies]
                    scores[:, own, c, machines] = self._refit(
                        trainer, c, machines, rows[own], n * copies
                    )
                    known |= wanted

        places = np.flatnonzero(~self.skipped[rows])
        recipe = self.job.recipe
        side_by_side = recipe.is_linear or fit_side_by_side(n, recipe.budget, workers)
        batches = [places[low : low + step] for low in range(0, len(places), step)]
        workers.map(refit_folds, batches, REFIT_COST * n * len(places) * side_by_side)

    def _refit(
        self,
        trainer: RefittingTrainer,
        c: int,
        machines: np.ndarray,
        gone: np.ndarray,
        offsets: np.ndarray,
    ) -> np.ndarray:
        """(member, machine): the scores of the rows that are gone, in their copies of X."""
        trainer.workers.check()
        full, smaller = self.full.solutions, self.full.smaller[machines]
        batch, entries = without_rows(self.full.problems, machines, gone)
        if offsets.any():
            batch = batch._replace(rows=batch.rows + np.repeat(offsets, batch.lengths))
        dual = full.dual[c].take(entries)
        if not self.job.recipe.is_linear:
            dual = balanced(batch, dual)  # the linear solver restores the balance itself
        found = Solutions(dual[None], full.coef[c, machines][None], full.report[c, machines][None])
        trainer.solve(batch, self.costs[c : c + 1], smaller, found)
        if found.report[0, :, STATUS].any():
            np.maximum.at(full.report[c, :, STATUS], machines, found.report[0, :, STATUS])
        refitted = Machines(trainer, batch, found, smaller)
        values = trainer.own_products(refitted, gone + offsets) + found.report[0, :, INTERCEPT]
        return np.array(
            [
                values - bias_shift(refitted.side_norms(head.exponents[machines]))[0]
                if head.is_shifted
                else values
                for _, head in self.fit.members
            ]
        )
