"""A float's bits as an integer of the same width, and back."""

from typing import Any

import numpy as np
from numba import types

from pqsvm.runtime.compiled import lowered


def _cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@lowered(lambda value: types.int32 if value == types.float32 else types.int64, _cast)
def bits_of(value: Any) -> Any:
    if isinstance(value, np.float32):
        return value.view(np.int32)
    return np.float64(value).view(np.int64)


@lowered(lambda bits: types.float32 if bits == types.int32 else types.float64, _cast)
def float_of(bits: Any) -> Any:
    if isinstance(bits, np.int32):
        return bits.view(np.float32)
    return np.int64(bits).view(np.float64)
