"""A search as our loop takes it, and the record of what each candidate says of each fold's rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.base import ClassifierMixin
from sklearn.model_selection import check_cv

from pqsvm.estimators.inputs import checked_targets
from pqsvm.model.fitted import Rows
from pqsvm.model.heads import Classifier, Head
from pqsvm.model_selection.handover import NotShareable, users_step
from pqsvm.model_selection.plan import Family, Variant, families_of, final_step
from pqsvm.model_selection.splits import Splits, as_input, is_plain_scaler
from pqsvm.runtime.cluster import is_dask
from pqsvm.runtime.threads import serial_blas
from pqsvm.training.outcome import Shortfall
from pqsvm.training.tasks import Regressing, Targets

PREDICT, DECIDE, PROBABILITIES = "predict", "decision_function", "predict_proba"


@dataclass
class Search:
    """Every candidate is to be fitted on every fold, and asked by each of `methods`."""

    families: list[Family]
    X: Any  # as the user gave them, for their own steps
    y: Any
    matrix: Rows  # X as the estimator takes it; None where only the user's steps read X
    targets: Targets
    splits: Splits
    methods: Collection[str]
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        estimator: Any,
        candidates: Sequence[Mapping[str, Any]],
        X: Any,
        y: Any,
        groups: Any,
        cv: Any,
        fit_params: Mapping[str, Any],
        methods: Collection[str],
        score_train: bool = False,
    ) -> Self:
        """Raises one of `handover.HANDED_OVER` where scikit-learn should take the job."""
        prefix, last = final_step(estimator)
        if set(fit_params) - {f"{prefix}sample_weight"}:
            raise NotShareable
        if sklearn.get_config()["enable_metadata_routing"] or is_dask(X):
            raise NotShareable
        families = families_of(estimator, candidates)
        if not all(_can_answer(family, methods) for family in families):
            raise NotShareable
        direct = [f for f in families if not f.steps or is_plain_scaler(f.steps, X)]
        for_function = {callable(family.recipe.kernel) and not family.steps for family in direct}
        if len(for_function) > 1:
            raise NotShareable
        with users_step(), serial_blas:
            matrix = as_input(X, for_function.pop()) if direct else None
            cv = check_cv(cv, y, classifier=isinstance(last, ClassifierMixin))
            splits = Splits(cv, X, y, groups, score_train)
            weights = fit_params.get(f"{prefix}sample_weight")
            subjects = groups if PROBABILITIES in methods else None
            targets = checked_targets(last, y, weights, splits.n_rows, subjects)
        is_square = isinstance(matrix, np.ndarray) and matrix.shape[1:] == matrix.shape[:1]
        if any(f.recipe.kernel == "precomputed" for f in families) and not is_square:
            raise NotShareable
        if not np.diff(splits.starts).all():
            raise NotShareable
        return cls(families, X, y, matrix, targets, splits, methods, last.n_jobs)

    @property
    def n_candidates(self) -> int:
        return sum(len(family.candidates) for family in self.families)

    @property
    def is_regression(self) -> bool:
        return isinstance(self.families[0].recipe.task, Regressing)


def _can_answer(family: Family, methods: Collection[str]) -> bool:
    recipe = family.recipe
    if recipe.kernel == "precomputed" and (family.steps or recipe.n_landmarks is not None):
        return False
    has = {PREDICT: True, DECIDE: not isinstance(recipe.task, Regressing)}
    return all(has.get(name, name == PROBABILITIES and recipe.probability) for name in methods)


@dataclass
class Answers:
    """Arrays run along `search.splits.rows`. Outcomes are as a `Head` gives them."""

    search: Search
    outcomes: np.ndarray  # (candidate, place)
    seconds: np.ndarray  # (candidate, fold)
    responses: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)  # method, candidate
    shortfalls: list[Shortfall] = field(default_factory=list)

    @classmethod
    def blank(cls, search: Search) -> Self:
        n, splits = search.n_candidates, search.splits
        outcomes = np.empty((n, len(splits.rows)), np.float64 if search.is_regression else np.int32)
        return cls(search, outcomes, np.zeros((n, splits.size)))

    def predictions(self, candidate: int, places: np.ndarray) -> np.ndarray:
        classes, outcomes = self.search.targets.classes, self.outcomes[candidate, places]
        return classes[outcomes] if len(classes) else outcomes

    def record(
        self,
        variant: Variant,
        head: Head,
        costs: np.ndarray,
        scores: np.ndarray,
        places: np.ndarray,
    ) -> None:
        """`scores` is (row, C, machine), where `costs` may hold any of the variant's."""
        candidates, columns = self.candidates_at(variant, costs)
        flat = scores.reshape(-1, scores.shape[2])
        outcomes = head.outcomes(flat).reshape(len(places), len(costs))
        self.outcomes[candidates[:, None], places] = outcomes.T[columns]
        if DECIDE in self.search.methods:
            _require_all_classes(head)
            decisions = head.decisions(flat)
            decisions = decisions.reshape(len(places), len(costs), *decisions.shape[1:])
            for candidate, column in zip(candidates.tolist(), columns, strict=True):
                self.respond(DECIDE, candidate, places, decisions[:, column])

    def record_probabilities(
        self, variant: Variant, head: Classifier, C: float, scores: np.ndarray, places: np.ndarray
    ) -> None:
        _require_all_classes(head)
        for candidate in self.candidates_at(variant, np.array([C]))[0].tolist():
            self.respond(PROBABILITIES, candidate, places, head.probabilities(scores))

    @staticmethod
    def candidates_at(variant: Variant, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variant's candidates that have one of these costs, and that cost's place."""
        among, columns = np.nonzero(np.array(variant.costs)[:, None] == costs)
        return np.array(variant.candidates)[among], columns

    def respond(self, method: str, candidate: int, places: np.ndarray, values: np.ndarray) -> None:
        if (method, candidate) not in self.responses:
            # Of two threads that get here together, the first one's array is kept.
            blank = np.empty((self.outcomes.shape[1], *values.shape[1:]))
            self.responses.setdefault((method, candidate), blank)
        self.responses[method, candidate][places] = values

    def book(self, family: Family, folds: int | slice, seconds: float) -> None:
        """Candidates that share work share its time evenly."""
        self.seconds[family.candidates, folds] = seconds / len(family.candidates)

    def merge(self, other: "Answers", family: Family, folds: Sequence[int]) -> None:
        """Take over what `other` recorded of one family on some folds."""
        places = np.concatenate([self.search.splits.places(fold) for fold in folds])
        cells = np.ix_(np.array(family.candidates), places)
        self.outcomes[cells] = other.outcomes[cells]
        self.seconds += other.seconds
        self.shortfalls += other.shortfalls
        for (method, candidate), values in other.responses.items():
            self.respond(method, candidate, places, values[places])


def _require_all_classes(head: Head) -> None:
    """scikit-learn has its own rules for the columns of a fold that lacks a class."""
    if isinstance(head, Classifier) and not head.scheme.present.all():
        raise NotShareable
