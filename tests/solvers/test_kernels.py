"""Kernel machines against LIBSVM, and against their definitions."""

import numpy as np
import pytest
from helpers import blobs, conjugate, convex_solution, noisy_plane, objective, paper_set
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel

from pqsvm import SVC, NotSeparableError


def coefficients(model):
    return sparse.csr_array(model.dual_coef_).toarray()[0]


def violation(model, K, y, C):
    """LIBSVM's measure, recomputed from the public attributes."""
    signs, dual = 2.0 * y - 1, np.zeros(len(y))
    dual[model.support_] = coefficients(model)
    gradient = signs - K[:, model.support_] @ coefficients(model)
    assert abs(dual.sum()) < 1e-9 * np.abs(dual).sum() and (dual * signs <= C).all()
    rises, falls = dual < np.maximum(C * signs, 0), dual > np.minimum(C * signs, 0)
    return gradient[rises].max() - gradient[falls].min()


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"gamma": "auto", "C": 30, "class_weight": "balanced"},
        {"kernel": "poly"},
        {"kernel": "poly", "degree": 5, "coef0": 1, "gamma": 0.05},
        {"kernel": "poly", "degree": 15, "coef0": 1, "gamma": 0.003},
        {"kernel": "poly", "degree": 17, "coef0": 1, "gamma": 0.003},
        {"kernel": laplacian_kernel},
        {"decision_function_shape": "ovo", "break_ties": False},
    ],
)
@pytest.mark.parametrize("name", ["thyroid", "glass"])
def test_scores_match_libsvm(name, parameters):
    X, y = paper_set(name, standardised=True)
    X, first = np.unique(X, axis=0, return_index=True)
    ours = SVC(tol=1e-8, **parameters).fit(X, y[first])
    theirs = svm.SVC(tol=1e-8, **{"break_ties": True, **parameters}).fit(X, y[first])
    assert_allclose(ours.decision_function(X + 0.1), theirs.decision_function(X + 0.1), atol=2e-3)
    assert_array_equal(ours.predict(X + 0.1), theirs.predict(X + 0.1))
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-2)
    for attribute in ("intercept_", "n_support_", "class_weight_", "shape_fit_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=2e-3)


def test_named_kernels_equal_their_precomputed_matrices():
    X, y = blobs(3, 30, 1.5)
    for kernel in ("laplacian", "rbf"):
        K = pairwise_kernels(X, metric=kernel, gamma=0.4)
        named = SVC(kernel=kernel, gamma=0.4, tol=1e-9).fit(X, y)
        given = SVC(kernel="precomputed", tol=1e-9).fit(K, y)
        assert_allclose(named.decision_function(X), given.decision_function(K), atol=1e-7)


def test_a_kernel_function_may_read_strings():
    def shared_letters(first, second):
        return np.array([[len(set(a) & set(b)) for b in second] for a in first])

    model = SVC(kernel=shared_letters).fit(["ab", "ac", "xy", "xz"], [0, 0, 1, 1])
    assert_array_equal(model.predict(["abc", "zx"]), [0, 1])


@pytest.mark.parametrize("C", [1, 100, 10_000])
@pytest.mark.parametrize(
    ("n", "d", "form", "cache_size"),
    [
        (400, 5, np.asarray, 200),
        (400, 5, np.float32, 0.05),
        (3500, 4, np.asarray, 200),
        (1500, 50, np.asarray, 200),
        (1500, 50, np.float32, 3),
        (1200, 8, sparse.csr_array, 2),
    ],
)
def test_the_model_meets_tol_in_float64(C, n, d, form, cache_size):
    X, y = noisy_plane(n, d)
    X = X.astype(np.float32).astype(float)
    model = SVC(C=C, gamma=0.5 / d, cache_size=cache_size).fit(form(X), y)
    K = rbf_kernel(X, gamma=0.5 / d)
    assert violation(model, K, y, C) <= 1e-3
    dual = coefficients(model)
    energy = dual @ K[np.ix_(model.support_, model.support_)] @ dual
    margins = (2 * y - 1) * (K[:, model.support_] @ dual + model.intercept_)
    primal = energy / 2 + C * np.maximum(0, 1 - margins).sum()
    assert model.objective_[0] == pytest.approx(primal, rel=1e-7)
    assert model.duality_gap_[0] == pytest.approx(
        1 - (np.abs(dual).sum() - energy / 2) / primal, abs=1e-7
    )


def kernel_root(K):
    values, vectors = np.linalg.eigh(K)
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


@pytest.mark.parametrize(
    ("C", "loss", "fit_intercept"),
    [
        (2, "squared_hinge", True),
        (2, "hinge", False),
        (2, "squared_hinge", False),
        (np.inf, "hinge", True),
    ],
)
def test_other_objectives_match_clarabel(C, loss, fit_intercept):
    X, y = noisy_plane(50, 3)
    model = SVC(C=C, gamma=1, loss=loss, fit_intercept=fit_intercept, tol=1e-7).fit(X, y)
    features = kernel_root(rbf_kernel(X, gamma=1))
    w, b, optimum = convex_solution(features, y, C, 2, loss != "hinge", 1.0, fit_intercept)
    assert model.objective_[0] == pytest.approx(optimum, rel=1e-5)
    assert_allclose(model.decision_function(X), features @ w + b, atol=2e-3)


@pytest.mark.parametrize(("p", "q"), [(2, 3), (np.inf, 2)])
@pytest.mark.parametrize("cache_size", [200, 0.1])
def test_the_shift_uses_kernel_pca_coordinates(p, q, cache_size):
    X, y = noisy_plane(300, 4)
    model = SVC(gamma=0.3, p=p, q=q, cache_size=cache_size).fit(X, y)
    u = kernel_root(rbf_kernel(X, gamma=0.3))[:, model.support_] @ coefficients(model)
    positive, negative = (np.linalg.norm(u, conjugate(exponent)) for exponent in (p, q))
    assert_allclose(model.bias_shift_, (negative - positive) / (negative + positive), atol=1e-3)


@pytest.mark.parametrize("p", [1, 1.5, 3, np.inf])
def test_other_norms_are_linear_machines_on_kernel_features(p):
    X, y = noisy_plane(70, 3)
    model, K = SVC(gamma=0.3, p=p).fit(X, y), rbf_kernel(X, gamma=0.3)
    w = np.zeros(70)
    w[model.support_] = coefficients(model)
    optimum = convex_solution(K, y, 1, p)[2]
    assert objective(K, y, w, model.intercept_[0], 1, p) == pytest.approx(optimum, rel=2e-6)
    assert_allclose(model.decision_function(X), K @ w + model.intercept_, atol=1e-9)
    assert p < np.inf or len(model.support_) < len(SVC(gamma=0.3).fit(X, y).support_) / 2


def test_kernel_features_past_the_cache_are_refused():
    with pytest.raises(ValueError, match=r"6,000 features: 412 MB.*n_landmarks"):
        SVC(p=np.inf).fit(*noisy_plane(6000, 2))


@pytest.mark.parametrize(("degree", "optimum"), [(2, 88.10), (3, 48.20)])
def test_an_ill_conditioned_kernel_is_solved(degree, optimum):
    X, y = paper_set("glass")
    model = SVC(kernel="poly", degree=degree, gamma=1, coef0=1).fit(X, y.astype(str) == "1")
    assert model.objective_[0] == pytest.approx(optimum, abs=0.015)


def test_a_kernel_beyond_float64_ends_with_advice():
    X, y = blobs(2, 30, 0.7)
    with pytest.warns(ConvergenceWarning, match="gap.*Scale"):
        SVC(kernel="poly", degree=7, gamma=3000).fit(X + 5, y)


def test_a_large_cost_leaves_a_small_gap():
    X, y = blobs(2, 30, 0.7)
    model = SVC(gamma=1e-3, C=1e7).fit(X, y)
    assert model.duality_gap_[0] < 1e-3
    assert violation(model, rbf_kernel(X, gamma=1e-3), y, 1e7) < 1e-3


@pytest.mark.parametrize("n", [5, 4000])
def test_a_row_under_both_labels_has_no_hard_margin(n):
    X, y = blobs(2, n, 5)
    with pytest.raises(NotSeparableError):
        SVC(C=np.inf).fit(np.vstack([X, X[:1]]), np.append(y, 1))


def test_an_indefinite_kernel_gives_a_stationary_point_and_no_margin():
    X, y = noisy_plane(100, 3)
    K = np.tanh(X @ X.T - 1)
    for model, given in (
        (SVC(kernel="sigmoid", gamma=1, coef0=-1), X),
        (SVC(kernel="precomputed"), K - 3 * np.eye(100)),
    ):
        model.fit(given, y)
        assert violation(model, K if given is X else given, y, 1) <= 1e-3
        assert np.isnan(model.duality_gap_).all() and np.isnan(model.margins_).all()
        for setting in ({"q": 3}, {"q": None, "C": np.inf}):
            with pytest.raises(ValueError, match=f"{model.kernel}.*not positive semi-definite"):
                model.set_params(**setting).fit(given, y)


@pytest.mark.parametrize("parameters", [{}, {"C": 1e5, "gamma": 0.01}, {"kernel": "poly", "C": 10}])
def test_float32_predictions_stay_within_tol(parameters):
    X, y = blobs(3, 300, 1)
    model = SVC(decision_function_shape="ovo", **parameters).fit(X, y)
    points = (np.vstack([X, 30 * X]) + 0.1).astype(np.float32)
    expected = model.decision_function(points.astype(float))
    assert_allclose(model.decision_function(points), expected, atol=1e-3)


def test_distances_survive_an_offset():
    X, y = noisy_plane(100, 3)
    expected = SVC(gamma=0.5, tol=1e-8).fit(X, y).decision_function(X)
    for moved in (X + 1e7, sparse.csr_array(X + 1e7)):
        model = SVC(gamma=0.5, tol=1e-8).fit(moved, y)
        assert_allclose(model.decision_function(moved), expected, atol=1e-6)


@pytest.mark.parametrize("n", [300, 3200])
def test_a_warm_start_saves_steps_and_changes_no_answer(n):
    X, y = noisy_plane(n, 3)
    model = SVC(gamma=0.3, warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_[0] == 0
    X, y = X[20:], y[20:]
    model.set_params(C=0.3).fit(X, y)
    assert violation(model, rbf_kernel(X, gamma=0.3), y, 0.3) <= 1e-3


@pytest.mark.parametrize("p", [2, np.inf])
def test_landmarks_give_the_linear_machine_on_their_features(p):
    X, y = noisy_plane(200, 3)
    chosen = SVC(gamma=0.3, n_landmarks=15, random_state=1).fit(X, y).support_vectors_
    features = rbf_kernel(X, chosen, gamma=0.3)
    if p == 2:
        features = features @ np.linalg.inv(kernel_root(rbf_kernel(chosen, gamma=0.3)))
    model = SVC(gamma=0.3, n_landmarks=15, random_state=1, p=p, q=np.inf, tol=1e-6).fit(X, y)
    expected = SVC(kernel="linear", p=p, q=np.inf, tol=1e-6).fit(features, y)
    assert_allclose(model.decision_function(X), expected.decision_function(features), atol=1e-4)


def test_the_sigmoid_kernel_scores_as_libsvm_does():
    X, y = paper_set("iris", standardised=True)
    ours, theirs = SVC(kernel="sigmoid").fit(X, y), svm.SVC(kernel="sigmoid").fit(X, y)
    assert np.isfinite(ours.intercept_).all() and not ours.bias_shift_.any()
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.03)


def test_a_kernel_matrix_rounded_to_float32_still_has_a_margin():
    X, y = paper_set("iris", standardised=True)
    K = X.astype(np.float32) @ X.astype(np.float32).T
    model = SVC(kernel="precomputed", C=100).fit(K, y)
    assert_allclose(model.margins_, SVC(kernel="linear", C=100).fit(X, y).margins_, rtol=1e-2)


@pytest.mark.parametrize("seed", range(20, 30))
def test_weights_keep_the_bias_at_its_midpoint(seed):
    X, y = blobs(2, 12, 1, seed)
    weights = np.random.default_rng(seed).integers(1, 4, 24)
    model = SVC(gamma=0.5, C=0.01, class_weight="balanced", tol=1e-9).fit(X, y, weights)
    # Every multiplier is at its bound, so any b that keeps all margins under 1 is optimal.
    scores = model.decision_function(X)
    assert scores[y == 1].max() == pytest.approx(-scores[y == 0].min(), abs=1e-9)


def test_a_flat_kernel_optimum_has_no_shift():
    X, y = paper_set("glass", standardised=True)
    X, y = X[::2], y[::2].astype(str) == "3"
    assert not SVC(kernel="linear").fit(X, y).coef_.any()
    model = SVC(kernel="poly", degree=1, gamma=1, q=3).fit(X, y)
    assert model.bias_shift_[0] == 0 and np.isinf(model.margins_).all()
    assert SVC(C=1e-6, q=3).fit(X, y).bias_shift_[0] > 0.1


@pytest.mark.parametrize(("d", "offset"), [(6, 0.0), (6, 1e4), (220, 0.0)])
@pytest.mark.parametrize(("kernel", "C"), [("rbf", 1), ("rbf", 300), ("poly", 3)])
def test_float32_updates_of_a_large_machine_leave_tol_true_in_float64(d, offset, kernel, C):
    X, y = noisy_plane(3600, d)
    X[::500] *= 6
    X += offset * (kernel == "rbf")
    model = SVC(kernel=kernel, C=C, gamma=1 / d).fit(X, y)
    alpha, signs = np.zeros(len(y)), 2 * y - 1
    alpha[model.support_] = np.abs(coefficients(model))
    scores = model.decision_function(X)
    rises, falls = np.where(y, alpha < C, alpha > 0), np.where(y, alpha > 0, alpha < C)
    assert (signs - scores)[rises].max() - (signs - scores)[falls].min() <= 1e-3
    reached = alpha * signs @ (scores - model.intercept_) / 2
    reached += C * np.maximum(0, 1 - signs * scores).sum()
    assert model.objective_[0] == pytest.approx(reached, rel=1e-6)


@pytest.mark.parametrize(
    ("d", "form"), [(5, np.asarray), (50, np.asarray), (900, sparse.csr_array)]
)
def test_rows_with_a_huge_stand_in_value_keep_their_distances(d, form):
    X, y = noisy_plane(40, d)
    X[:, 5:] *= np.random.default_rng(1).random((40, d - 5)) < 30 / d
    X[[3, 4, 9], 2] = 999_999_999
    matrix = np.exp(-0.02 * cdist(X, X, "sqeuclidean"))
    expected = SVC(kernel="precomputed", C=100, tol=1e-8).fit(matrix, y).decision_function(matrix)
    model = SVC(gamma=0.02, C=100, tol=1e-8).fit(form(X), y)
    assert_allclose(model.decision_function(form(X)), expected, atol=1e-5)
