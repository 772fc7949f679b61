"""Rows of one small problem's kernel matrix, made when first asked for and then kept."""

from typing import NamedTuple

import numpy as np

from pqsvm.kernels.formulas import Formula
from pqsvm.kernels.tiles import tile
from pqsvm.runtime.compiled import inlined, inner
from pqsvm.runtime.vectors import fill
from pqsvm.solvers.kernel.dual import Dual


class Slots(NamedTuple):
    """Room for rows of one length, reused in turn when it runs out."""

    values: np.ndarray
    slot_of: np.ndarray  # for each variable, or −1
    owner: np.ndarray
    cursor: np.ndarray  # the next slot


class RowCache(NamedTuple):
    """The values come from `matrix`, or where that is empty from the formula and the points."""

    matrix: np.ndarray
    rows: np.ndarray
    formula: Formula
    columns: np.ndarray
    norms: np.ndarray
    point: np.ndarray
    full: Slots
    # The variables that are left after shrinking, and their rows.
    active: np.ndarray
    short: Slots


@inlined
def emptied(slots: Slots, length: int) -> Slots:
    fill(slots.slot_of[:length], -1)
    fill(slots.owner[:length], -1)
    slots.cursor[0] = 0
    return Slots(slots.values, slots.slot_of[:length], slots.owner, slots.cursor)


@inner
def _claim(slots: Slots, i: int, spared: int) -> int:
    length = len(slots.slot_of)
    capacity = min(length, len(slots.values) // length)
    slot = slots.cursor[0] % capacity
    if spared >= 0 and slots.owner[slot] == spared:
        slot = (slot + 1) % capacity
    if slots.owner[slot] >= 0:
        slots.slot_of[slots.owner[slot]] = -1
    slots.owner[slot], slots.slot_of[i], slots.cursor[0] = i, slot, slot + 1
    return slot


@inner
def _pick(source: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = source[np.uint64(index[k])]


@inner
def _load_full(cache: RowCache, i: int, spared: int) -> int:
    n, slot = len(cache.rows), _claim(cache.full, i, spared)
    out = cache.full.values[slot * n : (slot + 1) * n]
    if len(cache.matrix):
        _pick(cache.matrix[cache.rows[i]], cache.rows, out)
    else:
        for j in range(len(cache.point)):
            cache.point[j] = cache.columns[j * n + i]
        own = cache.norms[i : i + 1]
        tile(cache.formula, cache.point, own, cache.columns, n, cache.norms[:n], out, n)
    return slot


@inlined
def _full_row(cache: RowCache, i: int) -> np.ndarray:
    slot, n = cache.full.slot_of[i], len(cache.rows)
    start = n * (slot if slot >= 0 else _load_full(cache, i, -1))
    return cache.full.values[start : start + n]


@inner
def pick_from_row(cache: RowCache, i: int, index: np.ndarray, out: np.ndarray) -> None:
    _pick(_full_row(cache, i), index, out)


@inner
def add_row(cache: RowCache, i: int, factor: float, constant: float, out: np.ndarray) -> None:
    """out += factor (row i − constant)."""
    row = _full_row(cache, i)
    for k in range(len(row)):
        out[k] += factor * (row[k] - constant)


@inner
def _load(cache: RowCache, slots: Slots, i: int, spared: int) -> int:
    length = len(slots.slot_of)
    if length == len(cache.rows):
        return _load_full(cache, i, spared)
    slot = _claim(slots, i, spared)
    out = slots.values[slot * length : (slot + 1) * length]
    pick_from_row(cache, cache.active[i], cache.active, out)
    return slot


@inlined
def row_start(cache: RowCache, slots: Slots, i: int, spared: int) -> int:
    """Where row i begins. Row `spared` stays valid; any other that was returned before may not."""
    slot = slots.slot_of[i]
    return len(slots.slot_of) * (slot if slot >= 0 else _load(cache, slots, i, spared))


@inner
def shift_gradient(dual: Dual, cache: RowCache, before: np.ndarray) -> None:
    """Account in the gradient for the move from `before` to β, which kept the balance."""
    # A balanced move cancels any constant in K, and the sums keep more digits without it.
    constant = dual.diagonal[0]
    for k in range(len(dual.beta)):
        constant = min(constant, dual.diagonal[k])
    constant = constant if dual.balanced else 0.0
    for k in range(len(dual.beta)):
        change = dual.beta[k] - before[k]
        if change != 0.0:
            add_row(cache, k, -change, constant, dual.gradient)
            dual.gradient[k] -= change * dual.ridge[k]
