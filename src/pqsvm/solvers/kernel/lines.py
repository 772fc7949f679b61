"""Rows of one small problem's kernel matrix, made when first asked for and then kept."""

from typing import NamedTuple

import numpy as np

from pqsvm.compiled import fill, inlined, inner
from pqsvm.kernels.formulas import Formula
from pqsvm.kernels.tiles import tile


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
    n, slot = len(lines.numbers), lines.shelf.slot_of[i]
    if slot >= 0:
        return slot * n
    slot = _claim(lines.shelf, n, i, spared)
    out = lines.shelf.values[slot * n : (slot + 1) * n]
    if len(lines.matrix):
        _pick(lines.matrix[lines.numbers[i]], lines.numbers, out)
    else:
        for j in range(len(lines.point)):
            lines.point[j] = lines.columns[j * n + i]
        own = lines.norms[i : i + 1]
        tile(lines.formula, lines.point, own, lines.columns, n, lines.norms[:n], out, n)
    return slot * n


@inlined
def full_line(lines: Lines, i: int, spared: int) -> np.ndarray:
    """Row i. Row `spared` stays valid; any other that was returned before may not."""
    start = _full_start(lines, i, spared)
    return lines.shelf.values[start : start + len(lines.numbers)]


@inner
def _start(lines: Lines, length: int, i: int, spared: int) -> int:
    if length == len(lines.numbers):
        return _full_start(lines, i, spared)
    shelf = lines.short_shelf
    slot = shelf.slot_of[i]
    if slot < 0:
        slot = _claim(shelf, length, i, spared)
        out = shelf.values[slot * length : (slot + 1) * length]
        _pick(full_line(lines, lines.members[i], -1), lines.members, out)
    return slot * length


@inlined
def line(lines: Lines, length: int, i: int, spared: int) -> np.ndarray:
    """Row i of the whole problem, or of the shrunken one if `length` is shorter."""
    start = _start(lines, length, i, spared)
    values = lines.shelf.values if length == len(lines.numbers) else lines.short_shelf.values
    return values[start : start + length]
