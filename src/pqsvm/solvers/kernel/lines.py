"""Rows of one small problem's kernel matrix, made when first asked for and then kept."""

from typing import NamedTuple

import numpy as np

from pqsvm.kernels.formulas import Formula
from pqsvm.kernels.tiles import tile
from pqsvm.runtime.compiled import inlined, inner
from pqsvm.runtime.vectors import fill

BATCH = 64  # points that `Lines.point` has room for


class Shelf(NamedTuple):
    """Slots for rows of one length, reused in turn when they run out."""

    values: np.ndarray
    slot_of: np.ndarray
    owner: np.ndarray
    cursor: np.ndarray  # the next slot


class Lines(NamedTuple):
    """The values come from `matrix`, or where that is empty from the formula and the points."""

    matrix: np.ndarray
    numbers: np.ndarray
    formula: Formula
    columns: np.ndarray
    norms: np.ndarray
    point: np.ndarray
    shelf: Shelf
    # The same for the rows that are left after shrinking.
    members: np.ndarray
    short_shelf: Shelf


@inner
def clear(shelf: Shelf, length: int) -> None:
    fill(shelf.slot_of[:length], -1)
    fill(shelf.owner[:length], -1)
    shelf.cursor[0] = 0


@inner
def _claim(shelf: Shelf, length: int, i: int, spared: int) -> int:
    capacity = min(length, len(shelf.values) // length)
    slot = shelf.cursor[0] % capacity
    if spared >= 0 and shelf.owner[slot] == spared:
        slot = (slot + 1) % capacity
    if shelf.owner[slot] >= 0:
        shelf.slot_of[shelf.owner[slot]] = -1
    shelf.owner[slot], shelf.slot_of[i], shelf.cursor[0] = i, slot, slot + 1
    return slot


@inner
def _pick(source: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = source[np.uint64(index[k])]


@inner
def _full_start(lines: Lines, i: int, spared: int) -> int:
    n = len(lines.numbers)
    slot = _claim(lines.shelf, n, i, spared)
    out = lines.shelf.values[slot * n : (slot + 1) * n]
    if len(lines.matrix):
        _pick(lines.matrix[lines.numbers[i]], lines.numbers, out)
    else:
        point = lines.point[: len(lines.point) // BATCH]
        for j in range(len(point)):
            point[j] = lines.columns[j * n + i]
        own = lines.norms[i : i + 1]
        tile(lines.formula, point, own, lines.columns, n, lines.norms[:n], out, n)
    return slot * n


@inner
def stock(lines: Lines, beta: np.ndarray, norms: np.ndarray) -> None:
    """Put the rows of non-zero β on an empty shelf, several at a time, as BLAS prefers."""
    n, shelf = len(beta), lines.shelf
    d, room, height = len(lines.point) // BATCH, min(n, len(shelf.values) // n), 0
    for i in range(n):
        if beta[i] != 0.0 and shelf.cursor[0] < room:
            _claim(shelf, n, i, -1)
            for j in range(d):
                lines.point[height * d + j] = lines.columns[j * n + i]
            norms[height], height = lines.norms[i], height + 1
        if height == BATCH or (height and i == n - 1):
            out = shelf.values[(shelf.cursor[0] - height) * n :]
            points = lines.point[: height * d]
            tile(lines.formula, points, norms[:height], lines.columns, n, lines.norms[:n], out, n)
            height = 0


@inlined
def full_line(lines: Lines, i: int, spared: int) -> np.ndarray:
    """Row i. Row `spared` stays valid; any other that was returned before may not."""
    slot = lines.shelf.slot_of[i]
    start = slot * len(lines.numbers) if slot >= 0 else _full_start(lines, i, spared)
    return lines.shelf.values[start : start + len(lines.numbers)]


@inner
def _start(lines: Lines, length: int, i: int, spared: int) -> int:
    if length == len(lines.numbers):
        return _full_start(lines, i, spared)
    slot = _claim(lines.short_shelf, length, i, spared)
    out = lines.short_shelf.values[slot * length : (slot + 1) * length]
    _pick(full_line(lines, lines.members[i], -1), lines.members, out)
    return slot * length


@inlined
def line(lines: Lines, length: int, i: int, spared: int) -> np.ndarray:
    """Row i of the whole problem, or of the shrunken one if `length` is shorter."""
    shelf = lines.shelf if length == len(lines.numbers) else lines.short_shelf
    slot, values = shelf.slot_of[i], shelf.values
    start = slot * length if slot >= 0 else _start(lines, length, i, spared)
    return values[start : start + length]
