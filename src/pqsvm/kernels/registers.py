"""The innermost loop of every dense kernel value: a few points against one panel of sources.

As in a BLAS (Goto and van de Geijn, 2008), the sums stay in the processor's vector registers. The
loop is written in LLVM's portable vector instructions, for what BLAS cannot do: 16-bit integers,
which x86 multiplies and adds in pairs, sums of differences, and sources that are packed only once.

A *word* is a float, or two int16 in the place of a float32. A *panel* holds as many sources as fill
a row of registers: first their scales, and then each of their words, side by side.
"""

import platform
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from pqsvm.runtime.compiled import lowered

PRODUCTS, INTEGER_PRODUCTS, ABSOLUTE_DIFFERENCES, SQUARED_DIFFERENCES = range(4)

_features = (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
)
_FEATURES = set(_features.split(","))
INTEGERS_ARE_QUICK = "+avx2" in _FEATURES
VECTOR_BYTES = 64 if "+avx512bw" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# The sums take three quarters of the registers: 24 of 32, or 12 of 16.
HEIGHT = 6
VECTORS = 4 if VECTOR_BYTES == 64 or platform.machine().lower() in ("arm64", "aarch64") else 2
PANEL_BYTES = VECTORS * VECTOR_BYTES

_INT32 = ir.IntType(32)


def _paired_products(builder: Any, x: Any, y: Any) -> Any:
    """LLVM knows this pattern as one instruction."""
    lanes = x.type.count
    halves, wide = ir.VectorType(ir.IntType(16), 2 * lanes), ir.VectorType(_INT32, 2 * lanes)
    products = builder.mul(*(builder.sext(builder.bitcast(v, halves), wide) for v in (x, y)))
    masks = (ir.VectorType(_INT32, lanes)(list(range(k, 2 * lanes, 2))) for k in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, mask) for mask in masks))


def _add_term(builder: Any, operation: int, total: Any, x: Any, y: Any) -> Any:
    if operation == INTEGER_PRODUCTS:
        return builder.add(total, _paired_products(builder, x, y))
    if operation != PRODUCTS:
        x = y = builder.fsub(x, y)
    if operation == ABSOLUTE_DIFFERENCES:
        name = f"llvm.fabs.v{x.type.count}{x.type.element.intrinsic_name}"
        fabs = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(x.type, [x.type]), name
        )
        return builder.fadd(total, builder.call(fabs, [x]))
    return builder.fadd(total, builder.fmul(x, y, flags=["contract"]), flags=["contract"])


def _emit_block(builder: Any, operation: int, height: int, lanes: int, arguments: Any) -> None:
    count, points, stride, panel, first, end, out, out_stride = arguments
    number, vector = count.type, ir.VectorType(points.type.pointee, lanes)
    summand = ir.VectorType(_INT32, lanes) if operation == INTEGER_PRODUCTS else vector

    def vector_at(base: Any, line: Any, line_stride: Any, j: int) -> Any:
        offset = builder.add(builder.mul(line, line_stride), number(j * lanes))
        return builder.bitcast(builder.gep(base, [offset]), vector.as_pointer())

    def panel_line(line: Any) -> list[Any]:
        places = (vector_at(panel, line, number(VECTORS * lanes), j) for j in range(VECTORS))
        return [builder.load(place, align=4) for place in places]

    def word_in_all_lanes(point: Any, index: Any) -> Any:
        one = builder.insert_element(
            vector(None), builder.load(builder.gep(point, [index])), _INT32(0)
        )
        return builder.shuffle_vector(one, one, ir.VectorType(_INT32, lanes)(None))

    # Places beyond the last point repeat the first.
    lines = [
        builder.select(builder.icmp_signed("<", number(i), count), number(i), number(0))
        for i in range(height)
    ]
    own = [builder.gep(points, [builder.mul(line, stride)]) for line in lines]
    sums = [
        [cgutils.alloca_once_value(builder, summand(None)) for _ in range(VECTORS)] for _ in own
    ]
    with cgutils.for_range(builder, end, start=first) as loop:
        ys = panel_line(loop.index)
        for point, totals in zip(own, sums, strict=True):
            x = word_in_all_lanes(point, loop.index)
            for y, total in zip(ys, totals, strict=True):
                builder.store(_add_term(builder, operation, builder.load(total), x, y), total)

    results = [[builder.load(total) for total in totals] for totals in sums]
    if operation == INTEGER_PRODUCTS:
        scales = panel_line(number(0))
        for point, row in zip(own, results, strict=True):
            scale = word_in_all_lanes(point, number(0))
            for j in range(VECTORS):
                row[j] = builder.fmul(
                    builder.fmul(builder.sitofp(row[j], vector), scales[j]), scale
                )
    with builder.if_else(builder.icmp_signed(">", first, number(1))) as branches:
        for branch, goes_on in zip(branches, (True, False), strict=True):
            with branch:
                for i, j in np.ndindex(height, VECTORS):
                    place, value = vector_at(out, number(i), out_stride, j), results[i][j]
                    value = builder.fadd(value, builder.load(place, align=4)) if goes_on else value
                    builder.store(value, place, align=4)


def _emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    operation, *arguments = (
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(signature.args, values, strict=True)
    )
    word_bytes = signature.args[2].dtype.bitwidth // 8
    is_alone = builder.icmp_signed("==", arguments[0], operation.type(1))
    other = INTEGER_PRODUCTS if word_bytes == 4 else SQUARED_DIFFERENCES
    for choice in (PRODUCTS, ABSOLUTE_DIFFERENCES, other):
        is_chosen = builder.icmp_signed("==", operation, operation.type(choice))
        with builder.if_then(is_chosen), builder.if_else(is_alone) as branches:
            for branch, height in zip(branches, (1, HEIGHT), strict=True):
                with branch:
                    _emit_block(builder, choice, height, VECTOR_BYTES // word_bytes, arguments)
    return context.get_dummy_value()


@lowered(
    lambda operation, count, points, stride, panel, first, end, out, out_stride: types.none, _emit
)
def accumulate(
    operation: int,
    count: int,
    points: np.ndarray,
    stride: int,
    panel: np.ndarray,
    first: int,
    end: int,
    out: np.ndarray,
    out_stride: int,
) -> None:
    """Sum over words `first` to `end`, for up to HEIGHT points and each source of the panel.

    Word 0 is the scale, so a sum starts at word 1; from a later one it adds to `out`, which needs
    room for HEIGHT lines unless `count` is 1. Squared differences are for float64 only.
    """
    width = PANEL_BYTES // panel.itemsize
    sources = panel[first * width : end * width].reshape(-1, width).T
    for i in range(count):
        point = points[i * stride + first : i * stride + end]
        if operation == INTEGER_PRODUCTS:
            whole = sources.copy().view(np.int16).astype(np.int64) @ point.view(np.int16)
            sums = whole * panel[:width] * points[i * stride]
        elif operation == PRODUCTS:
            sums = sources @ point
        else:
            sums = (np.abs(sources - point) ** (1 + (operation == SQUARED_DIFFERENCES))).sum(axis=1)
        line = out[i * out_stride : i * out_stride + width]
        line[:] = sums + line if first > 1 else sums
