"""Minimise R(w) + C Σ s_i loss(y_i (w·x_i + b)) by a semismooth Newton augmented Lagrangian.

The problem is multiplied by a weight ω so that the multipliers are of order one: the solver sees
ω R(w) + cost Σ s_i loss_i with cost = C ω. Each round minimises a smoothed objective, updates the
multipliers and sharpens the smoothing σ. Where C is so large that the margin is nearly hard, ω
starts high and falls until the multipliers reach their bound, if they ever do. Where C is so small
that w hardly shows in the objective, the solver raises it by a boost: there, w grows as a power of
C and keeps its direction.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import copy, dot
from pqsvm.solvers.batch import (
    GAP,
    INTERCEPT,
    ITERATION_LIMIT,
    ITERATIONS,
    NORM,
    NOT_SEPARABLE,
    OBJECTIVE,
    SOLVED,
    STALLED,
    STATUS,
    Settings,
)
from pqsvm.solvers.flat import flat_plane
from pqsvm.solvers.linear.certificate import (
    CLEARANCE,
    degree,
    dual_bound,
    penalty_value,
    separation,
)
from pqsvm.solvers.linear.descent import DAMPING, LEAST_DAMPING, Iterate, Round, Smoothing, descend
from pqsvm.solvers.linear.direction import System
from pqsvm.solvers.linear.penalty import Penalty, norm
from pqsvm.solvers.linear.rows import (
    Multipliers,
    Rows,
    Survey,
    accept,
    hinge_stretch,
    survey,
    thaw,
    total_force,
    write_dual,
)

MOST_ROUNDS = 200
MOST_IDLE_ROUNDS = 14
MOST_STEPS_A_ROUND, MOST_STEPS_AGAIN = 100, 500
LEAST_FIRMNESS = 1e-4
FLOOR_GAP = 1e-9  # float64 may allow no better, so this counts as converged
# Bounds on the multipliers' net pull on w, in each column's own units: below the first w = 0 is
# optimal whatever C and the units are, and below the second no hard margin exists.
NO_PULL, NO_MARGIN = 1e-7, 1e-10


class Task(NamedTuple):
    C: float
    r: float
    n_rows: int
    positive: float  # the two classes' total weights
    negative: float
    settings: Settings
    again: bool  # a second try, without the short cuts, that must beat the first to be kept


class Verdict(NamedTuple):
    """Where a round has got to, in the solver's units."""

    primal: float
    flat: float  # the primal value of w = 0
    bound: float
    gap: float
    stretch: float  # the factor on the plane that gives `primal`
    length: float  # ‖w‖_r
    strength: float  # ‖Σ α y x‖_r*
    pull: float
    keep_positive: float  # the factors on each class's multipliers that give `bound`
    keep_negative: float


@inner
def _conjugate(r: float) -> float:
    return np.inf if r == 1.0 else 1.0 if r == np.inf else r / (r - 1.0)


@inner
def _judge(
    task: Task,
    rows: Rows,
    at: Iterate,
    view: Survey,
    sums: Multipliers,
    log_weight: float,
    cost: float,
    certified: bool,
) -> Verdict:
    """The running force gives an estimate of the gap; a balanced, fresh one gives a true bound."""
    r, d, squared, free = task.r, len(at.x) - 1, task.settings.squared, task.settings.fit_intercept
    length, least = norm(at.x[:d], r), separation(view, free)[0]
    flat = cost * flat_plane(task.positive, task.negative, squared, free)[0]
    primal, stretch = penalty_value(length, r, log_weight), 1.0
    primal += cost * view.loss if view.loss > 0.0 else 0.0
    if least > 0.0:
        clear = penalty_value(length * CLEARANCE / least, r, log_weight)
        # Rows exactly on the margin fall short of it by a rounding, which a huge C makes count.
        if clear < primal + 1e-15 * cost * (task.positive + task.negative) or task.C == np.inf:
            primal, stretch = clear, CLEARANCE / least

    total, force, keep_positive, keep_negative = sums.total, at.force, 1.0, 1.0
    if certified:
        if free and total > 0.0:
            lighter = total - abs(sums.imbalance)
            keep_positive = lighter / max(total + sums.imbalance, 1e-300)
            keep_negative = lighter / max(total - sums.imbalance, 1e-300)
            total = lighter
        force = at.descent
        total_force(rows, keep_positive, keep_negative, force)
    strength, pull = norm(force[:d], _conjugate(r)), 0.0 if total > 0.0 else 1.0
    for j in range(d):
        pull = max(pull, abs(force[j]) / (max(total, 1e-300) * at.spread[j]))
    if task.C == np.inf:
        bound, t = total / max(strength, 1e-300), 1.0
        gap = 1.0 - bound / (length * stretch) if least > 0.0 else 1.0
    else:
        quadratic = sums.squares / (4.0 * cost) if squared else 0.0
        most = np.inf if squared else cost / max(sums.largest, 1e-300)
        bound, t = dual_bound(total, quadratic, strength, r, log_weight, most)
        gap = 1.0 - bound / min(primal, flat) if bound > 0.0 else 1.0
    kept = t * keep_positive, t * keep_negative
    return Verdict(primal, flat, bound, gap, stretch, length, strength, pull, kept[0], kept[1])


@inner
def _bias_to_midpoint(rows: Rows, tol: float, total_weight: float) -> float:
    """Return the change of b to the middle of a flat stretch of the hinge loss near it."""
    for probe in (tol, -tol, 0.0):
        slope, below, above = hinge_stretch(rows, probe)
        if abs(slope) <= 1e-13 * total_weight and above - below < np.inf:
            return 0.5 * (below + above)
    return 0.0


@inner
def _record(
    task: Task,
    rows: Rows,
    at: Iterate,
    view: Survey,
    found: Verdict,
    is_flat: bool,
    log_weight: float,
    boost: float,
    coef: np.ndarray,
    dual: np.ndarray,
    report: np.ndarray,
) -> None:
    """Write a solution in the caller's units."""
    d, squared, free = len(coef), task.settings.squared, task.settings.fit_intercept
    flat_bias = flat_plane(task.positive, task.negative, squared, free)[1]
    primal, gap, stretch, bias = found.primal, found.gap, found.stretch, at.x[d]
    if is_flat:
        primal, stretch, bias = found.flat, 0.0, flat_bias
    elif stretch != 1.0:
        bias = (bias + separation(view, free)[1]) * stretch
    elif free and not squared:
        bias += _bias_to_midpoint(rows, task.settings.tol, task.positive + task.negative)
    if boost > 0.0:
        shrink = np.exp(-boost / (task.r - 1.0))
        bias, stretch = flat_bias + shrink * (bias - flat_bias), stretch * shrink
        unboosted = found.flat - shrink * (found.flat - primal)
        primal, gap = unboosted, gap * shrink * primal / unboosted
    for j in range(d):
        coef[j] = at.x[j] * stretch if stretch > 0.0 else 0.0
    report[INTERCEPT] = bias - dot(coef, rows.design.centre)
    report[NORM], report[GAP] = found.length * stretch, max(gap, 0.0)
    unscale = np.exp(-log_weight - boost)
    report[OBJECTIVE] = primal * unscale
    if task.C == np.inf:
        # For r = 2 the multipliers sum to w, as LIBSVM's do.
        report[OBJECTIVE] = report[NORM]
        unscale = (report[NORM] if task.r == 2.0 else 1.0) / max(found.strength, 1e-300)
    write_dual(rows, found.keep_positive * unscale, found.keep_negative * unscale, dual)


@inner
def _relief(task: Task, found: Verdict, total: float, log_weight: float, separated: bool) -> float:
    """How far log ω may fall while no multiplier is near its bound.

    It is where the present multipliers would be of the best size, so it never overshoots.
    """
    power, strength = degree(task.r), max(found.strength, 1e-300)
    least_norm = total / strength
    change = log_weight + np.log(0.5 * power / strength) + (power - 1.0) * np.log(least_norm)
    if not separated and power < 2.0 and least_norm > found.length > 0.0:
        change += (2.0 - power) * np.log(min(least_norm / found.length, 40.0))
    return min(change, 7.0 * max(power - 1.0, 1.0)) if change > 0.7 else 0.0


@inner
def minimise(
    task: Task,
    rows: Rows,
    penalty: Penalty,
    system: System,
    at: Iterate,
    largest_start: float,
    coef: np.ndarray,
    dual: np.ndarray,
    report: np.ndarray,
) -> None:
    """Solve from `at.x` and `rows.beta` (in units of `largest_start`), and write the best found."""
    C, r, n, d, settings = task.C, task.r, task.n_rows, len(coef), task.settings
    squared, power, w = settings.squared, degree(r), at.x[:d]
    row_weight, target = (task.positive + task.negative) / n, max(settings.tol**2, 1e-14)
    # So near r = 1, a w that does not show in the objective is too small for a float.
    kinked = power < 1.02
    may_boost = not kinked and settings.fit_intercept and C < np.inf
    # The squared hinge is only nearly linear in w, so its boosted scores must stay far smaller.
    span = 1e-5 if squared else 1.0

    row_length = max(norm(at.spread[:d], _conjugate(r)), 1e-150)
    for j in range(d):
        if at.spread[j] == 0.0:
            at.spread[j], w[j] = row_length, 0.0
    if largest_start > 0.0:
        log_weight, sigma = -np.log(largest_start), 300.0 if squared else 4.0
    else:
        log_length = np.log(row_length)
        if r <= 2.0 and n > 2 * d and not task.again:
            # A few columns in large units do not make the margin hard.
            typical = np.log(d) / _conjugate(r)
            for j in range(d):
                typical += np.log(at.spread[j]) / d
            log_length = min(log_length, typical + 1.0)
        nearly_hard = np.log((0.0025 if squared else 0.02) * row_weight) + power * log_length
        log_weight, sigma = max(-np.log((0.03 if squared else 10.0) * C), nearly_hard), 1.0
        if squared and r == 2.0 and n > d and nearly_hard < -np.log(C) and not task.again:
            # So soft a margin is smooth as it stands, and plain Newton steps are the quickest.
            log_weight, sigma = -np.log(C), 1e6
    cost = 1.0 if largest_start == C else np.exp(np.log(C) + log_weight)
    total_force(rows, 1.0, 1.0, at.force)
    copy(at.force[:d], penalty.multiplier)

    boost, too_small, too_large = 0.0, 0.0, np.inf
    firmness = 4.0 if r < 2.0 else 0.7  # of the tie between w and its copy
    live, setbacks, residual = 0, 0, np.inf
    most_steps = MOST_STEPS_AGAIN if task.again else MOST_STEPS_A_ROUND
    total_steps = int(report[ITERATIONS]) if task.again else 0
    best_gap, lowest_estimate, idle = report[GAP] if task.again else np.inf, np.inf, 0
    taken = Round(0, 0.0, False, LEAST_DAMPING)
    report[STATUS] = STALLED
    for round_ in range(MOST_ROUNDS):
        view, sums = survey(rows, at.x, squared), accept(rows, live)
        exhausted = 0 <= settings.max_iter <= total_steps or system.stop[0] != 0
        last = exhausted or idle >= MOST_IDLE_ROUNDS or round_ == MOST_ROUNDS - 1
        for certified in (False, True):
            found = _judge(task, rows, at, view, sums, log_weight, cost, certified)
            near = found.gap <= max(target, FLOOR_GAP) or found.pull < NO_MARGIN
            if not (near or last or idle >= 3):
                break
        gap, separated = found.gap, separation(view, settings.fit_intercept)[0] > 0.0
        if (
            certified
            and C == np.inf
            and not separated
            and found.pull < (NO_PULL if last else NO_MARGIN)
        ):
            report[STATUS] = NOT_SEPARABLE
            break

        close_call = C < np.inf and found.bound >= found.flat * (1.0 - target)
        surely_flat = close_call and (kinked or found.pull < NO_PULL)
        # Without a bias, a w too small to show in the objective is still exact.
        is_flat = (
            C < np.inf and found.primal >= found.flat and (settings.fit_intercept or not close_call)
        )
        is_flat = is_flat or surely_flat
        # Near w = 0 a small gap says nothing yet about the direction of w.
        gain = max(settings.tol, 1e-7) * (found.flat - found.primal)
        resolved = kinked or C == np.inf or surely_flat or (gap + 1e-15) * found.primal <= gain
        resolved = resolved or (close_call and not may_boost and round_ > 2)
        width = max(view.most_positive, view.most_negative)
        width = (width - min(view.least_positive, view.least_negative)) / span
        in_range = boost == 0.0 or width < 1.9 or is_flat
        done = gap <= target and resolved and in_range and (taken.settled or round_ == 0)
        if settings.tol < 1e-7:
            done = done and (residual <= max(settings.tol, 1e-13) or is_flat)
        if certified and (done or ((gap < best_gap or gap <= target) and (in_range or last))):
            best_gap = gap
            _record(task, rows, at, view, found, is_flat, log_weight, boost, coef, dual, report)
        if done or last:
            if best_gap <= max(target, FLOOR_GAP):
                report[STATUS] = SOLVED
            elif exhausted:
                report[STATUS] = ITERATION_LIMIT
            break
        idle = 0 if gap < 0.7 * lowest_estimate else idle + 1
        lowest_estimate = min(lowest_estimate, gap)

        unit, damping, relief = sums.largest if sums.largest > 0.0 else 1.0, taken.damping, 0.0
        if taken.settled:
            steps = taken.steps
            growth = 7.0 if steps <= 1 else 5.0 if steps <= 2 else 2.2 if steps <= 15 else 1.3
            growth *= 2.0 if squared else 1.0
            sigma = min(sigma * growth, 1e10 * unit)
            damping = max(0.3 * damping / growth, LEAST_DAMPING)
            if 0.0 < 4.0 * sums.largest < cost:
                relief = _relief(task, found, sums.total, log_weight, separated)
                # With a steep penalty, one relief after another can go round in a circle.
                relief = 0.0 if task.again and gap < 0.1 else relief
                relief = min(relief, np.log(C) + log_weight + boost - np.log(unit))
                if relief > 0.0:
                    cost = max(np.exp(np.log(C) + log_weight - relief + boost), unit)
                    sigma = min(sigma, 4.0 * unit)
            elif may_boost and gap <= 1e3 * target and found.pull >= NO_PULL and width < 1e-2:
                wanted = max(
                    found.length * min(0.3 / max(width, 1e-300), 1e3), 0.1 * span / row_length
                )
                relief = log_weight - np.log(2.0 * found.strength / r) + (r - 1.0) * np.log(wanted)
                too_small, relief = boost, min(max(relief, 0.5), 0.5 * (too_large - boost))
                boost, sigma = boost + relief, min(sigma, 10.0 * unit)
            elif not in_range and gap <= 1e-3:
                too_large = boost
                relief = -min(boost, max((r - 1.0) * np.log(width), 0.5 * (boost - too_small)))
                boost, sigma = boost + relief, min(sigma, 10.0 * unit)
        elif taken.steps == most_steps:
            sigma = min(max(0.3 * sigma, unit), 100.0 * unit, sigma)
            firmness = max(0.03 * firmness, LEAST_FIRMNESS)
        log_weight -= relief
        if relief != 0.0:
            idle, lowest_estimate = 0, np.inf

        cap = np.inf if squared else cost
        keep = 1.0 / (1.0 + sigma / (2.0 * cost)) if squared else 1.0
        stiffness = firmness * sigma * row_weight * np.sqrt(n)
        # The tie must outweigh the penalty's own curvature, or its multiplier would crawl.
        least = 0.0
        if (2.0 < r <= 4.0 or (r == np.inf and d > 2 * n)) and setbacks == 0 and not task.again:
            least = 30.0 * found.strength * found.length / max(dot(w, w), 1e-300)
        for j in range(d):
            penalty.stiffness[j] = max(stiffness * at.spread[j] ** 2, least)
        reach = np.inf
        if relief == 0.0 and not task.again and (round_ > 0 or largest_start > 0.0):
            reach = (0.2 * view.drift * (round_ > 0) + unit / sigma) * 2.0**setbacks
        live = thaw(rows, keep, keep * sigma, cap, reach, 0.1 * (round_ > 0))
        while live < min(d + 32, n):
            reach = 4.0 * reach + 1e-3
            live = thaw(rows, keep, keep * sigma, cap, reach, 0.0)
        # Rounds are solved more exactly as σ grows, when they stall, and while ω is still open.
        strictness = 0.045 * row_weight * min(sigma, 3.0 * unit) * 0.01 ** max(idle - 1, 0)
        strictness *= 5e-5 if 4.0 * unit < cost else 1.0
        # Where scores must travel very far, the usual damping would make them crawl.
        brake = min(DAMPING / sigma, 1.0) / max(1.0, 1e-3 * width * span)
        noise = 1e-17 * sums.total
        now = Smoothing(
            live, log_weight, sigma, keep * sigma, cap, row_weight, strictness, noise, brake
        )
        budget = most_steps
        if settings.max_iter >= 0:
            budget = min(budget, settings.max_iter - total_steps)
        leash = 30.0 * reach if live < n else np.inf
        taken = descend(rows, penalty, system, at, now, leash, budget, damping)
        total_steps += taken.steps
        if taken.settled or taken.steps == budget < most_steps:
            residual = np.sqrt(taken.distance / row_weight) / sigma
            copy(penalty.copy, w)
            copy(penalty.gradient, penalty.multiplier)
        else:
            # Multipliers from an unfinished round would mislead the next: keep the old ones.
            live, setbacks = 0, setbacks + 1
            total_force(rows, 1.0, 1.0, at.force)
    report[ITERATIONS] = total_steps
