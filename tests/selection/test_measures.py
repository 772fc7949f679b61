"""The measures that we compute ourselves, against scikit-learn's."""

import warnings
from itertools import pairwise

import numpy as np
import pytest
from helpers import noisy_plane
from numpy.testing import assert_allclose
from sklearn import model_selection as plain
from sklearn.metrics import get_scorer

from pqsvm import SVC, model_selection
from pqsvm.model_selection import measures, scoring
from pqsvm.training.tasks import Targets

STARTS = np.array([0, 5, 17, 40])


def theirs(name, truth, answer, weights):
    """Each fold's value, or None if scikit-learn warns or raises."""
    scorer, folds = get_scorer(name), [slice(*ends) for ends in pairwise(STARTS)]
    try:
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", "y_pred contains classes|A single label")
            return [
                scorer._sign
                * scorer._score_func(
                    truth[f], answer[f], sample_weight=weights[f], **scorer._kwargs
                )
                for f in folds
            ]
    except (ValueError, UserWarning):
        return None


@pytest.mark.parametrize("name", measures.OF_LABELS | measures.OF_DECISIONS | measures.OF_NUMBERS)
def test_a_measure_is_scikit_learns_or_is_left_to_it(name):
    generator, answered = np.random.default_rng(0), 0
    for classes in 3 * ([0, 1], [1, 2], [-1.0, 1.0], [False, True], ["a", "b"], [0, 1, 2]):
        classes, weights = np.array(classes), generator.integers(1, 4, 40) / 3
        labels, predicted = generator.integers(0, len(classes), (2, 40))
        truth, given, shown = classes[labels], predicted, classes[predicted]
        if name not in measures.OF_LABELS:
            given = shown = generator.integers(-2, 3, 40) / 2  # many ties
        if name in measures.OF_NUMBERS:
            classes = classes[:0]
            truth = labels = generator.normal(size=40)
        rows = measures.ScoredRows(Targets(labels, weights, classes), STARTS)
        found = measures.measure_directly(name, rows, [given])
        expected = theirs(name, truth, shown, weights)
        assert (found is None) == (expected is None)
        if found is not None:
            assert_allclose(found[0], expected, atol=1e-12)
            answered += 1
    assert answered >= 6


@pytest.mark.parametrize("name", ["f1", "recall_macro", "roc_auc"])
def test_a_search_does_not_call_scikit_learns_scorer(monkeypatch, name):
    X, y = noisy_plane(90, 4)
    monkeypatch.setattr(scoring, "_RecordedClassifier", None)
    ours, expected = (
        module.GridSearchCV(SVC(tol=1e-9), {"C": [0.5, 5]}, scoring=name).fit(X, y).cv_results_
        for module in (model_selection, plain)
    )
    assert_allclose(ours["mean_test_score"], expected["mean_test_score"])
