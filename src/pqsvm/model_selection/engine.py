"""Fit every candidate on every fold, sharing whatever work cannot change a result.

A fold's answers must depend on its training rows alone. Kernel values may always be shared. A
solution that saw the held-out rows may start a fold, or excuse it from being fitted, only where
`has_unique_optimum` holds.
"""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from pqsvm.kernels.basis import take_rows
from pqsvm.model.fitted import Rows, row_chunks
from pqsvm.model_selection.answers import PROBABILITIES, Answers, Search
from pqsvm.model_selection.handover import NotShareable
from pqsvm.model_selection.left_out import leave_one_out
from pqsvm.model_selection.plan import Family
from pqsvm.model_selection.sharing import SharedFit, shared_fits
from pqsvm.model_selection.splits import FoldRows, is_plain_scaler, standardised, transformed
from pqsvm.runtime.cluster import cluster_is_active, cluster_size, spread
from pqsvm.runtime.progress import progress_bar
from pqsvm.runtime.threads import WORTH_WATCHING, Workers
from pqsvm.training.calibration import calibrated
from pqsvm.training.fitting import TASKS_A_WORKER
from pqsvm.training.kernel_trainer import fit_side_by_side
from pqsvm.training.machines import Job, has_unique_optimum
from pqsvm.training.outcome import warn_if_unconverged
from pqsvm.training.starts import Start
from pqsvm.training.trainers import Machines, Trainer

LEAST_FOLDS_TO_SEED = 8  # with fewer, folds differ too much for one to start another
LEAST_THREADED_SIZE = 600  # rows × costs: shorter fits are mostly Python, which threads slow down
ROW_COST = 1e3  # nanoseconds that a fold takes for each training row, at the least
WATCHED_ROWS = 1000  # from here a fold may be long, so the caller's thread stays free for Ctrl-C


def answer(search: Search, n_jobs: int | None, verbose: int) -> Answers:
    if n_jobs == 0:
        raise NotShareable
    n_jobs, n_folds = search.n_jobs if n_jobs is None else n_jobs, search.splits.size
    with progress_bar("Cross-validating", len(search.families) * n_folds, verbose > 0) as advance:
        if cluster_is_active():
            answers = _answer_on_cluster(search)
        else:
            answers = _answer_here(search, search.families, range(n_folds), n_jobs, advance)
    limits = [family.recipe.settings.max_iter for family in search.families]
    max_iter = min((limit for limit in limits if limit >= 0), default=-1)
    warn_if_unconverged(answers.shortfalls, max_iter, stacklevel=4)
    return answers


def _answer_here(
    search: Search,
    families: list[Family],
    folds: range,
    n_jobs: int | None,
    advance: Callable[[float], None] = lambda steps: None,
) -> Answers:
    with Workers(n_jobs) as workers:
        loop = FoldLoop(Answers.blank(search), workers, advance)
        loop.run(families, folds)
    return loop.answers


def _answer_on_cluster(search: Search) -> Answers:
    """A task is one family on some of the folds; leave-one-out keeps its folds together."""
    families, n_folds, pieces = search.families, search.splits.size, 1
    if not search.splits.leaves_one_out:
        pieces = min(n_folds, -(-TASKS_A_WORKER * cluster_size() // len(families)))
    tasks = [(family, range(k, n_folds, pieces)) for family in families for k in range(pieces)]
    parts = spread(_answer_part, ((search, *task) for task in tasks))
    answers = Answers.blank(search)
    for task, part in zip(tasks, parts, strict=True):
        answers.merge(part, *task)
    return answers


def _answer_part(search: Search, family: Family, folds: range) -> Answers:
    answers = _answer_here(search, [family], folds, search.n_jobs)
    # The data need not travel back.
    return replace(answers, search=replace(search, X=None, y=None, matrix=None))


def _fold_rows(search: Search, steps_key: Hashable, for_function: bool, fold: int) -> FoldRows:
    steps = next(family.steps for family in search.families if family.steps_key == steps_key)
    splits, matrix = search.splits, search.matrix
    train, scored = splits.train(fold), splits.rows[splits.places(fold)]
    if not steps:
        return FoldRows(take_rows(matrix, train), take_rows(matrix, scored))
    if is_plain_scaler(steps, search.X) and not for_function:
        return standardised(matrix, train, scored)
    return transformed(steps, search.X, search.y, train, scored, for_function)


class FoldLoop:
    def __init__(
        self, answers: Answers, workers: Workers, advance: Callable[[float], None]
    ) -> None:
        self.search, self.answers = answers.search, answers
        self.workers, self.advance = workers, advance
        # Families that follow each other on one fold share its preprocessing.
        self.fold_rows = lru_cache(workers.count + 1)(partial(_fold_rows, self.search))
        self.starts: dict[Hashable, Start] = {}

    def run(self, families: list[Family], folds: Sequence[int]) -> None:
        separate = []
        for family in families:
            shared, own = self._shared_trainer(family), folds
            if self.search.splits.leaves_one_out:
                own = leave_one_out(self.answers, family, shared, self.workers)
                self.advance(len(folds) - len(own))
            if shared is not None and shared.share_among_folds():
                self._run_folds([family], own, shared)
            elif len(own) < len(folds):
                self._run_folds([family], own, None)
            else:
                separate.append(family)
        self._run_folds(separate, folds, None)

    def _shared_trainer(self, family: Family) -> Trainer | None:
        """One trainer on all the rows, if no fold changes its features."""
        recipe, search = family.recipe, self.search
        if family.steps or recipe.scales_gamma or recipe.n_landmarks is not None:
            return None
        if recipe.kernel != "precomputed":
            # Where optima are many, even the rounding or the route that other rows cause may show.
            fits = shared_fits(family, recipe.task.weigh(search.targets))
            if recipe.depends_on_start or any((fit.head.smaller != 2.0).any() for fit in fits):
                return None
        return recipe.trainer(search.matrix, search.targets.sample_weight, self.workers)

    def _run_folds(
        self, families: list[Family], folds: Sequence[int], shared: Trainer | None
    ) -> None:
        tasks = [(family, fold) for fold in folds for family in families]
        if not tasks:
            return
        n, count = len(self.search.splits.train(0)), self.workers.count
        work = max(len(tasks) * n * ROW_COST, WORTH_WATCHING * (n > WATCHED_ROWS))
        work *= self._gain_from_threads(families, n)
        # The first fold's solutions start the others.
        lead = len(families) if len(folds) >= LEAST_FOLDS_TO_SEED else 0
        # Tasks that would leave threads idle come last, and spread their machines instead.
        spare = (len(tasks) - lead) % count if len(self.search.targets.classes) > 2 * count else 0
        for own, leads, side_by_side in (
            (tasks[:lead], True, True),
            (tasks[lead : len(tasks) - spare], False, True),
            (tasks[len(tasks) - spare :], False, False),
        ):
            run = partial(self._run_fold, shared, leads)
            self.workers.map(run, own, work * (side_by_side and len(own) > 1))

    def _gain_from_threads(self, families: list[Family], n_rows: int) -> bool:
        """Whether folds should run side by side. A user's kernel function may not be safe so."""
        for recipe in (family.recipe for family in families):
            if callable(recipe.kernel):
                return False
            if not (recipe.is_linear or fit_side_by_side(n_rows, recipe.budget, self.workers)):
                return False
        longest_path = max(len(v.costs) for family in families for v in family.variants.values())
        return n_rows * longest_path >= LEAST_THREADED_SIZE

    def _run_fold(self, shared: Trainer | None, leads: bool, task: tuple[Family, int]) -> None:
        family, fold = task
        began, recipe, splits = time.perf_counter(), family.recipe, self.search.splits
        train, places = splits.train(fold), splits.places(fold)
        targets = recipe.task.weigh(self.search.targets.take(train))
        if not targets.sample_weight.any():
            raise NotShareable
        if shared is None:
            X, X_scored = self.fold_rows(family.steps_key, callable(recipe.kernel), fold)
            trainer, values = recipe.trainer(X, targets.sample_weight, self.workers), targets.values
            rows, scored = np.arange(len(train)), np.arange(len(places))
        else:
            if np.bincount(train).max() > 1:
                raise NotShareable  # a problem has each row of X at most once
            trainer, values, X_scored = shared, self.search.targets.values, shared.X
            rows, scored = train, splits.rows[places]
        for fit in shared_fits(family, targets):
            job, costs, key = (
                fit.job(trainer, targets, rows, values),
                fit.costs,
                (id(family), fit.key),
            )
            start = self.starts.get(key)
            if start is not None and shared is None:
                start = start.renumbered(train, splits.n_rows)
            for stretch, machines in job.along(costs, start):
                self.answers.shortfalls.append(fit.checked(machines))
                if leads and stretch.start == 0 and _may_start_others(job):
                    start = Start.of(machines, 0)
                    self.starts[key] = start if shared else start._replace(rows=train[start.rows])
                self._record(fit, job, costs[stretch], machines, X_scored, scored, places)
        self.answers.book(family, fold, time.perf_counter() - began)
        self.advance(1)

    def _record(
        self,
        fit: SharedFit,
        job: Job,
        costs: np.ndarray,
        machines: Machines,
        X: Rows,
        scored: np.ndarray,
        places: np.ndarray,
    ) -> None:
        shifts = [machines.shifts(head) for _, head in fit.members]
        calibrations = [
            [calibrated(replace(job, head=head), C, machines, c) for c, C in enumerate(costs)]
            if PROBABILITIES in self.search.methods
            else []
            for _, head in fit.members
        ]
        for chunk in row_chunks(len(scored), len(costs) * machines.problems.size):
            scores = machines.scores(X, scored[chunk])
            for (variant, head), shift, heads in zip(
                fit.members, shifts, calibrations, strict=True
            ):
                shifted = scores - shift if head.is_shifted else scores
                self.answers.record(variant, head, costs, shifted, places[chunk])
                for c, own in enumerate(heads):
                    self.answers.record_probabilities(
                        variant, own, costs[c], shifted[:, c], places[chunk]
                    )


def _may_start_others(job: Job) -> bool:
    # Each fold draws its own landmarks, so their weights do not carry over.
    recipe = job.recipe
    return recipe.n_landmarks is None and has_unique_optimum(recipe, job.trainer, job.head)
