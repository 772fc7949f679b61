"""Solve a dual of a few thousand variables: SMO, with shrinking and Newton steps where they pay."""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import copy
from pqsvm.solvers.batch import INDEFINITE, ITERATION_LIMIT, SOLVED, STALLED
from pqsvm.solvers.kernel.face import descend_face
from pqsvm.solvers.kernel.lines import Lines, clear
from pqsvm.solvers.kernel.smo import Dual, dual_in, extremes, shift_gradient, smo, violation

EPSILON = 2.0**-52
LARGEST_FACE = 1024
# Work is estimated in nanoseconds. A solve gives up after this much for each pair of variables.
PATIENCE = 5e3
LEAST_PATIENCE = 1e9


class Outcome(NamedTuple):
    steps: int
    status: int
    indefinite: bool


@inner
def could_move(dual: Dual, k: int, top: float, bottom: float, balanced: bool) -> bool:
    """LIBSVM's shrinking rule: a variable at a bound stays only if it is in a violating pair."""
    rises = (dual.beta[k] < dual.high[k]) & (dual.gradient[k] >= (bottom if balanced else -top))
    falls = (dual.beta[k] > dual.low[k]) & (dual.gradient[k] <= (top if balanced else -bottom))
    return rises | falls


@inner
def rounding(dual: Dual) -> float:
    """Estimate the error that float64 leaves in the gradient."""
    squares = largest = 0.0
    for k in range(len(dual.beta)):
        squares += dual.beta[k] ** 2 * abs(dual.diagonal[k])
        largest = max(largest, abs(dual.diagonal[k]) if dual.beta[k] != 0.0 else 0.0)
    return 2.0 * EPSILON * (2.0 + np.sqrt(squares * largest))


@inner
def optimise(
    dual: Dual,
    lines: Lines,
    table: np.ndarray,
    balanced: bool,
    convex: bool,
    target: float,
    max_steps: int,
    stop: np.ndarray,
) -> Outcome:
    """Improve β until the violation is within `target`. `table` has twelve spare rows."""
    n, scale, bounded = len(dual.beta), 1e-280, True
    for k in range(n):
        scale = max(scale, abs(dual.diagonal[k]))
        bounded &= dual.high[k] - dual.low[k] < np.inf or dual.ridge[k] > 0.0
    start_beta, start_gradient, before = table[9][:n], table[10][:n], table[11][:n]
    copy(dual.beta, start_beta)
    copy(dual.gradient, start_gradient)
    steps, unchecked, checks, indefinite = 0, 0, 0, False
    work, since_face, face_price = 0.0, 0.0, 1.0
    while True:
        top, bottom = extremes(dual)
        noise = rounding(dual)
        goal = max(target, noise)
        if not violation(top, bottom, balanced) > goal:
            if unchecked and noise * np.sqrt(unchecked) > 0.01 * target:
                # Each step left a little rounding behind: go from the start in one move instead.
                copy(start_gradient, dual.gradient)
                shift_gradient(dual, lines, start_beta, balanced)
                top, bottom = extremes(dual)
                unchecked, checks = 0, checks + 1
                slack = 10.0 * noise if checks > 100 else noise
                if violation(top, bottom, balanced) > max(target, slack):
                    continue
            reached = violation(top, bottom, balanced) <= target and noise <= target
            return Outcome(steps, SOLVED if reached else STALLED, indefinite)
        if 0 <= max_steps <= steps or stop[0]:
            return Outcome(steps, ITERATION_LIMIT, indefinite)
        if indefinite and not bounded:
            return Outcome(steps, INDEFINITE, True)
        if work > max(LEAST_PATIENCE, PATIENCE * n * n):
            return Outcome(steps, STALLED, indefinite)

        size = free = 0
        for k in range(n):
            lines.members[size] = k
            size += could_move(dual, k, top, bottom, balanced)
            free += (dual.beta[k] > dual.low[k]) & (dual.beta[k] < dual.high[k])
        face_work = free * (free * (free / 100.0 + 1.5) + 0.3 * n) + 2e3
        can_factor = convex and free * free <= len(lines.short_shelf.values)
        if can_factor and since_face > face_price * face_work:
            bound_work = 0.6 * free * free + 200.0
            affordable = int(min(since_face, 2e8) / bound_work)
            reached_bounds = descend_face(dual, lines, balanced, table, affordable)
            if reached_bounds < 0:
                convex, indefinite = False, True
            face_price = 1.0 + min(reached_bounds * bound_work / face_work, face_price + 1.0)
            work += since_face
            since_face = 0.0
            unchecked += 1
            continue

        shrunk = 2 * size < n and size > 1 and steps > 2 * free + 32
        budget = max(64, min(steps // 2, 20000)) if shrunk else max(32, min(steps // 4, 2000))
        if can_factor:
            due = (face_price * face_work - since_face) / (0.5 * (size if shrunk else n) + 50.0)
            budget = min(budget, max(int(due), 16))
        if max_steps >= 0:
            budget = min(budget, max_steps - steps)
        part = dual
        if shrunk:
            part = dual_in(table, size)
            for a in range(size):
                k = lines.members[a]
                part.beta[a], part.gradient[a] = dual.beta[k], dual.gradient[k]
                part.low[a], part.high[a] = dual.low[k], dual.high[k]
                part.ridge[a], part.diagonal[a] = dual.ridge[k], dual.diagonal[k]
            clear(lines.short_shelf, size)
        taken, bent = smo(part, lines, balanced, goal, budget, scale)
        if shrunk:
            copy(dual.beta, before)
            for a in range(size):
                dual.beta[lines.members[a]] = part.beta[a]
            shift_gradient(dual, lines, before, balanced)
        if taken == 0:
            return Outcome(steps, STALLED, indefinite)
        steps, unchecked, indefinite = steps + taken, unchecked + taken, indefinite or bent
        convex = convex and not bent
        spent = taken * (0.5 * len(part.beta) + 50.0) + 3.0 * n
        work, since_face = work + spent, since_face + spent
