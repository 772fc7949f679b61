"""Probabilities are calibrated. The witness is `CalibratedClassifierCV`, on new rows."""

import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss

from pqsvm import SVC, LinearSVC, NuSVC, model_selection


def unbalanced(n, shares, distance, seed):
    generator = np.random.default_rng(seed)
    y = generator.choice(len(shares), n, p=shares)
    centres = distance * np.array([[0, 0], [1, 1], [-1, 1]])
    return centres[y] + generator.standard_normal((n, 2)), y


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 8}], ids=str)
@pytest.mark.parametrize("shares", [(0.95, 0.05), (0.5, 0.5), (0.7, 0.2, 0.1)], ids=str)
@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [(SVC, svm.SVC, {}), (SVC, svm.SVC, {"C": 0.05}), (LinearSVC, svm.LinearSVC, {})],
)
def test_log_loss_is_within_five_per_cent_of_scikit_learns(
    ours, theirs, settings, shares, class_weight
):
    X, y = unbalanced(800, shares, 1, 0)
    new, truth = unbalanced(5000, shares, 1, 1)
    settings = settings | {"class_weight": class_weight}
    models = ours(probability=True, **settings), CalibratedClassifierCV(theirs(**settings))
    losses = [log_loss(truth, model.fit(X, y).predict_proba(new)) for model in models]
    assert losses[0] <= 1.05 * losses[1]


def test_class_weights_do_not_pile_rows_up_at_a_half():
    model = SVC(probability=True, class_weight="balanced").fit(
        *unbalanced(2000, (0.95, 0.05), 1, 0)
    )
    new, truth = unbalanced(20_000, (0.95, 0.05), 1, 1)
    chances, called = model.predict_proba(new)[:, 1], model.predict(new) == 1
    assert (np.abs(chances - 0.5) < 1e-3).mean() < 0.002
    assert chances[called].mean() == pytest.approx(truth[called].mean(), abs=0.03)


def test_a_small_cost_still_gives_confident_probabilities():
    X, y = unbalanced(400, (0.875, 0.125), 4 / 2**0.5, 0)
    model = SVC(probability=True, C=0.005).fit(X, y)
    assert not model.predict(X).any()
    assert np.median(model.predict_proba(X)[y == 1, 1]) > 0.9


def test_a_nu_machine_is_calibrated_at_the_largest_feasible_nu():
    X, y = unbalanced(300, (0.7, 0.3), 1, 0)
    new, truth = unbalanced(3000, (0.7, 0.3), 1, 1)
    model = NuSVC(nu=2 * y.mean(), probability=True).fit(X, y)
    assert log_loss(truth, model.predict_proba(new)) < 0.8 * log_loss(truth, 0.3 + 0 * truth)


def subjects(n, seed):
    """Six near copies of each subject, whose labels are noise."""
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n, 5)).repeat(6, axis=0)
    return X + 0.05 * generator.standard_normal(X.shape), np.arange(6 * n) // 6 % 2


def test_groups_stay_whole_in_the_folds():
    (X, y), (new, truth), groups = subjects(40, 0), subjects(200, 1), np.arange(240) // 6
    model = SVC(C=10, probability=True)
    assert log_loss(truth, model.fit(X, y).predict_proba(new)) > 1.0
    expected = model.fit(X, y, groups=groups.astype(str)).predict_proba(new)
    assert log_loss(truth, expected) < 1.05 * np.log(2)
    order = np.random.default_rng(0).permutation(240)
    assert_allclose(
        model.fit(X[order], y[order], groups=-groups[order]).predict_proba(new), expected, atol=1e-2
    )
    search = model_selection.GridSearchCV(model, {"C": [10]}, cv=model_selection.GroupKFold(5))
    assert_allclose(search.fit(X, y, groups=groups).predict_proba(new), expected, atol=1e-6)


def test_a_class_in_one_group_is_never_held_out():
    X, y = blobs(3, 12, 6)
    model = SVC(probability=True).fit(X, y, groups=np.where(y == 2, -1, np.arange(36) // 2))
    assert_array_equal(model.predict_proba(X).argmax(axis=1), y)
