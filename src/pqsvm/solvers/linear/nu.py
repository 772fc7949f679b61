"""The ν machines and one class, as searches over ordinary problems (Chang and Lin, 2001).

At a given ρ, a ν classifier is ρ times the C classifier with C / ρ. One class is the same without
an intercept and with every row on the positive side.
"""

import numpy as np

from pqsvm.runtime.compiled import entry
from pqsvm.solvers.batch import (
    EPSILON,
    GAP,
    INTERCEPT,
    NORM,
    NOT_SEPARABLE,
    OBJECTIVE,
    SOLVED,
    STATUS,
    Problems,
    Settings,
    Solutions,
)
from pqsvm.solvers.flat import Losses, best_intercept, piece_at
from pqsvm.solvers.linear.free_epsilon import FIRST_EPSILON, Search, Trial, rescale
from pqsvm.solvers.linear.matrix import products
from pqsvm.solvers.linear.paths import AT_BOUND
from pqsvm.solvers.linear.routes import solve_run
from pqsvm.solvers.linear.solver import Solver

SAMPLE_ROWS = 16
FIRST_RHO = 0.01  # of its greatest possible value; most data have far less, and a larger is cheap
ONE_CLASS_SHARE = 0.03  # of `tol`: ρ is the least of several rows' scores, so errors in them count


def _search(
    solver: Solver, problem: Problems, C: float, r: float, state: Solutions
) -> tuple[Search, float]:
    """Returns the finished search and its dual bound."""
    is_classifier = not (problem.low * problem.high).any()
    ordinary = problem._replace(epsilon=np.zeros(1), total=np.zeros(1), mass=np.zeros(1))
    if is_classifier:
        ordinary = ordinary._replace(targets=np.sign(problem.low + problem.high))

    def fit(epsilon: float, settings: Settings, start: Solutions) -> Trial:
        own, unit = start.copy(), -epsilon if is_classifier else 1.0
        rescale(own, 1.0 / unit)
        ordinary.epsilon[0] = max(epsilon, 0.0)
        inner = solver._replace(settings=settings)
        solve_run(inner, ordinary, (0, 1), np.array([C / unit]), np.array([r]), own)
        rescale(own, unit)
        own.report[..., EPSILON] = epsilon
        solver.workers.check()
        return Trial.of(own, float(np.abs(own.dual).sum()))

    search = Search(fit, C * float(problem.mass[0]), is_classifier, solver.settings)
    size = search.sign * float(state.report[0, 0, EPSILON])
    if not (size > 0.0 and state.dual.any()):
        size = _first_rho(solver, problem, search.mass) if is_classifier else FIRST_EPSILON
    return search, search.run(size, state)


def _first_rho(solver: Solver, problem: Problems, mass: float) -> float:
    sample = solver.X[problem.rows[:: len(problem.rows) // SAMPLE_ROWS + 1]].astype(np.float64)
    sample = (
        sample if isinstance(sample, np.ndarray) else sample[:, np.unique(sample.indices)].toarray()
    )
    sample -= sample.mean(axis=0) * solver.settings.fit_intercept
    return FIRST_RHO * mass * (float((sample**2).sum()) / len(sample) or 1.0)


@entry
def _best_level(losses: Losses, total: float) -> tuple[float, float]:
    """The b that minimises the loss plus `total` b, and that minimum."""
    b = best_intercept(losses, False, total)
    return b, piece_at(losses, False, b).loss + total * b


def solve_nu(solver: Solver, problem: Problems, C: float, r: float, state: Solutions) -> None:
    search, bound = _search(solver, problem, C, r, state)
    report, settings = state.report[0, 0], solver.settings
    if report[STATUS] == NOT_SEPARABLE or settings.squared or not settings.fit_intercept:
        return
    # Given w, b + ε and b − ε are quantiles of the residuals. Of an interval, take the midpoint.
    residuals = problem.targets - products(solver.matrix, problem.rows, state.coef[0, 0])
    none, half = np.zeros(len(residuals)), 0.5 * float(problem.mass[0])
    upper, upper_loss = _best_level(Losses(residuals, none, problem.high, 0.0), half)
    lower, lower_loss = _best_level(Losses(residuals, problem.low, none, 0.0), -half)
    if search.sign > 0 or upper < lower:
        report[INTERCEPT], report[EPSILON] = 0.5 * (upper + lower), 0.5 * (upper - lower)
        penalty = 0.5 * report[NORM] ** (1.0 if r == np.inf else r)
        search.certify(report, penalty + C * (upper_loss + lower_loss), bound)


def solve_one_class(
    solver: Solver, problem: Problems, C: float, r: float, state: Solutions
) -> None:
    dual, w, report, total = state.dual[0], state.coef[0, 0], state.report[0, 0], problem.total
    report[INTERCEPT], report[EPSILON] = 0.0, report[INTERCEPT]
    inner = solver.with_settings(fit_intercept=False, tol=ONE_CLASS_SHARE * solver.settings.tol)
    search, bound = _search(inner, problem._replace(mass=total), C, r, state)
    if report[STATUS] == NOT_SEPARABLE:
        # The origin is amid the rows. Every score is then zero, which is an inlier's.
        dual *= search.mass / dual.sum()
        w[:] = report[[INTERCEPT, OBJECTIVE, GAP, NORM, EPSILON]] = 0.0
        report[STATUS] = SOLVED
        return
    scores, is_below_bound = (
        products(solver.matrix, problem.rows, w),
        dual < AT_BOUND * C * problem.high,
    )
    rho = scores[is_below_bound].min() if is_below_bound.any() else scores.max()
    loss = problem.high @ np.maximum(rho - scores, 0.0) - total[0] * rho
    search.target = max(search.target, solver.settings.tol**2)
    search.certify(report, 0.5 * w @ w + C * loss, bound)
    # More than any order of summing a row's score can be off by.
    values = solver.matrix.single if solver.matrix.is_single else solver.matrix.double
    largest = float(max(values.max(initial=0.0), -values.min(initial=0.0)))
    rounding = 2.0 * (len(w) + 2) * np.finfo(float).eps * largest * np.abs(w).sum()
    report[INTERCEPT], report[EPSILON] = rounding - rho, 0.0
