"""Score recorded answers: the commonest measures directly, the rest by scikit-learn's scorers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from pqsvm.model_selection.answers import DECIDE, PROBABILITIES, Answers
from pqsvm.model_selection.handover import NotShareable, users_step
from pqsvm.model_selection.plan import final_step
from pqsvm.training.tasks import Targets

Measure = Any  # a name, a scorer, or None for the estimator's own `score`

_LABEL_MEASURES = ("accuracy", "balanced_accuracy")
_NUMBER_MEASURES = (
    *("r2", "neg_mean_squared_error"),
    *("neg_root_mean_squared_error", "neg_mean_absolute_error"),
)
_SCORER_TYPE = type(get_scorer("accuracy"))


def is_multimetric(scoring: Any) -> bool:
    return isinstance(scoring, Mapping | list | tuple | set)


def named_measures(estimator: BaseEstimator, scoring: Any) -> dict[str, Measure]:
    """A single measure is called "score". A function that wants the estimator is not shareable."""
    if isinstance(scoring, Mapping):
        measures = dict(scoring)
    elif is_multimetric(scoring):
        measures = {name: name for name in scoring if isinstance(name, str)}
        if len(measures) < len(scoring):
            raise NotShareable
    else:
        measures = {"score": scoring}
    if not measures or not all(isinstance(m, str | _SCORER_TYPE | None) for m in measures.values()):
        raise NotShareable
    last = final_step(estimator)[1]
    if None in measures.values() and isinstance(last, OutlierMixin):
        raise NotShareable
    own = "r2" if isinstance(last, RegressorMixin) else "accuracy"
    return {name: own if measure is None else measure for name, measure in measures.items()}


def methods_of(measures: Mapping[str, Measure]) -> set[str]:
    """The estimator's methods that these measures call."""
    methods = set()
    for measure in measures.values():
        if measure not in _LABEL_MEASURES + _NUMBER_MEASURES:
            with users_step():
                wanted = getattr(get_scorer(measure), "_response_method", "")
            methods.add(wanted if isinstance(wanted, str) else wanted[0])
    return methods


def measure_directly(
    measure: Measure, truth: Targets, outcomes: np.ndarray, starts: np.ndarray
) -> np.ndarray | None:
    """(line of `outcomes`, fold), where `starts` cuts the rows into folds; or None if we cannot."""
    weights, firsts = truth.sample_weight, starts[:-1]
    folds = np.repeat(np.arange(len(firsts)), np.diff(starts))
    if measure not in (_LABEL_MEASURES if len(truth.classes) else _NUMBER_MEASURES):
        return None
    if measure == "balanced_accuracy":
        # Each class that a fold has counts once.
        cells = np.unique(folds * len(truth.classes) + truth.values, return_inverse=True)[1]
        weights = weights / np.maximum(np.bincount(cells, weights)[cells], 1e-300)
    totals = np.add.reduceat(weights, firsts)
    if not totals.all():
        return None

    def means(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values * weights, firsts) / totals

    if len(truth.classes):
        return np.array([means(line == truth.values) for line in outcomes])
    power = 1 if measure == "neg_mean_absolute_error" else 2
    errors = np.array([means(np.abs(line - truth.values) ** power) for line in outcomes])
    if measure != "r2":
        return -np.sqrt(errors) if measure == "neg_root_mean_squared_error" else -errors
    # scikit-learn has its own rules for a fold whose targets are all the same.
    spread = np.maximum.reduceat(truth.values, firsts) - np.minimum.reduceat(truth.values, firsts)
    variances = means((truth.values - means(truth.values)[folds]) ** 2)
    return 1.0 - errors / variances if spread.all() and variances.all() else None


class _Recorded(BaseEstimator):
    """Stands in for a fitted candidate. Its X is places among the recorded answers."""

    def __init__(self, answers: Answers, candidate: int) -> None:
        self.answers, self.candidate = answers, candidate

    def predict(self, places: np.ndarray) -> np.ndarray:
        return self.answers.predictions(self.candidate, places)


class _RecordedRegressor(RegressorMixin, _Recorded):
    pass


class _RecordedDetector(OutlierMixin, _Recorded):
    def decision_function(self, places: np.ndarray) -> np.ndarray:
        return self.answers.responses[DECIDE, self.candidate][places]


class _RecordedClassifier(ClassifierMixin, _Recorded):
    decision_function = _RecordedDetector.decision_function

    @property
    def classes_(self) -> np.ndarray:
        return self.answers.search.targets.classes

    def predict_proba(self, places: np.ndarray) -> np.ndarray:
        return self.answers.responses[PROBABILITIES, self.candidate][places]


def measure_folds(answers: Answers, measure: Measure, weighted: bool = False) -> np.ndarray:
    """(candidate, set of scored rows): each fold's test rows, then any training rows."""
    search = answers.search
    rows, starts = search.splits.rows, search.splits.starts
    truth = search.targets.take(rows)
    kind: type[_Recorded] = _RecordedRegressor if search.is_regression else _RecordedClassifier
    if not (search.is_regression or len(truth.classes)):
        kind = _RecordedDetector
    else:
        unweighted = truth._replace(sample_weight=np.ones(len(rows)))
        direct = measure_directly(
            measure, truth if weighted else unweighted, answers.outcomes, starts
        )
        if direct is not None:
            return direct
    if weighted or search.y is None:
        raise NotShareable
    y = truth.classes[truth.values] if len(truth.classes) else np.ravel(search.y)[rows]
    folds = np.split(np.arange(len(rows)), starts[1:-1])
    models = [kind(answers, candidate) for candidate in range(len(answers.outcomes))]
    with users_step():
        scorer = get_scorer(measure)
        return np.array([[scorer(m, places, y[places]) for places in folds] for m in models], float)
