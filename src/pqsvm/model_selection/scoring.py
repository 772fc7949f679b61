"""Score recorded answers: the two commonest measures directly, the rest by scikit-learn."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from pqsvm.model_selection.engine import Answers
from pqsvm.model_selection.plan import NotShareable

_DIRECT = (None, "accuracy", "balanced_accuracy")
_SCORER_TYPE = type(get_scorer("accuracy"))


def named_measures(scoring: Any) -> dict[str, Any]:
    """A single measure is called "score". A function that wants the estimator is not shareable."""
    if isinstance(scoring, Mapping):
        measures = dict(scoring)
    elif isinstance(scoring, list | tuple | set):
        measures = {name: name for name in scoring if isinstance(name, str)}
        if len(measures) < len(scoring):
            raise NotShareable
    else:
        measures = {"score": scoring}
    if not measures or not all(isinstance(m, str | _SCORER_TYPE | None) for m in measures.values()):
        raise NotShareable
    return measures


def is_multimetric(scoring: Any) -> bool:
    return isinstance(scoring, Mapping | list | tuple | set)


def needs_decisions(measures: Mapping[str, Any]) -> bool:
    methods = set()
    for measure in measures.values():
        if measure not in _DIRECT:
            wanted = getattr(get_scorer(measure), "_response_method", "predict_proba")
            methods.add(wanted if isinstance(wanted, str) else wanted[0])
    if methods - {"predict", "decision_function"}:
        raise NotShareable
    return "decision_function" in methods


class _Recorded(ClassifierMixin, BaseEstimator):
    """Stands in for a fitted candidate. Its X is places among the recorded answers."""

    def __init__(self, answers: Answers, candidate: int) -> None:
        self.answers, self.candidate, self.classes_ = answers, candidate, answers.classes

    def predict(self, places: np.ndarray) -> np.ndarray:
        return self.classes_[self.answers.labels[self.candidate, places]]

    def decision_function(self, places: np.ndarray) -> np.ndarray:
        assert self.answers.decisions is not None
        return self.answers.decisions[self.candidate][places]


def measure_folds(answers: Answers, measure: Any, weighted: bool) -> np.ndarray:
    """(candidate, set of scored rows): each fold's test rows, then any training rows."""
    rows, starts = answers.splits.rows, answers.splits.starts
    truth = answers.truth[rows]
    if measure in _DIRECT:
        weights = answers.sample_weight[rows] if weighted else np.ones(len(rows))
        if measure == "balanced_accuracy":
            # Each class that a fold has counts once.
            cells = (
                np.repeat(np.arange(len(starts) - 1), np.diff(starts)) * len(answers.classes)
                + truth
            )
            cells = np.unique(cells, return_inverse=True)[1]
            weights = weights / np.maximum(np.bincount(cells, weights)[cells], 1e-300)
        hits = [
            np.add.reduceat((labels == truth) * weights, starts[:-1]) for labels in answers.labels
        ]
        return np.array(hits) / np.add.reduceat(weights, starts[:-1])
    if weighted:
        raise NotShareable
    scorer, y = get_scorer(measure), answers.classes[truth]
    folds = np.split(np.arange(len(rows)), starts[1:-1])
    models = (_Recorded(answers, candidate) for candidate in range(len(answers.labels)))
    return np.array(
        [[scorer(model, places, y[places]) for places in folds] for model in models], float
    )
