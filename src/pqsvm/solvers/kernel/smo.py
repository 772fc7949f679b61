"""Sequential minimal optimisation, with the second-order choice of Fan, Chen and Lin (2005).

Each step raises the variable with the steepest gradient, and lowers the one with which that gains
most. It takes two vectorised passes over the variables, in the precision of the kernel's rows.
"""

from typing import Any, NamedTuple

import numpy as np

from pqsvm.kernels.tiles import aligned
from pqsvm.runtime.bits import bits_of, float_of
from pqsvm.runtime.compiled import inlined, inner
from pqsvm.runtime.extremes import larger
from pqsvm.runtime.vectors import add_multiple, fill
from pqsvm.solvers.kernel.dual import Dual, ceiling, floor, moved
from pqsvm.solvers.kernel.row_cache import RowCache, Slots, load_rows, load_short_row, padded

# An argmax vectorises as an integer maximum of *keys*: a float's bits, with the index in place of
# the last few. Nine bits of a float32's fraction are left, which is enough to choose by.
INDEX_BITS = 14
MOST_VARIABLES = 2**INDEX_BITS
INDEX_MASK = MOST_VARIABLES - 1
# A curvature this far below zero, relative to the diagonal, is more than float32's rounding.
NEGATIVE_CURVATURE = -1e-5
SCAN_ARRAYS = 6


class Scan(NamedTuple):
    """What the passes read. A cost is the ±ε of moving that way, or `barred` where β cannot.

    Where steps keep to one side, the costs have a second half for the negative side.
    """

    gradient: np.ndarray
    curvature: np.ndarray
    rise_cost: np.ndarray
    fall_cost: np.ndarray
    barred: float


class Run(NamedTuple):
    """The terms of one run of steps."""

    target: float  # the violation at which it ends
    most_steps: int
    spare_mass: float  # it also ends once Σ|β| has grown by this much
    by_sides: bool
    level: float  # gradients are held less this, which keeps their digits
    least_curvature: float


class Steps(NamedTuple):
    taken: int
    indefinite: bool  # negative curvature was met


@inlined
def _price(dual: Dual, scan: Scan, k: int, by_sides: bool) -> None:
    beta, barred = dual.beta[k], scan.barred
    rise = (dual.epsilon if beta >= 0.0 else -dual.epsilon) if beta < dual.high[k] else barred
    fall = (dual.epsilon if beta <= 0.0 else -dual.epsilon) if beta > dual.low[k] else barred
    if by_sides:
        scan.rise_cost[len(scan.gradient) + k] = rise if beta < 0.0 else barred
        scan.fall_cost[len(scan.gradient) + k] = fall if beta <= 0.0 else barred
        rise, fall = rise if beta >= 0.0 else barred, fall if beta > 0.0 else barred
    scan.rise_cost[k], scan.fall_cost[k] = rise, fall


@inner
def _price_all(dual: Dual, scan: Scan, by_sides: bool) -> None:
    for k in range(len(dual.beta)):
        _price(dual, scan, k, by_sides)


@inlined
def _move(dual: Dual, scan: Scan, k: int, step: float, by_sides: bool) -> None:
    dual.beta[k] = moved(dual.beta[k], step, dual.low[k], dual.high[k])
    scan.gradient[k] -= step * dual.ridge[k]
    _price(dual, scan, k, by_sides)


@inner
def _key(bits: Any, index: int) -> Any:
    whole = type(bits)  # Numba would widen each step to 64 bits, and so halve the vectors
    return whole(whole(bits & ~INDEX_MASK) | whole(index))


@inner
def _index_in(key: Any) -> int:
    return int(key & INDEX_MASK)


@inner
def _steepest(gradient: np.ndarray, cost: np.ndarray, sign: float) -> int:
    real = gradient.dtype.type
    best, chosen = real(-np.inf), np.int32(0)
    for k in range(len(gradient)):
        best = larger(best, real(sign) * gradient[k] - cost[k])
    for k in range(len(gradient)):
        is_best = real(sign) * gradient[k] - cost[k] >= best
        chosen = max(chosen, np.int32(k if is_best else 0))
    return int(chosen) if best > real(-np.finfo(gradient.dtype).max / 16) else 0


@inner
def _likeliest(
    scan: Scan, slot_of: np.ndarray, low: int, high: int, side: int, level: float
) -> int:
    """Of the variables from `low` to `high` without a row, the one furthest past `level`, or −1."""
    real, whole = scan.gradient.dtype.type, type(bits_of(scan.gradient[0]))
    gradient, held, best = scan.gradient[low:high], slot_of[low:], whole(0)
    rise_cost, fall_cost = scan.rise_cost[side + low :], scan.fall_cost[side + low :]
    for k in range(len(gradient)):
        offset = gradient[k] - real(level)
        need = max(bits_of(offset - rise_cost[k]), bits_of(-offset - fall_cost[k]))
        best = max(best, _key(need, k) if held[k] < 0 else whole(0))
    return low + _index_in(best) if best > INDEX_MASK else -1


@inner
def _load(
    cache: RowCache,
    slots: Slots,
    values: np.ndarray,
    scan: Scan,
    i: int,
    spared: int,
    side: int,
    level: float,
) -> None:
    """Make row i, and with it the likeliest row from each of a few stretches of the variables."""
    n, count, stretches = len(slots.slot_of), 1, cache.batch - 1
    if n < len(cache.rows):
        load_short_row(cache, slots, values, i, spared)
        return
    cache.wanted[0], slots.slot_of[i] = i, 0
    for k in range(stretches):
        low, high = k * n // stretches, (k + 1) * n // stretches
        cache.wanted[count] = _likeliest(scan, slots.slot_of, low, high, side, level)
        count += cache.wanted[count] >= 0
    load_rows(cache, count, spared)


@inner
def _best_partner(
    scan: Scan, fall_cost: np.ndarray, row: np.ndarray, top: float, own: float, least: float
) -> tuple[int, float]:
    """The variable to lower, or −1, and the widest gap below `top`."""
    real, whole = row.dtype.type, type(bits_of(row[0]))
    gradient, curvature, zero = scan.gradient, scan.curvature, real(0)
    level, bend_own, bend_least = real(top), real(own), real(least)
    best = widest = whole(0)
    for k in range(len(gradient)):
        gap = level - gradient[k] - fall_cost[k]
        gap = gap if gap > zero else zero
        bend = bend_own + curvature[k] - real(2) * row[k]
        # A float's bits are nearly its logarithm, which ranks gap² / bend without dividing.
        gain = whole(bits_of(gap) - whole(bits_of(bend if bend > bend_least else bend_least) >> 1))
        best = max(best, _key(gain, k))
        widest = max(widest, bits_of(gap))
    return _index_in(best) if best > 0 else -1, float(float_of(widest))


@inner
def _update_and_pick(
    gradient: np.ndarray,
    rise_cost: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    step: float,
    bottom: float,
) -> int:
    """Apply a step to the gradient, and return the next riser, which should be above `bottom`."""
    real, whole = first.dtype.type, type(bits_of(first[0]))
    best, size, base = whole(-1), real(step), real(bottom)
    for k in range(len(gradient)):
        gradient[k] -= size * (first[k] - second[k])
        best = max(best, _key(bits_of(gradient[k] - base - rise_cost[k]), k))
    # Negative floats do not sort as integers do.
    return _index_in(best) if best >= 0 else _steepest(gradient, rise_cost, 1.0)


@inner
def _step_singly(
    dual: Dual, scan: Scan, cache: RowCache, slots: Slots, values: np.ndarray, run: Run
) -> Steps:
    """Without an intercept there is no balance to keep, so one variable moves at a time."""
    g, least = scan.gradient, run.least_curvature
    for count in range(run.most_steps):
        i, j = _steepest(g, scan.rise_cost, 1.0), _steepest(g, scan.fall_cost, -1.0)
        rise, fall = g[i] - scan.rise_cost[i], -g[j] - scan.fall_cost[j]
        if not max(rise, fall) > run.target:
            return Steps(count, False)
        i, slope = (i, rise) if rise >= fall else (j, -fall)
        beta = dual.beta[i]
        step = moved(beta, slope / max(scan.curvature[i], least), dual.low[i], dual.high[i]) - beta
        _move(dual, scan, i, step, False)
        if slots.slot_of[i] < 0:
            _load(cache, slots, values, scan, i, -1, 0, 0.0)
        start = slots.slot_of[i] * slots.stride
        add_multiple(values.dtype.type(-step), values[start : start + len(g)], g)
    return Steps(run.most_steps, False)


@inner
def _step_in_pairs(
    dual: Dual, scan: Scan, cache: RowCache, slots: Slots, values: np.ndarray, run: Run
) -> Steps:
    target, budget, spare, by_sides, _, least = run
    g, n, indefinite, level = scan.gradient, len(scan.gradient), False, 0.0
    # The sides take turns until one of them is solved. `side` is where its costs begin.
    side, take_turns, other_bottom, count = 0, by_sides, float(scan.barred), 0
    i = _steepest(g, scan.rise_cost, 1.0)
    while count < budget:
        if slots.slot_of[i] < 0:
            _load(cache, slots, values, scan, i, -1, side, level)
        first = values[slots.slot_of[i] * slots.stride :]
        top, own = g[i] - scan.rise_cost[side + i], scan.curvature[i]
        j, widest = _best_partner(scan, scan.fall_cost[side:], first, top, own, least)
        if not 0 <= j < len(dual.beta) or not widest > target:
            if not take_turns:
                break
            side, take_turns = n - side, False
            i = _steepest(g, scan.rise_cost[side:], 1.0)
            continue
        level = top - 0.5 * widest
        if slots.slot_of[j] < 0:
            _load(cache, slots, values, scan, j, i, side, level)
        second = values[slots.slot_of[j] * slots.stride :]
        bend = own + scan.curvature[j] - 2.0 * first[j]
        indefinite |= bend < NEGATIVE_CURVATURE * (abs(own) + abs(scan.curvature[j]))
        rising, falling = dual.beta[i], dual.beta[j]
        step = (top - g[j] - scan.fall_cost[side + j]) / max(bend, least)
        step = min(step, ceiling(rising, dual.high[i]) - rising)
        step = min(step, falling - floor(falling, dual.low[j]))
        growth = 2.0 * (int(rising >= 0.0) + int(falling <= 0.0) - 1)  # of Σ|β|, for a unit step
        if growth * step >= spare and growth > 0.0:
            step, budget = spare / growth, count + 1
        spare, count = spare - growth * step, count + 1
        _move(dual, scan, i, step, by_sides)
        _move(dual, scan, j, -step, by_sides)
        bottom = top - widest
        if take_turns:
            side, bottom, other_bottom = n - side, other_bottom, bottom
        i = _update_and_pick(g, scan.rise_cost[side:], first, second, step, bottom)
        i = min(i, len(dual.beta) - 1)  # NaN could point into the padding
    return Steps(count, indefinite)


@inner
def smo(
    dual: Dual, cache: RowCache, slots: Slots, values: np.ndarray, room: np.ndarray, run: Run
) -> Steps:
    """`values` are those of `slots`, and `room` holds the scan, in the precision of the passes."""
    n, m, room = len(dual.beta), padded(len(dual.beta)), aligned(room)
    barred = float(np.finfo(room.dtype).max) / 8.0
    scan = Scan(room[:m], room[m : 2 * m], room[2 * m : 4 * m], room[4 * m : 6 * m], barred)
    fill(room[: 2 * m], 0.0)
    fill(room[2 * m : 6 * m], barred)
    for k in range(n):
        scan.gradient[k] = dual.gradient[k] - run.level
        scan.curvature[k] = dual.diagonal[k] + dual.ridge[k]
    _price_all(dual, scan, run.by_sides)
    if dual.balanced:
        steps = _step_in_pairs(dual, scan, cache, slots, values, run)
    else:
        steps = _step_singly(dual, scan, cache, slots, values, run)
    for k in range(n):
        dual.gradient[k] = float(scan.gradient[k]) + run.level
    return steps
