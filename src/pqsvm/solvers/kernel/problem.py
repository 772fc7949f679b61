"""From one problem of a batch and a value of C to a dual with a feasible start."""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.solvers.batch import Problems, Settings
from pqsvm.solvers.kernel.dual import Dual, first_of, used_mass

AT_BOUND = 1.0 - 1e-14  # a scaled β that is this near to its bound has only missed it by rounding
NO_LIMIT = 2**62
STRIDE = 1_000_003  # a prime: rows are taken this far apart, since they may be sorted
# A ν classifier's ρ is at most its mass times the kernel's scale, and seldom above this share.
USUAL_MARGIN = 0.05


class Problem(NamedTuple):
    """As in `Problems`, for one of them."""

    rows: np.ndarray
    targets: np.ndarray
    low: np.ndarray
    high: np.ndarray
    epsilon: float
    total: float
    mass: float


@inner
def problem_at(problems: Problems, k: int) -> Problem:
    first, end = problems.starts[k], problems.starts[k + 1]
    return Problem(
        problems.rows[first:end],
        problems.targets[first:end],
        problems.low[first:end],
        problems.high[first:end],
        problems.epsilon[k],
        problems.total[k],
        problems.mass[k],
    )


@inner
def _is_capped(problem: Problem) -> bool:
    """A regression's ε may not be negative."""
    return problem.mass > 0.0 and problem.low[0] < 0.0 < problem.high[0]


@inner
def has_free_margin(problem: Problem) -> bool:
    return problem.mass > 0.0 and not _is_capped(problem)


@inner
def score(dual: Dual, problem: Problem, k: int) -> float:
    """(Kβ)_k, recovered from the gradient."""
    return problem.targets[k] - dual.gradient[k] - dual.ridge[k] * dual.beta[k]


@inner
def _side_sum(beta: np.ndarray, sign: float) -> float:
    total = 0.0
    for k in range(len(beta)):
        total += max(sign * beta[k], 0.0)
    return total


@inner
def _set_side_sum(beta: np.ndarray, limits: np.ndarray, C: float, sign: float, due: float) -> None:
    """Scale one side down, or fill it up: first the rows in use, and then others."""
    n, held = len(beta), _side_sum(beta, sign)
    if held > due / AT_BOUND:
        for k in range(n):
            beta[k] *= due / held if sign * beta[k] > 0.0 else 1.0
    missing, stride = due - held, STRIDE if n % STRIDE else 1
    for visit in range(2 * n):
        if missing <= (1.0 - AT_BOUND) * due:
            return
        k = visit * stride % n
        room = sign * (C * limits[k] - beta[k])
        if limits[k] != 0.0 and (visit >= n or beta[k] != 0.0):
            is_filled = room <= missing + 1e-12 * due
            beta[k] = C * limits[k] if is_filled else beta[k] + sign * missing
            missing -= room


@inner
def make_feasible(beta: np.ndarray, problem: Problem, C: float) -> None:
    """Give β the sums that the problem fixes. A start with Σβ = 0 to keep already has them."""
    if problem.total == 0.0 and problem.mass == 0.0:
        return
    for k in range(len(beta)):
        beta[k] = min(max(beta[k], C * problem.low[k]), C * problem.high[k])
    half = 0.5 * C * problem.mass
    if _is_capped(problem):
        half = min(half, _side_sum(beta, 1.0), _side_sum(beta, -1.0))
    _set_side_sum(beta, problem.high, C, 1.0, half + C * problem.total)
    _set_side_sum(beta, problem.low, C, -1.0, half)


@inner
def _growth(dual: Dual, problem: Problem, C: float) -> float:
    """The factor that takes a solution for another C to a start for this one."""
    used = used_mass(dual.beta)
    if used == 0.0:
        return 1.0
    if problem.total != 0.0 or has_free_margin(problem):
        return C * (problem.total + problem.mass) / used
    growth = C * problem.mass / used if problem.mass > 0.0 else np.inf
    linear, energy = -dual.epsilon * used, 0.0
    for k in range(len(dual.beta)):
        beta = dual.beta[k]
        limit = problem.high[k] if beta > 0.0 else problem.low[k]
        growth = min(growth, C * limit / beta if beta != 0.0 else np.inf)
        linear += beta * problem.targets[k]
        energy += beta * score(dual, problem, k)
    # Growing keeps the rows that were at the old bound at the new one; do so if the dual gains.
    gains = growth < np.inf and 2.0 * linear >= (growth + 1.0) * energy
    return growth if growth < 1.0 or gains else 1.0


@inner
def with_cost(room: Dual, problem: Problem, C: float, settings: Settings) -> Dual:
    """Set the bounds for C, and scale β into them. The gradient must match β on entry."""
    mass, squared = C * problem.mass if problem.mass > 0.0 else 0.0, settings.squared
    epsilon = 0.0 if mass else problem.epsilon
    dual = first_of(
        room, len(problem.rows), epsilon, mass, _is_capped(problem), settings.fit_intercept
    )
    growth, reach = 1.0 if squared else _growth(dual, problem, C), np.inf if squared else C
    for k in range(len(dual.beta)):
        scaled_score, beta = growth * score(dual, problem, k), growth * dual.beta[k]
        low = reach * problem.low[k] if problem.low[k] < 0.0 else 0.0
        high = reach * problem.high[k] if problem.high[k] > 0.0 else 0.0
        ridge = 0.5 / (C * max(problem.high[k], -problem.low[k])) if squared else 0.0
        beta = high if beta > AT_BOUND * high else low if beta < AT_BOUND * low else beta
        dual.beta[k], dual.low[k], dual.high[k], dual.ridge[k] = beta, low, high, ridge
        dual.gradient[k] = problem.targets[k] - scaled_score - ridge * beta
    return dual


@inner
def first_target(dual: Dual, problem: Problem, C: float, tol: float) -> float:
    """The violation to aim for, which the certificate may then tighten."""
    if has_free_margin(problem):
        scale = used_mass(dual.diagonal) / len(dual.beta)
        return tol * USUAL_MARGIN * dual.mass * scale
    # A hard margin is stretched afterwards, which may double a violation.
    return 0.5 * tol if C == np.inf else tol


@inner
def step_limit(settings: Settings) -> int:
    return settings.max_iter if settings.max_iter >= 0 else NO_LIMIT
