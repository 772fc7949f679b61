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
from helpers import blobs, noisy_plane, peak_megabytes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

import pqsvm
from pqsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from pqsvm.model_selection import cross_val_predict
from pqsvm.runtime.threads import Workers, thread_count

KINDS = [SVC(tol=1e-9), SVC(kernel="linear", p=1.5, q=3, tol=1e-9), LinearSVC(tol=1e-9)]
OTHERS = [kind(tol=1e-9) for kind in (SVR, NuSVR, LinearSVR, OneClassSVM, NuSVC)]
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]


def expected_failures(model):
    if isinstance(model, NuSVC):
        reason = "their weights make nu = 0.5 infeasible, as for scikit-learn's own NuSVC"
        return dict.fromkeys(["check_class_weight_classifiers", *WEIGHT_CHECKS], reason)
    if isinstance(model, LinearSVC) and model.probability:
        return {"check_classifiers_train": "on one row of 300 the likeliest class is not predicted"}
    return {}


@parametrize_with_checks(
    [*KINDS, *OTHERS, SVC(probability=True, tol=1e-9), LinearSVC(probability=True, tol=1e-9)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    # The checks that weights equal repeats compare scores to seven digits, which needs this `tol`.
    check(estimator)


@pytest.mark.parametrize("name", WEIGHT_CHECKS)
def test_weights_equal_repeats_at_a_feasible_nu(name):
    getattr(estimator_checks, name)("NuSVC", NuSVC(nu=0.3, tol=1e-9))


def test_scikit_learns_arguments_are_accepted_with_their_defaults():
    for ours, theirs, differences in (
        (SVC, svm.SVC, {"break_ties", "probability"}),
        (LinearSVC, svm.LinearSVC, {"tol", "max_iter"}),
        (NuSVC, svm.NuSVC, {"break_ties", "probability"}),
        (LinearSVR, svm.LinearSVR, {"tol", "max_iter"}),
        (SVR, svm.SVR, set()),
        (NuSVR, svm.NuSVR, set()),
        (OneClassSVM, svm.OneClassSVM, set()),
    ):
        given, own = theirs().get_params(), ours().get_params()
        assert {name for name in given if given[name] != own[name]} <= differences
        assert ours(**given).fit(*blobs(2, 10, 5)).n_features_in_ == 2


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
        *OTHERS,
        SVR(kernel="linear", p=3),
        LinearSVC(probability=True),
    ],
    ids=str,
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_saving_and_pickling_keep_the_model_whole(model, form, tmp_path):
    X, y = blobs(3, 15, 2)
    X = rbf_kernel_of(X) if getattr(model, "kernel", "") == "precomputed" else form(X)
    model = clone(model).fit(X, np.array(["a", "b", "c"])[y] if is_classifier(model) else y)
    pqsvm.save(model, tmp_path / "model")
    joblib.dump(model, tmp_path / "dump")
    copies = pqsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for copy in (*copies, joblib.load(tmp_path / "dump", mmap_mode="r")):
        assert set(vars(copy)) == set(vars(model))
        assert_array_equal(copy.predict(X), model.predict(X))
        for method in ("decision_function", "predict_proba"):
            if hasattr(model, method):
                assert_array_equal(getattr(copy, method)(X), getattr(model, method)(X))


def rbf_kernel_of(X):
    return np.exp(-((X[:, None] - X) ** 2).sum(axis=2))


def scores_of(model, n, d, n_jobs):
    X, y = noisy_plane(n, d)
    model = clone(model).set_params(n_jobs=n_jobs).fit(X, y + (X[:, 0] > 1))
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize(
    "model", [SVC(cache_size=20), SVC(kernel="linear"), LinearSVC(), SVR(), OneClassSVM()], ids=str
)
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
    "model",
    [SVC(C=1e4), SVC(kernel="linear", p=1, multiclass="ovr"), NuSVR(C=1e4), OneClassSVM()],
    ids=str,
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
    assert not hasattr(model, "model_")


def test_progress_goes_to_standard_error(capsys):
    SVC(verbose=True).fit(*blobs(3, 10, 1))
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)


def test_whole_number_keys_name_labels_that_are_text():
    X, y = blobs(2, 20, 1)
    assert_array_equal(SVC(class_weight={0: 1, 1: 5}).fit(X, y.astype(str)).class_weight_, [1, 5])


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "ordinal"])
def test_costs_weigh_a_row_by_its_mean_cost_against_the_other_side(multiclass):
    X, y = blobs(3, 20, 1)
    costs = np.array([[0, 1, 7], [2, 0, 4], [9, 3, 0]])
    given = {"gamma": 0.5, "tol": 1e-8, "decision_function_shape": "ovo"}
    model = SVC(cost_matrix=costs, multiclass=multiclass, **given).fit(X, y)
    for column, scores in zip(model.code_matrix_.T, model.decision_function(X).T, strict=True):
        rows = np.flatnonzero(column[y])
        weights = [costs[y[i], column == -column[y[i]]].mean() for i in rows]
        alone = svm.SVC(**given).fit(X[rows], column[y[rows]], weights)
        assert_allclose(scores, alone.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(
    ("costs", "message"),
    [(np.ones((3, 3)), "2 classes"), ([[1, 1], [1, 0]], "diagonal"), ([[0, 0], [1, 0]], "nothing")],
)
def test_bad_costs_are_named(costs, message):
    with pytest.raises(ValueError, match=message):
        SVC(cost_matrix=costs).fit(*blobs(2, 10, 1))


POINTS, SIDES = blobs(2, 15, 2)
FORMS = {
    "text": (pd.Series([f"{a} {b}" for a, b in POINTS], range(50, 20, -1)), None),
    "frame": (pd.DataFrame(POINTS, columns=["a", "b"]).assign(c="x"), lambda X: X[["a", "b"]]),
    "row numbers": (np.arange(30)[:, None], lambda X: POINTS[X[:, 0]]),
    "booleans": (np.eye(30, dtype=bool), lambda X: np.array([POINTS[row][0] for row in X])),
    "gaps": (np.c_[POINTS, np.full(30, np.nan)], lambda X: X[:, :2]),
    "three dimensions": (POINTS[:, :, None], lambda X: X[:, :, 0]),
    "ragged lists": ([[*p, *range(i)] for i, p in enumerate(POINTS)], lambda X: [r[:2] for r in X]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_kernel_function_gets_rows_of_x_as_it_was_given(shared, form):
    X, read = FORMS[form]
    read = read or (lambda texts: texts.str.split(expand=True))

    def kernel(a, b):
        assert type(a) is type(b) is type(X)
        return np.asarray(read(a), float) @ np.asarray(read(b), float).T

    model, linear = SVC(kernel=kernel, tol=1e-8, probability=True), SVC(kernel="linear", tol=1e-8)
    expected = linear.fit(POINTS, SIDES).decision_function(POINTS)
    assert_allclose(model.fit(X, SIDES).decision_function(X), expected, atol=1e-5)
    assert_array_equal(cross_val_predict(model, X, SIDES), cross_val_predict(linear, POINTS, SIDES))


@pytest.mark.parametrize("given", [{}, {"class_norms": {0: 3}, "probability": True}], ids=str)
def test_wide_text_with_many_classes_takes_memory_for_its_entries_only(given, tmp_path):
    generator, y = np.random.default_rng(0), np.arange(120) % 20
    columns = np.sort(generator.choice(2**20, 3000, replace=False))
    narrow = sparse.random_array((120, 3000), density=0.01, rng=generator, format="csr")
    X = sparse.csr_matrix((narrow.data, columns[narrow.indices], narrow.indptr), (120, 2**20))
    model = SVC(kernel="linear", decision_function_shape="ovo", tol=1e-5, **given)
    expected = clone(model).fit(narrow.toarray(), y).decision_function(narrow.toarray())
    model.fit(X, y)
    # Dense weights would take 1,520 MB.
    assert peak_megabytes(lambda: model.fit(X, y).predict(X[:1])) < 60
    assert sparse.issparse(model.coef_) and sparse.issparse(model.dual_coef_)
    pqsvm.save(model, tmp_path / "model")
    assert_allclose(pqsvm.load(tmp_path / "model").decision_function(X), expected, atol=1e-3)


def test_a_linear_models_weights_may_be_set():
    model = LinearSVC().fit(*blobs(2, 10, 3))
    model.coef_, model.intercept_ = [[0.0, 2.0]], 1.0
    assert_array_equal(model.sparsify().decision_function([[5.0, 3.0]]), [7.0])
