"""Fit every candidate on every fold, and record what it says of the rows that the fold scores."""

import copy
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sklearn

from pqsvm.estimators.base import row_count
from pqsvm.estimators.inputs import checked_weights, encoded_labels
from pqsvm.model.scheme import Scheme
from pqsvm.model_selection.left_out import LeftOut, can_skip_rows
from pqsvm.model_selection.plan import Family, NotShareable, Variant, families_of, final_step
from pqsvm.model_selection.rescaling import Rescaling
from pqsvm.model_selection.splits import (
    Features,
    Splits,
    is_plain_scaler,
    numeric,
    standardised,
    transformed,
)
from pqsvm.runtime.cluster import cluster_is_active, cluster_size, is_dask, spread
from pqsvm.runtime.progress import progress_bar
from pqsvm.runtime.threads import WORTH_WATCHING, Workers, serial_blas
from pqsvm.solvers.batch import REPORT_SIZE, Solutions
from pqsvm.training.kernel_trainer import KernelTrainer, fit_side_by_side
from pqsvm.training.machines import CHUNK_SCORES, shifts_of
from pqsvm.training.outcome import check_kernel, raise_for_failure, warn_if_unconverged
from pqsvm.training.recipe import check_size
from pqsvm.training.starts import Start
from pqsvm.training.trainers import Trainer

LEAST_FOLDS_TO_SEED = 8  # with fewer, folds differ too much for one to start another


class Answers:
    """Each candidate's predictions, in the order of `splits.rows`.

    Building one raises `NotShareable` or a `ValueError` where scikit-learn should take the job: it
    knows how to report a fit that fails.
    """

    def __init__(
        self,
        estimator: Any,
        candidates: Sequence[Mapping[str, Any]],
        X: Any,
        y: Any,
        groups: Any,
        cv: Any,
        fit_params: Mapping[str, Any],
        *,
        score_train: bool = False,
        keep_decisions: bool = False,
    ) -> None:
        prefix, last = final_step(estimator)
        if set(fit_params) - {f"{prefix}sample_weight"} or y is None:
            raise NotShareable
        if sklearn.get_config()["enable_metadata_routing"] or is_dask(X):
            raise NotShareable
        self.families = families_of(estimator, candidates)
        self.n_jobs = getattr(last, "n_jobs", None)
        self.X, self.y, n = X, y, row_count(X) if hasattr(X, "shape") else len(X)
        self.classes, self.truth = encoded_labels(y, n)
        self.sample_weight = checked_weights(fit_params.get(f"{prefix}sample_weight"), n)
        direct = (not f.steps or is_plain_scaler(f.steps, X) for f in self.families)
        with serial_blas:
            self.matrix: Any = numeric(X) if any(direct) else None
        if any(f.steps and f.recipe.kernel == "precomputed" for f in self.families):
            raise NotShareable
        self.splits = Splits(cv, X, y, groups, n, score_train)
        if not np.diff(self.splits.starts).all():
            raise NotShareable
        self.labels = np.empty((len(candidates), len(self.splits.rows)), np.int32)
        self.decisions: dict[int, np.ndarray] | None = {} if keep_decisions else None
        self.seconds = np.zeros((len(candidates), self.splits.size))
        self._reports: list[np.ndarray] = []
        self._starts: dict[Hashable, Start] = {}

    def compute(self, n_jobs: int | None, verbose: int) -> None:
        if n_jobs == 0:
            raise NotShareable
        n_jobs, n_folds = self.n_jobs if n_jobs is None else n_jobs, self.splits.size
        with progress_bar("Cross-validating", len(self.families) * n_folds, verbose > 0) as advance:
            if cluster_is_active():
                self._compute_on_cluster()
            else:
                self._compute_here(self.families, range(n_folds), n_jobs, advance)
        warn_if_unconverged(np.concatenate(self._reports), -1, stacklevel=4)

    def _compute_here(
        self,
        families: list[Family],
        folds: range,
        n_jobs: int | None,
        advance: Callable[[float], None],
    ) -> None:
        with Workers(n_jobs) as self._workers:
            self._advance = advance
            self._features = lru_cache(self._workers.count + 1)(self._fold_features)
            separate = [family for family in families if not self._run_shared(family, folds)]
            self._run_folds(separate, folds, None)
        del self._features

    def _compute_on_cluster(self) -> None:
        """A task is one family on some of the folds; leave-one-out keeps its folds together."""
        n_folds = self.splits.size
        pieces = (
            1
            if self.splits.leaves_one_out
            else min(n_folds, -(-2 * cluster_size() // len(self.families)))
        )
        tasks = [
            (family, range(k, n_folds, pieces)) for family in self.families for k in range(pieces)
        ]
        parts = spread(Answers._part, ((self, *task) for task in tasks))
        for (family, folds), (labels, decisions, seconds, reports) in zip(
            tasks, parts, strict=True
        ):
            places = np.concatenate([self.splits.places(fold) for fold in folds])
            self.labels[np.ix_(np.array(family.candidates), places)] = labels[:, places]
            self.seconds[family.candidates] += seconds
            self._reports += reports
            for candidate, values in (decisions or {}).items():
                assert self.decisions is not None
                self.decisions.setdefault(candidate, np.empty_like(values))[places] = values[places]

    def _part(self, family: Family, folds: range) -> tuple[Any, ...]:
        own = copy.copy(self)
        own.labels, own.seconds = np.empty_like(self.labels), np.zeros_like(self.seconds)
        own.decisions, own._reports, own._starts = copy.copy(self.decisions), [], {}
        own._compute_here([family], folds, self.n_jobs, lambda steps: None)
        return (
            own.labels[family.candidates],
            own.decisions,
            own.seconds[family.candidates],
            own._reports,
        )

    def _run_shared(self, family: Family, folds: Sequence[int]) -> bool:
        """Run a family on one kernel for all folds, if no fold changes it and that saves work."""
        recipe, splits = family.recipe, self.splits
        scaled = recipe.gamma == "scale" and isinstance(recipe.kernel, str)
        scaled = scaled and recipe.kernel not in ("linear", "precomputed")
        can_start_from_all = splits.leaves_one_out and not recipe.zero_one
        can_start_from_all = can_start_from_all and recipe.class_weight != "balanced"
        if family.steps or scaled or recipe.n_landmarks is not None:
            if recipe.kernel == "precomputed":
                raise NotShareable
            return can_start_from_all and self._run_rescaled(family, scaled)
        kernel = recipe.resolved_kernel(self.matrix, self.sample_weight)
        if recipe.kernel == "precomputed" and self.matrix.shape[0] != self.matrix.shape[1]:
            raise NotShareable
        trainer = recipe.trainer(kernel, self.matrix, self.sample_weight, self._workers)
        if isinstance(trainer, KernelTrainer) and trainer.gram.fits and not trainer.gram.is_narrow:
            trainer.gram.store(self._workers)
        if can_start_from_all:
            folds = self._leave_one_out(family, trainer, self.matrix, None)
            self._advance(splits.size - len(folds))
        elif (
            isinstance(trainer, KernelTrainer)
            and kernel is not None
            and trainer.gram.matrix is None
        ):
            return False
        self._run_folds([family], folds, trainer)
        return True

    def _run_rescaled(self, family: Family, scales_gamma: bool) -> bool:
        """Leave one out where the folds' features differ only by a shift and a stretch."""
        recipe, X, rows = family.recipe, self.matrix, self.splits.rows
        if not isinstance(X, np.ndarray) or callable(recipe.kernel) or recipe.n_landmarks:
            return False
        weights = self._weigh(family, rows)[0]
        if not family.steps:
            rescaling = Rescaling.of_gamma(X, weights, 1 if recipe.kernel == "laplacian" else 2)
        elif is_plain_scaler(family.steps, self.X) and not (scales_gamma and np.ptp(weights)):
            # Equally weighted, standardised columns give every fold the same gamma.
            X = standardised(X, rows, rows[:0]).train
            rescaling = Rescaling.of_scaler(X)
        else:
            return False
        trainer = recipe.trainer(recipe.resolved_kernel(X, weights), X, weights, self._workers)
        folds = self._leave_one_out(family, trainer, X, rescaling)
        self._advance(len(rows) - len(folds))
        self._run_folds([family], folds, None)
        return True

    def _run_folds(
        self, families: list[Family], folds: Sequence[int], shared: Trainer | None
    ) -> None:
        n = len(self.splits.train(0))
        tasks = [(family, fold) for fold in folds for family in families]
        roomy = all(
            f.recipe.is_linear or fit_side_by_side(n, f.recipe.budget, self._workers)
            for f in families
        )
        roomy = roomy and not any(callable(family.recipe.kernel) for family in families)
        # Very short fits are mostly Python, which threads only slow down.
        longest_path = max((len(v.costs) for f in families for v in f.variants.values()), default=0)
        roomy = roomy and n * longest_path >= 600
        work = max(len(tasks) * n * 1e3, WORTH_WATCHING * (n > 1000)) * roomy
        # The first fold's solutions start the others.
        lead = len(families) if len(folds) >= LEAST_FOLDS_TO_SEED else 0
        # Tasks that would leave threads idle come last, and spread their machines instead.
        count = self._workers.count
        spare = (len(tasks) - lead) % count if len(self.classes) > 2 * count else 0
        for own, leads, side_by_side in (
            (tasks[:lead], True, True),
            (tasks[lead : len(tasks) - spare], False, True),
            (tasks[len(tasks) - spare :], False, False),
        ):
            run = partial(self._run_fold, shared, leads)
            self._workers.map(run, own, work * (side_by_side and len(own) > 1))

    def _fold_features(self, steps_key: Hashable, fold: int) -> Features:
        steps = next(family.steps for family in self.families if family.steps_key == steps_key)
        train, scored = self.splits.train(fold), self.splits.rows[self.splits.places(fold)]
        if not steps:
            return Features(self.matrix[train], self.matrix[scored])
        if is_plain_scaler(steps, self.X):
            return standardised(self.matrix, train, scored)
        return transformed(steps, self.X, self.y, train, scored)

    def _weigh(
        self, family: Family, train: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[list[tuple[Variant, Scheme]]]]:
        """The rows' sample weights and whole weights, and the variants that can share each fit."""
        labels = self.truth[train]
        sample_weight, class_weight, present = family.recipe.weigh(
            self.classes, labels, self.sample_weight[train]
        )
        weights = sample_weight * class_weight[labels]
        groups: dict[Hashable, list[tuple[Variant, Scheme]]] = {}
        for variant in family.variants.values():
            scheme = variant.scheme(self.classes, present)
            check_kernel(variant.recipe, scheme)
            check_size(scheme, labels)
            groups.setdefault(scheme.training_key, []).append((variant, scheme))
        return sample_weight, weights, list(groups.values())

    def _run_fold(self, shared: Trainer | None, leads: bool, task: tuple[Family, int]) -> None:
        family, fold = task
        began, recipe = time.perf_counter(), family.recipe
        train, places = self.splits.train(fold), self.splits.places(fold)
        sample_weight, weights, groups = self._weigh(family, train)
        if shared is None:
            X, X_scored = self._features(family.steps_key, fold)
            kernel = recipe.resolved_kernel(X, sample_weight)
            trainer = recipe.trainer(kernel, X, sample_weight, self._workers)
            rows, scored, labels = np.arange(len(train)), np.arange(len(places)), self.truth[train]
        else:
            if np.bincount(train).max() > 1:
                raise NotShareable
            trainer, X, X_scored = shared, self.matrix, self.matrix
            rows, scored, labels = train, self.splits.rows[places], self.truth
        for group in groups:
            scheme, costs = group[0][1], _costs(group)
            problems = scheme.problems(labels[rows], weights, rows)
            solutions = Solutions.zeros(problems, len(costs), trainer.n_coefficients)
            named = problems if shared else problems._replace(rows=train[problems.rows])
            key = id(family), scheme.training_key
            seeds = not recipe.zero_one and recipe.n_landmarks is None
            if seeds and key in self._starts:
                self._starts[key].seed(named, solutions)
            recipe.solve(trainer, X, problems, costs, scheme.smaller, solutions)
            if leads:
                self._starts[key] = Start.of(named, solutions)
            self._check(group, solutions)
            pairs = (labels, scheme.code) if scheme.is_pairwise else None
            shifts = [shifts_of(trainer, own, problems, solutions) for _, own in group]
            step = max(256, CHUNK_SCORES // (len(costs) * problems.size))
            for part in (slice(low, low + step) for low in range(0, len(scored), step)):
                scores = trainer.scores(
                    problems, solutions, scheme.smaller, X_scored, scored[part], pairs
                )
                for (variant, own), shift in zip(group, shifts, strict=True):
                    shifted = scores - shift if own.is_shifted else scores
                    self._record(variant, own, costs, shifted, places[part])
        self._book(family, fold, time.perf_counter() - began)
        self._advance(1)

    def _leave_one_out(
        self, family: Family, trainer: Trainer, X: Any, rescaling: Rescaling | None
    ) -> Sequence[int]:
        """Return the folds that are left to do in full."""
        began, rows = time.perf_counter(), self.splits.rows
        _, weights, groups = self._weigh(family, rows)
        if not all(can_skip_rows(trainer, scheme) for group in groups for _, scheme in group):
            return range(len(rows))
        # Without its only row a class is gone, and with it some of the machines.
        alone = (np.bincount(self.truth, weights > 0)[self.truth] == 1) & (weights > 0)
        skipped = alone if rescaling is None else alone | rescaling.irregular
        for group in groups:
            schemes, costs = [scheme for _, scheme in group], _costs(group)
            problems = schemes[0].problems(self.truth, weights, rows)
            solutions = Solutions.zeros(problems, len(costs), trainer.n_coefficients)
            trainer.solve(problems, costs, schemes[0].smaller, solutions)
            self._check(group, solutions)
            pairs = (self.truth, schemes[0].code) if schemes[0].is_pairwise else None
            full = trainer.scores(problems, solutions, schemes[0].smaller, X, rows, pairs)
            scores = [full - shifts_of(trainer, own, problems, solutions) for own in schemes]
            left_out = LeftOut(trainer, schemes, problems, solutions, costs, skipped, scores)
            if rescaling is None:
                left_out.rescore()
            else:
                left_out.rescore_rescaled(X, rescaling, labels_only=self.decisions is None)
            for (variant, scheme), own in zip(group, scores, strict=True):
                self._record(variant, scheme, costs, own, rows)
        self._book(family, slice(None), (time.perf_counter() - began) / len(rows))
        return np.flatnonzero(skipped).tolist()

    def _check(self, group: list[tuple[Variant, Scheme]], solutions: Solutions) -> None:
        for variant, scheme in group:
            raise_for_failure(variant.recipe, scheme, self.classes, solutions.report)
        self._reports.append(solutions.report.reshape(-1, REPORT_SIZE))

    def _record(
        self,
        variant: Variant,
        scheme: Scheme,
        costs: np.ndarray,
        scores: np.ndarray,
        places: np.ndarray,
    ) -> None:
        flat, columns = scores.reshape(-1, scores.shape[2]), costs.searchsorted(variant.costs)
        labels = scheme.predict(flat).reshape(len(places), len(costs))
        self.labels[np.array(variant.candidates)[:, None], places] = labels.T[columns]
        if self.decisions is None:
            return
        if not scheme.present.all():
            raise NotShareable
        decisions = variant.estimator._decisions(scheme, flat)
        decisions = decisions.reshape(len(places), len(costs), *decisions.shape[1:])
        for candidate, column in zip(variant.candidates, columns, strict=True):
            empty = np.empty((len(self.splits.rows), *decisions.shape[2:]))
            self.decisions.setdefault(candidate, empty)[places] = decisions[:, column]

    def _book(self, family: Family, folds: int | slice, seconds: float) -> None:
        """Candidates that share work share its time evenly."""
        self.seconds[family.candidates, folds] = seconds / len(family.candidates)


def _costs(group: list[tuple[Variant, Scheme]]) -> np.ndarray:
    return np.array(sorted({C for variant, _ in group for C in variant.costs}))
