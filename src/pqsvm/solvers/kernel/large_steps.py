"""The compiled steps of a large solve, which Python calls between its kernel products."""

import numpy as np

from pqsvm.runtime.compiled import entry, inner
from pqsvm.solvers.batch import SOLVED, STALLED, Problems, Settings
from pqsvm.solvers.kernel import audit
from pqsvm.solvers.kernel.audit import Audit
from pqsvm.solvers.kernel.certificate import certify, follow_up, is_final_target
from pqsvm.solvers.kernel.dual import (
    Dual,
    bracket,
    copy_variables,
    excesses,
    intercept_and_epsilon,
    overshoot,
    pair_violation,
    rounding,
    spare_mass,
    used_mass,
)
from pqsvm.solvers.kernel.problem import first_target, make_feasible, problem_at, with_cost
from pqsvm.solvers.kernel.row_cache import Buffers, Supply, open_cache
from pqsvm.solvers.kernel.small import Outcome, Scratch, optimise

N_GROUPS = 4


@entry
def solve_part(
    supply: Supply,
    rows: np.ndarray,
    part: Dual,
    stride: int,
    convex: bool,
    target: float,
    max_steps: int,
    buffers: Buffers,
    scratch: Scratch,
    stop: np.ndarray,
) -> tuple[int, int, bool]:
    """Improve a working set in place, and return the fields of the `Outcome`.

    With a `stride`, the buffers hold its kernel already.
    """
    cache = open_cache(supply, rows, supply.rough, stride, buffers, part.diagonal)
    steps, status, indefinite = optimise(part, cache, scratch, convex, target, max_steps, stop)
    return steps, status, indefinite


@inner
def _group(beta: float, falls: bool, by_sides: bool) -> int:
    is_negative = (beta < 0.0) | ((beta == 0.0) & falls)
    return int(falls) + 2 * (by_sides & is_negative)


@entry
def rank(dual: Dual, urgency: np.ndarray, groups: np.ndarray) -> float:
    """Return the violation, less what rounding explains, and rate each variable's need to move.

    A variable that is in no violating pair gets −inf. For the others the rating is how far the
    gradient is past its level. Variables are grouped by their way, and by side where that matters.
    """
    edges, (b, epsilon) = bracket(dual, 0.0), intercept_and_epsilon(dual)
    by_sides = spare_mass(dual) == 0.0
    for k in range(len(urgency)):
        beta, gradient, low, high = dual.beta[k], dual.gradient[k], dual.low[k], dual.high[k]
        rise, fall = excesses(beta, gradient, low, high, b + epsilon, b - epsilon)
        is_active = pair_violation(beta, gradient, low, high, edges) >= 0.0
        urgency[k] = max(rise, fall) if is_active else -np.inf
        groups[k] = _group(beta, fall > rise, by_sides)
    return edges.violation if edges.violation > 10.0 * rounding(dual) else 0.0


@entry
def overshoots(dual: Dual, part: Dual, out: np.ndarray) -> None:
    """How far each gradient is beyond the extremes of those in `part`."""
    edges = bracket(part, 0.0)
    for k in range(len(out)):
        out[k] = overshoot(dual.beta[k], dual.gradient[k], dual.low[k], dual.high[k], edges)


@entry
def take(dual: Dual, chosen: np.ndarray, part: Dual) -> float:
    """Copy some variables to `part`. Returns the mass that they may use."""
    copy_variables(dual, chosen, part)
    return max(used_mass(part.beta) + spare_mass(dual), 1e-300) if dual.mass > 0.0 else 0.0


@entry
def squeeze(source: np.ndarray, kept: np.ndarray, low: int, high: int, out: np.ndarray) -> None:
    """Rows `low` to `high` of the block that keeps these rows and columns. It may be in place."""
    for a in range(low, high):
        line, target = source[kept[a]], out[a]
        for b in range(len(kept)):
            target[b] = line[np.uint64(kept[b])]


@entry
def feasible_start(beta: np.ndarray, problems: Problems, k: int, C: float) -> None:
    make_feasible(beta, problem_at(problems, k), C)


@entry
def set_cost(
    room: Dual, record: Audit, problems: Problems, k: int, C: float, settings: Settings
) -> tuple[float, float, bool, float]:
    """As `with_cost`. Returns the dual's ε, mass and cap, and the violation to aim for."""
    problem, earlier_mass = problem_at(problems, k), used_mass(room.beta)
    dual = with_cost(room, problem, C, settings)
    audit.follow_scaling(record, dual.beta, earlier_mass)
    return dual.epsilon, dual.mass, dual.capped, first_target(dual, problem, C, settings.tol)


@entry
def audit_status(
    dual: Dual, problems: Problems, k: int, tol: float, target: float
) -> tuple[bool, bool]:
    """Whether this target will need an audit, and whether the dual is ready for it."""
    is_final = is_final_target(dual, problem_at(problems, k), tol, target)
    return is_final, is_final and audit.is_nearly_solved(dual, target)


@entry
def continue_audit(
    record: Audit, dual: Dual, targets: np.ndarray, allowed: float, scored: int
) -> tuple[int, float]:
    """As `audit.advance`, with the violation."""
    count = audit.advance(record, dual, targets, allowed, scored)
    return count, bracket(dual, 0.0).violation


@entry
def judge(
    dual: Dual,
    problems: Problems,
    k: int,
    C: float,
    settings: Settings,
    target: float,
    earlier: Outcome,
    latest: Outcome,
    doubt: float,
    out: np.ndarray,
    report: np.ndarray,
) -> tuple[tuple[int, int, bool], float]:
    """As `follow_up` and then `certify`."""
    problem = problem_at(problems, k)
    if latest.status == SOLVED and 10.0 * rounding(dual) > target:
        latest = Outcome(latest.steps, STALLED, latest.indefinite)
    outcome = follow_up(earlier, latest, dual, problem, report, settings.tol)
    tighter = certify(dual, problem, C, settings, target, outcome, doubt, out, report)
    fields = outcome.steps, outcome.status, outcome.indefinite
    return fields, tighter if latest.status == SOLVED else 0.0
