"""Minimise R(w) + C Σ s_i loss(y_i (w·x_i + b)) by a semismooth Newton augmented Lagrangian.

The problem is multiplied by a weight ω so that the multipliers are of order one: the solver sees
ω R(w) + cost Σ s_i loss_i with cost = C ω. Each round minimises a smoothed objective by Newton
steps, updates the multipliers and sharpens the smoothing. Where C is so large that the margin is
nearly hard, ω starts high and falls until the multipliers reach their bound, if they ever do.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.compiled import add_multiple, copy, dot, fill, inner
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
from pqsvm.solvers.linear.certificate import (
    CLEARANCE,
    degree,
    dual_bound,
    flat_plane,
    penalty_value,
    separation,
)
from pqsvm.solvers.linear.direction import (
    System,
    list_inside,
    solve_directly,
    solve_iteratively,
    update_gram,
)
from pqsvm.solvers.linear.penalty import Penalty, norm, respond
from pqsvm.solvers.linear.rows import (
    Rows,
    accept,
    aim,
    along,
    hinge_stretch,
    move,
    survey,
    thaw,
    total_force,
    write_dual,
)

MOST_ROUNDS = 200
MOST_STEPS_A_ROUND = 50
FLOOR_GAP = 1e-9  # float64 may allow no better, so this counts as converged


class Iterate(NamedTuple):
    """Vectors with an entry for each column, and a last one for b."""

    x: np.ndarray
    step: np.ndarray
    force: np.ndarray  # Σ α y x
    descent: np.ndarray
    spread: np.ndarray  # each column's root mean square


class Smoothing(NamedTuple):
    """The constants of one round."""

    live: int
    log_weight: float
    sigma: float
    gain: float
    cap: float
    row_weight: float  # the mean of s
    leash: float  # how far the margins may move before the frozen rows need a look
    strictness: float  # the squared gradient that may be left, for each unit of progress
    noise: float  # the rounding in the gradient


@inner
def _line_search(
    rows: Rows,
    penalty: Penalty,
    at: Iterate,
    now: Smoothing,
    slope: float,
    first: float,
    most: float,
) -> float:
    """Find a near zero of the slope along the step, and leave `penalty` evaluated there."""
    start = dot(penalty.gradient, at.step)
    low, low_slope, high, high_slope, t = 0.0, slope, np.inf, 0.0, min(first, most)
    for attempt in range(30):
        respond(penalty, now.log_weight, at.x, at.step, t)
        rise, curvature = along(rows, now.live, now.gain, now.cap, t)
        here = slope + rise + dot(penalty.gradient, at.step) - start
        if abs(here) <= -0.02 * slope or attempt == 29 or (here < 0.0 and t >= most):
            break
        for j in range(len(penalty.curvature)):
            curvature += penalty.curvature[j] * at.step[j] ** 2
        curvature -= dot(penalty.coupling, at.step) ** 2
        if here < 0.0:
            low, low_slope = t, here
        else:
            high, high_slope = t, here
        t -= here / max(curvature, 0.0)
        if high == np.inf:
            t = min(t, 10.0 * low, most)
        elif not low < t < high:
            share = low_slope / (low_slope - high_slope)
            t = low + (high - low) * (min(max(share, 0.1), 0.9) if share > 0.0 else 0.1)
    return t


@inner
def _descend(
    rows: Rows,
    penalty: Penalty,
    system: System,
    at: Iterate,
    now: Smoothing,
    budget: int,
    damping: float,
    T: np.ndarray,
) -> tuple[int, float, bool, float]:
    """Take Newton steps. Returns their count, Σ s (β⁺ − β)², and whether they got there."""
    d = len(penalty.gradient)
    distance, _, _ = move(rows, now.live, 0.0, now.cap, at.force)
    respond(penalty, now.log_weight, at.x, at.step, 0.0)
    travelled, previous = 0.0, np.inf
    for steps in range(1, budget + 1):
        unit = damping * now.gain * now.row_weight
        for j in range(d):
            at.descent[j] = at.force[j] - penalty.gradient[j]
            system.diagonal[j] = penalty.curvature[j] + unit * at.spread[j] ** 2
        at.descent[d], system.diagonal[d] = at.force[d], unit
        copy(at.descent, at.step)
        inside = list_inside(rows, system, now.live, now.cap) if d >= 48 else d
        if len(system.gram) and (inside > T[1] * d or inside * inside > len(system.factor)):
            update_gram(rows, system, now.live, now.cap)
            solve_directly(system, now.gain, penalty.coupling, at.step)
        else:
            if d < 48:
                inside = list_inside(rows, system, now.live, now.cap)
            solve_iteratively(rows, system, inside, now.gain, penalty.coupling, at.step)
        decrement = dot(at.descent, at.step)
        if not 0.0 < decrement < np.inf or system.stop[0]:
            return steps, distance, True, damping
        pace = aim(rows, now.live, at.step)
        most = (now.leash - travelled) / pace if pace > 0.0 else np.inf
        t = _line_search(rows, penalty, at, now, -decrement, min(1.0, 2.0 / pace), most)
        distance, size, surprise = move(rows, now.live, t * now.gain, now.cap, at.force)
        add_multiple(t, at.step, at.x)
        travelled += t * pace
        if T[15]:
            print(
                "      ",
                steps,
                inside,
                t,
                decrement,
                distance / now.sigma,
                surprise / now.gain,
                damping,
            )
        if t >= most:
            return steps, distance, False, damping
        exact = surprise == 0.0 and t > 0.9 and damping <= 1e-13
        if t < T[3]:
            damping = min(max(damping * min(T[24] / t, T[25]), T[4] / now.sigma ** T[26]), T[5])
        elif t > 0.7:
            damping = max(damping * (T[6] if surprise > 0.0 else T[27]) / max(t, 1.0), 1e-13)
        progress, leftover = distance / now.sigma, at.force[d] ** 2
        for j in range(d):
            leftover += ((at.force[j] - penalty.gradient[j]) / at.spread[j]) ** 2
            if penalty.r != 2.0:
                progress += (penalty.gradient[j] - penalty.multiplier[j]) ** 2 / penalty.stiffness[
                    j
                ]
        leftover /= d + 1
        progress = min(progress, size / now.sigma)
        if leftover <= now.strictness * progress or leftover <= now.noise**2:
            return steps, distance, True, damping
        if exact and leftover > 0.5 * previous:
            return steps, distance, True, damping
        previous = leftover
    return budget, distance, False, damping


@inner
def _bias_to_midpoint(rows: Rows, tol: float, total_weight: float) -> float:
    """Return the change of b to the middle of a flat stretch of the hinge loss, if b is near one."""
    for probe in (tol, -tol, 0.0):
        slope, below, above = hinge_stretch(rows, probe)
        if abs(slope) <= 1e-13 * total_weight and above - below < np.inf:
            return 0.5 * (below + above)
    return 0.0


@inner
def minimise(
    rows: Rows,
    penalty: Penalty,
    system: System,
    at: Iterate,
    C: float,
    positive: float,
    negative: float,
    largest_start: float,
    settings: Settings,
    coef: np.ndarray,
    dual: np.ndarray,
    report: np.ndarray,
    T: np.ndarray,
) -> None:
    """Solve from `at.x` and `rows.beta` (in units of `largest_start`), and write the best found.

    `positive` and `negative` are the two classes' total weights.
    """
    r, d, squared, free = penalty.r, len(coef), settings.squared, settings.fit_intercept
    power = degree(r)
    kinked = power < 1.02
    conjugate = np.inf if r == 1.0 else 1.0 if r == np.inf else r / (r - 1.0)
    w, force = at.x[:d], at.force[:d]
    row_weight = (positive + negative) / len(dual)
    flat_loss, flat_bias = flat_plane(positive, negative, squared, free)
    target = max(settings.tol**2, 1e-14)

    row_length = max(norm(at.spread[:d], conjugate), 1e-150)
    for j in range(d):
        if at.spread[j] == 0.0:
            at.spread[j], w[j] = row_length, 0.0
    warm = largest_start > 0.0
    if warm:
        log_weight, sigma = -math.log(largest_start), T[7]
    else:
        bound = (T[8] if squared else 1.0) * C
        nearly_hard = math.log(T[9] * row_weight) + power * math.log(row_length)
        log_weight, sigma = max(-math.log(bound), nearly_hard), T[10]
    cost = math.exp(math.log(C) + log_weight)
    if warm and not squared and largest_start == C:
        cost = 1.0
    total_force(rows, 1.0, 1.0, at.force)
    copy(force, penalty.multiplier)

    # A tiny C is solved as C e^boost: there, w grows as a power of C and keeps its direction.
    too_small, too_large = 0.0, np.inf
    boost, may_boost = 0.0, not kinked and free and not squared and np.inf > C
    live, steps, total_steps, settled, residual = 0, 0, 0, False, np.inf
    damping, setbacks = T[0], 0
    best_gap, lowest_estimate, idle = np.inf, np.inf, 0
    report[STATUS] = STALLED
    for round_ in range(MOST_ROUNDS):
        view = survey(rows, at.x, squared)
        sums = accept(rows, live)
        cap = np.inf if squared else cost
        length = norm(w, r)
        least, recentre = separation(view, free)

        primal, stretch = penalty_value(length, r, log_weight), 1.0
        primal += cost * view.loss if view.loss > 0.0 else 0.0
        if least > 0.0:
            clear = penalty_value(length * CLEARANCE / least, r, log_weight)
            if clear < primal or np.inf == C:
                primal, stretch = clear, CLEARANCE / least

        exhausted = 0 <= settings.max_iter <= total_steps or system.stop[0]
        last = exhausted or idle >= 14 or round_ == MOST_ROUNDS - 1
        flat = cost * flat_loss
        # The running force gives an estimate of the gap; a balanced, fresh one gives the bound.
        keep_positive = keep_negative = 1.0
        total, certified, gap, bound, t, imbalance = sums.total, False, 1.0, 0.0, 0.0, 1.0
        for certified in (False, True):
            pull = at.force
            if certified:
                if free and total > 0.0:
                    lighter = total - abs(sums.imbalance)
                    keep_positive = lighter / max(total + sums.imbalance, 1e-300)
                    keep_negative = lighter / max(total - sums.imbalance, 1e-300)
                    total = lighter
                pull = at.descent
                total_force(rows, keep_positive, keep_negative, pull)
            strength = norm(pull[:d], conjugate)
            if np.inf == C:
                bound, t = (total / strength if total > 0.0 else 0.0), 1.0
                gap = 1.0 - bound / (length * stretch) if least > 0.0 else 1.0
            else:
                quadratic = sums.squares / (4.0 * cost) if squared else 0.0
                most = cap / sums.largest
                bound, t = dual_bound(total, quadratic, strength, r, log_weight, most)
                gap = 1.0 - bound / min(primal, flat) if bound > 0.0 else 1.0
            # Zero, whatever C and the units, when the multipliers' pulls on w cancel.
            imbalance = 0.0 if total > 0.0 else 1.0
            for j in range(d):
                imbalance = max(imbalance, abs(pull[j]) / (max(total, 1e-300) * at.spread[j]))
            if not (gap <= max(target, FLOOR_GAP) or last or imbalance < 1e-10 or idle >= 3):
                break
        if T[15]:
            print(
                round_,
                "steps",
                steps,
                "live",
                live,
                "gap",
                gap,
                "sigma",
                sigma,
                "cost",
                cost,
                "logw",
                log_weight,
                "drift",
                view.drift,
                "imb",
                imbalance,
                "boost",
                boost,
                sums.largest,
            )

        if certified and np.inf == C and least <= 0.0 and imbalance < (1e-7 if last else 1e-10):
            report[STATUS] = NOT_SEPARABLE
            break
        width = max(view.most_positive, view.most_negative) - min(
            view.least_positive, view.least_negative
        )
        close_call = np.inf > C and bound >= flat * (1.0 - target)
        is_flat = primal >= flat and np.inf > C
        is_flat = is_flat or (close_call and (kinked or imbalance < 1e-7))
        # Near w = 0 a small gap says nothing yet about the direction of w.
        resolved = kinked or np.inf == C or (is_flat and close_call and imbalance < 1e-7)
        resolved = resolved or gap * primal <= max(settings.tol, 1e-7) * (flat - primal)
        resolved = resolved or (squared and close_call and round_ > 2)
        in_range = boost == 0.0 or width < 1.9 or is_flat
        done = gap <= target and resolved and in_range
        if settings.tol < 1e-7:
            done = done and (residual <= max(settings.tol, 1e-13) or is_flat)

        done = done and (settled or round_ == 0)
        if certified and (done or ((gap < best_gap or gap <= target) and (in_range or last))):
            best_gap = gap
            shrink = math.exp(-boost / (power - 1.0)) if boost > 0.0 else 1.0
            if is_flat:
                primal, stretch, bias = flat, 0.0, flat_bias
            elif stretch != 1.0:
                bias = (at.x[d] + recentre) * stretch
            else:
                bias = at.x[d]
                if free and not squared:
                    bias += _bias_to_midpoint(rows, settings.tol, positive + negative)
            if boost > 0.0:
                bias = flat_bias + shrink * (bias - flat_bias)
                gap *= shrink * primal / (flat - shrink * (flat - primal))
                primal = flat - shrink * (flat - primal)
            for j in range(d):
                coef[j] = w[j] * stretch * shrink
            report[INTERCEPT] = bias - dot(coef, rows.design.centre)
            report[NORM] = length * stretch * shrink
            report[GAP] = max(gap, 0.0)
            if np.inf == C:
                report[OBJECTIVE] = report[NORM]
                unscale = (report[NORM] if r == 2.0 else 1.0) / max(strength, 1e-300)
            else:
                unscale = math.exp(-log_weight - boost)
                report[OBJECTIVE] = primal * unscale
                unscale *= t
            write_dual(rows, keep_positive * unscale, keep_negative * unscale, dual)
        if done or last:
            if best_gap <= max(target, FLOOR_GAP):
                report[STATUS] = SOLVED
            elif exhausted:
                report[STATUS] = ITERATION_LIMIT
            break

        idle = 0 if gap < 0.7 * lowest_estimate else idle + 1
        lowest_estimate = min(lowest_estimate, gap)
        frozen = round_ > 0 or warm
        unit = sums.largest if sums.largest > 0.0 else 1.0
        if round_ > 0 and settled:
            growth = (
                T[11]
                if steps <= 2
                else T[12]
                if steps <= T[14]
                else T[13]
                if steps <= T[28]
                else T[29]
            )
            sigma, damping = min(sigma * growth, 1e10 * unit), max(damping / growth * T[30], 1e-13)
        elif steps >= MOST_STEPS_A_ROUND:
            sigma = min(0.2 * sigma, 100.0 * unit)

        # With no multiplier at its bound, change ω rather than wait for them all to grow.
        rescale = 0.0
        if not settled:
            pass
        elif 0.0 < 4.0 * sums.largest < cost:
            if T[36] and norm(penalty.multiplier, conjugate) > 0.0:
                strength = norm(penalty.multiplier, conjugate)
            least_norm = sums.total / max(strength, 1e-300)
            change = log_weight + math.log(0.5 * power * 1.0 / max(strength, 1e-300))
            change += (power - 1.0) * math.log(least_norm)
            if least <= 0.0 and power < 2.0 and least_norm > length > 0.0:
                change += (2.0 - power) * math.log(min(least_norm / length, T[34]))
            if change > 0.7:
                rescale = min(change, max(power - 1.0, 1.0) * T[35])
                rescale = min(rescale, math.log(C) + log_weight + boost - math.log(sums.largest))
                log_weight -= rescale
                cost = max(math.exp(math.log(C) + log_weight + boost), sums.largest)
                sigma = min(sigma, T[31] * unit)
        elif may_boost and gap <= 1e3 * target and imbalance >= 1e-7 and width < 1e-2:
            wanted = max(length * min(0.3 / max(width, 1e-300), 1e3), 0.1 / row_length)
            rescale = log_weight - math.log(2.0 * strength / r) + (r - 1.0) * math.log(wanted)
            too_small = boost
            rescale = min(max(rescale, 0.5), 0.5 * (too_large - boost))
            boost, log_weight, sigma = boost + rescale, log_weight - rescale, min(sigma, 10.0)
        elif not in_range and gap <= 1e-3:
            too_large = boost
            rescale = -min(boost, max((r - 1.0) * math.log(width), 0.5 * (boost - too_small)))
            boost, log_weight, sigma = boost + rescale, log_weight - rescale, min(sigma, 10.0)
        if rescale != 0.0:
            frozen, idle, lowest_estimate = False, 0, np.inf

        cap = np.inf if squared else cost
        keep = 1.0 / (1.0 + sigma / (2.0 * cost)) if squared else 1.0
        gain = sigma * keep
        for j in range(d):
            penalty.stiffness[j] = (
                T[16] * sigma * row_weight * at.spread[j] ** 2 * len(dual) ** T[17]
            )
        reach = T[18] * view.drift + T[21] * unit / sigma if frozen and round_ > 0 else np.inf
        reach *= 2.0**setbacks
        live = thaw(rows, keep, gain, cap, reach, T[19])
        while live < min(T[32] * d + T[33], len(dual)):
            reach = 4.0 * reach + 1e-3
            live = thaw(rows, keep, gain, cap, reach, T[19])
        leash = T[20] * reach if live < len(dual) else np.inf
        strictness = T[2] * row_weight * sigma * min(1.0, (T[22] * unit / sigma) ** T[23])
        strictness *= T[37] ** max(idle - T[38], 0) * (T[39] if 4.0 * unit < cost else 1.0)
        noise = 1e-17 * sums.total
        now = Smoothing(live, log_weight, sigma, gain, cap, row_weight, leash, strictness, noise)
        budget = MOST_STEPS_A_ROUND
        if settings.max_iter >= 0:
            budget = min(budget, settings.max_iter - total_steps)
        steps, distance, settled, damping = _descend(
            rows, penalty, system, at, now, budget, damping, T
        )
        total_steps += steps
        if settled or steps == budget < MOST_STEPS_A_ROUND:
            residual = math.sqrt(distance / row_weight) / sigma
            copy(penalty.copy, w)
            copy(penalty.gradient, penalty.multiplier)
        else:
            # Multipliers from an unfinished round would mislead the next: keep the old ones.
            live, setbacks = 0, setbacks + 1
            total_force(rows, 1.0, 1.0, at.force)
    report[ITERATIONS] = total_steps
    fill(at.step, 0.0)
