"""An active-set method for r = 2 and the plain loss (Cauwenberghs and Poggio, 2001).

The basis holds the rows that are on a kink of their loss, at most one more than there are columns.
A pivot moves one other multiplier while the basis stays there. Pivots cost so little that small
problems, and any that start near their optimum, end sooner this way. It only prepares a start: the
Newton solver certifies the result, and does the whole job where the pivots give up.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner, scanning
from pqsvm.runtime.extremes import larger
from pqsvm.solvers.linear.matrix import copy_row, scores
from pqsvm.solvers.linear.rows import Rows, correlate, write_dual

LARGEST_BASIS, WIDEST_BASIS = 255, 1020  # rows and columns; they then fit a core's own cache
SLACK = 1e-9  # a score that is off by less is right
SHARE = 0.5  # of the worst violation, from which a row is moved before all are priced again
SPANNED = 1e-9  # a row with less of its squared length outside the basis's span lies in it
BALANCED = 1e-14  # |Σ β| / Σ |β| that is rounding
FAR = 1e280  # stands for infinity where it may be multiplied by zero
# What Newton steps would cost, in pivots: at least, and for each slot of the basis.
LEAST_BUDGET, BUDGET_PER_SLOT = 250.0, 6.0
# From nothing, each multiplier that ends at its bound takes several pivots. So they are not tried
# with more rows for each column than this, and end once many rows are bounded and many wrong.
MOST_ROWS_PER_COLUMN, MANY_BOUNDED, MANY_WRONG = 20, 10, 40
ROW_OVERHEAD = 5  # what handling a row costs beside its columns, in columns


class Basis(NamedTuple):
    """Slot 0 of each array stands for b, and the slot after the last for the entering row."""

    inverse: np.ndarray  # of [[0, 1ᵀ], [1, X Xᵀ]]
    points: np.ndarray  # (slot, column), with a last column for b
    position: np.ndarray
    column: np.ndarray  # of that matrix, for the entering row
    move: np.ndarray
    dual: np.ndarray
    lower: np.ndarray  # the bounds of `dual` within which the row's loss keeps its kink
    upper: np.ndarray
    kink: np.ndarray  # the score there


@inner
def _solve(basis: Basis, size: int) -> float:
    """Set move = −inverse · column, and return their product."""
    product = 0.0
    for k in range(size):
        total = 0.0
        for j in range(size):
            total -= basis.inverse[k, j] * basis.column[j]
        basis.move[k], product = total, product + total * basis.column[k]
    return product


@inner
def _project(points: np.ndarray, count: int, vector: np.ndarray, out: np.ndarray) -> None:
    for k in range(1, count):
        total = 0.0
        for j in range(len(vector)):
            total += points[k, j] * vector[j]
        out[k] = total


@inner
def _residual(basis: Basis, slot: int, x: np.ndarray) -> float:
    residual = basis.kink[slot]
    for j in range(len(x)):
        residual -= basis.points[slot, j] * x[j]
    return residual


@inner
def _add(inverse: np.ndarray, move: np.ndarray, size: int, curvature: float) -> None:
    for k in range(size):
        share = move[k] / curvature
        for j in range(size):
            inverse[k, j] += share * move[j]
        inverse[k, size] = inverse[size, k] = share
    inverse[size, size] = 1.0 / curvature


@inner
def _remove(basis: Basis, size: int, gone: int, dual: np.ndarray) -> None:
    inverse, points, last = basis.inverse, basis.points, size - 1
    dual[basis.position[gone]] = basis.dual[gone]
    for k in range(size):
        if k != gone:
            share = inverse[k, gone] / inverse[gone, gone]
            for j in range(size):
                inverse[k, j] -= share * inverse[gone, j]
    for k in range(size):
        inverse[k, gone] = inverse[k, last]
    for k in range(size):
        inverse[gone, k] = inverse[last, k]
    for target, source in ((gone, last), (last, size)):
        for j in range(points.shape[1]):
            points[target, j] = points[source, j]
        basis.position[target] = basis.position[source]
        for field in (basis.column, basis.dual, basis.lower, basis.upper, basis.kink):
            field[target] = field[source]


@inner
def _advance(basis: Basis, count: int, t: float, x: np.ndarray) -> int:
    """Go t along the move, or until a slot reaches a bound. Returns that slot, or 0."""
    move, dual, lower, upper = basis.move, basis.dual, basis.lower, basis.upper
    blocker, reached, d = 0, 0.0, len(x) - 1
    for k in range(1, count):
        target = dual[k] + t * move[k]
        bounded = min(max(target, lower[k]), upper[k])
        if bounded != target:
            t, blocker, reached = (bounded - dual[k]) / move[k], k, bounded
    x[d] += t * move[0]
    for k in range(1, count):
        step = t * move[k]
        dual[k] = min(max(dual[k] + step, lower[k]), upper[k])
        for j in range(d):
            x[j] += step * basis.points[k, j]
    dual[blocker] = reached
    return blocker


@inner
def _enter(
    basis: Basis, size: int, unit: float, drives: bool, x: np.ndarray, dual: np.ndarray
) -> int:
    """Take the entering row into the basis, and return the new size.

    If it `drives`, it first moves onto its kink, or to a bound and then stays out. If not, it
    stays out where the basis spans it.
    """
    inverse, d = basis.inverse, len(x) - 1
    _project(basis.points, size + 1, basis.points[size][:d], basis.column)
    basis.column[0], length = unit, basis.column[size]
    while True:
        residual = _residual(basis, size, x)
        if size == 1 and unit:
            inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = -length, 1.0, 1.0, 0.0
            x[d] += residual * drives
            return 2
        curvature, blocker = max(length + _solve(basis, size), 1e-300), 0
        is_full = size == len(inverse) - 1
        if drives:
            basis.move[size] = 1.0
            t = math.copysign(FAR, residual) if is_full else residual / curvature
            blocker = _advance(basis, size + 1, min(max(t, -FAR), FAR), x)
        elif is_full or curvature <= SPANNED * length:
            blocker = size
        if blocker == 0:
            _add(inverse, basis.move, size, curvature)
            return min(size + 1, len(inverse) - 1)
        if blocker == size:
            dual[basis.position[size]] = basis.dual[size]
            return size
        _remove(basis, size, blocker, dual)
        size -= 1


@inner
def _settle(
    basis: Basis, size: int, unit: float, x: np.ndarray, dual: np.ndarray
) -> tuple[int, float]:
    """Put the basis on its kinks and restore Σ β = 0, dropping the rows that reach a bound.

    Returns the new size, and the imbalance that an empty basis leaves.
    """
    while True:
        for k in range(1, size):
            dual[basis.position[k]] = basis.dual[k]
        imbalance = mass = 0.0
        for i in range(len(dual)):
            imbalance, mass = imbalance + unit * dual[i], mass + abs(dual[i])
        if size == 1:
            return size, imbalance if abs(imbalance) > BALANCED * mass else 0.0
        _project(basis.points, size, x, basis.column)
        basis.column[0] = imbalance
        for k in range(1, size):
            basis.column[k] -= basis.kink[k]
        _solve(basis, size)
        blocker = _advance(basis, size, 1.0, x)
        if blocker == 0:
            for k in range(1, size):
                dual[basis.position[k]] = basis.dual[k]
            return size, 0.0
        _remove(basis, size, blocker, dual)
        size -= 1


@scanning
def _price(rows: Rows, C: float, x: np.ndarray, dual: np.ndarray, way: float) -> float:
    """Write each row's violation into `rows.change`, and return the greatest.

    A `way` other than zero admits only moves of its sign.
    """
    scores(rows.design, rows.numbers, x, rows.change)
    (_, low, high, epsilon), worst = rows.losses, -FAR
    for i in range(len(dual)):
        residual = rows.targets[i] - rows.change[i]
        rise = residual - (epsilon if dual[i] >= 0.0 else -epsilon)
        fall = -residual - (epsilon if dual[i] <= 0.0 else -epsilon)
        rise = rise if (way >= 0.0) & (dual[i] < C * high[i]) else -FAR
        fall = fall if (way <= 0.0) & (dual[i] > C * low[i]) else -FAR
        rows.change[i] = max(rise, fall)
        worst = larger(worst, rows.change[i])
    return worst


@inner
def _load(
    rows: Rows, i: int, C: float, dual: float, way: float, basis: Basis, slot: int, x: np.ndarray
) -> float:
    """Make row i the entering row, and return its violation at x."""
    _, low, high, epsilon = rows.losses
    copy_row(rows.design, rows.numbers[i], 1.0, 0, basis.points[slot])
    basis.position[slot], basis.dual[slot], basis.kink[slot] = i, dual, rows.targets[i]
    residual, lower, upper = _residual(basis, slot, x), C * low[i], C * high[i]
    if epsilon != 0.0:
        # The loss has two kinks, and the multiplier's sign says which one the row is at.
        side = math.copysign(epsilon, dual if dual != 0.0 else way if way != 0.0 else residual)
        lower, upper = (0.0, upper) if side > 0.0 else (lower, 0.0)
        basis.kink[slot] -= side
        residual -= side
    basis.lower[slot], basis.upper[slot] = lower, upper
    return 0.0 if dual == (upper if residual > 0.0 else lower) else abs(residual)


@inner
def pivot(rows: Rows, basis: Basis, C: float, start: float, x: np.ndarray, dual: np.ndarray) -> int:
    """Solve from `rows.beta`, in units of `start`. Returns the pivots, or 0 on giving up.

    The result is in x = (w, b) and `dual`.
    """
    n, d, size, unit = len(dual), len(x) - 1, 1, rows.design.unit
    low, high = rows.losses.low, rows.losses.high
    budget = max(LEAST_BUDGET, BUDGET_PER_SLOT * min(n, d)) + 2.0 * n / (d + ROW_OVERHEAD)
    most_bounded = max(MANY_BOUNDED, d // 2 * (n < 2 * d))
    if start == 0.0 and n > MOST_ROWS_PER_COLUMN * (d + ROW_OVERHEAD):
        return 0
    correlate(rows, start, start, x)
    write_dual(rows, start, start, dual)
    basis.inverse[0, 0] = x[d] = 0.0
    for i in range(n):
        rows.change[i] = dual[i] != 0.0 and C * low[i] < dual[i] < C * high[i]
    # Each turn takes in the rows whose violation is at least `least`: at first, the free ones.
    pivots, least, drives, imbalance = 1, 1.0, False, 0.0
    while budget > 0.0:
        moves = 0
        for k in range(n):
            i = n - 1 - k // 2 if k & 1 else k // 2  # the rows may be sorted by class
            if rows.change[i] < least:
                continue
            violation = _load(rows, i, C, dual[i], -imbalance, basis, size, x)
            if violation >= least or not drives:
                size, moves = _enter(basis, size, unit, drives, x, dual), moves + drives
                if moves > size + 1:
                    break
        # Pricing a row costs about a quarter of what a slot adds to a pivot.
        pivots, budget = pivots + moves, budget - max(moves, 2) - n / (4.0 * size + 16.0)
        size, imbalance = _settle(basis, size, unit, x, dual)
        # With no basis to restore the balance, the row that best can is taken in.
        drives = imbalance == 0.0
        worst = _price(rows, C, x, dual, -imbalance)
        if drives and worst <= SLACK:
            return pivots if abs(x[d]) < np.inf else 0
        for k in range(1, size):
            rows.change[basis.position[k]] = -FAR
        least, wrong, bounded = SHARE * worst if drives else worst, 0, 0
        for i in range(n):
            wrong += rows.change[i] > SLACK
            bounded += (dual[i] != 0.0) & ((dual[i] == C * high[i]) | (dual[i] == C * low[i]))
        if (bounded > most_bounded and wrong > MANY_WRONG) if start == 0.0 else wrong > budget:
            break
    return 0
