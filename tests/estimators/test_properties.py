"""Seeded random problems, degenerate ones included, through every solver."""

import numpy as np
from helpers import conjugate, convex_solution, objective_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import pairwise_kernels

from pqsvm import SVC
from pqsvm.model_selection.answers import DECIDE, Search
from pqsvm.model_selection.engine import answer

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
exponents = st.sampled_from([1, 1.1, 1.5, 2, 3, 10, np.inf])
losses = st.sampled_from(["hinge", "squared_hinge"])


@st.composite
def problems(draw, n_classes=2):
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, d = draw(st.integers(2 * n_classes, 40)), draw(st.sampled_from([1, 2, 5, 60]))
    X = generator.standard_normal((n, d))
    y = np.digitize(
        X[:, 0] + draw(st.sampled_from([0, 1, 9])) * generator.standard_normal(n),
        range(n_classes - 1),
    )
    kind = draw(st.sampled_from(["plain", "duplicates", "collinear", "whole", "lonely"]))
    if kind == "duplicates":
        X[n // 2 :] = X[: n - n // 2]
    elif kind == "collinear":
        X = np.c_[X, 2 * X[:, 0], np.full(n, 3.0)]
    elif kind == "whole":
        X = X.round()
    elif kind == "lonely":
        y[y == 0] = 1
    y[:n_classes] = range(n_classes)
    return X, y


@quick
@given(problems(), exponents, exponents, losses, st.sampled_from([1e-3, 1, 100]))
def test_linear_fits_are_optimal_with_a_true_gap_and_equal_margins(problem, p, q, loss, C):
    X, y = problem
    model = SVC(kernel="linear", p=p, q=q, loss=loss, C=C).fit(X, y)
    reached, (*_, witness) = (
        objective_of(model, X, y),
        convex_solution(X, y, C, min(p, q), loss != "hinge"),
    )
    assert reached <= witness * (1 + 2e-6) + 1e-10
    assert model.objective_[0] * (1 - model.duality_gap_[0]) <= witness * (1 + 1e-10)
    # Each margin is the distance, in its side's norm, from the boundary to that side's plane.
    w, shift = model.coef_[0], model.bias_shift_[0]
    if w.any():
        sides = [(1 + shift, conjugate(q)), (1 - shift, conjugate(p))]
        distances = [height / np.linalg.norm(w / np.abs(w).max(), r) for height, r in sides]
        assert_allclose(model.margins_[0] * np.abs(w).max(), distances, rtol=1e-9)


@quick
@given(problems(), losses, st.integers(-8, 8), st.integers(-8, 10))
def test_units_and_cost_trade_against_each_other(problem, loss, unit, cost):
    # With the ℓ2 penalty, X times k is the same problem as C times k².
    X, y = problem
    unit = min(unit, (16 - cost) // 2)
    scaled = SVC(kernel="linear", loss=loss, C=10.0**cost).fit(X * 10.0**unit, y)
    plain = SVC(kernel="linear", loss=loss, C=10.0 ** (cost + 2 * unit)).fit(X, y)
    assert_allclose(scaled.objective_ * 100.0**unit, plain.objective_, rtol=3e-6)


@quick
@given(problems(), st.sampled_from(["rbf", "poly"]), st.sampled_from([1e-2, 1, 100]))
def test_kernel_fits_reach_libsvms_dual_objective(problem, kernel, C):
    X, y = problem
    parameters = {"kernel": kernel, "C": C, "gamma": 0.5 / X.shape[1], "coef0": 1, "tol": 1e-6}
    ours, theirs = SVC(**parameters).fit(X, y), svm.SVC(**parameters).fit(X, y)
    dual = theirs.dual_coef_[0]
    bound = np.abs(dual).sum() - dual @ theirs.decision_function(theirs.support_vectors_) / 2
    assert bound <= ours.objective_[0] * (1 + 1e-9)
    assert ours.objective_[0] * (1 - ours.duality_gap_[0]) >= bound * (1 - 1e-6)


@quick
@given(
    problems(3),
    st.sampled_from([("linear", 1.5), ("linear", 2), ("linear", 3), ("rbf", 2)]),
    losses,
)
def test_nothing_depends_on_order_names_form_batch_or_repeats(problem, kind, loss):
    X, y = problem
    model = SVC(kernel=kind[0], p=kind[1], loss=loss, multiclass="ovr", tol=1e-9)
    weights = 1 + np.arange(len(y)) % 3
    expected = clone(model).fit(X, y, weights).decision_function(X)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), weights))
    model.fit(sparse.csr_array(X[rows]), np.array(["c", "b", "a"])[y[rows]])
    assert_allclose(model.decision_function(X)[:, ::-1], expected, atol=2e-4)
    assert_allclose(model.decision_function(X[:1])[:, ::-1], expected[:1], atol=2e-4)


@quick
@given(problems(), losses, st.sampled_from([1e-8, 1e-2, 1, 1e4]), st.integers(0, 10**6))
def test_columns_of_any_size_give_a_certified_optimum(problem, loss, C, seed):
    X, y = problem
    units = 10.0 ** np.random.default_rng(seed).integers(-8, 9, X.shape[1])
    C = min(C, 1e10 / units.max() ** 2)
    model = SVC(kernel="linear", loss=loss, C=C).fit(X * units, y)
    assert_allclose(objective_of(model, X * units, y), model.objective_, rtol=1e-6)
    # Weak duality, from the public multipliers alone.
    dual, rows = model.dual_coef_[0], (X - X.mean(axis=0))[model.support_] * units
    bound = np.abs(dual).sum() - np.sum((dual @ rows) ** 2) / 2
    bound -= dual @ dual / (4 * C) if loss == "squared_hinge" else 0.0
    assert bound >= model.objective_[0] * (1 - 2e-6)


@quick
@given(problems(), st.sampled_from(["rbf", "laplacian"]), exponents, losses)
def test_kernel_machines_of_any_norm_are_optimal(problem, kernel, p, loss):
    X, y = problem
    model = SVC(kernel=kernel, gamma=0.3, p=p, loss=loss, tol=1e-5).fit(X, y)
    features = pairwise_kernels(X, metric=kernel, gamma=0.3)
    if p == 2:
        values, vectors = np.linalg.eigh(features)
        features = vectors * np.sqrt(np.maximum(values, 0))
    witness = convex_solution(features, y, 1, p, loss != "hinge")[2]
    assert model.objective_[0] <= witness * (1 + 1e-3)
    assert model.objective_[0] * (1 - model.duality_gap_[0]) <= witness * (1 + 1e-8)


@quick
@given(problems(4), st.sampled_from(["linear", "rbf"]), st.booleans())
def test_a_path_of_costs_on_any_threads_gives_each_costs_own_fit(problem, kernel, fit_intercept):
    X, y = problem
    model = SVC(kernel=kernel, fit_intercept=fit_intercept, decision_function_shape="ovo", tol=1e-8)
    rows = np.arange(len(y))
    costs = [1e-3, 0.1, 0.2, 5, 1e3]
    search = Search.of(model, [{"C": C} for C in costs], X, y, None, [(rows, rows)], {}, {DECIDE})
    found = answer(search, 2, 0)
    for k, C in enumerate(costs):
        alone = clone(model).set_params(C=C, n_jobs=1).fit(X, y)
        assert_allclose(found.responses[DECIDE, k], alone.decision_function(X), atol=1e-4)
