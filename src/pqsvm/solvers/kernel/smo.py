"""Sequential minimal optimisation, with the second-order choice of Fan, Chen and Lin (2005).

Maximise  Σ y_i β_i − ½ βᵀ(K + diag(ridge))β  over low ≤ β ≤ high and Σβ = 0, where β = α y.
The gradient is g = y − (K + diag(ridge))β. At the optimum, no β that can rise has a larger g than
one that can fall; the excess is the violation.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.bits import bits_of, float_of
from pqsvm.runtime.compiled import inner, scanning
from pqsvm.runtime.vectors import add_multiple
from pqsvm.solvers.kernel.lines import Lines, full_line, line

# An argmax vectorises as an integer max, with the index in the low bits of the float.
INDEX_MASK = 2**13 - 1
BARRED = 1e300
BETA, GRADIENT, LOW, HIGH, RIDGE, DIAGONAL = range(6)  # the first fields of a `Dual`


class Dual(NamedTuple):
    beta: np.ndarray
    gradient: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ridge: np.ndarray
    diagonal: np.ndarray  # of K alone
    # BARRED where β cannot rise, or fall; else zero.
    rise_bar: np.ndarray
    fall_bar: np.ndarray
    curvature: np.ndarray  # diagonal + ridge


@inner
def dual_in(table: np.ndarray, n: int) -> Dual:
    """Lay a problem of n variables over the first nine rows of a table."""
    return Dual(
        table[0][:n],
        table[1][:n],
        table[2][:n],
        table[3][:n],
        table[4][:n],
        table[5][:n],
        table[6][:n],
        table[7][:n],
        table[8][:n],
    )


@scanning
def extremes(dual: Dual) -> tuple[float, float]:
    """The largest gradient that can rise, and the least that can fall."""
    top, bottom = -BARRED, BARRED
    for k in range(len(dual.beta)):
        beta, gradient = dual.beta[k], dual.gradient[k]
        top = max(top, gradient if beta < dual.high[k] else -BARRED)
        bottom = min(bottom, gradient if beta > dual.low[k] else BARRED)
    return top, bottom


@inner
def violation(top: float, bottom: float, balanced: bool) -> float:
    return top - bottom if balanced else max(top, -bottom)


@inner
def _bar(dual: Dual, k: int) -> None:
    dual.rise_bar[k] = 0.0 if dual.beta[k] < dual.high[k] else BARRED
    dual.fall_bar[k] = 0.0 if dual.beta[k] > dual.low[k] else BARRED


@inner
def nudge(dual: Dual, k: int, step: float) -> None:
    """Move β_k, landing exactly on a bound that the step reaches."""
    if step >= dual.high[k] - dual.beta[k]:
        dual.beta[k] = dual.high[k]
    elif step <= dual.low[k] - dual.beta[k]:
        dual.beta[k] = dual.low[k]
    else:
        dual.beta[k] += step
    dual.gradient[k] -= step * dual.ridge[k]
    _bar(dual, k)


@inner
def shift_gradient(dual: Dual, lines: Lines, before: np.ndarray, balanced: bool) -> None:
    """Account in the gradient for the move from `before` to β."""
    # A balanced move cancels any constant in K, and the sums keep more digits without it.
    constant = dual.diagonal[0]
    for k in range(len(dual.beta)):
        constant = min(constant, dual.diagonal[k])
    constant = constant if balanced else 0.0
    for k in range(len(dual.beta)):
        change = dual.beta[k] - before[k]
        if change != 0.0:
            row = full_line(lines, k, -1)
            for j in range(len(row)):
                dual.gradient[j] -= change * (row[j] - constant)
            dual.gradient[k] -= change * dual.ridge[k]


@inner
def _steepest(gradient: np.ndarray, bar: np.ndarray, sign: float) -> int:
    best, chosen = -np.inf, 0
    for k in range(len(gradient)):
        if sign * gradient[k] - bar[k] > best:
            best, chosen = sign * gradient[k] - bar[k], k
    return chosen


@inner
def _step_singly(dual: Dual, lines: Lines, target: float, budget: int, least: float) -> int:
    """Without a bias there is no balance to keep, so one variable moves at a time."""
    g = dual.gradient
    for steps in range(budget):
        i, j = _steepest(g, dual.rise_bar, 1.0), _steepest(g, dual.fall_bar, -1.0)
        rise, fall = g[i] - dual.rise_bar[i], -g[j] - dual.fall_bar[j]
        if max(rise, fall) <= target:
            return steps
        i = i if rise >= fall else j
        step = g[i] / max(dual.curvature[i], least)
        step = min(max(step, dual.low[i] - dual.beta[i]), dual.high[i] - dual.beta[i])
        nudge(dual, i, step)
        add_multiple(-step, line(lines, len(g), i, -1), g)
    return budget


@inner
def smo(
    dual: Dual, lines: Lines, balanced: bool, target: float, budget: int, scale: float
) -> tuple[int, bool]:
    """Take up to `budget` steps. Returns their count, and whether negative curvature was met."""
    g, rise_bar, fall_bar, curvature = dual.gradient, dual.rise_bar, dual.fall_bar, dual.curvature
    n, least, indefinite = len(g), 1e-15 * scale, False
    for k in range(n):
        _bar(dual, k)
        curvature[k] = dual.diagonal[k] + dual.ridge[k]
    if not balanced:
        return _step_singly(dual, lines, target, budget, least), False
    i = _steepest(g, rise_bar, 1.0)
    for steps in range(budget):
        first = line(lines, n, i, -1)
        top, own = g[i] - rise_bar[i], curvature[i]
        best = widest = np.int64(0)
        for k in range(n):
            gap = top - g[k] - fall_bar[k]
            gap = gap if gap > 0.0 else 0.0
            bend = own + curvature[k] - 2.0 * first[k]
            # A float's bits are nearly its logarithm, which ranks gap² / bend without dividing.
            gain = bits_of(gap) - (bits_of(bend if bend > least else least) >> 1)
            best = max(best, (gain & ~INDEX_MASK) | k)
            widest = max(widest, bits_of(gap))
        j = int(best & INDEX_MASK)
        if not float_of(widest) > target or best <= 0:
            return steps, indefinite
        second = line(lines, n, j, i)
        bend = own + curvature[j] - 2.0 * first[j]
        indefinite |= bend < -1e-5 * (abs(own) + abs(curvature[j]))
        step = (top - g[j]) / max(bend, least)
        step = min(step, dual.high[i] - dual.beta[i], dual.beta[j] - dual.low[j])
        floor = top - float_of(widest)
        nudge(dual, i, step)
        nudge(dual, j, -step)
        best = np.int64(-1)
        for k in range(n):
            g[k] -= step * (first[k] - second[k])
            best = max(best, (bits_of(g[k] - floor - rise_bar[k]) & ~INDEX_MASK) | k)
        # Negative floats do not sort as integers do.
        i = int(best & INDEX_MASK) if best >= 0 else _steepest(g, rise_bar, 1.0)
    return budget, indefinite
