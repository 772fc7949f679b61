"""Newton steps on the free variables, with the others held where they are.

SMO crawls where the kernel is ill-conditioned; one factorisation then does the work of millions
of its steps. A sum is kept by a *pivot*, a free variable that takes up the others' moves: one in
all, or one for each side. A variable that reaches a stop on the way is taken out of the factor,
as in an active-set method (Scheinberg, 2006).
"""

import math
from typing import NamedTuple, Self

import numpy as np

from pqsvm.runtime.blas import cholesky_solve
from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import add_multiple, copy, fill
from pqsvm.solvers.cholesky import JITTERS, factorise
from pqsvm.solvers.kernel.dual import Dual, ceiling, floor, is_free, moved
from pqsvm.solvers.kernel.row_cache import RowCache, pick_from_row

LEAST_ROUGH_JITTER = 1e-7  # float32's rounding


class Face(NamedTuple):
    """An entry for each free variable. The pivots come last."""

    variables: np.ndarray
    pivot_of: np.ndarray  # a place in these arrays, or −1 where there is no sum to keep
    slope: np.ndarray
    direction: np.ndarray
    travel: np.ndarray  # so far; ±∞ once the variable has reached a stop
    row: np.ndarray
    pivot_rows: np.ndarray

    @classmethod
    def empty(cls, n: int) -> Self:
        variables, pivot_of = np.empty((2, n), np.int64)
        slope, direction, travel, row = np.empty((4, n))
        return cls(variables, pivot_of, slope, direction, travel, row, np.empty((2, n)))


@inner
def _list_free(dual: Dual, face: Face, by_sides: bool) -> tuple[int, int]:
    """Return how many variables are free, without and with the pivots: those with the most room."""
    variables, count = face.variables, 0
    for k in range(len(dual.beta)):
        variables[count], face.pivot_of[count] = k, -1
        count += is_free(dual.beta[k], dual.low[k], dual.high[k])
    size = count
    for side in range(2 if by_sides else int(dual.balanced)):
        roomiest, widest = -1, 0.0
        for a in range(size):
            k = variables[a]
            beta = dual.beta[k]
            room = min(beta - floor(beta, dual.low[k]), ceiling(beta, dual.high[k]) - beta)
            if room > widest and (by_sides and beta < 0.0) == side:
                roomiest, widest = a, room
        if roomiest >= 0:
            size -= 1
            variables[roomiest], variables[size] = variables[size], variables[roomiest]
    for pivot in range(size, count):
        for a in range(size):
            if not by_sides or (dual.beta[variables[a]] > 0.0) == (dual.beta[variables[pivot]] > 0):
                face.pivot_of[a] = pivot
    return size, count


@inner
def _factor(
    dual: Dual, cache: RowCache, face: Face, size: int, count: int, factor: np.ndarray
) -> bool:
    """Factor the curvature along each free variable less its pivot. False if it is negative."""
    variables, row, magnitudes = face.variables, face.row[:count], face.direction
    for pivot in range(size, count):
        pick_from_row(cache, variables[pivot], variables, face.pivot_rows[pivot - size][:count])
        face.pivot_rows[pivot - size, pivot] += dual.ridge[variables[pivot]]
    for jitter in JITTERS:
        if cache.single and jitter < LEAST_ROUGH_JITTER:
            continue
        for a in range(size):
            pick_from_row(cache, variables[a], variables[a:], row[a:])
            out, magnitude = factor[a * size + a : (a + 1) * size], abs(row[a])
            if count > size:
                pivot_row = face.pivot_rows[face.pivot_of[a] - size]
                magnitude += abs(pivot_row[face.pivot_of[a]])
                add_multiple(-1.0, pivot_row[a:count], row[a:])
            rest, pivots = row[a:], face.pivot_of[a:]
            at_last, at_first = (row[count - 1], row[size]) if count > size else (0.0, 0.0)
            for b in range(len(out)):
                out[b] = rest[b] - (at_first if pivots[b] == size else at_last)
            out[0], magnitudes[a] = out[0] + dual.ridge[variables[a]], magnitude
        if factorise(factor, size, magnitudes, jitter):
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
def _find_slopes(dual: Dual, face: Face, size: int, count: int) -> None:
    for a in range(count):
        k = face.variables[a]
        face.slope[a] = dual.gradient[k] - math.copysign(dual.epsilon, dual.beta[k])
        face.travel[a] = 0.0
    for a in range(size if count > size else 0):
        face.slope[a] -= face.slope[face.pivot_of[a]]


@inner
def _find_direction(face: Face, size: int, count: int, factor: np.ndarray) -> bool:
    """Return whether it is finite."""
    copy(face.slope[:size], face.direction)
    cholesky_solve(factor, size, size, face.direction)
    fill(face.direction[size:count], 0.0)
    length = 0.0
    for a in range(size):
        length += abs(face.direction[a])
        if count > size:
            face.direction[face.pivot_of[a]] -= face.direction[a]
    return length < np.inf


@inner
def _longest_step(dual: Dual, face: Face, count: int, spare: float) -> tuple[float, int, float]:
    """The step of at most 1, the variable that cuts it short or −1, and the mass that it uses."""
    t, blocker, growth = 1.0, -1, 0.0
    for a in range(count):
        k, direction = face.variables[a], face.direction[a]
        if direction == 0.0:
            continue
        beta = dual.beta[k]
        growth += direction if beta > 0.0 else -direction
        stop = ceiling(beta, dual.high[k]) if direction > 0.0 else floor(beta, dual.low[k])
        room = max((stop - beta - face.travel[a]) / direction, 0.0)
        if room < t:
            t, blocker = room, a
    if t * growth > spare:
        return spare / growth, -1, spare
    return t, blocker, t * growth


@inner
def descend_face(
    dual: Dual, cache: RowCache, face: Face, by_sides: bool, spare: float, most_stops: int
) -> int:
    """Move β, but not the gradient. Returns how many variables stopped, or −1 if K is indefinite.

    The factor borrows the room of the shrunken problem's rows.
    """
    factor, spare = cache.short.values, np.inf if by_sides else spare
    size, count = _list_free(dual, face, by_sides)
    if size == 0:
        return 0
    if not _factor(dual, cache, face, size, count, factor):
        return -1
    _find_slopes(dual, face, size, count)
    stops = 0
    while stops <= most_stops and _find_direction(face, size, count, factor):
        t, blocker, used = _longest_step(dual, face, count, spare)
        add_multiple(t, face.direction[:count], face.travel)
        spare = max(spare - used, 0.0)
        if blocker >= 0:
            face.travel[blocker] = math.copysign(np.inf, face.direction[blocker])
        if not 0 <= blocker < size:
            break
        for a in range(size):
            face.slope[a] *= 1.0 - t
        face.slope[blocker] = 0.0
        _take_out(factor, size, blocker, face.row)
        stops += 1
    for a in range(count):
        k = face.variables[a]
        dual.beta[k] = moved(dual.beta[k], face.travel[a], dual.low[k], dual.high[k])
    return stops
