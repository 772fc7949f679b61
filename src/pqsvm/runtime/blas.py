"""SciPy's BLAS and LAPACK, for compiled code.

Fortran takes every argument by address. Each letter and integer is passed in 64 bits: the low
bytes come first, so a routine finds the same value there whether it reads 8, 32 or 64 of them.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from pqsvm.runtime.compiled import inner, lowered

if sys.byteorder != "little":
    raise ImportError("pqsvm needs a little-endian processor.")

LOWER, PLAIN, TRANSPOSED = (ord(letter) for letter in "LNT")


def _address(library: str, name: str) -> int:
    return get_cython_function_address(f"scipy.linalg.cython_{library}", name)


def fortran(library: str, name: str) -> Callable[[tuple[Any, ...]], int]:
    """Bind a routine of "blas" or "lapack" by symbol, which unlike an address can go on disk.

    The result takes one tuple of Fortran's arguments and returns the last integer (`info`).
    Arrays must hold floats, and the first one chooses single or double precision.
    """
    for prefix in "sd":
        binding.add_symbol(f"pqsvm_{prefix}{name}", _address(library, prefix + name))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = signature.args[0]
        real = next(kind.dtype for kind in kinds if isinstance(kind, types.Array))
        pointers = []
        for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer):
                wide = context.cast(builder, value, kind, types.int64)
                pointer = last_integer = cgutils.alloca_once_value(builder, wide)
            else:
                number = context.cast(builder, value, kind, real)
                pointer = cgutils.alloca_once_value(builder, number)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        symbol = f"pqsvm_{'s' if real == types.float32 else 'd'}{name}"
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), pointers)
        return builder.trunc(builder.load(last_integer), cgutils.int32_t)

    @lowered(lambda arguments: types.int32, emit)
    def routine(arguments: tuple[Any, ...]) -> int:
        real = next(value.dtype for value in arguments if isinstance(value, np.ndarray))
        arrays = []
        for value in arguments:
            if isinstance(value, int | np.integer):
                value = last_integer = np.array(value, np.int64)
            arrays.append(value if isinstance(value, np.ndarray) else np.array(value, real))
        shape = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))
        call = shape(_address(library, ("s" if real == np.float32 else "d") + name))
        call(*(array.ctypes.data for array in arrays))
        return int(last_integer.astype(np.int32))

    return routine


gemm = fortran("blas", "gemm")
gemv = fortran("blas", "gemv")
syrk = fortran("blas", "syrk")
trsv = fortran("blas", "trsv")
potrf = fortran("lapack", "potrf")


@inner
def cholesky_solve(factor: np.ndarray, size: int, stride: int, vector: np.ndarray) -> None:
    """Overwrite `vector` with the solution, given what `potrf` left in Fortran's lower half."""
    trsv((LOWER, PLAIN, PLAIN, size, factor, stride, vector, 1))
    trsv((LOWER, TRANSPOSED, PLAIN, size, factor, stride, vector, 1))
