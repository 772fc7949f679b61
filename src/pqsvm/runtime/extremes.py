"""The larger or smaller of two floats, for a loop that seeks an extreme and meets no NaN.

Python's `max` and `min` fix what becomes of NaN and of −0, so a loop over them does not vectorise.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from pqsvm.runtime.compiled import lowered


def _emit(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    real = values[0].type
    shape, name = ir.FunctionType(real, [real, real]), f"llvm.{name}.{real.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, shape, name)
    return builder.call(function, values, fastmath=["nnan", "nsz"])


@lowered(lambda a, b: a if a == b else None, partial(_emit, "maxnum"))
def larger(a: Any, b: Any) -> Any:
    return max(a, b)


@lowered(lambda a, b: a if a == b else None, partial(_emit, "minnum"))
def smaller(a: Any, b: Any) -> Any:
    return min(a, b)
