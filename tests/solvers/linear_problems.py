"""Problems for the linear solver's tests, and cvxpy as their witness."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import (
    EPSILON,
    GAP,
    INTERCEPT,
    OBJECTIVE,
    SOLVED,
    STATUS,
    Problems,
    Settings,
    Solutions,
)
from pqsvm.solvers.linear.compact import compact
from pqsvm.solvers.linear.solve import solve_linear


def noisy_line(n, d, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n, d))
    y = X[:, :3].sum(axis=1) + generator.standard_normal(n)
    return X, (y - y.mean()) / y.std()


def sparse_line(n, d):
    generator = np.random.default_rng(0)
    X = generator.poisson(4 / (1 + np.arange(d)) + 0.005, (n, d)).astype(float)
    y = X[:, :40] @ generator.standard_normal(40) + generator.standard_normal(n)
    return sparse.csr_array(X), (y - y.mean()) / y.std()


def problem_of(kind, y, weights=1.0, epsilon=0.2, nu=0.6):
    """A row of the table in `solvers.batch`. Classes are the signs of y."""
    s, signs = weights * np.ones(len(y)), np.where(y > 0, 1.0, -1.0)
    up, down, none = s * (y > 0), -s * (y <= 0), 0 * s
    targets, low, high, *sums = {
        "classifier": (signs, down, up, 0, 0, 0),
        "regression": (y, -s, s, epsilon, 0, 0),
        "quantile": (y, -0.2 * s, s, epsilon, 0, 0),
        "one class": (none, none, s, 0, nu * s.sum(), 0),
        "nu classifier": (none, down, up, 0, 0, nu * s.sum()),
        "nu regression": (y, -s, s, 0, 0, nu * s.sum()),
    }[kind]
    starts, sums = np.array([0, len(y)]), np.array(sums, float)[:, None]
    return Problems(starts, np.arange(len(y)), np.array(targets), low, high, *sums)


def solve(X, problem, costs, r, start=None, n_jobs=1, tol=1e-3, max_iter=-1, **options):
    settings, costs = Settings(tol, max_iter, **options), np.atleast_1d(costs).astype(float)
    found = start or Solutions.zeros(problem, len(costs), X.shape[1])
    with Workers(n_jobs) as workers:
        features, powers = compact(X, settings.fit_intercept), np.full(problem.size, float(r))
        solve_linear(features, problem, costs, powers, settings, found, workers)
    return found


def _objective(X, problem, C, r, squared, w, b, epsilon):
    residuals, power = problem.targets - X @ w - b, 1 + squared
    loss = problem.high @ cp.pos(residuals - epsilon) ** power
    loss += -problem.low @ cp.pos(-residuals - epsilon) ** power
    size = cp.norm(w, r) if r in (1, np.inf) else cp.sum(cp.power(cp.abs(w), r))
    return 0.5 * size + C * (loss + problem.total[0] * b + problem.mass[0] * epsilon)


def objective(X, problem, C, r, found, c=0, squared=False):
    report, w = found.report[c, 0], cp.Constant(found.coef[c, 0])
    return _objective(X, problem, C, r, squared, w, report[INTERCEPT], report[EPSILON]).value


def optimum(X, problem, C, r, squared=False, fit_intercept=True):
    w, b, epsilon = cp.Variable(X.shape[1]), cp.Variable() * fit_intercept, problem.epsilon[0]
    if problem.mass[0]:
        epsilon = cp.Variable(nonneg=True) * (1 if problem.targets.any() else -1)
    goal = _objective(X, problem, C, r, squared, w, b, epsilon)
    cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL)
    return goal.value


def assert_optimal(X, problem, C, r, found, c=0, squared=False, fit_intercept=True):
    """The report is true of the plane, its gap is a bound, and the multipliers are feasible."""
    report, dual = found.report[c, 0], found.dual[c]
    best = optimum(X, problem, C, r, squared, fit_intercept)
    reached = objective(X, problem, C, r, found, c, squared)
    assert report[STATUS] == SOLVED and report[GAP] <= 1e-6
    assert report[OBJECTIVE] == pytest.approx(reached, rel=1e-8)
    assert reached - (report[GAP] + 1e-9) * abs(reached) <= best
    cap, mass = 1e100 if squared else C * (1 + 1e-12), np.abs(dual).sum()
    assert np.all((cap * problem.low <= dual) & (dual <= cap * problem.high))
    assert not fit_intercept or abs(dual.sum() - C * problem.total[0]) <= 1e-9 * mass
    if problem.mass[0] and report[EPSILON]:
        assert mass == pytest.approx(C * problem.mass[0], rel=1e-6)
