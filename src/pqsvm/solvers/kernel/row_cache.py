"""Rows of one small problem's kernel matrix, made when first asked for and then kept.

They are float64, or float32 in a rough solve. Both share the same buffers, so that all code but the
innermost loops is compiled once.
"""

from typing import NamedTuple, Self

import numpy as np

from pqsvm.kernels.formulas import RBF, Formula, self_values
from pqsvm.kernels.points import NO_MATRIX, Matrix, Points, length_in, pack, panels_in, panels_size
from pqsvm.kernels.registers import HEIGHT, VECTORS
from pqsvm.kernels.tiles import ALIGNMENT, BAND, aligned, fill_lines, tile_in, tile_size
from pqsvm.runtime.compiled import inlined, inner
from pqsvm.runtime.extremes import smaller
from pqsvm.runtime.vectors import fill
from pqsvm.solvers.kernel.dual import Dual

LANES = 16  # rows are padded to whole vectors, so that no loop ends in single elements
LARGEST_BATCH = 2 * HEIGHT
LEAST_SLOTS = LARGEST_BATCH + 2
# One row is made as fast as its sources can be read. From these sizes of theirs in bytes, they
# come from a slower cache, and rows that are likely to be needed are made in the same pass.
# With few registers, a lone row leaves the processor waiting on its sums at any size.
BATCH_FROM, DOUBLE_BATCH_FROM = 2**16 if VECTORS > 2 else 2**12, 2**20

FEW_ROWS = 48  # up to here, copying a stored block whole is quicker than asking for some rows

NO_POINTS = Points(NO_MATRIX, Formula(RBF, 0.0, 0.0, 0), 0.0, np.empty(0))


class Supply(NamedTuple):
    """Where kernel values come from. With both, the matrix is rough and the points are exact."""

    points: Points
    matrix: Matrix
    rough: bool  # whether to work in float32
    exposures: np.ndarray  # as `Gram.exposures`


class Slots(NamedTuple):
    """Room for rows of one length, reused in turn when it runs out."""

    values: np.ndarray
    slot_of: np.ndarray  # for each variable, or −1
    owner: np.ndarray
    cursor: np.ndarray  # the next slot
    stride: int = 0

    @classmethod
    def empty(cls, n: int, n_values: int) -> Self:
        slot_of, owner, cursor = np.empty((3, n), np.int32)
        return cls(np.empty(n_values + ALIGNMENT), slot_of, owner, cursor)


class Buffers(NamedTuple):
    full: Slots
    short: Slots
    active: np.ndarray
    wanted: np.ndarray
    numbers: np.ndarray
    starts: np.ndarray
    panels: np.ndarray
    tile: np.ndarray

    @classmethod
    def empty(cls, n: int, n_columns: int, n_values: int, n_short_values: int) -> Self:
        wanted, numbers, starts = np.empty((3, BAND), np.int64)
        return cls(
            Slots.empty(n, n_values),
            Slots.empty(n, n_short_values),
            np.empty(n + 1, np.int64),
            wanted,
            numbers,
            starts,
            np.empty(panels_size(n, n_columns + 2) + ALIGNMENT if n_columns else 0),
            np.empty(tile_size(n, n_columns + 2) if n_columns else 0),
        )


class RowCache(NamedTuple):
    points: Points
    matrix: Matrix  # empty where the rows are computed from the points
    rows: np.ndarray
    single: bool
    batch: int  # rows that are best made together
    full: Slots
    # The variables that are left after shrinking, and their rows.
    active: np.ndarray
    short: Slots
    # The variables whose rows are being made, their rows of X, and where the values go.
    wanted: np.ndarray
    numbers: np.ndarray
    starts: np.ndarray
    panels: np.ndarray
    tile: np.ndarray


@inner
def padded(n: int) -> int:
    return (n + LANES - 1) // LANES * LANES


@inlined
def emptied(slots: Slots, n: int) -> Slots:
    fill(slots.slot_of[:n], -1)
    fill(slots.owner[:n], -1)
    slots.cursor[0] = 0
    return Slots(aligned(slots.values), slots.slot_of[:n], slots.owner, slots.cursor, padded(n))


@inner
def _pack_rows(
    points: Points, rows: np.ndarray, room: np.ndarray, tile: np.ndarray, diagonal: np.ndarray
) -> int:
    """Make the rows the sources, and find the diagonal. Returns the best size for a batch."""
    length, own = length_in(points, room), tile_in(tile)
    panels = panels_in(aligned(room), len(rows), length)
    pack(points, rows, panels, 0, own.band)
    for low in range(0, len(rows), len(own.values)):
        values = own.values[: len(rows) - low]
        self_values(points.formula, panels.norms[low:], values)
        for k in range(len(values)):
            diagonal[low + k] = values[k]
    size = len(rows) * length * room.itemsize
    return 1 if size < BATCH_FROM else HEIGHT if size < DOUBLE_BATCH_FROM else LARGEST_BATCH


@inner
def _copy_block(matrix: np.ndarray, rows: np.ndarray, slots: Slots) -> int:
    """Fill in every row, if there is room. Returns their stride, or else zero."""
    n, stride = len(rows), slots.stride
    if n * stride > len(slots.values):
        return 0
    fill(slots.values[: n * stride], 0.0)
    for k in range(n):
        source = matrix[rows[k]]
        for j in range(n):
            slots.values[np.uint64(k * stride + j)] = source[np.uint64(rows[j])]
    return stride


@inner
def open_cache(
    supply: Supply, rows: np.ndarray, single: bool, stride: int, room: Buffers, diagonal: np.ndarray
) -> RowCache:
    """Lay a cache over the buffers, and fill in the kernel's diagonal.

    It is empty, unless a `stride` says that the buffers hold every row already, that far apart.
    """
    points, (doubles, singles), batch = supply.points, supply.matrix, 1
    if len(points.centre) and not (single and len(singles)):
        doubles, singles = doubles[:0], singles[:0]
        if single:
            panels, tile = room.panels.view(np.float32), room.tile.view(np.float32)
            batch = _pack_rows(points, rows, panels, tile, diagonal)
        else:
            batch = _pack_rows(points, rows, room.panels, room.tile, diagonal)
    for k in range(len(rows) if len(doubles) + len(singles) else 0):
        diagonal[k] = singles[rows[k], rows[k]] if len(singles) else doubles[rows[k], rows[k]]
    full = emptied(room.full, len(rows))
    if not (stride or single) and len(doubles) and len(rows) <= FEW_ROWS:
        stride = _copy_block(doubles, rows, full)
    for k in range(len(rows) if stride else 0):
        place, full.slot_of[k] = k * stride + k, k
        diagonal[k] = full.values.view(np.float32)[place] if single else full.values[place]
    return RowCache(
        points,
        Matrix(doubles, singles),
        rows,
        single,
        batch,
        Slots(
            full.values, full.slot_of, full.owner, full.cursor, stride if stride else full.stride
        ),
        room.active,
        room.short,
        room.wanted,
        room.numbers,
        room.starts,
        room.panels,
        room.tile,
    )


@inner
def _claim(slots: Slots, single: bool, i: int, spared: int) -> int:
    """Give variable i a slot, though not that of `spared`, and return where it begins."""
    capacity = min(len(slots.slot_of), len(slots.values) * (2 if single else 1) // slots.stride)
    slot = slots.cursor[0] % capacity
    if spared >= 0 and slots.owner[slot] == spared:
        slot = (slot + 1) % capacity
    if slots.owner[slot] >= 0:
        slots.slot_of[slots.owner[slot]] = -1
    slots.owner[slot], slots.slot_of[i], slots.cursor[0] = i, slot, slot + 1
    return int(slot) * slots.stride


@inner
def _pick(source: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    """`out` may be longer than `index`, and is then padded with zeros."""
    for k in range(min(len(index), len(out))):
        out[k] = source[np.uint64(index[k])]
    fill(out[len(index) :], 0.0)


@inner
def _make_rows(
    cache: RowCache, count: int, values: np.ndarray, room: np.ndarray, tile: np.ndarray
) -> None:
    (doubles, singles), rows, stride = cache.matrix, cache.rows, cache.full.stride
    if len(doubles) + len(singles) == 0:
        panels = panels_in(aligned(room), len(rows), length_in(cache.points, room))
        numbers, width = cache.numbers[:count], min(stride, len(panels.norms))
        fill_lines(cache.points, numbers, panels, width, tile_in(tile), values, cache.starts)
    for a in range(count):
        out = values[cache.starts[a] : cache.starts[a] + stride]
        if len(singles):
            _pick(singles[cache.numbers[a]], rows, out)
        elif len(doubles):
            _pick(doubles[cache.numbers[a]], rows, out)
        else:
            fill(out[len(rows) :], 0.0)


@inner
def load_rows(cache: RowCache, count: int, spared: int) -> None:
    """Make the rows of the first `count` variables in `cache.wanted`. Row `spared` stays."""
    for a in range(count):
        cache.numbers[a] = cache.rows[cache.wanted[a]]
        cache.starts[a] = _claim(cache.full, cache.single, cache.wanted[a], spared)
    if cache.single:
        values, room = cache.full.values.view(np.float32), cache.panels.view(np.float32)
        _make_rows(cache, count, values, room, cache.tile.view(np.float32))
    else:
        _make_rows(cache, count, cache.full.values, cache.panels, cache.tile)


@inlined
def _row_start(cache: RowCache, i: int) -> int:
    if cache.full.slot_of[i] < 0:
        cache.wanted[0] = i
        load_rows(cache, 1, -1)
    return cache.full.slot_of[i] * cache.full.stride


@inner
def pick_from_row(cache: RowCache, i: int, index: np.ndarray, out: np.ndarray) -> None:
    start = _row_start(cache, i)
    if cache.single:
        _pick(cache.full.values.view(np.float32)[start:], index, out)
    else:
        _pick(cache.full.values[start:], index, out)


@inner
def load_short_row(cache: RowCache, slots: Slots, values: np.ndarray, i: int, spared: int) -> None:
    """Row i of the shrunken problem, whose `slots` hold `values`."""
    start, active = _claim(slots, cache.single, i, spared), cache.active[: len(slots.slot_of)]
    source = cache.full.values.view(values.dtype)[_row_start(cache, active[i]) :]
    _pick(source, active, values[start : start + slots.stride])


@inner
def _add_shifted(row: np.ndarray, factor: float, constant: float, out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] += factor * (float(row[k]) - constant)


@inner
def add_row(cache: RowCache, i: int, factor: float, constant: float, out: np.ndarray) -> None:
    """out += factor (row i − constant)."""
    start, out = _row_start(cache, i), out[: len(cache.rows)]
    if cache.single:
        _add_shifted(cache.full.values.view(np.float32)[start:], factor, constant, out)
    else:
        _add_shifted(cache.full.values[start:], factor, constant, out)


@inner
def subtract_product(cache: RowCache, factors: np.ndarray, out: np.ndarray) -> None:
    """out −= K factors, making the rows a batch at a time."""
    n, done, count = len(cache.rows), 0, 0
    for k in range(n):
        cache.wanted[count] = k
        count += factors[k] != 0.0 and cache.full.slot_of[k] < 0
        if count == LARGEST_BATCH or k == n - 1:
            load_rows(cache, count, -1)
            for j in range(done, k + 1):
                if factors[j] != 0.0:
                    add_row(cache, j, -factors[j], 0.0, out)
            done, count = k + 1, 0


@inner
def shift_gradient(dual: Dual, cache: RowCache, before: np.ndarray) -> None:
    """Account in the gradient for the move from `before` to β, which kept the balance."""
    # A balanced move cancels any constant in K, and the sums keep more digits without it.
    constant = dual.diagonal[0]
    for k in range(len(dual.beta)):
        constant = smaller(constant, dual.diagonal[k])
    constant = constant if dual.balanced else 0.0
    for k in range(len(dual.beta)):
        change = dual.beta[k] - before[k]
        if change != 0.0:
            add_row(cache, k, -change, constant, dual.gradient)
            dual.gradient[k] -= change * dual.ridge[k]
