import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import pqsvm
from pqsvm import metrics, plot

X = np.array([[0, 0], [-1, 0.5], [2, 1], [3, 2.0]])
y = np.array([0, 0, 1, 1])


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize(("p", "q"), [(2, 2), (2, np.inf), (1, 3)])
def test_each_ball_touches_the_margin_of_its_class(ax, p, q):
    model = pqsvm.SVC(kernel="linear", p=p, q=q, C=np.inf).fit(X, y)
    plot.boundary(model, X, y, ax=ax)
    negative, positive = (model.decision_function(line.get_xydata()) for line in ax.lines)
    f = model.decision_function(X)
    assert_allclose([negative.min(), positive.max()], [f[:2].max(), f[2:].min()], rtol=0.01)


def test_weights_are_drawn_largest_first(ax):
    model = pqsvm.SVC(kernel="linear").fit(X[:, ::-1], y)
    plot.weights(model, ["short", "long"], ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["long", "short"]
    assert_allclose([bar.get_width() for bar in ax.patches], [0.8, 0.4], atol=1e-3)


def test_roc_area_is_scikit_learns(ax):
    truth = np.arange(50) % 2
    scores = np.random.default_rng(0).normal(truth)
    plot.roc_curve(truth, scores, [0, 1], ax=ax)
    assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(
        roc_auc_score(truth, scores)
    )


def test_the_mean_of_the_folds_curves_has_the_reported_area(ax):
    truth, fold = np.arange(70) % 2, np.arange(70) // 30
    scores = np.random.default_rng(0).normal(truth + 5 * fold).round()
    plot.roc_curve(truth, scores, [0, 1], folds=fold, ax=ax)
    area = metrics.auc(truth, scores, folds=fold).value
    assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(area)


def test_calibrated_probabilities_lie_on_the_diagonal(ax):
    chances, draws = np.random.default_rng(0).random((2, 20_000))
    plot.calibration(draws < chances, chances, [False, True], ax=ax)
    assert_allclose(*ax.lines[0].get_data(), atol=0.04)


def test_heat_map_shows_the_best_score_of_each_cell(ax):
    settings = [{"m__C": c, "m__gamma": 0.5} for c in (10, 1, 1)] + [
        {"m__C": 1, "kernel": "linear"}
    ]
    plot.tuning_heat_map(settings, [0.9, 0.7, 0.6, 0.5], ax=ax)
    assert_array_equal(ax.images[0].get_array().filled(0), [[0.7, 0.9], [0.5, 0]])
