"""Newton steps on the variables that are off their bounds.

SMO crawls where the kernel is ill-conditioned; one factorisation then does the work of millions
of its steps. A variable that reaches a bound on the way is taken out of the factor.
"""

import math

import numpy as np

from pqsvm.runtime.blas import LOWER, cholesky_solve, potrf
from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import add_multiple, copy, fill
from pqsvm.solvers.kernel.lines import Lines, full_line
from pqsvm.solvers.kernel.smo import Dual, shift_gradient


@inner
def _factor(dual: Dual, lines: Lines, free: np.ndarray, pivot: int, factor: np.ndarray) -> bool:
    """Factor the curvature of the free variables, where `pivot` (if any) keeps the balance."""
    size = len(free)
    # The last allowances are for a user's kernel that was rounded to float32.
    for jitter in (2e-15, 1e-13, 1e-10, 1e-7, 1e-5):
        anchor = full_line(lines, pivot if pivot >= 0 else free[0], -1)
        corner = anchor[pivot] + dual.ridge[pivot] if pivot >= 0 else 0.0
        share = 1.0 if pivot >= 0 else 0.0
        for a in range(size):
            row = full_line(lines, free[a], pivot if pivot >= 0 else free[0])
            out, others = factor[a * size + a : (a + 1) * size], free[a:]
            offset = corner - share * anchor[free[a]]
            for b in range(len(out)):
                k = np.uint64(others[b])
                out[b] = row[k] - share * anchor[k] + offset
            out[0] += dual.ridge[free[a]] + jitter * (abs(row[free[a]]) + abs(corner)) + 1e-300
        if potrf((LOWER, size, factor, size, 0)) == 0:
            return True
    return False


@inner
def _take_out(factor: np.ndarray, size: int, gone: int, spare: np.ndarray) -> None:
    """Turn one variable's row and column into the identity's, by a rank-one update of the rest."""
    column = factor[gone * size : (gone + 1) * size]
    copy(column, spare)
    fill(column, 0.0)
    for a in range(gone):
        factor[a * size + gone] = 0.0
    column[gone] = 1.0
    for a in range(gone + 1, size):
        if spare[a] == 0.0:
            continue
        below, rest = factor[a * size + a : (a + 1) * size], spare[a:size]
        radius = math.sqrt(below[0] ** 2 + rest[0] ** 2)
        cosine, sine = below[0] / radius, rest[0] / radius
        for b in range(len(below)):
            below[b], rest[b] = (
                cosine * below[b] + sine * rest[b],
                cosine * rest[b] - sine * below[b],
            )


@inner
def _room(dual: Dual, k: int, moved: float, direction: float) -> float:
    if direction == 0.0:
        return np.inf
    bound = dual.high[k] if direction > 0.0 else dual.low[k]
    return max((bound - dual.beta[k] - moved) / direction, 0.0)


@inner
def descend_face(
    dual: Dual, lines: Lines, balanced: bool, table: np.ndarray, most_bounds: int
) -> int:
    """Return how many variables reached a bound, or −1 if the curvature is negative.

    Borrows the buffers of the shrunken problem.
    """
    free, factor = lines.members, lines.short_shelf.values
    size, roomiest, widest = 0, 0, 0.0
    for k in range(len(dual.beta)):
        room = min(dual.beta[k] - dual.low[k], dual.high[k] - dual.beta[k])
        if room > widest:
            roomiest, widest = size, room
        free[size] = k
        size += room > 0.0
    pivot = -1
    if balanced and size:
        size -= 1
        pivot, free[roomiest] = free[roomiest], free[size]
    if size == 0:
        return 0
    if not _factor(dual, lines, free[:size], pivot, factor):
        return -1
    slope, step, moved = table[0][:size], table[1][:size], table[2][:size]
    # Zero for a variable that is still free, else the sign of the bound that it reached.
    stopped = table[3][:size]
    for a in range(size):
        slope[a] = dual.gradient[free[a]] - (dual.gradient[pivot] if balanced else 0.0)
        moved[a] = stopped[a] = 0.0
    pivot_moved, pivot_stopped, reached = 0.0, 0.0, 0
    while reached <= most_bounds:
        copy(slope, step)
        cholesky_solve(factor, size, size, step)
        t, blocker, pivot_step = 1.0, -1, 0.0
        for a in range(size):
            pivot_step -= step[a]
            room = _room(dual, free[a], moved[a], step[a])
            if room < t:
                t, blocker = room, a
        if not abs(pivot_step) < np.inf:
            break
        if balanced and _room(dual, pivot, pivot_moved, pivot_step) < t:
            t, blocker = _room(dual, pivot, pivot_moved, pivot_step), -1
            pivot_stopped = math.copysign(1.0, pivot_step)
        add_multiple(t, step, moved)
        pivot_moved += t * pivot_step
        if blocker < 0:
            break
        for a in range(size):
            slope[a] *= 1.0 - t
        slope[blocker], stopped[blocker] = 0.0, math.copysign(1.0, step[blocker])
        _take_out(factor, size, blocker, table[4])
        reached += 1
    before = table[4][: len(dual.beta)]
    copy(dual.beta, before)
    for a in range(size + balanced):
        k, change, side = (
            (free[a], moved[a], stopped[a]) if a < size else (pivot, pivot_moved, pivot_stopped)
        )
        if side != 0.0:
            change = side * np.inf
        dual.beta[k] = min(max(dual.beta[k] + change, dual.low[k]), dual.high[k])
    shift_gradient(dual, lines, before, balanced)
    return reached
