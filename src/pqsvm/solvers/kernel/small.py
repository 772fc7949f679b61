"""Solve a dual of a few thousand variables: SMO, with shrinking and Newton steps where they pay.

SMO runs in slices. Once it has spent what a Newton step on the free variables would cost, that step
is taken, so neither method can waste much more than half of the time. Costs are in nanoseconds as
estimated from sizes, never from a clock, so that every run takes the same steps.
"""

from typing import NamedTuple, Self

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.extremes import larger
from pqsvm.runtime.vectors import copy
from pqsvm.solvers.batch import INDEFINITE, ITERATION_LIMIT, SOLVED, STALLED
from pqsvm.solvers.kernel.dual import (
    ROUNDOFF,
    Bracket,
    Dual,
    bracket,
    copy_variables,
    first_of,
    has_targets,
    is_free,
    middle,
    pair_violation,
    rounding,
    spare_mass,
)
from pqsvm.solvers.kernel.face import Face, descend_face
from pqsvm.solvers.kernel.row_cache import LANES, RowCache, emptied, shift_gradient
from pqsvm.solvers.kernel.smo import SCAN_ARRAYS, Run, Steps, smo

# A solve gives up after this long for each pair of variables, and not within a second.
PATIENCE, LEAST_PATIENCE = 5e3, 1e9
LONGEST_NEWTON = 2e8  # Ctrl-C waits for a Newton step
# A slice grows with the steps so far, between these lengths. A shrunken one is longer, since it
# ends with an update of every gradient.
FULL_SLICE, SHRUNK_SLICE = (64, 2000), (64, 20000)
LEAST_SLICE = 16
HARMLESS_DRIFT = 0.01  # of the target, for the rounding that the steps leave in the gradient
MOST_REFRESHES = 100  # after so many, the violation that is left is taken for rounding
# float32 cannot resolve a violation that is less than these: outright, and relative to ‖β‖.
LEAST_ROUGH_TARGET, ROUGH_REACH = 3e-5, 3e-8
ROUGH_PICK = 0.98  # float32's choice of the extremes is only this near to the true one
FLATTEST = 1e-15  # the least curvature that a step assumes, relative to the largest diagonal


class Scratch(NamedTuple):
    part: Dual  # the shrunken problem
    face: Face
    scan: np.ndarray
    start_beta: np.ndarray
    start_gradient: np.ndarray
    before: np.ndarray

    @classmethod
    def empty(cls, n: int) -> Self:
        return cls(
            Dual.empty(n), Face.empty(n), np.empty(SCAN_ARRAYS * (n + 2 * LANES)), *np.empty((3, n))
        )


class Outcome(NamedTuple):
    steps: int
    status: int
    indefinite: bool


@inner
def _step_cost(n: int, single: bool) -> float:
    return (0.3 if single else 0.6) * n + 120.0


@inner
def _newton_cost(n_free: int, n: int) -> float:
    """The factor, its entries, and the update of the gradient."""
    return n_free * (n_free * (n_free / 100.0 + 1.5) + 0.3 * n) + 2e3


@inner
def _stop_cost(n_free: int) -> float:
    """Taking one variable out of the factor, and solving again."""
    return 0.6 * n_free * n_free + 200.0


@inner
def _survey(dual: Dual) -> tuple[float, bool]:
    """The largest diagonal, and whether the dual has a maximum whatever the kernel."""
    scale, bounded = 1e-280, True
    for k in range(len(dual.beta)):
        scale = larger(scale, abs(dual.diagonal[k]))
        bounded &= (dual.high[k] - dual.low[k] < np.inf) | (dual.ridge[k] > 0.0)
    return scale, bounded


@inner
def _count_active(dual: Dual, edges: Bracket) -> tuple[int, int]:
    """How many variables are in a violating pair, and how many are free."""
    n_active = n_free = 0
    for k in range(len(dual.beta)):
        beta, low, high = dual.beta[k], dual.low[k], dual.high[k]
        n_active += pair_violation(beta, dual.gradient[k], low, high, edges) >= 0.0
        n_free += is_free(beta, low, high)
    return n_active, n_free


@inner
def _shrink(dual: Dual, edges: Bracket, part: Dual, active: np.ndarray) -> int:
    """Copy the variables that are in a violating pair to `part`, and count them."""
    size = 0
    for k in range(len(dual.beta)):
        active[size] = k
        size += (
            pair_violation(dual.beta[k], dual.gradient[k], dual.low[k], dual.high[k], edges) >= 0
        )
    copy_variables(dual, active[:size], part)
    return size


@inner
def _smo_slice(
    dual: Dual,
    cache: RowCache,
    scratch: Scratch,
    edges: Bracket,
    shrunk: bool,
    goal: float,
    budget: int,
    least: float,
) -> Steps:
    part, slots, spare = dual, cache.full, spare_mass(dual)
    if shrunk:
        size = _shrink(dual, edges, scratch.part, cache.active)
        part = first_of(scratch.part, size, dual.epsilon, dual.mass, dual.capped, dual.balanced)
        slots = emptied(cache.short, size)
    if cache.single:
        level = 0.5 * (middle(edges.positive) + middle(edges.negative)) if dual.balanced else 0.0
        run = Run(ROUGH_PICK * goal, budget, spare, edges.by_sides, level, least)
        values, room = slots.values.view(np.float32), scratch.scan.view(np.float32)
        steps = smo(part, cache, slots, values, room, run)
    else:
        run = Run(goal, budget, spare, edges.by_sides, 0.0, least)
        steps = smo(part, cache, slots, slots.values, scratch.scan, run)
    if shrunk:
        copy(dual.beta, scratch.before)
        for a in range(len(part.beta)):
            dual.beta[cache.active[a]] = part.beta[a]
        shift_gradient(dual, cache, scratch.before)
    return steps


@inner
def _slice_length(steps: int, shrunk: bool, until_newton: float, steps_left: int) -> int:
    shortest, longest = SHRUNK_SLICE if shrunk else FULL_SLICE
    length = max(shortest, min(steps // (2 if shrunk else 4), longest))
    return min(int(min(length, max(until_newton, LEAST_SLICE))), steps_left)


@inner
def _newton_step(dual: Dual, cache: RowCache, scratch: Scratch, by_sides: bool, most: int) -> int:
    copy(dual.beta, scratch.before)
    stops = descend_face(dual, cache, scratch.face, by_sides, spare_mass(dual), most)
    shift_gradient(dual, cache, scratch.before)
    return stops


@inner
def _refresh(dual: Dual, cache: RowCache, scratch: Scratch) -> None:
    """Each step left a little rounding behind: go from the start in one move instead."""
    copy(scratch.start_gradient[: len(dual.beta)], dual.gradient)
    shift_gradient(dual, cache, scratch.start_beta)


@inner
def _is_beyond_float32(dual: Dual, noise: float, target: float) -> bool:
    too_fine = has_targets(dual) and target < LEAST_ROUGH_TARGET
    return too_fine or not ROUGH_REACH * noise / (2.0 * ROUNDOFF) < target


@inner
def optimise(
    dual: Dual,
    cache: RowCache,
    scratch: Scratch,
    convex: bool,
    target: float,
    max_steps: int,
    stop: np.ndarray,
) -> Outcome:
    """Improve β until the violation is within `target`."""
    n, (scale, bounded) = len(dual.beta), _survey(dual)
    copy(dual.beta, scratch.start_beta)
    copy(dual.gradient, scratch.start_gradient)
    steps, since_refresh, refreshes, indefinite = 0, 0, 0, False
    # `price` is what the last Newton step really cost, as a multiple of the factor's estimate.
    spent, since_newton, price = 0.0, 0.0, 1.0
    while True:
        edges, noise = bracket(dual, 0.0), rounding(dual)
        goal = max(target, noise if refreshes <= MOST_REFRESHES else 10.0 * noise)
        if cache.single and _is_beyond_float32(dual, noise, target):
            return Outcome(steps, STALLED, indefinite)
        if not edges.violation > goal:
            if noise * np.sqrt(since_refresh) > HARMLESS_DRIFT * target:
                _refresh(dual, cache, scratch)
                since_refresh, refreshes = 0, refreshes + 1
                continue
            reached = edges.violation <= target and noise <= target
            return Outcome(steps, SOLVED if reached else STALLED, indefinite)
        if steps >= max_steps or stop[0]:
            return Outcome(steps, ITERATION_LIMIT, indefinite)
        if indefinite and not bounded:
            return Outcome(steps, INDEFINITE, True)
        if spent > max(LEAST_PATIENCE, PATIENCE * n * n):
            return Outcome(steps, STALLED, indefinite)

        n_active, n_free = _count_active(dual, edges)
        can_factor = convex and not indefinite and n_free**2 <= len(cache.short.values)
        newton_cost = _newton_cost(n_free, n) if can_factor else np.inf
        if since_newton > price * newton_cost:
            affordable = int(min(since_newton, LONGEST_NEWTON) / _stop_cost(n_free))
            stops = _newton_step(dual, cache, scratch, edges.by_sides, affordable)
            price = 1.0 + min(max(stops, 0) * _stop_cost(n_free) / newton_cost, price + 1.0)
            indefinite, since_refresh = stops < 0, since_refresh + 1
            spent, since_newton = spent + since_newton, 0.0
            continue

        # Shrinking pays once most variables are settled, and the free ones move again and again.
        shrunk = 1 < n_active < n // 2 and steps > 2 * n_free + 32
        step_cost = _step_cost(n_active if shrunk else n, cache.single)
        until_newton = (price * newton_cost - since_newton) / step_cost
        budget = _slice_length(steps, shrunk, until_newton, max_steps - steps)
        done = _smo_slice(dual, cache, scratch, edges, shrunk, goal, budget, FLATTEST * scale)
        if done.taken == 0:
            return Outcome(steps, STALLED, indefinite)
        steps, since_refresh = steps + done.taken, since_refresh + done.taken
        indefinite |= done.indefinite
        cost = done.taken * step_cost + 3.0 * n
        spent, since_newton = spent + cost, since_newton + cost
