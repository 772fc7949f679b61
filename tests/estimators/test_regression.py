"""Regression, the ν machines and one class, through their estimators."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import blobs, conjugate, noisy_plane, plane
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pqsvm
from pqsvm import SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, l1_min_c
from pqsvm.model_selection import LeaveOneOut, cross_val_predict

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("name", ["SVR", "NuSVR", "NuSVC", "OneClassSVM"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_models_and_attributes_are_libsvms(name, kernel, form):
    X, y = plane()
    X, y = form(X + 1), np.digitize(y, [-1, 1]) if name == "NuSVC" else 3 * y + 50
    given = {"kernel": kernel, "tol": 1e-8, "coef0": 1} | ({} if name == "SVR" else {"nu": 0.63})
    ours, theirs = (getattr(module, name)(**given).fit(X, y) for module in (pqsvm.svm, svm))
    size = np.abs(scores(theirs, X)).max()
    assert_allclose(scores(ours, X), scores(theirs, X), atol=2e-4 * size)
    assert_array_equal(ours.support_, theirs.support_)
    for attribute in (name for name in dir(theirs) if name.endswith("_") and name[0] != "_"):
        if attribute not in ("probA_", "probB_") and hasattr(theirs, attribute):
            own, other = getattr(ours, attribute), getattr(theirs, attribute)
            assert (np.shape(own), sparse.issparse(own)) == (
                np.shape(other),
                sparse.issparse(other),
            )


@st.composite
def problems(draw):
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, d = draw(st.integers(4, 30)), draw(st.sampled_from([1, 3, 40]))
    X = generator.standard_normal((n, d)) + draw(st.sampled_from([0, 2]))
    y = X[:, 0] + draw(st.sampled_from([0, 1, 9])) * generator.standard_normal(n)
    if draw(st.booleans()):
        X[n // 2 :], y = X[: n - n // 2], y.round()
    return X, y, generator.integers(1, 4, n) * 1.0


def features_of(X, kernel, p=2):
    """Explicit features with the same machine."""
    if kernel == "linear":
        return X
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.3))
    return vectors * np.sqrt(np.maximum(values, 0)) if p == 2 else rbf_kernel(X, gamma=0.3)


def assert_optimal(model, objective):
    witness = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    reached, gap = model.objective_[0], model.duality_gap_[0]
    assert reached == pytest.approx(witness, rel=1e-4, abs=1e-6)
    assert reached - gap * abs(reached) <= witness + 1e-7 * (1 + abs(witness))


@quick
@given(
    problems(),
    st.sampled_from(["linear", "rbf"]),
    st.sampled_from([1, 1.5, 2, 2, 3, np.inf]),
    st.sampled_from([0.0, 0.3, 5.0, "squared", "nu"]),
    st.sampled_from([0.01, 1, 30]),
)
def test_regressions_are_optimal(problem, kernel, p, kind, C):
    X, y, weights = problem
    given = {"kernel": kernel, "gamma": 0.3, "p": p, "C": C, "tol": 1e-6}
    if kind == "nu":
        model, epsilon = NuSVR(nu=0.4, **given), cp.Variable(nonneg=True)
    else:
        epsilon, loss = (0.3, "squared_") if kind == "squared" else (kind, "")
        model = SVR(epsilon=epsilon, loss=f"{loss}epsilon_insensitive", **given)
    model.fit(X, 40 + 3 * y, weights)
    features, r = features_of(X, kernel, p), conjugate(p)
    w, b, power = cp.Variable(features.shape[1]), cp.Variable(), 1 + (kind == "squared")
    size = cp.norm(w, r) if r in (1, np.inf) else cp.sum(cp.power(cp.abs(w), r))
    loss = weights @ cp.pos(cp.abs(3 * y - features @ w - b) - epsilon) ** power
    assert_optimal(model, 0.5 * size + C * (loss + (kind == "nu") * 0.4 * weights.sum() * epsilon))
    if p == 2 and kernel == "linear":
        tube = model.epsilon_ if kind == "nu" else epsilon
        excess = np.maximum(np.abs(40 + 3 * y - model.predict(X)) - tube, 0) ** power
        own = 0.5 * (model.coef_**2).sum() + C * weights @ (excess + (kind == "nu") * 0.4 * tube)
        assert own == pytest.approx(model.objective_[0], rel=1e-6, abs=1e-9)


@quick
@given(
    problems(), st.sampled_from(["linear", "rbf"]), st.booleans(), st.sampled_from([0.1, 0.5, 1])
)
def test_nu_classifiers_and_one_class_are_optimal(problem, kernel, has_labels, share):
    X, y, weights = problem
    features, signs = features_of(X, kernel), np.where(y > np.median(y), 1.0, -1.0)
    signs[:2] = -1, 1
    w, b, rho = cp.Variable(features.shape[1]), cp.Variable(), cp.Variable()
    nu = share * (1 - abs(weights @ signs) / weights.sum()) if has_labels else share
    margins = cp.multiply(signs, features @ w + b) if has_labels else features @ w
    objective = 0.5 * cp.sum_squares(w) - nu * weights.sum() * rho + weights @ cp.pos(rho - margins)
    model = (NuSVC if has_labels else OneClassSVM)(kernel=kernel, gamma=0.3, nu=nu, tol=1e-6)
    try:
        model.fit(X, signs, weights)
    except ValueError as error:
        assert "Raise nu" in str(error)
        assert cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL) > -1e-6
        return
    assert_optimal(model, objective)
    assert has_labels or weights @ (model.predict(X) < 0) <= nu * weights.sum() + 1e-9


@pytest.mark.parametrize(
    "model", [SVR(epsilon=0), SVR(kernel="linear", epsilon=0), NuSVR()], ids=str
)
def test_a_target_in_small_units_gives_the_same_model(model):
    X, y = plane()
    small = clone(model).set_params(C=1e-4).fit(X, 1e-4 * y)
    assert_allclose(1e4 * small.predict(X), clone(model).fit(X, y).predict(X), atol=5e-3)


def test_offsets_leave_the_slopes_alone():
    X, y = plane()
    plain, moved = LinearSVR(C=10).fit(X, y), LinearSVR(C=10).fit(X + 1000, y + 5000)
    assert_allclose(moved.coef_, plain.coef_, atol=1e-3)


def test_the_l1_penalty_is_scikit_learns_and_leaves_exact_zeros():
    X, y = plane()
    model = LinearSVR(penalty="l1", C=0.05).fit(X, y)
    own = np.abs(model.coef_).sum() + 0.05 * np.abs(y - model.predict(X)).sum()
    assert (model.coef_[2], model.objective_[0]) == (0, pytest.approx(own))


@pytest.mark.parametrize(
    "model", [SVR(), NuSVR(), LinearSVR(), SVR(kernel="linear", p=1.001)], ids=str
)
def test_a_constant_target_is_returned(model):
    assert_allclose(model.fit(plane()[0], np.full(80, 7.3)).predict(plane()[0]), 7.3)


def test_a_nu_that_cannot_work_is_named():
    X, y = plane()
    with pytest.raises(ValueError, match="Raise nu"):
        NuSVC(kernel="linear", nu=0.05).fit(X, y > 0)
    with pytest.raises(ValueError, match=r"at most 0\.25,"):
        NuSVC(nu=0.3).fit(X, np.arange(80) < 10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_on_the_margin_are_inliers(dtype):
    X = plane(400)[0].astype(dtype)
    assert (OneClassSVM(nu=0.01).fit_predict(X) < 0).mean() <= 0.01
    assert (OneClassSVM().fit_predict(np.ones((20, 3), dtype)) == 1).all()
    assert_array_equal(OneClassSVM(nu=1).fit(X).dual_coef_, np.ones((1, 400)))


def test_unscaled_input_ends():
    X, y = plane()
    assert NuSVR(kernel="linear").fit(1e4 + 1e3 * X, y).score(1e4 + 1e3 * X, y) > 0.7
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        SVR(kernel="poly", degree=8).fit(X + 100, y)


@pytest.mark.parametrize(
    "model",
    [SVR(), NuSVR(), LinearSVR(), NuSVC(), OneClassSVM(), NuSVR(kernel="linear")],
    ids=str,
)
def test_a_warm_start_from_the_optimum_has_less_to_do(model):
    X, y = plane(400)
    y = y > 0 if isinstance(model, NuSVC) else 9 * y + 100
    model.set_params(warm_start=True).fit(X, y)
    steps, expected = np.max(model.n_iter_), scores(model, X)
    assert np.max(model.fit(X, y).n_iter_) < steps / 2
    assert_allclose(scores(model, X), expected, atol=0.02)


@pytest.mark.parametrize("data", [noisy_plane(90, 5), blobs(3, 20, 2)], ids=["two", "three"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_l1_min_c_is_where_the_first_weight_appears(data, fit_intercept):
    C = l1_min_c(*data, fit_intercept=fit_intercept)
    for factor in (0.98, 1.02):
        model = LinearSVC("l1", C=factor * C, fit_intercept=fit_intercept, tol=1e-6).fit(*data)
        assert model.coef_.any() == (factor > 1)
    assert l1_min_c(*data, loss="log") == pytest.approx(svm.l1_min_c(*data, loss="log"))


@pytest.mark.parametrize("wild", [99999999, -1e20])
@pytest.mark.parametrize(
    "model",
    [
        SVR(),
        SVR(p=3),
        SVR(n_landmarks=20),
        SVR(kernel="linear", p=3),
        NuSVR(kernel="linear"),
        LinearSVR(),
        LinearSVR(penalty="l1"),
    ],
    ids=repr,
)
def test_a_target_outside_the_tube_counts_the_same_however_far_it_is(model, wild):
    X, y = plane()
    near, far = np.append(np.sign(wild) * 20, y[1:]), np.append(wild, y[1:])
    wanted, found = clone(model).fit(X, near), clone(model).fit(X, far)
    assert_allclose(found.predict(X), wanted.predict(X), atol=0.02)
    assert_allclose(found.objective_, wanted.objective_ + abs(wild) - 20, rtol=1e-9)


def test_a_far_target_that_the_model_can_reach_is_fitted():
    X, y = plane()
    X, y = np.column_stack([X, 1e6 * (np.arange(80) == 0)]), np.append(1e6, y[1:])
    assert LinearSVR().fit(X, y).predict(X[:1]) == pytest.approx(1e6, abs=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "linear"])
@pytest.mark.parametrize("scaled", [False, True])
def test_leaving_one_out_of_a_regression_without_support_vectors(kernel, scaled):
    X, y = plane(20)
    y, model = y / 1000, SVR(kernel=kernel)
    model = make_pipeline(StandardScaler(), model) if scaled else model
    midpoints = [(rest.min() + rest.max()) / 2 for rest in (np.delete(y, k) for k in range(20))]
    assert_allclose(cross_val_predict(model, X, y, cv=LeaveOneOut()), midpoints, atol=1e-9)
