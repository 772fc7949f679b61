"""Rows of a dense X in the form that the tiles read: centred, scaled, and perhaps rounded.

A *point* is a scale, then the words of one row, and last its squared length. In float64 and
float32 a word is one entry. As integers, a row is stretched to a fixed length and rounded, so that
an inner product fits 32 bits and errs by about 1e-5 of the two lengths, whatever the width.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.kernels.formulas import RBF, Formula
from pqsvm.kernels.registers import PANEL_BYTES
from pqsvm.runtime.compiled import entry, inlined, inner, read_only
from pqsvm.runtime.vectors import copy, fill

INTEGER_LENGTH = 32000.0  # under 2¹⁵, with room for the rounding
LONGEST = 1e30  # a squared length beyond this counts as infinite in float32
# The error of a rough kernel value for each unit of exposure: some ten times the usual one.
INTEGER_ERROR, SINGLE_ERROR = 2e-5, 4e-7
SAFETY = 10.0  # a bound on an error is this many times the largest that was measured
PACKED_TOGETHER = 16  # points, so that each write to a panel fills a cache line

NO_DOUBLE = read_only(np.empty((0, 0)))
NO_SINGLE = read_only(np.empty((0, 0), np.float32))
_NOT_ROUNDED = np.empty((0, 0), np.float32)


class Matrix(NamedTuple):
    """A matrix in either precision, with the other empty: one type, so one compiled version."""

    double: np.ndarray
    single: np.ndarray


NO_MATRIX = Matrix(NO_DOUBLE, NO_SINGLE)


def matrix_of(X: np.ndarray) -> Matrix:
    X = read_only(X)
    return Matrix(NO_DOUBLE, X) if X.dtype == np.float32 else Matrix(X, NO_SINGLE)


class Points(NamedTuple):
    X: Matrix
    formula: Formula
    scale: float
    centre: np.ndarray
    integer: bool = False  # the form of points that are read into float32
    rounded: np.ndarray = _NOT_ROUNDED  # every such point, if they are kept


class Panels(NamedTuple):
    """Sources, packed for `registers`. The last panel is filled up with zeros."""

    words: np.ndarray
    norms: np.ndarray  # one for each place in the panels
    size: int


@inner
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inner
def _ninther(X: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """The median of three medians of three rows (Tukey), which needs no sorting."""
    n = len(rows)
    a, b, c = X[rows[0]], X[rows[3 * n // 9]], X[rows[6 * n // 9]]
    d, e, f = X[rows[n // 9]], X[rows[4 * n // 9]], X[rows[7 * n // 9]]
    g, h, i = X[rows[2 * n // 9]], X[rows[5 * n // 9]], X[rows[8 * n // 9]]
    for j in range(len(out)):
        out[j] = _median(
            _median(a[j], b[j], c[j]), _median(d[j], e[j], f[j]), _median(g[j], h[j], i[j])
        )


@entry
def _find_centre(X: Matrix, rows: np.ndarray, out: np.ndarray) -> None:
    if len(X.single):
        _ninther(X.single, rows, out)
    else:
        _ninther(X.double, rows, out)


def centre_of(formula: Formula, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A point amid the rows: distances taken from inner products lose their digits far from it."""
    centre = np.zeros(X.shape[1])
    if formula.kind == RBF and len(rows):
        _find_centre(matrix_of(X), rows, centre)
    return centre


def points_of(formula: Formula, X: np.ndarray, rows: np.ndarray) -> Points:
    return Points(matrix_of(X), formula, formula.scale, centre_of(formula, X, rows))


def point_length(points: Points, dtype: type) -> int:
    """How many words a point takes, with its scale and squared length."""
    d = len(points.centre)
    return 2 + ((d + 1) // 2 if points.integer and dtype == np.float32 else d)


@inner
def length_in(points: Points, room: np.ndarray) -> int:
    """`point_length`, in the precision of `room`."""
    d = len(points.centre)
    return 2 + ((d + 1) // 2 if points.integer and room.itemsize == 4 else d)


@inner
def _read_floats(row: np.ndarray, centre: np.ndarray, scale: float, point: np.ndarray) -> None:
    words, norm = point[1:], 0.0
    for j in range(len(centre)):
        entry = scale * (row[j] - centre[j])
        words[j] = entry
        norm += entry * entry
    point[0], words[len(centre)] = 1.0, norm


@inner
def _read_integers(row: np.ndarray, centre: np.ndarray, scale: float, point: np.ndarray) -> None:
    length = 0.0
    for j in range(len(centre)):
        length += (row[j] - centre[j]) ** 2
    if not 1e-290 < length < LONGEST / max(scale * scale, 1e-270):
        fill(point, 0.0)
        point[-1] = 0.0 if length <= 1e-290 else np.inf
        return
    point[-2] = 0.0  # an odd width leaves half a word over
    stretch, whole, squares = INTEGER_LENGTH / np.sqrt(length), point[1:].view(np.int16), 0.0
    for j in range(len(centre)):
        rounded = np.rint(stretch * (row[j] - centre[j]))
        whole[j] = np.int16(np.int32(rounded))
        squares += rounded * rounded
    # The length of the rounded row, so that the kernel is exactly that of slightly moved points.
    point[0] = scale / stretch
    point[-1] = squares * float(point[0]) ** 2


@inner
def _read_row(points: Points, row: np.ndarray, point: np.ndarray) -> None:
    if points.integer and point.itemsize == 4:
        _read_integers(row, points.centre, points.scale, point)
    else:
        _read_floats(row, points.centre, points.scale, point)


@inner
def read_points(points: Points, rows: np.ndarray, out: np.ndarray) -> None:
    """Put these rows in `out`, one point after another, in its precision."""
    length = length_in(points, out)
    for k in range(len(rows)):
        point = out[k * length : (k + 1) * length]
        if out.itemsize == 4 and len(points.rounded):
            copy(points.rounded[rows[k]], point)
        elif len(points.X.single):
            _read_row(points, points.X.single[rows[k]], point)
        else:
            _read_row(points, points.X.double[rows[k]], point)


@entry
def round_rows(points: Points, rows: np.ndarray, out: np.ndarray) -> None:
    read_points(points, rows, out)


def panels_size(n: int, length: int) -> int:
    """Room that suits n points of this length in either precision."""
    return (n + PANEL_BYTES // 4) * length


@inlined
def panels_in(room: np.ndarray, n: int, length: int) -> Panels:
    width = PANEL_BYTES // room.itemsize
    places = (n + width - 1) // width * width
    return Panels(room[places : places * length], room[:places], n)


@inner
def pack(points: Points, rows: np.ndarray, panels: Panels, first: int, room: np.ndarray) -> None:
    """Make these rows the sources from `first` on, which must begin a panel."""
    length, width = length_in(points, room), PANEL_BYTES // room.itemsize
    together, end = min(PACKED_TOGETHER, width), first + len(rows)
    for low in range(first, (end + width - 1) // width * width, together):
        count = max(min(together, end - low), 0)
        read_points(points, rows[low - first : low - first + count], room)
        fill(room[count * length : together * length], 0.0)
        lanes = panels.words[low // width * width * (length - 1) + low % width :]
        for j in range(length - 1):
            for k in range(together):
                lanes[np.uint64(j * width + k)] = room[np.uint64(k * length + j)]
        for k in range(together):
            panels.norms[low + k] = room[(k + 1) * length - 1]
