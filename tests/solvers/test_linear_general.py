"""Every row of the table in `solvers.batch`, at the solver's own interface."""

import dask
import numpy as np
import pytest
from linear_problems import (
    assert_optimal,
    noisy_line,
    objective,
    optimum,
    problem_of,
    solve,
    sparse_line,
)
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm

from pqsvm.solvers.batch import (
    EPSILON,
    GAP,
    INTERCEPT,
    ITERATION_LIMIT,
    ITERATIONS,
    NOT_SEPARABLE,
    OBJECTIVE,
    SOLVED,
    STATUS,
    Settings,
    Solutions,
)
from pqsvm.solvers.linear.remote_rows import solve_remotely

POWERS = [1, 1.5, 2, 3, np.inf]


@pytest.mark.parametrize("r", POWERS)
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize(("fit_intercept", "epsilon"), [(True, 0), (True, 0.3), (False, 0.1)])
def test_regression_along_a_path(r, squared, fit_intercept, epsilon):
    X, y = noisy_line(70, 4)
    problem = problem_of("regression", y, np.linspace(0.2, 3, 70), epsilon)
    options, costs = {"squared": squared, "fit_intercept": fit_intercept}, [0.02, 30]
    found = solve(X + 1, problem, costs, r, **options)
    for c, C in enumerate(costs):
        assert_optimal(X + 1, problem, C, r, found, c, **options)


@pytest.mark.parametrize("r", [1, 2, 3, np.inf])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize(
    "data", [sparse_line(320, 400), noisy_line(40, 700)], ids=["sparse", "wide"]
)
def test_regression_by_every_route(r, squared, data):
    X, y = data
    problem = problem_of("regression", y)
    assert_optimal(X, problem, 0.05, r, solve(X, problem, 0.05, r, squared=squared), 0, squared)


@pytest.mark.parametrize("r", [1, 2, 3])
@pytest.mark.parametrize("n", [50, 400])
def test_unequal_bounds(r, n):
    X, y = noisy_line(n, 3)
    problem = problem_of("quantile", y, np.linspace(1, 2, n))
    found = solve(X, problem, [0.1, 1], r)
    assert_optimal(X, problem, 1, r, found, 1)


@pytest.mark.parametrize(
    ("kind", "r"), [("nu classifier", 2), ("one class", 2), *(("nu regression", r) for r in POWERS)]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("nu", [0.45, 0.9])
def test_free_epsilon_and_one_class(kind, r, form, nu):
    X, y = noisy_line(80, 4)
    X, problem = (
        form(X + np.array([0, 0, 1, 30])),
        problem_of(kind, y, 1.0 + np.arange(80) % 3, nu=nu),
    )
    found = solve(X, problem, [1, 3], r)
    for c, C in enumerate([1, 3]):
        assert_optimal(X, problem, C, r, found, c)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nu", [0.75, 0.83])
def test_nu_machines_match_libsvm(seed, nu):
    X, y = noisy_line(40, 2, seed)
    theirs = svm.NuSVC(kernel="linear", nu=nu, tol=1e-9).fit(X, y > 0)
    ours = solve(X, problem_of("nu classifier", y, nu=nu), 1, 2, tol=1e-6)
    plane = np.append(ours.coef, ours.report[0, 0, INTERCEPT]) / -ours.report[0, 0, EPSILON]
    assert_allclose(plane, np.append(theirs.coef_, theirs.intercept_), atol=1e-4)
    theirs = svm.NuSVR(kernel="linear", nu=nu, C=1 / 16, tol=1e-9).fit(X, y)
    ours = solve(X, problem_of("nu regression", y, nu=nu), 1 / 16, 2, tol=1e-6)
    plane = np.append(ours.coef, ours.report[0, 0, INTERCEPT])
    assert_allclose(plane, np.append(theirs.coef_, theirs.intercept_), atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e4])
def test_too_small_a_nu_has_no_classifier(unit):
    X, y = noisy_line(80, 3)
    found = solve(X * unit, problem_of("nu classifier", y, nu=0.05), 1, 2)
    assert found.report[0, 0, STATUS] == NOT_SEPARABLE


@pytest.mark.parametrize("nu", [0.01, 0.25, 1])
@pytest.mark.parametrize("offset", [0, 3, 1000])
def test_at_most_nu_of_one_class_are_outliers(nu, offset):
    X, y = noisy_line(80, 3)
    problem = problem_of("one class", y, nu=nu)
    found = solve(X + offset, problem, 1, 2)
    scores = (X + offset) @ found.coef[0, 0] + found.report[0, 0, INTERCEPT]
    assert found.report[0, 0, STATUS] == SOLVED
    assert np.all(scores[found.dual[0] < 0.999] >= 0) and np.mean(scores < 0) <= nu
    assert found.dual.sum() == pytest.approx(80 * nu)
    assert found.coef.any() == (offset > 0 or nu == 1)


@pytest.mark.parametrize("r", POWERS)
@pytest.mark.parametrize("squared", [False, True])
def test_targets_within_the_tube_give_its_midpoint(r, squared):
    X, y = noisy_line(3, 2)[0], np.array([1.0, 1.2, 2])
    found = solve(X, problem_of("regression", y, epsilon=0.7), 1, r, squared=squared)
    assert not found.coef.any() and not found.dual.any()
    assert_allclose(found.report[0, 0, [INTERCEPT, OBJECTIVE, GAP, STATUS]], [1.5, 0, 0, SOLVED])


@pytest.mark.parametrize("r", POWERS)
def test_a_flat_regression_is_exactly_zero(r):
    # Each target occurs at x and at −x, so no slope helps. Any b between 1 and 3 is a median.
    X, y = np.array([[1.0], [-1], [2], [-2], [3], [-3], [1], [-1]]), np.repeat([0.0, 1, 3, 4], 2)
    found = solve(X + 5, problem_of("regression", y, epsilon=0), 1, r)
    assert not found.coef.any() and found.report[0, 0, INTERCEPT] == 2


@pytest.mark.parametrize("r", [1.5, 2, 3])
@pytest.mark.parametrize("C", [1e-6, 1e-14])
def test_a_tiny_cost_keeps_the_direction_of_a_regression(r, C):
    X, y = noisy_line(41, 3)
    found = solve(X, problem_of("regression", y, epsilon=0), C, r)
    # By hand: every multiplier but the median row's is at a bound, and (r / 2) w^(r−1) = Σ β x.
    correlation = C * np.sign(y - np.median(y)) @ X
    expected = np.sign(correlation) * (2 * np.abs(correlation) / r) ** (1 / (r - 1))
    assert_allclose(found.coef[0, 0], expected, atol=1e-2 * np.abs(expected).max())


@pytest.mark.parametrize(
    "kind", ["classifier", "regression", "nu regression", "nu classifier", "one class"]
)
def test_any_start_will_do(kind):
    X, y = noisy_line(60, 3)
    problem, generator = problem_of(kind, y), np.random.default_rng(1)
    start = Solutions(
        *(5 * generator.normal(size=part.shape) for part in Solutions.zeros(problem, 1, 3))
    )
    assert_optimal(X + 2, problem, 1, 2, solve(X + 2, problem, 1, 2, start))


@pytest.mark.parametrize("kind", ["regression", "nu regression"])
@pytest.mark.parametrize("max_iter", [0, 2, 6])
def test_a_regression_that_is_cut_short_has_a_true_gap(kind, max_iter):
    X, y = noisy_line(200, 6)
    problem = problem_of(kind, y)
    found = solve(X, problem, 10, 3, max_iter=max_iter)
    report = found.report[0, 0]
    assert report[STATUS] == ITERATION_LIMIT and report[ITERATIONS] <= max_iter
    assert objective(X, problem, 10, 3, found) * (1 - report[GAP]) <= optimum(X, problem, 10, 3)


@pytest.mark.parametrize(
    ("kind", "r", "squared"),
    [
        ("classifier", 3, False),
        ("regression", 1, True),
        ("regression", 2, False),
        ("nu regression", 2, False),
    ],
)
def test_rows_in_blocks_give_the_same_objective(kind, r, squared):
    X, y = noisy_line(60, 3)
    halves, whole = [slice(25), slice(25, 60)], problem_of(kind, y)
    blocks = [dask.delayed(X[half] + 3) for half in halves]
    parts = [dask.delayed(problem_of)(kind, y[half]) for half in halves]
    found, settings = Solutions.zeros(whole, 1, 3), Settings(1e-3, -1, squared)
    with dask.config.set(scheduler="synchronous"):
        solve_remotely(blocks, parts, 2.0, float(r), settings, found.coef[0, 0], found.report[0, 0])
    expected = solve(X + 3, whole, 2, r, squared=squared).report[0, 0, OBJECTIVE]
    assert found.report[0, 0, STATUS] == SOLVED
    assert objective(X + 3, whole, 2, r, found, 0, squared) == pytest.approx(expected, rel=2e-6)
