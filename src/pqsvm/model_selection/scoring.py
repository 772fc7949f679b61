"""Score recorded answers: the commonest measures directly, the rest by scikit-learn's scorers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from pqsvm.model_selection.answers import DECIDE, PROBABILITIES, Answers
from pqsvm.model_selection.handover import NotShareable, users_step
from pqsvm.model_selection.measures import (
    OF_DECISIONS,
    OF_LABELS,
    OF_NUMBERS,
    ScoredRows,
    measure_directly,
)
from pqsvm.model_selection.plan import final_step

Measure = Any  # a name, a scorer, or None for the estimator's own `score`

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
        if measure not in OF_LABELS | OF_NUMBERS:
            with users_step():
                wanted = getattr(get_scorer(measure), "_response_method", "")
            methods.add(wanted if isinstance(wanted, str) else wanted[0])
    return methods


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
        scored = truth if weighted else truth._replace(sample_weight=np.ones(len(rows)))
        given = list(answers.outcomes)
        if measure in OF_DECISIONS:
            given = [answers.responses[DECIDE, candidate] for candidate in range(len(given))]
        direct = measure_directly(measure, ScoredRows(scored, starts), given)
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
