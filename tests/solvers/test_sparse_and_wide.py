import tracemalloc

import numpy as np
import pytest
from helpers import blobs, convex_solution, noisy_plane, objective, objective_of
from linear_problems import problem_of, solve
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import LeaveOneOut

from pqsvm import SVC, LinearSVC
from pqsvm.model_selection import cross_val_score


def counts(n, d, seed=0):
    """Rows like word counts: a few common columns, and many rare ones."""
    generator = np.random.default_rng(seed)
    X = generator.poisson(8 / (1 + np.arange(d)), (n, d)).astype(float)
    signal = X[:, :40] @ generator.standard_normal(40)
    return sparse.csr_array(X), (signal + generator.standard_normal(n) > np.median(signal)) * 1


def peak_bytes(function):
    function()
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, np.inf])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("form", ["sparse", "wide"])
def test_objective_matches_clarabel(p, loss, form):
    X, y = counts(120, 400) if form == "sparse" else noisy_plane(50, 500)
    weights = 1.0 + np.arange(len(y)) % 3
    model = SVC(kernel="linear", p=p, loss=loss, C=0.05).fit(X, y, weights)
    *_, optimum = convex_solution(X, y, 0.05, p, loss != "hinge", weights)
    assert objective_of(model, X, y, weights) == pytest.approx(optimum, rel=2e-6)
    assert model.duality_gap_[0] <= 1e-6


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_wide_hard_margin(p, form):
    X, y = noisy_plane(50, 500)
    model = SVC(kernel="linear", p=p, C=np.inf).fit(form(X), y)
    assert model.objective_[0] == pytest.approx(convex_solution(X, y, np.inf, p)[2], rel=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "int64", "duplicates"])
def test_every_sparse_form_gives_the_dense_result(kernel, form):
    X, y = counts(60, 40)
    dense = SVC(kernel=kernel, tol=1e-8).fit(X.toarray(), y)
    given = X.asformat(form) if len(form) == 3 else X.copy()
    if form == "int64":
        given.indices, given.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    if form == "duplicates":
        parts = np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr
        given = sparse.csr_array(parts, X.shape)
    model, expected = (
        SVC(kernel=kernel, tol=1e-8).fit(given, y),
        dense.decision_function(X.toarray()),
    )
    assert_allclose(model.decision_function(given), expected, atol=1e-5)
    assert_allclose(model.decision_function(X.toarray()), expected, atol=1e-5)
    assert_allclose(dense.decision_function(given), expected, atol=1e-9)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_linear_svc_has_scikit_learns_objective(penalty, loss):
    X, y = noisy_plane(100, 6)
    model, p = LinearSVC(penalty, loss, C=0.3).fit(X, y), np.inf if penalty == "l1" else 2
    factor = 2 if penalty == "l1" else 1
    *_, optimum = convex_solution(X, y, 0.3 / factor, p, loss != "hinge")
    reached = objective(X, y, model.coef_[0], model.intercept_[0], 0.3 / factor, p, loss != "hinge")
    assert_allclose([reached, model.objective_[0] / factor], optimum, rtol=2e-6)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_linear_svc_matches_liblinear_without_an_intercept(penalty):
    X, y = blobs(4, 30, 2)
    theirs = svm.LinearSVC(penalty, fit_intercept=False, tol=1e-10, max_iter=10**5).fit(X, y)
    ours = LinearSVC(penalty, fit_intercept=False, tol=1e-6).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_array_equal(ours.sparsify().predict(X), theirs.predict(X))


def test_linear_svc_refuses_by_name():
    with pytest.raises(ValueError, match=r"multi_class.*crammer_singer.*SVC"):
        LinearSVC(multi_class="crammer_singer").fit(*blobs(3, 5, 1))


@pytest.mark.parametrize(
    "model", [LinearSVC("l1", C=0.03), SVC(kernel="linear", p=np.inf, C=0.015)]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_unused_features_are_exactly_zero(model, form):
    X, y = noisy_plane(300, 300, noise=0.1)
    used = model.fit(form(X), y).coef_.nonzero()[1]
    assert {0, 1, 2} <= set(used) and len(used) < 30
    assert_array_equal(SelectFromModel(model, threshold=1e-300).fit(X, y).get_support(True), used)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_sparse_input_is_never_made_dense(p):
    X = sparse.random_array((300, 30_000), density=1e-3, format="csr", random_state=0)
    peak = peak_bytes(lambda: SVC(kernel="linear", p=p).fit(X, np.arange(300) % 2))
    assert peak < 300 * 30_000 * 8 / 5


@pytest.mark.parametrize("model", [SVC(kernel="linear"), LinearSVC(), SVC(cache_size=5)], ids=str)
def test_float32_input_gets_no_float64_copy(model):
    X, y = noisy_plane(20_000, 200, noise=0)
    X = (X * 0.1 + y[:, None]).astype(np.float32)
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < X.nbytes


@pytest.mark.parametrize("r", [2, 1.5])
def test_float32_sparse_input_gets_no_float64_copy(r):
    generator = np.random.default_rng(0)
    X = generator.standard_normal((350, 6000), np.float32) * (generator.random((350, 6000)) < 0.5)
    X, problem = sparse.csr_array(X), problem_of("classifier", generator.standard_normal(350))
    assert peak_bytes(lambda: solve(X, problem, 1e-3, r, squared=True)) < 8 * X.nnz


def test_coefficients_of_a_sparse_fit_read_as_scikit_learns_do():
    X, y = counts(60, 40)
    X = sparse.csr_matrix(X)
    ours, theirs = (module(kernel="linear", tol=1e-8).fit(X, y) for module in (SVC, svm.SVC))
    assert_allclose(ours.coef_.toarray(), theirs.coef_.toarray(), atol=1e-4)
    assert type(ours.coef_) is type(theirs.coef_)


def test_leave_one_out_and_mixed_forms_keep_sparse_rows_sparse():
    X, y = (
        sparse.random_array((200, 50_000), density=1e-3, format="csr", random_state=0),
        np.arange(200) % 2,
    )
    dense_bytes, model = 200 * 50_000 * 8, SVC(n_jobs=1).fit(X[:10].toarray(), y[:10])
    assert peak_bytes(lambda: model.predict(X)) < dense_bytes / 4
    assert (
        peak_bytes(lambda: cross_val_score(LinearSVC(n_jobs=1), X, y, cv=LeaveOneOut()))
        < dense_bytes / 2
    )


@pytest.mark.parametrize("p", [2, 3, np.inf])
def test_a_kernel_fit_keeps_within_its_cache(p):
    X, y = noisy_plane(1300 if p != 2 else 5000, 60 if p == 2 else 5)
    assert peak_bytes(lambda: SVC(p=p, cache_size=20).fit(X, y)) < 24 * 2**20 + 2 * X.nbytes


@pytest.mark.parametrize("p", [1, 1.1, 1.5, 3, np.inf])
@pytest.mark.parametrize(
    ("loss", "C", "fit_intercept"),
    [("hinge", 0.05, True), ("squared_hinge", 1, False), ("hinge", np.inf, True)],
)
def test_any_norm_on_many_sparse_rows_matches_clarabel(p, loss, C, fit_intercept):
    X, y = counts(330, 900)
    weights = 1.0 + np.arange(len(y)) % 3
    model = SVC(kernel="linear", p=p, loss=loss, C=C, fit_intercept=fit_intercept)
    *_, optimum = convex_solution(X, y, C, p, loss != "hinge", weights, fit_intercept)
    model.fit(X, y, weights)
    reached = model.objective_[0] if C == np.inf else objective_of(model, X, y, weights)
    assert reached <= optimum * (1 + 2e-6) and model.duality_gap_[0] <= 1e-6
    assert model.objective_[0] == pytest.approx(reached, rel=1e-6)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_empty_columns_change_nothing(p):
    X, y = counts(80, 50)
    spread = sparse.csr_array((X.data, X.indices * 1000, X.indptr), (80, 50_000))
    narrow, wide = (SVC(kernel="linear", p=p).fit(given, y) for given in (X, spread))
    coef = wide.coef_.toarray()
    assert wide.objective_ == pytest.approx(narrow.objective_, rel=2e-6)
    assert np.count_nonzero(coef[0, ::1000]) == np.count_nonzero(coef)


@pytest.mark.parametrize("C", [1e-4, 1, np.inf])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_p_1_on_very_wide_data_matches_clarabel(C, loss):
    X, y = noisy_plane(20, 700)
    X = X * np.linspace(0.1, 5, 700) + X[:, :1] + 3
    model = SVC(kernel="linear", p=1, C=C, loss=loss).fit(X, y)
    optimum = convex_solution(X, y, C, 1, loss != "hinge")[2]
    assert model.objective_[0] == pytest.approx(optimum, rel=2e-5)


def test_many_classes_are_solved_a_few_machines_at_a_time():
    X, y = blobs(150, 150, 200)
    assert peak_bytes(lambda: LinearSVC().fit(X, y)) < 0.7 * 24 * 150 * len(y)
    model = SVC(kernel="linear", multiclass="ovr").fit(X, y)
    for k in (0, 77, 149):
        alone = SVC(kernel="linear").fit(X, y == k)
        assert_allclose(model.coef_[k], alone.coef_[0])
        assert_allclose(model.dual_coef_[k] @ model.support_vectors_, alone.coef_[0], atol=1e-3)


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_standardised_one_hot_columns_reach_the_optimum(p, loss):
    X, y = noisy_plane(1500, 8)
    X = np.eye(10)[np.digitize(X, np.linspace(-1.3, 1.3, 9))].reshape(len(y), -1)
    X = (X - X.mean(axis=0)) / X.std(axis=0) + 50
    model = SVC(kernel="linear", p=p, loss=loss).fit(X, y)
    optimum = convex_solution(X - 50, y, 1, p, loss != "hinge")[2]
    assert objective_of(model, X, y) == pytest.approx(optimum, rel=2e-6)


def test_the_sparse_norm_keeps_one_copy_of_a_repeated_row():
    X, y = noisy_plane(60, 4)
    model = SVC(p=np.inf).fit(np.tile(X, (8, 1)), np.tile(y, 8))
    assert len(model.support_) == len(set(model.support_ % 60))
    assert model.objective_ == pytest.approx(SVC(p=np.inf, C=8).fit(X, y).objective_, rel=2e-6)
