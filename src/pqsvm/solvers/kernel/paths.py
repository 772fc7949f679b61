"""Solve small problems whole, along a path of C, without returning to Python in between."""

import math

import numpy as np

from pqsvm.kernels.formulas import SIGMOID
from pqsvm.kernels.tiles import CHUNK, Chunk, add_chunk_product
from pqsvm.runtime.compiled import entry, inner
from pqsvm.runtime.vectors import copy, fill
from pqsvm.solvers.batch import SOLVED, STALLED, STATUS, Problems, Settings, Solutions
from pqsvm.solvers.kernel import audit
from pqsvm.solvers.kernel.certificate import certify, follow_up, is_final_target
from pqsvm.solvers.kernel.dual import Dual, used_mass
from pqsvm.solvers.kernel.left_out import leave_each_out
from pqsvm.solvers.kernel.problem import (
    Problem,
    first_target,
    make_feasible,
    problem_at,
    step_limit,
    with_cost,
)
from pqsvm.solvers.kernel.row_cache import RowCache, Supply, open_cache, subtract_product
from pqsvm.solvers.kernel.small import Outcome, optimise
from pqsvm.solvers.kernel.workspace import Workspace

# Below this size the passes of a step take less time than the rest of it, in any precision.
LEAST_ROUGH_ROWS = 150
SINGLE_RANGE = (1e-8, 1e8)  # of the mean diagonal, for float32 to hold every curvature


@inner
def _find_gradient(dual: Dual, cache: RowCache, problem: Problem) -> None:
    for k in range(len(problem.rows)):
        dual.gradient[k] = problem.targets[k] - dual.ridge[k] * dual.beta[k]
    subtract_product(cache, dual.beta, dual.gradient)


@inner
def _begin_audit(supply: Supply, rows: np.ndarray, space: Workspace) -> bool:
    """Return whether the kernel is in float32's range."""
    audit.begin(space.audit, len(rows), supply.points.integer)
    scale = used_mass(space.dual.diagonal[: len(rows)]) / len(rows)
    for k in range(len(rows)):
        if len(supply.exposures):
            space.audit.exposure[k] = supply.exposures[rows[k]]
        else:
            space.audit.exposure[k] = math.sqrt(max(abs(space.dual.diagonal[k]), scale))
    return SINGLE_RANGE[0] < scale < SINGLE_RANGE[1]


@inner
def _picked_dot(row: np.ndarray, index: np.ndarray, factors: np.ndarray) -> float:
    total = 0.0
    for j in range(len(factors)):
        total += factors[j] * row[np.uint64(index[j])]
    return total


@inner
def _score_exactly(supply: Supply, rows: np.ndarray, space: Workspace, count: int) -> None:
    """Fill in the audit's scores."""
    size, shared, scores, (doubles, singles) = 0, 0, space.audit.scores, supply.matrix
    for k in range(len(rows)):
        space.support[size], space.factors[size] = rows[k], space.dual.beta[k]
        size += space.dual.beta[k] != 0.0
    support, factors, audited = space.support[:size], space.factors[:size], space.audited[:count]
    for a in range(count):
        audited[a], scores[a] = rows[space.audit.doubtful[a]], 0.0
        shared += a < size and audited[a] == support[a]
    if len(supply.points.centre):
        shared, tile, starts = size * (shared == size), space.buffers.tile, space.buffers.starts
        for left in range(0, size, CHUNK):
            chunk = Chunk(support[left : left + CHUNK], left, shared)
            add_chunk_product(
                supply.points, audited, chunk, factors, space.chunk, tile, starts, scores
            )
        return
    for a in range(count):
        if len(singles):
            scores[a] = _picked_dot(singles[audited[a]], support, factors)
        else:
            scores[a] = _picked_dot(doubles[audited[a]], support, factors)


@inner
def _run_audit(
    supply: Supply, dual: Dual, problem: Problem, space: Workspace, allowed: float
) -> None:
    count = 0
    while True:
        count = audit.advance(space.audit, dual, problem.targets, allowed, count)
        if count == 0:
            return
        _score_exactly(supply, problem.rows, space, count)


@inner
def _solve_cost(
    supply: Supply,
    dual: Dual,
    cache: RowCache,
    problem: Problem,
    C: float,
    settings: Settings,
    outcome: Outcome,
    space: Workspace,
    out: np.ndarray,
    report: np.ndarray,
    stop: np.ndarray,
) -> tuple[Outcome, float]:
    """Solve and certify. Returns the last target too, or zero if float32 could not get there."""
    target, audits, allowed = first_target(dual, problem, C, settings.tol), 0, 0.0
    while True:
        aim = target * (audit.ROUGH_AIM if cache.single else 1.0)
        is_first_audit = (
            cache.single and audits == 0 and is_final_target(dual, problem, settings.tol, target)
        )
        if is_first_audit and audit.is_nearly_solved(dual, target):
            aim = audit.NEARLY_SOLVED * target
        left = step_limit(settings) - outcome.steps
        latest = optimise(dual, cache, space.scratch, not outcome.indefinite, aim, left, stop)
        outcome = follow_up(outcome, latest, dual, problem, report, settings.tol)
        if cache.single and (
            latest.status != SOLVED or latest.indefinite or audits == audit.MOST_AUDITS
        ):
            # Rough values from points are of a convex kernel, whatever their rounding shows.
            return Outcome(
                outcome.steps, STALLED, latest.indefinite and not len(supply.exposures)
            ), 0.0
        if cache.single and is_final_target(dual, problem, settings.tol, target):
            allowed, audits = audit.allowed_error(audits, target), audits + 1
            _run_audit(supply, dual, problem, space, allowed)
            if not audit.passes(dual, allowed, target):
                continue
        tighter = certify(dual, problem, C, settings, target, outcome, allowed, out, report)
        if tighter == 0.0 or latest.status == STALLED:
            return outcome, target
        target = tighter


@entry
def solve_paths(
    supply: Supply,
    problems: Problems,
    first: int,
    end: int,
    costs: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    left_out: np.ndarray,
    space: Workspace,
    stop: np.ndarray,
) -> None:
    """Solve problems `first` to `end`, each from what `solutions` holds for the first cost.

    `left_out` is empty, or shaped like `solutions.dual`. Each of its entries that is not NaN
    becomes that row's score under the machine trained without it.
    """
    for k in range(first, end):
        problem, low, high = problem_at(problems, k), problems.starts[k], problems.starts[k + 1]
        n, room = len(problem.rows), space.dual
        copy(solutions.dual[0][low:high], room.beta)
        make_feasible(room.beta[:n], problem, costs[0])
        fill(room.ridge[:n], 0.0)
        outcome = Outcome(0, STALLED, supply.points.formula.kind == SIGMOID)
        # Roughly as far along the path as that works, and exactly from there.
        c, single = 0, supply.rough and n >= LEAST_ROUGH_ROWS
        while c < len(costs) and not stop[0]:
            cache = open_cache(supply, problem.rows, single, 0, space.buffers, room.diagonal)
            if single and not _begin_audit(supply, problem.rows, space):
                single = False
                continue
            _find_gradient(room, cache, problem)
            while c < len(costs):
                C, report, out = costs[c], solutions.report[c, k], solutions.dual[c][low:high]
                earlier_mass = used_mass(room.beta[:n])
                dual = with_cost(room, problem, C, settings)
                if single:
                    audit.follow_scaling(space.audit, dual.beta, earlier_mass)
                outcome, target = _solve_cost(
                    supply, dual, cache, problem, C, settings, outcome, space, out, report, stop
                )
                if target == 0.0:
                    break
                if len(left_out):
                    convex, limit = not outcome.indefinite, step_limit(settings)
                    scores = left_out[c][low:high]
                    status = leave_each_out(
                        dual, cache, problem, space, convex, target, limit, scores, stop
                    )
                    # A refit that stalls short of a tightened target has still met `tol`.
                    if status != STALLED or target >= 0.5 * settings.tol:
                        report[STATUS] = max(report[STATUS], status)
                c, outcome = c + 1, Outcome(0, STALLED, outcome.indefinite)
            single = False
