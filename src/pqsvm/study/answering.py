"""What a fitted table model says of rows that it has not seen."""

import numpy as np

from pqsvm.study.examples import Examples
from pqsvm.study.protocol import Answers
from pqsvm.tables.table_model import TableModel


def answers_of(model: TableModel, test: Examples) -> Answers:
    """Return the predictions, with a classifier's scores and any probabilities."""
    features = model.preprocessor.transform(test.X)
    if model.is_regression:
        return Answers(model.predict_features(features))
    scores = _for_all_labels(model, test, class_scores(model.score_features(features)), -np.inf)
    probabilities = None
    if hasattr(model.estimator, "predict_proba"):
        probabilities = _for_all_labels(model, test, model.estimator.predict_proba(features), 0.0)
    return Answers(scores.argmax(axis=1), scores, probabilities=probabilities)


def class_scores(decision: np.ndarray) -> np.ndarray:
    """Return a column for each class, where two classes have only one score."""
    return np.stack([-decision, decision], axis=-1) if decision.ndim == 1 else decision


def standard_scores(model: TableModel, train: Examples, scores: np.ndarray) -> np.ndarray:
    """Put scores on a scale that folds with different settings share.

    On it, the model's own training rows have a deviation of 1, and 0 lies halfway between the mean
    of a class and that of the rest.
    """
    own = class_scores(model.score_features(model.preprocessor.transform(train.X)))
    standard = scores.copy()
    for code, values in zip(model.estimator.classes_, own.T, strict=True):
        inside = train.y == code
        middle = (values[inside].mean() + values[~inside].mean()) / 2
        standard[:, code] = (scores[:, code] - middle) / (values.std() or 1.0)
    return standard


def _for_all_labels(
    model: TableModel, test: Examples, values: np.ndarray, absent: float
) -> np.ndarray:
    """Add columns for the classes that the model's training rows lacked."""
    whole = np.full((len(test), len(test.labels)), absent)
    whole[:, model.estimator.classes_] = values
    return whole
