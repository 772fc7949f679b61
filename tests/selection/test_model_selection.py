"""The witness is scikit-learn's own loop around our estimator."""

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, noisy_plane, paper_set
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as plain
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from pqsvm import SVC, LinearSVC, model_selection
from pqsvm.training.machines import Job

TIGHT = 1e-8


ESTIMATORS = [
    SVC(gamma=0.5),
    SVC(class_weight="balanced"),
    SVC(gamma=0.5, C=1e-3),
    SVC(gamma=0.5, loss="squared_hinge", multiclass="binary_complete"),
    SVC(gamma=0.5, q=3),
    SVC(gamma=0.5, p=3),
    SVC(gamma=0.5, fit_intercept=False, multiclass="ordinal"),
    SVC(gamma=0.5, n_landmarks=10),
    SVC(kernel="linear"),
    SVC(kernel="linear", p=1.5, q=4, class_weight={0: 2}),
    LinearSVC(),
    make_pipeline(StandardScaler(), SVC()),
    make_pipeline(MinMaxScaler(), PCA(1), SVC(kernel="linear", C=30)),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@pytest.mark.parametrize("cv", [3, plain.LeaveOneOut()], ids=["folds", "loo"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_are_those_of_refitting_each_fold(shared, estimator, cv, n_classes):
    X, y = blobs(n_classes, 14, 1.0)
    (estimator[-1] if hasattr(estimator, "steps") else estimator).tol = TIGHT
    arguments = {"cv": cv, "method": "decision_function"}
    ours = model_selection.cross_val_predict(estimator, X * [1, 3], y, **arguments)
    assert_allclose(ours, plain.cross_val_predict(estimator, X * [1, 3], y, **arguments), atol=2e-4)


@pytest.mark.parametrize("form", ["wide", "sparse", "precomputed", "small cache"])
@pytest.mark.parametrize("cv", [4, plain.LeaveOneOut()], ids=["folds", "loo"])
def test_every_form_of_input_shares_its_kernel(shared, form, cv):
    X, y = noisy_plane(40, 60)
    model = SVC(gamma=0.02, tol=TIGHT, cache_size=0.005 if form == "small cache" else 200)
    expected = plain.cross_val_predict(model, X, y, cv=cv, method="decision_function")
    if form == "precomputed":
        X, model = rbf_kernel(X, gamma=0.02), model.set_params(kernel="precomputed")
    X = sparse.csr_array(X) if form == "sparse" else X
    ours = model_selection.cross_val_predict(model, X, y, cv=cv, method="decision_function")
    assert_allclose(ours, expected, atol=1e-6)


def assert_same_results(ours, theirs):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name, values in theirs.cv_results_.items():
        if name.startswith("param"):
            assert list(map(str, ours.cv_results_[name])) == list(map(str, values))
        elif not name.endswith("time") and not name.startswith("rank"):
            assert_allclose(ours.cv_results_[name], values, atol=1e-9, err_msg=name)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_grid_results_have_scikit_learns_form_and_values(shared):
    X, y = paper_set("glass")
    X, groups = pd.DataFrame(X, columns=list("abcdefghi")), np.arange(len(y)) % 7
    grid = [
        {"svc__C": [10, 0.1, 1], "svc__gamma": ["scale", 0.3], "svc__decoding": [None, "loss"]},
        {"svc__kernel": ["linear"], "svc__q": [2.5, 4], "standardscaler": [MinMaxScaler()]},
    ]
    scoring = {"acc": "accuracy", "bal": "balanced_accuracy"}
    scoring["f1"] = make_scorer(f1_score, average="macro")
    arguments = {"cv": plain.GroupKFold(3), "scoring": scoring, "refit": "bal"}
    pipeline = make_pipeline(StandardScaler(), SVC(tol=TIGHT))
    ours, theirs = (
        module.GridSearchCV(pipeline, grid, return_train_score=True, **arguments).fit(
            X, y, groups=groups
        )
        for module in (model_selection, plain)
    )
    assert_same_results(ours, theirs)
    assert ours.best_params_ == theirs.best_params_
    assert_array_equal(ours.cv_results_["rank_test_acc"], theirs.cv_results_["rank_test_acc"])
    assert ours.score(X, y) == theirs.score(X, y)
    assert list(ours.feature_names_in_) == list("abcdefghi")


@pytest.mark.parametrize(("scoring", "weighted"), [(None, True), ("roc_auc", False)])
def test_grid_with_weights_or_a_ranking_score(shared, scoring, weighted):
    X, y = noisy_plane(90, 4)
    params = {"sample_weight": np.arange(90) % 4} if weighted else {}
    ours, theirs = (
        module.GridSearchCV(SVC(tol=TIGHT), {"C": [0.5, 5]}, scoring=scoring).fit(X, y, **params)
        for module in (model_selection, plain)
    )
    assert_same_results(ours, theirs)


def test_larger_exponent_and_decoding_cost_no_fit(shared, monkeypatch):
    solves, solve = [], Job.solve
    monkeypatch.setattr(Job, "solve", lambda *a: solves.append(1) or solve(*a))
    grid = {"q": [2, 3, np.inf], "decoding": ["loss", "hamming"], "C": [1, 10]}
    model = SVC(kernel="linear", multiclass="ovr")
    model_selection.GridSearchCV(model, grid, cv=3, refit=False).fit(*blobs(3, 20, 1))
    assert len(solves) == 3


def test_a_class_missing_from_a_fold_is_never_predicted(shared):
    X, y = blobs(3, 10, 6)
    X, y = X[:21], y[:21]
    for model in (SVC(gamma=0.1), SVC(kernel="linear", q=3)):
        predicted = model_selection.cross_val_predict(model, X, y, cv=plain.LeaveOneOut())
        assert_array_equal(predicted[:20], y[:20])
        assert predicted[20] != 2


def test_nested_cross_validation():
    X, y = noisy_plane(90, 4)
    ours, theirs = (
        module.cross_val_score(module.GridSearchCV(SVC(tol=TIGHT), {"C": [0.1, 10]}, cv=3), X, y)
        for module in (model_selection, plain)
    )
    assert_allclose(ours, theirs)


def test_cross_validate_returns_what_is_asked_for(shared):
    X, y = noisy_plane(60, 3)
    arguments = {
        "scoring": ["accuracy", "recall"],
        "return_train_score": True,
        "return_indices": True,
    }
    ours = model_selection.cross_validate(SVC(tol=TIGHT), X, y, **arguments)
    theirs = plain.cross_validate(SVC(tol=TIGHT), X, y, **arguments)
    assert list(ours) == list(theirs)
    assert_allclose(ours["train_recall"], theirs["train_recall"])
    assert_array_equal(ours["indices"]["test"], theirs["indices"]["test"])


def test_other_jobs_go_to_scikit_learn():
    X, y = noisy_plane(60, 3)
    folds = plain.KFold(3)
    assert_allclose(
        model_selection.cross_val_score(LogisticRegression(), X, y, cv=folds.split(X)),
        plain.cross_val_score(LogisticRegression(), X, y, cv=folds),
    )
    counts = model_selection.cross_val_score(SVC(), X, y, scoring=lambda m, X, y: len(m.support_))
    assert counts.min() > 5
    with pytest.warns(FitFailedWarning, match="not separable"), pytest.warns(UserWarning):
        search = model_selection.GridSearchCV(SVC(kernel="linear"), {"C": [np.inf, 1]}).fit(X, y)
    assert search.best_params_ == {"C": 1}


def test_a_huge_grid_is_refused():
    grid = {name: np.arange(1, 1000) for name in ("C", "gamma", "coef0")}
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        model_selection.GridSearchCV(SVC(), grid).fit(*blobs(2, 10, 1))


def test_a_count_and_a_share_are_different_settings(shared):
    texts, y = ["good film", "bad film", "good plot", "bad plot"] * 5, [1, 0] * 10
    pipeline = make_pipeline(CountVectorizer(), SVC(kernel="linear"))
    grid = {"countvectorizer__min_df": [1], "countvectorizer__max_df": [1, 1.0]}
    texts = [f"{text} word{k}" for k, text in enumerate(texts)]
    results = model_selection.GridSearchCV(pipeline, grid).fit(texts, y).cv_results_
    assert_array_equal(results["mean_test_score"], [0.5, 1.0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fits_that_are_cut_short_start_from_nothing(shared):
    ours, theirs = (
        module.GridSearchCV(SVC(max_iter=3), {"C": [1, 10]}).fit(*blobs(3, 20, 1.5))
        for module in (model_selection, plain)
    )
    assert_same_results(ours, theirs)


@pytest.mark.parametrize("method", ["predict", "decision_function"])
@pytest.mark.parametrize(
    "estimator",
    [
        SVC(tol=1e-8),
        SVC(kernel="laplacian", decoding="hamming", tol=1e-8),
        SVC(kernel="poly", coef0=1, break_ties=False, tol=1e-8),
        make_pipeline(StandardScaler(), SVC(C=3, tol=1e-8)),
        make_pipeline(StandardScaler(), SVC(kernel="linear", tol=1e-6)),
        make_pipeline(StandardScaler(), SVC(kernel="linear", class_norms={2: 5}, tol=1e-6)),
    ],
    ids=str,
)
def test_leave_one_out_with_each_folds_own_scale(shared, estimator, method):
    X, y = blobs(7, 9, 1.5)
    # A column that is constant without one row, one that always is, and one with an outlier.
    X = np.c_[X, np.arange(63) == 5, np.full(63, 7.0), X[:, 0] ** 2 + 30 * (np.arange(63) == 20)]
    ours, theirs = (
        module.cross_val_predict(estimator, X, y, cv=plain.LeaveOneOut(), method=method)
        for module in (model_selection, plain)
    )
    assert_allclose(ours, theirs, atol=1e-4)


def test_leave_one_out_weighs_each_folds_gamma(shared):
    X, y = blobs(2, 20, 1)
    given = {"cv": plain.LeaveOneOut(), "params": {"sample_weight": np.arange(40) % 4}}
    ours, theirs = (
        module.cross_val_predict(SVC(tol=1e-8), X + 100, y, method="decision_function", **given)
        for module in (model_selection, plain)
    )
    assert_allclose(ours, theirs, atol=1e-5)
