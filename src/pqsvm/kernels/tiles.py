"""Kernel values of dense rows, in tiles that stay in the processor's cache.

One side, the sources, is packed once. The other is read from X a band of rows at a time, so X is
never copied. A tile holds a band's inner products with a chunk of the sources.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.kernels.formulas import FAR, LAPLACIAN, RBF, from_distances, from_products
from pqsvm.kernels.points import (
    PACKED_TOGETHER,
    Matrix,
    Panels,
    Points,
    length_in,
    pack,
    panels_in,
    read_points,
)
from pqsvm.kernels.registers import (
    ABSOLUTE_DIFFERENCES,
    HEIGHT,
    INTEGER_PRODUCTS,
    PANEL_BYTES,
    PRODUCTS,
    SQUARED_DIFFERENCES,
    accumulate,
)
from pqsvm.runtime.blas import PLAIN, TRANSPOSED, gemm
from pqsvm.runtime.compiled import entry, inlined, inner
from pqsvm.runtime.vectors import add_multiple

BAND = 8 * HEIGHT  # rows: enough to repay fetching a panel from memory
CHUNK = 512  # sources: enough to hide the start and end of each loop over a line
DEPTH = 1024  # words of a panel at a time, so that they stay in the second-level cache
ALIGNMENT = 64  # bytes; a vector that straddles two cache lines takes twice as long to load
LINE_STARTS = np.arange(BAND) * CHUNK  # of a tile's own values


class Weights(NamedTuple):
    """Coefficients of the sources in several sums.

    For a source in segment g, `values[slot]` adds to output `outputs[g, slot]`. A support vector
    of a one-against-one model thus meets only the machines of its own class.
    """

    values: np.ndarray  # (slot, point)
    segment_starts: np.ndarray
    outputs: np.ndarray
    n_outputs: int


class Tile(NamedTuple):
    products: np.ndarray  # BAND lines of CHUNK
    values: np.ndarray
    band: np.ndarray  # the points


class Chunk(NamedTuple):
    """Some of the sources of a product."""

    sources: np.ndarray
    left: int  # the place of the first among them all
    # The number of sources in all if the product's rows begin with them, or else zero. A value
    # among those is made once, left of the diagonal, and used twice.
    shared: int


def tile_size(n_rows: int, length: int) -> int:
    """Room for a tile over this many points of this length."""
    return 2 * BAND * CHUNK + min(max(n_rows, PACKED_TOGETHER), BAND) * length + ALIGNMENT


@inlined
def aligned(room: np.ndarray) -> np.ndarray:
    return room[(ALIGNMENT - np.int64(room.ctypes.data % ALIGNMENT)) // room.itemsize :]


@inlined
def tile_in(room: np.ndarray) -> Tile:
    room, size = aligned(room), BAND * CHUNK
    return Tile(room[:size], room[size : 2 * size], room[2 * size :])


@inner
def _sum_words(
    operation: int,
    band: np.ndarray,
    height: int,
    length: int,
    words: np.ndarray,
    n_sources: int,
    out: np.ndarray,
) -> None:
    """Fill `out` for the band's points and the first sources of `words`, in whole panels."""
    width = PANEL_BYTES // words.itemsize
    for left in range(0, n_sources, width):
        panel = words[left * (length - 1) :]
        for first in range(1, length - 1, DEPTH):
            end = min(first + DEPTH, length - 1)
            for top in range(0, height, HEIGHT):
                count, own, line = (
                    min(HEIGHT, height - top),
                    band[top * length :],
                    out[top * CHUNK + left :],
                )
                accumulate(operation, count, own, length, panel, first, end, line, CHUNK)


@inner
def chunk_values(
    points: Points,
    tile: Tile,
    height: int,
    panels: Panels,
    left: int,
    width: int,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    """The band's values on `width` sources from `left` on. Point k's begin at `out[starts[k]]`."""
    formula, length = points.formula, length_in(points, out)
    operation = INTEGER_PRODUCTS if points.integer and out.itemsize == 4 else PRODUCTS
    operation = ABSOLUTE_DIFFERENCES if formula.kind == LAPLACIAN else operation
    words, norms = panels.words[left * (length - 1) :], panels.norms[left:]
    _sum_words(operation, tile.band, height, length, words, width, tile.products)
    for k in range(height):
        products, own_norm = tile.products[k * CHUNK :], tile.band[(k + 1) * length - 1]
        line = out[starts[k] : starts[k] + width]
        is_far = formula.kind == RBF and own_norm > FAR and out.itemsize == 8
        if is_far:
            _sum_words(
                SQUARED_DIFFERENCES, tile.band[k * length :], 1, length, words, width, products
            )
        if is_far or formula.kind == LAPLACIAN:
            from_distances(products, line)
        else:
            from_products(formula, products, own_norm, norms, line)


@inner
def fill_lines(
    points: Points,
    rows: np.ndarray,
    panels: Panels,
    width: int,
    tile: Tile,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    """The values of these rows on the first `width` sources. Row k's begin at `out[starts[k]]`."""
    for top in range(0, len(rows), BAND):
        band = rows[top : top + BAND]
        read_points(points, band, tile.band)
        for left in range(0, width, CHUNK):
            count = min(CHUNK, width - left)
            chunk_values(points, tile, len(band), panels, left, count, out[left:], starts[top:])


@inner
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = a.dtype.type(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inner
def _reduce(
    values: np.ndarray,
    height: int,
    stride: int,
    left: int,
    weights: Weights,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the weighted sums of `values`, which are on the sources from `left` on, to `out`."""
    slots, m = weights.values.shape
    for segment in range(len(weights.outputs)):
        low = max(weights.segment_starts[segment], left)
        count = min(weights.segment_starts[segment + 1], left + stride) - low
        if count <= 0:
            continue
        own, part = weights.values.reshape(-1)[low:], values[low - left :]
        if slots == 1:
            for k in range(height):
                sums[k] = _dot(own[:count], part[k * stride :])
        else:
            gemm(
                (
                    TRANSPOSED,
                    PLAIN,
                    slots,
                    height,
                    count,
                    1.0,
                    own,
                    m,
                    part,
                    stride,
                    0.0,
                    sums,
                    slots,
                )
            )
        outputs = weights.outputs[segment]
        for k in range(height):
            line, target = sums[k * slots :], out[k]
            for slot in range(slots):
                target[np.uint64(outputs[slot])] += line[slot]


@inner
def add_chunk_product(
    points: Points,
    rows: np.ndarray,
    chunk: Chunk,
    factors: np.ndarray,
    packed: np.ndarray,
    room: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add one chunk's part of Σ_j factors[j] k(rows[i], source j) to each out[i]."""
    (own, left, shared), tile = chunk, tile_in(room)
    panels = panels_in(aligned(packed), len(own), length_in(points, room))
    pack(points, own, panels, 0, tile.band)
    for k in range(BAND):
        starts[k] = k * CHUNK
    for top in range(left if shared else 0, len(rows), BAND):
        band = rows[top : top + BAND]
        width = min(len(own), top + BAND - left) if shared else len(own)
        fill_lines(points, band, panels, width, tile, tile.values, starts)
        for i in range(top, top + len(band)):
            line = tile.values[(i - top) * CHUNK :][: min(width, i + 1 - left) if shared else width]
            out[i] += _dot(line, factors[left:])
            if i < shared:
                add_multiple(factors[i], line[: i - left], out[left:])


@entry
def chunk_product(
    points: Points,
    rows: np.ndarray,
    chunk: Chunk,
    factors: np.ndarray,
    packed: np.ndarray,
    room: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    add_chunk_product(points, rows, chunk, factors, packed, room, starts, out)


@entry
def pack_sources(
    points: Points, rows: np.ndarray, packed: np.ndarray, size: int, first: int, room: np.ndarray
) -> None:
    """As `pack`, for `size` sources in all."""
    panels = panels_in(aligned(packed), size, length_in(points, room))
    pack(points, rows, panels, first, tile_in(room).band)


@entry
def fill_block(
    points: Points,
    rows: np.ndarray,
    packed: np.ndarray,
    size: int,
    width: int,
    room: np.ndarray,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    """As `fill_lines`."""
    panels = panels_in(aligned(packed), size, length_in(points, room))
    fill_lines(points, rows, panels, width, tile_in(room), out, starts)


@entry
def add_sums(
    points: Points,
    rows: np.ndarray,
    packed: np.ndarray,
    weights: Weights,
    room: np.ndarray,
    sums: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
    norms: np.ndarray,
) -> None:
    """Add Σ_j weight_j k(X[rows[i]], source j) to out[i], and note the rows' squared lengths."""
    length, size, tile = length_in(points, room), weights.values.shape[1], tile_in(room)
    panels = panels_in(aligned(packed), size, length)
    for top in range(0, len(rows), BAND):
        height = min(BAND, len(rows) - top)
        read_points(points, rows[top : top + height], tile.band)
        for k in range(height):
            norms[top + k] = tile.band[(k + 1) * length - 1]
        for left in range(0, size, CHUNK):
            width = min(CHUNK, len(panels.norms) - left)
            chunk_values(points, tile, height, panels, left, width, tile.values, starts)
            _reduce(tile.values, height, CHUNK, left, weights, sums, out[top:])


@entry
def add_block_sums(block: np.ndarray, weights: Weights, sums: np.ndarray, out: np.ndarray) -> None:
    """As `add_sums`, for kernel values that are already there."""
    _reduce(block.reshape(-1), block.shape[0], block.shape[1], 0, weights, sums, out)


@entry
def add_stored_rows(
    matrix: Matrix, rows: np.ndarray, factors: np.ndarray, low: int, out: np.ndarray
) -> None:
    """out += Σ factors[k] matrix[rows[k], low : low + len(out)]."""
    for k in range(len(rows)):
        if len(matrix.single):
            add_multiple(factors[k], matrix.single[rows[k]][low : low + len(out)], out)
        else:
            add_multiple(factors[k], matrix.double[rows[k]][low : low + len(out)], out)


@entry
def mirror(matrix: np.ndarray, low: int, high: int, left: int, right: int) -> None:
    """Copy the values of these rows and columns that are left of the diagonal across it."""
    for j in range(left, min(right, high)):
        first = max(low, j + 1)
        line = matrix[j][first:high]
        for k in range(len(line)):
            line[k] = matrix[np.uint64(first + k), np.uint64(j)]
