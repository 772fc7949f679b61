"""A fold's answers depend on its training rows alone."""

import numpy as np
import pytest
from helpers import rare_features
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as plain
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pqsvm import SVC, SVR, LinearSVC, NuSVC, model_selection
from pqsvm.model_selection.answers import DECIDE, PROBABILITIES, Search
from pqsvm.model_selection.engine import answer
from pqsvm.training.linear_trainer import LinearTrainer
from pqsvm.training.starts import Start

N = 36
SPLITTERS = [plain.KFold(3), plain.KFold(9), plain.LeaveOneOut(), plain.GroupKFold(12)]


@st.composite
def estimators(draw):
    model = SVC(
        kernel=draw(st.sampled_from(["linear", "linear", "rbf", "poly", "sigmoid"])),
        gamma=draw(st.sampled_from([1.0, "scale"])),
        p=draw(st.sampled_from([1, 1.001, 1.01, 1.5, 2, 2, 2, np.inf])),
        loss=draw(st.sampled_from(["hinge"] * 5 + ["squared_hinge"] * 4)),
        multiclass=draw(st.sampled_from(["ovo", "ovr", "ordinal"])),
        class_weight=draw(st.sampled_from([None, None, "balanced"])),
        probability=draw(st.integers(0, 5)) == 0,
        decision_function_shape="ovo",
        tol=1e-7,
    )
    return make_pipeline(StandardScaler(), model) if draw(st.integers(0, 3)) == 0 else model


def held_out_answers(estimator, X, y, cv, fold):
    """What a grid along C says of one fold's test rows."""
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    name, method = "svc__C" if last is not estimator else "C", DECIDE
    method = PROBABILITIES if last.probability else method
    groups = np.arange(N) // 3 if isinstance(cv, plain.GroupKFold) else None
    search = Search.of(estimator, [{name: 1}, {name: 10}], X, y, groups, cv, {}, {method})
    answers, places = answer(search, 1, 0), search.splits.places(fold)
    return search.splits.rows[places], [answers.responses[method, k][places] for k in (0, 1)]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(estimators(), st.sampled_from(SPLITTERS), st.integers(2, 3), st.integers(0, 99))
def test_changing_held_out_labels_changes_no_answer(estimator, cv, n_classes, seed):
    X, y = rare_features(N, 60, n_classes, seed)
    X[np.arange(N), seed * np.arange(N) % 60] = 1.0
    rows, before = held_out_answers(estimator, X, y, cv, 2)
    y[rows] = (y[rows] + 1) % n_classes
    assert_allclose(held_out_answers(estimator, X, y, cv, 2)[1], before, atol=2e-3)


@pytest.mark.parametrize("cv", [plain.KFold(12), plain.LeaveOneOut()], ids=["folds", "loo"])
@pytest.mark.parametrize(
    "model",
    [*(SVC(kernel="linear", p=p) for p in (1, 1.001, 1.01, np.inf)), LinearSVC("l1", C=10)],
    ids=str,
)
def test_rare_features_give_the_predictions_of_refitting(shared, model, cv):
    # Starting from the full fit gave up to 93% here, on labels that are noise.
    X, y = rare_features(48, 120)
    ours, theirs = (m.cross_val_predict(model, X, y, cv=cv) for m in (model_selection, plain))
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize("cv", [plain.KFold(10), plain.LeaveOneOut()], ids=["folds", "loo"])
@pytest.mark.parametrize("kind", ["sigmoid", "precomputed", "function", "zero_one"])
def test_a_fit_that_is_not_convex_starts_from_nothing(shared, kind, cv):
    generator = np.random.default_rng(0)
    n = 12 if kind == "zero_one" else 80
    X, y = generator.standard_normal((n, 4)), np.arange(n) % 2
    model = {
        "sigmoid": SVC(kernel="sigmoid", gamma=1),
        "precomputed": SVC(kernel="precomputed"),
        "function": SVC(kernel=lambda a, b: np.tanh(a @ b.T)),
        "zero_one": SVC(kernel="linear", loss="zero_one"),
    }[kind]
    X = np.tanh(X @ X.T) if kind == "precomputed" else X
    ours, theirs = (
        module.GridSearchCV(model, {"C": [1, 10]}, cv=cv, refit=False).fit(X, y).cv_results_
        for module in (model_selection, plain)
    )
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])


def test_calibration_learns_nothing_from_noise():
    X, y = rare_features(240)
    model = SVC(kernel="linear", p=1, probability=True).fit(X[:120], y[:120])
    assert log_loss(y[120:], model.predict_proba(X[120:])) < 1.05 * np.log(2)


@pytest.mark.parametrize(
    ("model", "shares"),
    [
        (SVC(kernel="linear"), True),
        (SVC(), True),
        (SVR(), True),
        (NuSVC(), True),
        (SVC(kernel="linear", p=1), False),
        (SVC(kernel="sigmoid"), False),
    ],
    ids=str,
)
def test_the_first_fold_starts_the_others_only_where_that_is_sound(monkeypatch, model, shares):
    seeds, seed = [], Start.seed
    monkeypatch.setattr(Start, "seed", lambda *a: seeds.append(1) or seed(*a))
    model_selection.cross_val_predict(model, *rare_features(60), cv=10)
    assert len(seeds) == 9 * shares


def test_leave_one_out_refits_only_the_support_vectors(shared, monkeypatch):
    X, y = np.arange(60.0)[:, None], np.arange(60) >= 30
    sizes, solve = [], LinearTrainer.solve
    monkeypatch.setattr(LinearTrainer, "solve", lambda *a: sizes.append(a[1].size) or solve(*a))
    model_selection.cross_val_score(SVC(kernel="linear", C=10), X, y, cv=plain.LeaveOneOut())
    assert sizes == [1, 2]
