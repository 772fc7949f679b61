"""Regression, ν, one class and the other searches. The witness is scikit-learn's own loop."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import blobs, noisy_plane, peak_megabytes, plane
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn import model_selection as plain
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

from pqsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, model_selection
from pqsvm.model_selection.relabelling import Relabelling
from pqsvm.training.machines import Job

BOTH = model_selection, plain
TIGHT = 1e-7


@pytest.mark.parametrize("cv", [3, 10, plain.LeaveOneOut()], ids=["3", "10", "loo"])
@pytest.mark.parametrize(
    "model",
    [
        SVR(gamma=0.3, tol=TIGHT),
        SVR(C=5, epsilon=8, tol=TIGHT),
        SVR(kernel="linear", p=3, tol=TIGHT),
        SVR(n_landmarks=8, tol=TIGHT),
        NuSVR(gamma=0.3, tol=TIGHT),
        LinearSVR(epsilon=3, tol=TIGHT),
        make_pipeline(StandardScaler(), SVR(C=10, tol=TIGHT)),
        make_pipeline(StandardScaler(), LinearSVR(loss="squared_epsilon_insensitive", tol=TIGHT)),
    ],
    ids=str,
)
def test_regressions_are_those_of_refitting(shared, model, cv):
    X, y = plane(31)
    assert_allclose(*(m.cross_val_predict(model, X, 100 + 7 * y, cv=cv) for m in BOTH), atol=1e-3)


@pytest.mark.parametrize("cv", [plain.KFold(10), plain.LeaveOneOut()], ids=["10", "loo"])
@pytest.mark.parametrize("model", [NuSVC(gamma=0.5, tol=TIGHT), OneClassSVM(tol=TIGHT)], ids=str)
def test_nu_machines_are_those_of_refitting(shared, model, cv):
    X, y = blobs(3, 15, 1.5)
    y = y if isinstance(model, NuSVC) else None
    scores = (m.cross_val_predict(model, X, y, cv=cv, method="decision_function") for m in BOTH)
    assert_allclose(*scores, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "grid", "scoring"),
    [
        (SVR(), {"C": [1, 10], "epsilon": [0.1, 1], "gamma": [0.1, "scale"]}, None),
        (SVR(), {"C": [1, 10]}, ["neg_mean_squared_error", "neg_root_mean_squared_error", "r2"]),
        (NuSVR(), {"nu": [0.2, 0.6]}, ["neg_mean_absolute_error", "neg_median_absolute_error"]),
        (OneClassSVM(), {"nu": [0.1, 0.4]}, ["accuracy", "roc_auc"]),
        (SVC(probability=True), {"C": [1, 10], "q": [2, 3]}, ["neg_log_loss", "accuracy"]),
    ],
)
def test_grids_have_scikit_learns_scores(shared, model, grid, scoring):
    X, y = plane(60)
    y = y if sklearn.base.is_regressor(model) else np.where(y > 0, 1, -1)
    model.set_params(tol=TIGHT)
    ours, theirs = (
        m.GridSearchCV(model, grid, scoring=scoring, refit=False, cv=3).fit(X, y).cv_results_
        for m in BOTH
    )
    for name in (name for name in theirs if name.startswith("split")):
        assert_allclose(ours[name], theirs[name], atol=1e-4, err_msg=name)


def test_a_random_search_draws_the_same_settings(shared):
    draws = {"C": loguniform(0.1, 100), "gamma": [0.1, 1]}
    ours, theirs = (
        m.RandomizedSearchCV(SVR(tol=TIGHT), draws, n_iter=6, random_state=3).fit(*plane())
        for m in BOTH
    )
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-5)


def test_a_validation_curve(shared):
    given = {"param_name": "C", "param_range": np.logspace(-1, 1, 3)}
    assert_allclose(
        *(m.validation_curve(SVR(tol=TIGHT), *plane(), **given) for m in BOTH), atol=1e-5
    )


SHUFFLED = plain.StratifiedKFold(3, shuffle=True, random_state=1)


@pytest.mark.parametrize(
    ("model", "n_classes", "given", "is_batched"),
    [
        (SVC(kernel="precomputed"), 2, {}, True),
        (SVC(kernel="linear"), 3, {"scoring": "balanced_accuracy"}, True),
        (SVC(gamma=0.01, multiclass="ovr"), 3, {"cv": SHUFFLED}, True),
        (SVC(gamma=0.01), 2, {"cv": plain.GroupKFold(3), "groups": np.arange(41) % 6}, True),
        (SVR(kernel="linear"), 0, {}, True),
        (SVC(), 2, {"scoring": "roc_auc"}, True),
        (SVC(class_weight="balanced"), 3, {"scoring": "f1_macro"}, True),
        (SVC(kernel="linear", C=0.01, class_weight="balanced"), 2, {"scoring": "roc_auc"}, True),
        (SVR(), 0, {}, True),
        (SVC(kernel="poly", class_weight="balanced"), 2, {"scoring": "roc_auc"}, False),
        (LinearSVC("l1"), 2, {"cv": plain.ShuffleSplit(2, random_state=0)}, False),
        (make_pipeline(MinMaxScaler(), NuSVR()), 0, {}, False),
    ],
    ids=str,
)
def test_permutations_are_scikit_learns(shared, monkeypatch, model, n_classes, given, is_batched):
    X = np.random.default_rng(0).standard_normal((41, 90)) + 0.5
    y = np.digitize(X[:, :4].mean(axis=1), [0.4, 0.8][: n_classes - 1]) if n_classes else X[:, 0]
    X = X @ X.T if getattr(model, "kernel", "") == "precomputed" else X
    (model[-1] if hasattr(model, "steps") else model).tol = TIGHT
    batches, scores = [], Relabelling.scores
    monkeypatch.setattr(Relabelling, "scores", lambda *a: batches.append(scores(*a)) or batches[-1])
    ours, theirs = (m.permutation_test_score(model, X, y, n_permutations=6, **given) for m in BOTH)
    assert_allclose(np.hstack(ours), np.hstack(theirs), atol=1e-5)
    assert any(batch is not None for batch in batches) == is_batched


def test_every_name_of_scikit_learns_can_be_imported():
    names = {name for name in plain.__all__ if not name.startswith("Halving")}
    assert names <= set(model_selection.__all__)
    assert all(getattr(model_selection, name).__name__ == name for name in names)


def test_a_failure_of_the_users_step_gets_error_score():
    pipeline = make_pipeline(FunctionTransformer(lambda X, j: X[:, [j]]), SVC())
    grid = {"functiontransformer__kw_args": [{"j": 0}, {"j": 9}]}
    with pytest.warns(FitFailedWarning, match="IndexError"):
        search = model_selection.GridSearchCV(pipeline, grid, error_score=-1).fit(
            *noisy_plane(40, 2)
        )
    assert search.cv_results_["mean_test_score"][1] == -1


@pytest.mark.parametrize("fault", [TypeError, ValueError, IndexError])
def test_a_fault_of_ours_is_never_hidden(monkeypatch, fault):
    def fail(*arguments):
        raise fault("ours")

    monkeypatch.setattr("pqsvm.model_selection.answers.Answers.record", fail)
    with pytest.raises(fault, match="ours"):
        model_selection.GridSearchCV(SVC(), {"C": [1, 2]}).fit(*noisy_plane(40, 2))


def test_the_configuration_reaches_our_threads(shared):
    X, y = noisy_plane(1500, 3)
    X = pd.DataFrame(X, columns=list("abc"))
    pick = make_column_transformer(("passthrough", ["a", "b"]))
    pipeline = make_pipeline(StandardScaler(), pick, SVC(tol=TIGHT))
    with sklearn.config_context(transform_output="pandas"):
        assert_allclose(*(m.cross_val_score(pipeline, X, y) for m in BOTH))


def test_groups_for_the_splitter_are_no_error_under_metadata_routing():
    X, y = noisy_plane(40, 2)
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"groups": np.arange(40) % 4}
        assert len(plain.cross_val_score(SVC(), X, y, cv=plain.GroupKFold(2), params=params)) == 2


def test_a_path_in_stretches_gives_the_same_answers(shared, monkeypatch):
    X, y = blobs(6, 12, 2)
    lengths, solve = [], Job.solve
    monkeypatch.setattr(Job, "solve", lambda *a: lengths.append(len(a[1])) or solve(*a))
    results = [
        model_selection.GridSearchCV(
            SVC(kernel="linear", cache_size=size, tol=TIGHT), {"C": [0.1, 1, 9]}
        )
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for size in (200, 0.01)
    ]
    assert_array_equal(*results)
    assert lengths == [3] * 5 + [1] + [1] * 15 + [1]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("job", ["grid", "leave one out"])
def test_a_search_on_many_classes_takes_one_fits_memory_and_the_cache(shared, job, kernel):
    X, y = blobs(90, 6, 90)
    model = SVC(kernel=kernel, gamma=0.1, cache_size=100)

    def search():
        if job == "grid":
            model_selection.GridSearchCV(model, {"C": np.logspace(-2, 2, 13)}, cv=2).fit(X, y)
        else:
            model_selection.cross_val_score(model, X, y, cv=plain.LeaveOneOut())

    model.fit(X, y)
    assert peak_megabytes(search) < peak_megabytes(lambda: model.fit(X, y)) + 100
