"""Ask the processor for memory ahead of its use, where it cannot guess the order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pqsvm.runtime.compiled import inner, lowered

LINE_BYTES = 64


def _emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
    # LLVM's codes for: to read, into the nearest cache, as data.
    arguments = [address, *map(cgutils.int32_t, (0, 3, 1))]
    shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(
        cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0"), arguments
    )
    return context.get_dummy_value()


@lowered(lambda array, at: types.none, _emit)
def prefetch(array: np.ndarray, at: int) -> None:
    """A hint, which changes no result."""


@inner
def prefetch_span(array: np.ndarray, first: int, end: int) -> None:
    for at in range(np.int64(first), np.int64(end), LINE_BYTES // array.itemsize):
        prefetch(array, at)
