"""Judge an iterate: its primal value, a dual bound, and whether w = 0 is the answer.

The bound comes from the multipliers, once they are made feasible: the heavier sign is scaled down
until Σ s β = 0, and then all of them by the best common factor. Values are in the solver's units,
ω R(w) + cost Σ s loss, until `record` writes them. docs/linear-solver.md has the derivation.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.solvers.batch import GAP, INTERCEPT, NORM, OBJECTIVE
from pqsvm.solvers.flat import LEVEL, Losses, piece_at
from pqsvm.solvers.linear.penalty import conjugate, degree, norm
from pqsvm.solvers.linear.rows import Multipliers, Rows, Survey, correlate, write_dual
from pqsvm.solvers.linear.task import Answer, Iterate, Scale, Task

TINY = 1e-300  # guards divisions
ROUNDING = 1e-15  # of a sum, relative to its terms
LEAST_GAP = 1e-14  # no smaller gap can be told from zero
FLOOR_GAP = 1e-9  # float64 may allow no better, so this counts as converged
# A plane divided by its least margin is stretched this much more, so that rounding leaves no loss.
CLEARANCE = 1.0 + 1e-12
# A margin below this share of the scores that it lies between is mostly their rounding.
LEAST_MARGIN = 1e-3
# Bounds on `Verdict.alignment`. Below the first, w = 0 is optimal whatever C and the units are.
# Below the second, no hard margin exists.
UNALIGNED, INSEPARABLE = 1e-7, 1e-10
# So near r = 1, a w that does not show in the objective is too small for a float.
NEARLY_KINKED = 1.02
# Boosted scores may span this many times `Flat.room`: a little under its two sides.
WIDEST_BOOSTED = 1.9
# The gap must be this small beside the gain over w = 0, if `tol` is smaller still.
LEAST_RESOLUTION = 1e-7


class Verdict(NamedTuple):
    primal: float
    flat: float  # the primal value of w = 0
    bound: float
    gap: float
    is_certified: bool  # if not, `bound` and `gap` are estimates
    is_separated: bool
    stretch: float  # the factor on the plane that gives `primal`
    norm: float  # ‖w‖_r
    dual_norm: float  # ‖Σ s β x‖_r*
    alignment: float  # the largest |Σ s β x_j| / (Σ s |β| · the column's spread)
    keep_positive: float  # the factors on the multipliers of each sign that give `bound`
    keep_negative: float


class Flatness(NamedTuple):
    """How an iterate stands to w = 0."""

    is_flat: bool  # w = 0 is the better answer
    is_resolved: bool  # the gap is small enough to fix the direction of w
    is_in_range: bool  # a boost has not made the loss non-linear
    width: float  # of the scores, in units of `Flat.room`


@inner
def target_gap(task: Task) -> float:
    return max(task.settings.tol**2, LEAST_GAP)


@inner
def may_boost(task: Task) -> bool:
    return degree(task.r) >= NEARLY_KINKED and task.settings.fit_intercept and task.C < np.inf


@inner
def _penalty_value(length: float, r: float, log_weight: float) -> float:
    return 0.5 * np.exp(log_weight + degree(r) * math.log(length)) if length > 0.0 else 0.0


@inner
def _separation(task: Task, view: Survey) -> tuple[float, float]:
    """Return the least margin under the best bias, and the change of b that gives it."""
    if not task.has_margin:
        return 0.0, 0.0
    if not task.settings.fit_intercept:
        return min(view.least_positive, -view.most_negative), 0.0
    least = 0.5 * (view.least_positive - view.most_negative)
    change = -0.5 * (view.least_positive + view.most_negative)
    return (0.0 if 0.0 < least < LEAST_MARGIN * abs(change) else least), change


@inner
def _dual_bound(
    value: float, quadratic: float, dual_norm: float, r: float, log_weight: float, most: float
) -> tuple[float, float]:
    """Maximise t·value − t²·quadratic − (ωR)*(t v) over 0 ≤ t ≤ most, where ‖v‖_r* = dual_norm.

    Returns the maximum and t. With a quadratic term, t is only near the best; any t gives a bound.
    """
    power = degree(r)
    if dual_norm <= 0.0 or value <= 0.0:
        return value - quadratic, 1.0
    unit = log_weight + math.log(0.5 * power / dual_norm)  # log t where ‖w‖ would be 1
    linear = value - 2.0 * quadratic
    log_t = unit
    if power > 1.0:
        log_t = unit + (power - 1.0) * math.log(linear / dual_norm) if linear > 0.0 else 0.0
    best, best_t = 0.0, 0.0
    for candidate in (min(log_t, math.log(most)), 0.0):
        if power == 1.0 and candidate > unit:
            continue
        t = np.exp(candidate)
        bound = t * value - t * t * quadratic
        if power > 1.0:
            length = np.exp((candidate - unit) / (power - 1.0))
            bound -= t * dual_norm * length * (1.0 - 1.0 / power)
        if bound > best:
            best, best_t = bound, t
    return best, best_t


@inner
def _primal(task: Task, scale: Scale, view: Survey, length: float) -> tuple[float, float]:
    """Return the objective, and the factor on the plane that gives it: 1, or what clears it."""
    primal = _penalty_value(length, task.r, scale.log_weight)
    primal += scale.cost * view.loss if view.loss > 0.0 else 0.0
    least = _separation(task, view)[0]
    if least > 0.0:
        clear = _penalty_value(length * CLEARANCE / least, task.r, scale.log_weight)
        # Rows exactly on the margin fall short of it by a rounding, which a huge C makes count.
        if clear < primal + ROUNDING * scale.cost * task.total_weight or task.C == np.inf:
            return clear, CLEARANCE / least
    return primal, 1.0


@inner
def judge(
    rows: Rows,
    task: Task,
    at: Iterate,
    scale: Scale,
    view: Survey,
    sums: Multipliers,
    certify: bool,
) -> Verdict:
    """The running correlation gives an estimate of the gap; a balanced, fresh one a true bound."""
    r, d, squared = task.r, len(at.x) - 1, task.settings.squared
    length, flat = norm(at.x[:d], r), scale.cost * task.flat.loss
    primal, stretch = _primal(task, scale, view, length)
    is_separated = _separation(task, view)[0] > 0.0

    correlation, positive, negative = at.correlation, 1.0, 1.0
    if certify:
        if task.settings.fit_intercept:
            lighter = min(sums.positive_mass, sums.negative_mass)
            positive = lighter / max(sums.positive_mass, TINY)
            negative = lighter / max(sums.negative_mass, TINY)
        correlation = at.descent
        correlate(rows, positive, negative, correlation)
    mass = positive * sums.positive_mass + negative * sums.negative_mass
    value = positive * sums.positive_value + negative * sums.negative_value
    dual_norm, alignment = norm(correlation[:d], conjugate(r)), 0.0 if mass > 0.0 else 1.0
    for j in range(d):
        alignment = max(alignment, abs(correlation[j]) / (max(mass, TINY) * at.spread[j]))

    if task.C == np.inf:
        bound, t = value / max(dual_norm, TINY), 1.0
        gap = 1.0 - bound / (length * stretch) if is_separated else 1.0
    else:
        squares = positive**2 * sums.positive_squares + negative**2 * sums.negative_squares
        quadratic = squares / (4.0 * scale.cost) if squared else 0.0
        most = np.inf if squared else scale.cost / max(sums.largest, TINY)
        bound, t = _dual_bound(value, quadratic, dual_norm, r, scale.log_weight, most)
        gap = 1.0 - bound / min(primal, flat) if bound > 0.0 else 1.0
    return Verdict(
        primal,
        flat,
        bound,
        gap,
        certify,
        is_separated,
        stretch,
        length,
        dual_norm,
        alignment,
        t * positive,
        t * negative,
    )


@inner
def compare_with_flat(
    task: Task, scale: Scale, view: Survey, found: Verdict, has_settled: bool
) -> Flatness:
    """Near w = 0 a small gap says nothing yet about the direction of w.

    `has_settled` is whether enough rounds have passed to trust a w that cannot be boosted.
    """
    is_soft, is_kinked = task.C < np.inf, degree(task.r) < NEARLY_KINKED
    close_call = is_soft and found.bound >= found.flat * (1.0 - target_gap(task))
    surely_flat = close_call and (is_kinked or found.alignment < UNALIGNED)
    # Without a bias, a w too small to show in the objective is still exact.
    no_better = found.primal >= found.flat and (task.settings.fit_intercept or not close_call)
    is_flat = surely_flat or (is_soft and no_better)

    gain = max(task.settings.tol, LEAST_RESOLUTION) * (found.flat - found.primal)
    is_resolved = is_kinked or not is_soft or surely_flat
    is_resolved |= (found.gap + ROUNDING) * found.primal <= gain
    is_resolved |= close_call and has_settled and not may_boost(task)

    highest = max(view.most_positive, view.most_negative)
    width = (highest - min(view.least_positive, view.least_negative)) / task.flat.room
    is_in_range = scale.boost == 0.0 or width < WIDEST_BOOSTED or is_flat
    return Flatness(is_flat, is_resolved, is_in_range, width)


@inner
def _to_midpoint(losses: Losses, tol: float) -> float:
    """Return the change of b to the middle of a level piece of the loss near it."""
    for probe in (tol, -tol):
        piece = piece_at(losses, False, probe)
        if abs(piece.slope) <= LEVEL * piece.weight and piece.above - piece.below < np.inf:
            return 0.5 * (piece.below + piece.above)
    return 0.0


@inner
def record(
    rows: Rows,
    task: Task,
    x: np.ndarray,
    scale: Scale,
    view: Survey,
    found: Verdict,
    is_flat: bool,
    answer: Answer,
) -> None:
    """Write a solution in the caller's units."""
    (coef, dual, report), settings = answer, task.settings
    primal, gap, stretch, bias = found.primal, found.gap, found.stretch, x[len(coef)]
    if is_flat:
        primal, stretch, bias = found.flat, 0.0, task.flat.intercept
    elif stretch != 1.0:
        bias = (bias + _separation(task, view)[1]) * stretch
    elif settings.fit_intercept and not settings.squared:
        bias += _to_midpoint(rows.losses, settings.tol)
    if scale.boost > 0.0:
        shrink = np.exp(-scale.boost / (task.r - 1.0))
        bias = task.flat.intercept + shrink * (bias - task.flat.intercept)
        unboosted = found.flat - shrink * (found.flat - primal)
        primal, gap, stretch = unboosted, gap * shrink * primal / unboosted, stretch * shrink
    for j in range(len(coef)):
        coef[j] = x[j] * stretch if stretch > 0.0 else 0.0
    report[INTERCEPT], report[NORM], report[GAP] = bias, found.norm * stretch, max(gap, 0.0)
    unscale = np.exp(-scale.log_weight - scale.boost)
    report[OBJECTIVE] = primal * unscale
    if task.C == np.inf:
        # For r = 2 the multipliers sum to w, as LIBSVM's do.
        report[OBJECTIVE] = report[NORM]
        unscale = (report[NORM] if task.r == 2.0 else 1.0) / max(found.dual_norm, TINY)
    write_dual(rows, found.keep_positive * unscale, found.keep_negative * unscale, dual)
