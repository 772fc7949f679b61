"""The Newton solver's parameters from round to round: the scale ω, and σ, τ and the tolerances.

They change how soon a fit ends, never where: `certificate` alone decides that. Numbers that come
in pairs are for the plain and the squared loss. docs/linear-solver.md explains each parameter.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import dot
from pqsvm.solvers.linear.certificate import (
    TINY,
    UNALIGNED,
    Flatness,
    Verdict,
    may_boost,
    target_gap,
)
from pqsvm.solvers.linear.descent import LEAST_DAMPING, Round, Subproblem
from pqsvm.solvers.linear.penalty import Penalty, conjugate, degree, norm
from pqsvm.solvers.linear.rows import NO_CAP, Multipliers, Rows, Update, select_working_set
from pqsvm.solvers.linear.task import Iterate, Scale, Task

# The first round. With σ = 1, a cost of 0.1 rounds the hinge over a tenth of the margin.
FIRST_COST = 0.1, 33.0
# ω starts no lower than this, for each unit of a row's weight and length: with less, the first
# round would already be a hard-margin problem, on which Newton steps are cut short.
LEAST_FIRST_WEIGHT = 0.02, 0.0025
WARM_SIGMA = 4.0, 300.0  # a start is worth having only if the first round does not blur it
# After coordinate descent, σ grows as its last violation falls below USUAL_ERROR. The free rows are
# then known, so σ may also grow faster from round to round.
USUAL_ERROR, LEAST_ERROR, ROUGH_SIGMA_SHARE, BOLDER_AFTER_PASSES = 0.1, 1e-3, 0.5, 3.0
SMOOTH_SIGMA = 1e6  # so large that a round is plain Newton's method on the squared loss
FIRST_TAU = 4.0, 0.7  # τ / σ for r < 2, whose zeros need a firmer tie to settle, and for r ≥ 2

# The factor on σ after a round of at most so many steps. Larger factors cost more steps than the
# rounds they save. The squared loss has no kink to sharpen, and takes twice these.
GROWTH = (1.0, 7.0), (2.0, 5.0), (15.0, 2.2), (np.inf, 1.3)
MOST_SIGMA = 1e10  # like every σ below, in units of the largest multiplier; rounding rules beyond
DAMPING_DECAY = 0.3
# After a round that ran out of steps, σ and τ were too bold.
SIGMA_RETREAT, SIGMA_AFTER_RETREAT = 0.3, 100.0
TAU_RETREAT, LEAST_TAU = 0.03, 1e-4
MOST_STEPS, MOST_STEPS_IN_RETRY = 100, 500

# Continuation in ω, while the cost is this many times the largest multiplier.
FAR_BELOW_COST = 4.0
LEAST_DROP, MOST_DROP = 0.7, 7.0  # of log ω: less is not worth a round, more loses the start
MOST_EXTRAPOLATION = 40.0  # of ‖w‖, where a kinked penalty gives no scale of its own
SIGMA_AFTER_DROP = 4.0
RETRY_GAP = 0.1  # below it a retry keeps ω: with a steep penalty, drops can go round in a circle

# Boosting a w that is too small to show in the objective. Widths are in units of `Flat.room`.
BOOST_BELOW_WIDTH, BOOSTED_WIDTH, LEAST_BOOSTED_WIDTH = 1e-2, 0.3, 0.1
MOST_MAGNIFICATION, LEAST_BOOST = 1e3, 0.5  # in one round: of w, and of log C
TRUSTED_GAPS = 1e3, 1e-3  # the width is believed at this multiple of the target, or undone at this
SIGMA_AFTER_BOOST = 10.0

# τ must outweigh the penalty's own curvature by this much, or its multiplier would crawl. Above
# STEEPEST that curvature is too uneven to go by.
TAU_OVER_CURVATURE, STEEPEST = 30.0, 4.0
# The working set: rows within this share of the last round's mean move, and of their own.
DRIFT_SHARE, OWN_SHARE = 0.2, 0.1
SPARE_ROWS = 32  # beyond one for each column, so that the Hessian has full rank
WIDE = 128  # with more columns and r = 2, the penalty gives it that rank more cheaply
WIDENING, LEAST_REACH = 4.0, 1e-3
TRUST_RADIUS = 30.0  # times the reach: scores may move this far before the other rows need a look
# The squared gradient that a round may leave, for each unit of its progress (Rockafellar's rule).
# It shrinks for each idle round, and while ω is open, since the next ω rests on this round.
STRICTNESS, STRICTER_WHEN_IDLE, STRICTER_WHILE_OPEN = 0.045, 0.01, 5e-5
STRICTNESS_SIGMA = 3.0  # it stops growing with σ here, so that later rounds are solved more exactly
GRADIENT_ROUNDING = 1e-17  # for each unit of Σ s |β|
# Added to the Hessian after a step that was cut short, in units of one row. Where scores must
# travel further than FAR, it is eased, or they would crawl.
DAMPING, FAR = 2e-4, 1e3


class Smoothing(NamedTuple):
    sigma: float
    tau: float  # for each unit of σ and of a column's squared spread
    damping: float
    setbacks: int  # rounds that did not settle


@inner
def first_parameters(task: Task, at: Iterate, start: float) -> tuple[Scale, Smoothing, float]:
    """`start` is the largest multiplier of a warm start, or 0. Also returns a row's length."""
    C, r, n, d, loss = task.C, task.r, task.n_rows, len(at.x) - 1, int(task.settings.squared)
    row_length = max(norm(at.spread[:d], conjugate(r)), TINY**0.5)
    for j in range(d):
        if at.spread[j] == 0.0:
            at.spread[j], at.x[j] = row_length, 0.0
    if start > 0.0:
        log_weight, sigma = -np.log(start), WARM_SIGMA[loss]
        if task.start_error < np.inf:
            sigma *= max(ROUGH_SIGMA_SHARE, USUAL_ERROR / max(task.start_error, LEAST_ERROR))
    else:
        log_length = np.log(row_length)
        if r <= 2.0 and n > 2 * d and not task.is_retry:
            # A few columns in large units do not make the margin hard: go by the geometric mean.
            typical = np.log(d) / conjugate(r)
            for j in range(d):
                typical += np.log(at.spread[j]) / d
            log_length = min(log_length, typical + 1.0)
        least = np.log(LEAST_FIRST_WEIGHT[loss] * task.total_weight / n) + degree(r) * log_length
        log_weight, sigma = max(np.log(FIRST_COST[loss]) - np.log(C), least), 1.0
        if loss and r == 2.0 and n > d and least < -np.log(C) and not task.is_retry:
            log_weight, sigma = -np.log(C), SMOOTH_SIGMA
    cost = 1.0 if start == C else np.exp(np.log(C) + log_weight)
    smoothing = Smoothing(sigma, FIRST_TAU[int(r >= 2.0)], LEAST_DAMPING, 0)
    return Scale(log_weight, cost, 0.0, 0.0, np.inf), smoothing, row_length


@inner
def step_limit(task: Task) -> int:
    return MOST_STEPS_IN_RETRY if task.is_retry else MOST_STEPS


@inner
def _lowered_weight(task: Task, scale: Scale, found: Verdict, sums: Multipliers) -> Scale:
    """Lower ω to where the present multipliers would be of the best size, so never too far."""
    power, dual_norm = degree(task.r), max(found.dual_norm, TINY)
    least_norm = max(sums.positive_value + sums.negative_value, TINY) / dual_norm
    drop = scale.log_weight + np.log(0.5 * power / dual_norm) + (power - 1.0) * np.log(least_norm)
    if not found.is_separated and power < 2.0 and least_norm > found.norm > 0.0:
        drop += (2.0 - power) * np.log(min(least_norm / found.norm, MOST_EXTRAPOLATION))
    if not drop > LEAST_DROP or (task.is_retry and found.gap < RETRY_GAP):
        return scale
    log_cost = np.log(task.C) + scale.log_weight + scale.boost
    drop = min(drop, MOST_DROP * max(power - 1.0, 1.0), log_cost - np.log(sums.largest))
    cost = max(np.exp(log_cost - drop), sums.largest)
    return Scale(scale.log_weight - drop, cost, scale.boost, scale.least_boost, scale.most_boost)


@inner
def next_scale(
    task: Task,
    scale: Scale,
    found: Verdict,
    sums: Multipliers,
    flatness: Flatness,
    row_length: float,
) -> Scale:
    """Lower ω where the margin is nearly hard. Boost C where w is tiny, or take some back."""
    log_weight, cost, boost, least, most = scale
    r, width = task.r, flatness.width
    if 0.0 < FAR_BELOW_COST * sums.largest < cost:
        return _lowered_weight(task, scale, found, sums)
    is_tiny = width < BOOST_BELOW_WIDTH and found.alignment >= UNALIGNED
    if is_tiny and may_boost(task) and found.gap <= TRUSTED_GAPS[0] * target_gap(task):
        wanted = found.norm * min(BOOSTED_WIDTH / max(width, TINY), MOST_MAGNIFICATION)
        wanted = max(wanted, LEAST_BOOSTED_WIDTH * task.flat.room / row_length)
        change = log_weight - np.log(2.0 * found.dual_norm / r) + (r - 1.0) * np.log(wanted)
        change = min(max(change, LEAST_BOOST), 0.5 * (most - boost))
        return Scale(log_weight - change, cost, boost + change, boost, most)
    if not flatness.is_in_range and found.gap <= TRUSTED_GAPS[1]:
        change = min(boost, max((r - 1.0) * np.log(width), 0.5 * (boost - least)))
        return Scale(log_weight + change, cost, boost - change, least, boost)
    return scale


@inner
def next_smoothing(
    task: Task, smoothing: Smoothing, taken: Round, sums: Multipliers, before: Scale, scale: Scale
) -> Smoothing:
    """Sharpen after a round that settled, and retreat after one that ran out of steps."""
    sigma, tau, _, setbacks = smoothing
    damping, unit = taken.damping, sums.largest if sums.largest > 0.0 else 1.0
    if taken.is_settled:
        growth = 1.0
        for most_steps, factor in GROWTH:
            growth = max(growth, factor if taken.steps <= most_steps else 1.0)
        growth *= BOLDER_AFTER_PASSES if taken.steps <= 1 and task.start_error < np.inf else 1.0
        growth *= 2.0 if task.settings.squared else 1.0
        sigma = min(sigma * growth, MOST_SIGMA * unit)
        damping = max(DAMPING_DECAY * damping / growth, LEAST_DAMPING)
    elif taken.steps > 0:
        setbacks += 1
        if taken.steps == step_limit(task):
            sigma = min(max(SIGMA_RETREAT * sigma, unit), SIGMA_AFTER_RETREAT * unit, sigma)
            tau = max(TAU_RETREAT * tau, LEAST_TAU)
    if scale.boost != before.boost:
        sigma = min(sigma, SIGMA_AFTER_BOOST * unit)
    elif scale.log_weight != before.log_weight:
        sigma = min(sigma, SIGMA_AFTER_DROP * unit)
    return Smoothing(sigma, tau, damping, setbacks)


@inner
def set_tau(
    task: Task, smoothing: Smoothing, found: Verdict, at: Iterate, penalty: Penalty
) -> None:
    r, n, d = task.r, task.n_rows, len(penalty.tau)
    tau, least = smoothing.tau * smoothing.sigma * task.total_weight / np.sqrt(n), 0.0
    is_curved = 2.0 < r <= STEEPEST or (r == np.inf and d > 2 * n)
    if is_curved and smoothing.setbacks == 0 and not task.is_retry:
        least = TAU_OVER_CURVATURE * found.dual_norm * found.norm / max(dot(at.x[:d], at.x), TINY)
    for j in range(d):
        penalty.tau[j] = max(tau * at.spread[j] ** 2, least)


@inner
def next_subproblem(
    rows: Rows,
    task: Task,
    scale: Scale,
    smoothing: Smoothing,
    sums: Multipliers,
    n_columns: int,
    drift: float,
    width: float,
    idle_rounds: int,
) -> Subproblem:
    """Choose the working set and the tolerances.

    `drift` is the scores' mean move in the last round, and infinite if it says nothing of the next.
    """
    sigma, n, unit = smoothing.sigma, task.n_rows, sums.largest if sums.largest > 0.0 else 1.0
    update = Update(1.0, sigma, min(scale.cost, NO_CAP))
    if task.settings.squared:
        keep = 1.0 / (1.0 + sigma / (2.0 * scale.cost))
        update = Update(keep, keep * sigma, NO_CAP)

    reach = (DRIFT_SHARE * drift + unit / sigma) * 2.0**smoothing.setbacks
    reach = np.inf if task.is_retry else reach
    count = select_working_set(rows, update, reach, OWN_SHARE if drift > 0.0 else 0.0)
    wanted = SPARE_ROWS + (SPARE_ROWS if task.r == 2.0 and n_columns > WIDE else n_columns)
    while count < min(wanted, n) and reach < np.inf:
        reach = WIDENING * reach + LEAST_REACH
        count = select_working_set(rows, update, reach, 0.0)

    row_weight = task.total_weight / n
    strictness = STRICTNESS * row_weight * min(sigma, STRICTNESS_SIGMA * unit)
    strictness *= STRICTER_WHEN_IDLE ** max(idle_rounds - 1, 0)
    strictness *= STRICTER_WHILE_OPEN if FAR_BELOW_COST * unit < scale.cost else 1.0
    return Subproblem(
        count,
        task.r,
        scale.log_weight,
        sigma,
        update.gain,
        row_weight,
        strictness,
        GRADIENT_ROUNDING * (sums.positive_mass + sums.negative_mass),
        min(DAMPING / sigma, 1.0) / max(1.0, width * task.flat.room / FAR),
        TRUST_RADIUS * reach if count < n else np.inf,
    )
