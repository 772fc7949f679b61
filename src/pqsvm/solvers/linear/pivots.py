"""An active-set method for the standard machine (Cauwenberghs and Poggio, 2001).

The basis holds the rows that are on the margin, at most one more than there are columns. A pivot
moves one other multiplier while the basis stays on the margin. Pivots cost so little that small
problems, and any that start near their optimum, end sooner this way. It only prepares a start: the
Newton solver certifies the result, and does the whole job where the pivots give up.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner, scanning
from pqsvm.solvers.linear.matrix import copy_row, scores
from pqsvm.solvers.linear.rows import Rows, total_force

LARGEST_BASIS = 255
SLACK = 1e-9  # a margin that is off by less is right
SHARE = 0.5  # of the worst violation, from which a row is moved before all are priced again
COLUMN, MOVE, DUAL, SIGN, BOUND, POSITION = range(6)


class Basis(NamedTuple):
    """Slot 0 stands for b. The slot after the last holds the row that is being moved."""

    inverse: np.ndarray  # of [[0, 1ᵀ], [1, X Xᵀ]]
    points: np.ndarray  # (slot, column), with a last column for b
    table: np.ndarray  # (field, slot); DUAL is α y, and lies between zero and BOUND


@inner
def _respond(inverse: np.ndarray, table: np.ndarray, size: int) -> float:
    """Set move = −inverse · column, and return their product."""
    column, move, product = table[COLUMN], table[MOVE], 0.0
    for k in range(size):
        total = 0.0
        for j in range(size):
            total -= inverse[k, j] * column[j]
        move[k], product = total, product + total * column[k]
    return product


@inner
def _project(points: np.ndarray, count: int, vector: np.ndarray, out: np.ndarray) -> None:
    for k in range(1, count):
        total = 0.0
        for j in range(len(vector)):
            total += points[k, j] * vector[j]
        out[k] = total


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
    inverse, points, table = basis
    dual[int(table[POSITION, gone])], last = table[DUAL, gone], size - 1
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
        for field in range(len(table)):
            table[field, target] = table[field, source]


@inner
def _advance(points: np.ndarray, table: np.ndarray, count: int, t: float, x: np.ndarray) -> int:
    """Go t along the move, or until a slot reaches a bound. Returns that slot, or 0."""
    move, dual, bound, blocker, reached = table[MOVE], table[DUAL], table[BOUND], 0, 0.0
    for k in range(1, count):
        target = dual[k] + t * move[k]
        bounded = min(max(target, min(bound[k], 0.0)), max(bound[k], 0.0))
        if bounded != target:
            t, blocker, reached = (bounded - dual[k]) / move[k], k, bounded
    d = len(x) - 1
    x[d] += t * move[0]
    for k in range(1, count):
        step = t * move[k]
        dual[k] = min(max(dual[k] + step, min(bound[k], 0.0)), max(bound[k], 0.0))
        for j in range(d):
            x[j] += step * points[k, j]
    dual[blocker] = reached
    return blocker


@inner
def _enter(
    basis: Basis, size: int, unit: float, drives: bool, x: np.ndarray, dual: np.ndarray
) -> int:
    """Take the waiting row into the basis, and return the new size.

    If it `drives`, it first moves onto the margin, or to a bound and then stays out. If not, it
    stays out where the basis spans it.
    """
    inverse, points, table = basis
    d = len(x) - 1
    _project(points, size + 1, points[size][:d], table[COLUMN])
    table[COLUMN, 0], length = unit, table[COLUMN, size]
    while True:
        slack = table[SIGN, size]
        for j in range(d + 1):
            slack -= points[size, j] * x[j]
        if size == 1 and unit:
            inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = -length, 1.0, 1.0, 0.0
            x[d] += slack * drives
            return 2
        curvature, blocker = max(length + _respond(inverse, table, size), 1e-300), 0
        if drives:
            table[MOVE, size] = 1.0
            t = slack / curvature if size < len(inverse) - 1 else math.copysign(1e280, slack)
            blocker = _advance(points, table, size + 1, min(max(t, -1e280), 1e280), x)
        elif size == len(inverse) - 1 or curvature <= 1e-9 * length:
            blocker = size
        if blocker == 0:
            _add(inverse, table[MOVE], size, curvature)
            return min(size + 1, len(inverse) - 1)
        if blocker == size:
            dual[int(table[POSITION, size])] = table[DUAL, size]
            return size
        _remove(basis, size, blocker, dual)
        size -= 1


@inner
def _settle(basis: Basis, size: int, imbalance: float, x: np.ndarray, dual: np.ndarray) -> int:
    """Step towards the margin and Σ α y = 0. Returns the new size: smaller, unless it got there."""
    inverse, points, table = basis
    _project(points, size, x, table[COLUMN])
    table[COLUMN, 0] = imbalance
    for k in range(1, size):
        table[COLUMN, k] -= table[SIGN, k]
    _respond(inverse, table, size)
    blocker = _advance(points, table, size, 1.0, x)
    for k in range(1, size):
        dual[int(table[POSITION, k])] = table[DUAL, k]
    if blocker:
        _remove(basis, size, blocker, dual)
    return size - (blocker > 0)


@scanning
def _price(rows: Rows, C: float, x: np.ndarray, dual: np.ndarray, way: float) -> float:
    """Write each row's need to move into `rows.change`, and return the greatest.

    A `way` other than zero admits only moves of its sign.
    """
    scores(rows.design, rows.numbers, x, rows.change)
    worst = -1e300
    for i in range(len(dual)):
        bound = C * rows.signed_weight[i]
        slack = math.copysign(1.0, bound) - rows.change[i]
        rise = slack if (way >= 0.0) & (dual[i] < max(bound, 0.0)) else -1e300
        fall = -slack if (way <= 0.0) & (dual[i] > min(bound, 0.0)) else -1e300
        rows.change[i] = max(rise, fall)
        worst = max(worst, rows.change[i])
    return worst


@inner
def pivot(rows: Rows, basis: Basis, C: float, unit: float, x: np.ndarray, dual: np.ndarray) -> int:
    """Solve from `rows.beta`, in units of `unit`. Returns the pivots, or 0 on giving up.

    The result is in x = (w, b) and `dual`.
    """
    n, d, size, free, table = len(dual), len(x) - 1, 1, rows.design.unit, basis.table
    # About what Newton steps would cost, in pivots.
    budget = max(250.0, 6.0 * min(n, d)) + 2.0 * n / (d + 5)
    most_bounded = max(10, d // 2 * (n < 2 * d))
    if unit == 0.0 and n > 20 * (d + 5):
        return 0
    total_force(rows, unit, unit, x)
    basis.inverse[0, 0] = x[d] = 0.0
    for i in range(n):
        dual[i] = unit * rows.beta[i] * rows.signed_weight[i]
        rows.change[i] = 0.0 < unit * rows.beta[i] < C
    # Each turn takes in the rows whose need is at least `least`: at first, those off their bounds.
    pivots, least, drives = 1, 1.0, False
    while budget > 0.0:
        moves = 0
        for k in range(n):
            i = n - 1 - k // 2 if k & 1 else k // 2  # the rows may be sorted by class
            if rows.change[i] < least:
                continue
            point, bound = basis.points[size], C * rows.signed_weight[i]
            copy_row(rows.design, rows.numbers[i], 1.0, 0, point)
            slack = math.copysign(1.0, bound)
            table[DUAL, size], table[BOUND, size] = dual[i], bound
            table[SIGN, size], table[POSITION, size] = slack, i
            for j in range(d + 1):
                slack -= point[j] * x[j]
            is_held = dual[i] == (max(bound, 0.0) if slack > 0.0 else min(bound, 0.0))
            if not (drives and (is_held or abs(slack) < least)):
                size, moves = _enter(basis, size, free, drives, x, dual), moves + drives
                if moves > size + 1:
                    break
        pivots, budget = pivots + moves, budget - max(moves, 2) - n / (4.0 * size + 16.0)
        before, imbalance, total = size + 1, 0.0, 0.0
        while size < before:
            for k in range(1, size):
                dual[int(table[POSITION, k])] = table[DUAL, k]
            before, imbalance, total = size, 0.0, 0.0
            for i in range(n):
                imbalance, total = imbalance + free * dual[i], total + abs(dual[i])
            size = _settle(basis, size, imbalance, x, dual) if size > 1 else size
        # With no basis to restore the balance, the row that best can is taken in.
        drives = size > 1 or abs(imbalance) <= 1e-14 * total
        worst = _price(rows, C, x, dual, 0.0 if drives else -imbalance)
        if drives and worst <= SLACK:
            return pivots if abs(x[d]) < np.inf else 0
        for k in range(1, size):
            rows.change[int(table[POSITION, k])] = -1.0
        least, wrong, bounded = SHARE * worst if drives else worst, 0, 0
        for i in range(n):
            wrong += rows.change[i] > SLACK
            bounded += dual[i] == C * rows.signed_weight[i]
        # From nothing, each multiplier that ends at C takes several pivots.
        if (bounded > most_bounded and wrong > 40) if unit == 0.0 else wrong > budget:
            break
    return 0
