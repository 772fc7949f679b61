"""The estimators as scikit-learn citizens: contracts, weights, bad input and threads."""

import _thread
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import blobs, noisy_plane
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

import pqsvm
from pqsvm import SVC, LinearSVC
from pqsvm.runtime.threads import Workers, thread_count

KINDS = [SVC(tol=1e-9), SVC(kernel="linear", p=1.5, q=3, tol=1e-9), LinearSVC(tol=1e-9)]


@parametrize_with_checks([*KINDS, SVC(probability=True, tol=1e-9)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scikit_learns_arguments_are_accepted_with_their_defaults():
    for ours, theirs, differences in (
        (SVC, svm.SVC, {"break_ties", "probability"}),
        (LinearSVC, svm.LinearSVC, {"tol", "max_iter"}),
    ):
        given, own = theirs().get_params(), ours().get_params()
        assert {name for name in given if given[name] != own[name]} <= differences
        assert ours(**given).fit(*blobs(2, 10, 5)).score(*blobs(2, 10, 5)) == 1


def test_meta_estimators():
    X, y = noisy_plane(200, 6, noise=0.1)
    assert_array_equal(
        RFE(SVC(kernel="linear"), n_features_to_select=3).fit(X, y).get_support(True), [0, 1, 2]
    )
    assert BaggingClassifier(SVC(), n_estimators=3, random_state=0).fit(X, y).score(X, y) > 0.9
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-4, 10]}).fit(X, y)
    assert search.best_params_ == {"svc__C": 10}


@pytest.mark.parametrize(
    "model", [*KINDS, SVC(class_weight="balanced", multiclass="ovr", tol=1e-9)], ids=str
)
def test_weights_equal_repeats(model):
    X, y = blobs(3, 20, 1)
    weights = np.arange(60) % 4 * (1 + y)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(
        clone(model).fit(X, y, weights).decision_function(X),
        repeated.decision_function(X),
        atol=1e-5,
    )


@pytest.mark.parametrize("model", KINDS, ids=str)
def test_class_weights_equal_row_weights(model):
    X, y = blobs(3, 20, 1)
    model = clone(model).set_params(
        **({"gamma": 0.5, "multiclass": "ovr"} if isinstance(model, SVC) else {})
    )
    by_row = clone(model).fit(X, y, np.where(y == 1, 10, 1))
    by_class = model.set_params(class_weight={1: 10}).fit(X, y)
    assert_allclose(by_class.decision_function(X), by_row.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("model", [*KINDS, SVC(probability=True, multiclass="ordinal")], ids=str)
@pytest.mark.parametrize("k", [3, 4])
def test_a_class_of_weight_zero_is_as_if_deleted(model, k):
    X, y = blobs(k, 20, 6)
    expected = clone(model).fit(X[y > 0], y[y > 0]).predict(X)
    for fitted in (
        clone(model).fit(X, y, y > 0),
        clone(model).set_params(class_weight={0: 0}).fit(X, y),
    ):
        assert_array_equal(fitted.classes_, np.arange(k))
        assert_array_equal(fitted.predict(X), expected)
        assert_array_equal(fitted.decision_function(X).argmax(axis=1), expected)
        assert not hasattr(fitted, "predict_proba") or not fitted.predict_proba(X)[:, 0].any()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"p": 0.5}, "'p'.*from 1 to inf"),
        ({"q": np.nan}, "'q'"),
        ({"C": 0}, "'C'"),
        ({"kernel": "cubic"}, "'kernel'"),
        ({"n_jobs": 0}, "'n_jobs'"),
        ({"multiclass": "all"}, "'multiclass'"),
        ({"q": 3, "class_norms": {0: 3}}, "q or class_norms"),
        ({"class_norms": {7: 3}}, r"class_norms names \[7\]"),
        ({"class_weight": {7: 3}}, r"class_weight names \[7\]"),
        ({"class_weight": {0: 0}}, "1 class with a weight"),
        ({"q": 3, "fit_intercept": False}, "fit_intercept"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda a, b: a}, "returned shape"),
        ({"kernel": "poly", "degree": 900, "gamma": 10}, "overflow"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        SVC(**parameters).fit(*blobs(2, 10, 1))


def test_bad_data_is_named_and_loses_nothing():
    X, y = blobs(2, 10, 3)
    model = SVC().fit(pd.DataFrame(X, columns=["a", "b"]), y)
    for bad, message in (
        ((np.where(X > 3, np.nan, X), y), "NaN"),
        ((X * 1e200, y), "overflow"),
        ((X[:, :1], 0 * y), "1 class"),
        ((X, y[1:]), "inconsistent"),
        ((X, X[:, 0]), "continuous"),
        ((X, np.array([None, *"ab" * 9, "a"], object)), "label"),
        ((X, y, -np.ones(20)), "negative"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(*bad)
    assert_array_equal(model.predict(pd.DataFrame(X, columns=["a", "b"])), y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pd.DataFrame(X, columns=["b", "a"]))


@pytest.mark.parametrize(
    "model",
    [
        *KINDS,
        SVC(kernel="poly", probability=True, class_weight={"a": 2}, multiclass="sparse_random"),
        SVC(class_norms={"b": np.inf}, multiclass=np.array([[1, 1], [-1, 0], [0, -1]])),
        SVC(kernel="laplacian", n_landmarks=9),
        SVC(kernel="precomputed"),
    ],
    ids=str,
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_saving_and_pickling_keep_the_model_whole(model, form, tmp_path):
    X, y = blobs(3, 15, 2)
    X = rbf_kernel_of(X) if getattr(model, "kernel", "") == "precomputed" else form(X)
    model = clone(model).fit(X, np.array(["a", "b", "c"])[y])
    pqsvm.save(model, tmp_path / "model")
    joblib.dump(model, tmp_path / "dump")
    copies = pqsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for copy in (*copies, joblib.load(tmp_path / "dump", mmap_mode="r")):
        assert set(vars(copy)) == set(vars(model))
        assert_array_equal(copy.predict(X), model.predict(X))
        assert_array_equal(copy.decision_function(X), model.decision_function(X))
        if hasattr(model, "predict_proba"):
            assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


def rbf_kernel_of(X):
    return np.exp(-((X[:, None] - X) ** 2).sum(axis=2))


def scores_of(model, n, d, n_jobs):
    X, y = noisy_plane(n, d)
    return clone(model).set_params(n_jobs=n_jobs).fit(X, y + (X[:, 0] > 1)).decision_function(X)


@pytest.mark.parametrize("model", [SVC(cache_size=20), SVC(kernel="linear"), LinearSVC()], ids=str)
@pytest.mark.parametrize(("n", "d"), [(2500, 4), (5000, 4), (2500, 50)])
def test_threads_change_no_bit(model, n, d):
    expected = scores_of(model, n, d, 1)
    with ThreadPoolExecutor(3) as pool:
        for scores in pool.map(lambda n_jobs: scores_of(model, n, d, n_jobs), [None, 2, 5]):
            assert_array_equal(scores, expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = scores_of(SVC(), 2000, 4, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(scores_of, (SVC(), 2000, 4, 2)).get(60), expected)


def test_threads_are_not_multiplied_inside_joblib_and_blas_is_restored(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    for backend in ("threading", "loky"):
        inside = joblib.Parallel(2, backend=backend)(
            joblib.delayed(thread_count)(None) for _ in "ab"
        )
        assert max(inside) <= max(1, cores // 2)
    before = threadpool_info()
    SVC().fit(*blobs(2, 10, 1))
    assert threadpool_info() == before


@pytest.mark.parametrize(
    "model", [SVC(C=1e4), SVC(kernel="linear", p=1, multiclass="ovr")], ids=str
)
def test_ctrl_c_ends_a_fit_and_its_threads(model, monkeypatch):
    X, y = noisy_plane(30_000, 150, noise=5)
    before, start = threading.active_count(), Workers.map
    timer = threading.Timer(0.05, _thread.interrupt_main)

    def start_with_timer(*arguments):
        if timer.ident is None:
            timer.start()
        return start(*arguments)

    monkeypatch.setattr(Workers, "map", start_with_timer)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y + np.arange(len(y)) % 9)
    timer.join()
    assert threading.active_count() == before
    assert not hasattr(model, "classes_")


def test_progress_goes_to_standard_error(capsys):
    SVC(verbose=True).fit(*blobs(3, 10, 1))
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)
