"""The kernel solver on each kind of problem that a batch can state, against LIBSVM and Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

from pqsvm.kernels.formulas import POLY, RBF, SIGMOID, Formula
from pqsvm.kernels.gram import Gram
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import (
    EPSILON,
    GAP,
    INTERCEPT,
    ITERATIONS,
    NORM,
    NOT_SEPARABLE,
    OBJECTIVE,
    SOLVED,
    STATUS,
    Problems,
    Settings,
    Solutions,
)
from pqsvm.solvers.kernel.solve import solve_kernel

KINDS = ["classifier", "regression", "one class", "nu classifier", "nu regression"]
LINEAR = Formula(POLY, 1.0, 0.0, 1)


def wave(n, d, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n, d))
    return X, np.sin(X[:, 0]) + 0.5 * X[:, 1] + 0.2 * generator.standard_normal(n)


def problem_of(kind, y, weights=None, nu=0.4, epsilon=0.1):
    s = np.ones(len(y)) if weights is None else weights
    sides = np.minimum(np.sign(y) * s, 0), np.maximum(np.sign(y) * s, 0)
    *entries, own = {
        "classifier": (np.sign(y), *sides, (0, 0, 0)),
        "regression": (y, -s, s, (epsilon, 0, 0)),
        "one class": (0 * y, 0 * s, s, (0, nu * s.sum(), 0)),
        "nu classifier": (0 * y, *sides, (0, 0, nu * s.sum())),
        "nu regression": (y, -s, s, (0, 0, nu * s.sum())),
    }[kind]
    numbers = np.array(own, float)[:, None]
    return Problems(np.array([0, len(y)]), np.arange(len(y)), *entries, *numbers)


def solved(kernel, X, problem, costs=(1.0,), tol=1e-3, start=0, budget=2.5e7, **settings):
    found = Solutions.zeros(problem, len(costs), 0)
    found.dual[0] = start
    with Workers(2) as workers:
        gram = Gram(kernel, X, X.shape[0], budget)
        solve_kernel(
            gram, problem, np.array(costs, float), Settings(tol, -1, **settings), found, workers
        )
    return found.dual, found.report[:, 0]


def check_conditions(K, problem, C, beta, report, tol):
    """Feasibility, the margin conditions at the reported b and ε, and the certificate."""
    _, _, t, low, high, _, (total,), (mass,) = problem
    b, epsilon, scores = report[INTERCEPT], report[EPSILON], K @ beta
    assert report[STATUS] == SOLVED and (C * low <= beta).all() and (beta <= C * high).all()
    assert beta.sum() == pytest.approx(C * total, abs=1e-9 * C * len(beta))
    if mass and epsilon != 0:
        assert np.abs(beta).sum() == pytest.approx(C * mass, rel=1e-9)
    assert not mass or np.abs(beta).sum() <= C * mass * (1 + 1e-9)
    residuals, allowed = t - scores - b, tol * (-epsilon if epsilon < 0 else 1) + 1e-8 * C * total
    rise = (residuals - np.where(beta >= 0, epsilon, -epsilon))[beta < C * high]
    fall = (np.where(beta > 0, epsilon, -epsilon) - residuals)[beta > C * low]
    assert max(rise.max(initial=0), fall.max(initial=0)) <= allowed
    assert mass or rise.max() + fall.max() <= allowed
    loss = high @ np.maximum(residuals - epsilon, 0) - low @ np.maximum(-residuals - epsilon, 0)
    primal = beta @ scores / 2 + C * (loss + total * b + mass * epsilon)
    lower = t @ beta - (not mass) * epsilon * np.abs(beta).sum() - beta @ scores / 2
    assert report[OBJECTIVE] == pytest.approx(primal, rel=1e-5)
    assert report[GAP] == pytest.approx((primal - lower) / max(abs(primal), abs(lower)), abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [150, 2600])
def test_scores_match_libsvm(kind, n):
    X, y = wave(n, 3)
    weights = np.random.default_rng(1).integers(1, 4, n).astype(float)
    weights = np.ones(n) if kind.startswith("nu") else weights
    peer = {
        "classifier": svm.SVC(),
        "regression": svm.SVR(),
        "one class": svm.OneClassSVM(nu=0.4),
        "nu classifier": svm.NuSVC(nu=0.4),
        "nu regression": svm.NuSVR(nu=0.4),
    }[kind].set_params(gamma=0.5, tol=1e-6)
    peer.fit(X, y > 0 if "classifier" in kind else y, weights)
    expected = peer.predict(X) if "regression" in kind else peer.decision_function(X)
    kernel, problem = Formula(RBF, 0.5, 0.0, 3), problem_of(kind, y, weights)
    (beta,), (report,) = solved(kernel, X, problem, tol=1e-6)
    scores = rbf_kernel(X, gamma=0.5) @ beta + report[INTERCEPT]
    scores /= -report[EPSILON] if kind == "nu classifier" else 1
    assert_allclose(scores, expected, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "d", "budget"),
    [(200, 4, 2e7), (700, 70, 2e7), (3300, 4, 2e7), (2500, 70, 2e7), (1500, 70, 2e5)],
)
def test_every_cost_of_a_path_is_certified_from_any_earlier_solution(kind, n, d, budget):
    X, y = wave(n, d)
    kernel, K = Formula(RBF, 1 / d, 0.0, 3), rbf_kernel(X, gamma=1 / d)
    problem, costs = problem_of(kind, y), (0.5, 4.0)
    start = solved(kernel, X, problem_of(kind, y, nu=0.6), (2.0,), 0.1, budget=budget)[0][0]
    for given in (0, start):
        duals, reports = solved(kernel, X, problem, costs, start=given, budget=budget)
        for C, beta, report in zip(costs, duals, reports, strict=True):
            check_conditions(K, problem, C, beta, report, 1e-3)
    assert solved(kernel, X, problem, costs[1:], 2e-3, duals[1])[1][0, ITERATIONS] == 0


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_regression_matches_clarabel(squared, fit_intercept):
    X, y = wave(60, 3)
    w, b = cp.Variable(3), cp.Variable()
    loss = cp.pos(cp.abs(y - X @ w - b * fit_intercept) - 0.1) ** (1 + squared)
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 3 * cp.sum(loss))).solve(cp.CLARABEL)
    settings = {"squared": squared, "fit_intercept": fit_intercept}
    report = solved(LINEAR, X, problem_of("regression", y), (3.0,), 1e-8, **settings)[1][0]
    assert report[OBJECTIVE] == pytest.approx(optimum, rel=1e-6) and report[GAP] < 1e-7


@pytest.mark.parametrize(
    ("nu", "C", "gamma"), [(1, 1, 1), (0.9, 30, 3), (0.5, 100, 5), (0.05, 1, 1)]
)
@pytest.mark.parametrize("n", [41, 2301])
def test_a_free_epsilon_stops_at_zero(nu, C, gamma, n):
    X, y = wave(n, 4)
    problem = problem_of("nu regression", y, nu=nu)
    (beta,), (report,) = solved(Formula(RBF, float(gamma), 0.0, 3), X, problem, (C,), 1e-5)
    check_conditions(rbf_kernel(X, gamma=gamma), problem, C, beta, report, 1e-5)
    assert report[EPSILON] >= 0 and report[GAP] < 1e-3


def test_targets_within_the_tube_give_no_weights_and_the_middle():
    X, y = wave(30, 2)
    (beta,), (report,) = solved(LINEAR, X, problem_of("regression", y, epsilon=9.0))
    assert not beta.any() and report[NORM] == report[GAP] == report[OBJECTIVE] == 0
    assert report[INTERCEPT] == pytest.approx((y.max() + y.min()) / 2)


@pytest.mark.parametrize("n", [80, 3000])
def test_overlapping_reduced_hulls_have_no_margin(n):
    X, y = wave(n, 3)
    y += np.random.default_rng(5).standard_normal(n)
    report = solved(LINEAR, X, problem_of("nu classifier", y, nu=0.05))[1][0]
    assert report[STATUS] == NOT_SEPARABLE


@pytest.mark.parametrize("nu", [0.01, 0.5, 1.0])
@pytest.mark.parametrize("n", [80, 2500])
def test_at_most_nu_of_the_rows_are_outliers(nu, n):
    X, y = wave(n, 3)
    for rows, most in ((X, nu), (np.ones_like(X), 0)):
        problem = problem_of("one class", y, nu=nu)
        (beta,), (report,) = solved(Formula(RBF, 0.3, 0.0, 3), rows, problem)
        scores = rbf_kernel(rows, gamma=0.3) @ beta + report[INTERCEPT]
        assert report[STATUS] == SOLVED and np.mean(scores < 0) <= most
        assert (scores[beta < 1] >= 0).all() and (nu < 1 or (beta == 1).all())


@pytest.mark.parametrize("given", [False, True])
def test_a_path_that_is_not_convex_starts_from_nothing_at_each_cost(given):
    X, y = wave(200, 4)
    kernel, X = (None, np.tanh(X @ X.T)) if given else (Formula(SIGMOID, 1.0, 0.0, 3), X)
    problem, costs = problem_of("classifier", y), (0.1, 1.0, 10.0)
    duals, reports = solved(kernel, X, problem, costs)
    assert np.isnan(reports[:, GAP]).all()
    for C, beta in zip(costs, duals, strict=True):
        assert_array_equal(beta, solved(kernel, X, problem, (C,))[0][0])
