"""How our loops are compiled, and how they reach BLAS and LAPACK."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from pqsvm.runtime.linking import InnerCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
    # Python allocates every array. Without reference counts, code compiles sooner and threads
    # do not contend for the arrays that they share.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": InnerCompiler}

_njit: Any = numba.njit  # its annotations know only some of the options

LOWER, PLAIN, TRANSPOSED = (ord(letter) for letter in "LNT")


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk where there is room."""
    dispatcher = _njit(**_OPTIONS)(function)
    # A read-only install with no cache folder compiles in each process instead.
    with suppress(RuntimeError, AttributeError):
        dispatcher.enable_caching()
        # Numba watches only the function's own file, but ours call their neighbours.
        folder = Path(function.__code__.co_filename).parent
        dispatcher._cache._cache_file._source_stamp = _source_stamp(folder)
    return dispatcher


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    dispatcher = _njit(**_INNER_OPTIONS)(function)
    # Numba would compile a copy for each constant that a caller passes.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: resolve(
        tuple(map(types.unliteral, given)), named
    )
    return dispatcher


def scanning(function: Function) -> Function:
    """As `inner`, for a loop that meets no NaN. Only then do its minima and maxima vectorise."""
    options = _INNER_OPTIONS | {"fastmath": _OPTIONS["fastmath"] | {"nnan"}}
    return _njit(**options)(function)


def inlined(function: Function) -> Function:
    """Paste a function into its callers, which is how compiled code may return a view."""
    return _njit(inline="always", **_OPTIONS)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles again for read-only arrays, so input is always passed as one."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


@cache
def _source_stamp(folder: Path) -> tuple[float, ...]:
    package = Path(__file__).parents[1]
    files = [*sorted(package.glob("runtime/*.py")), *sorted(package.glob("solvers/*.py"))]
    files += sorted(folder.glob("*.py"))
    if folder.name == "kernel":
        files += sorted((package / "kernels").glob("*.py"))
    return tuple(file.stat().st_mtime for file in files)


def _fortran(library: str, name: str) -> Any:
    """Bind a routine by symbol, which unlike a function pointer can be cached on disk.

    The result takes one tuple of Fortran's arguments and returns the last integer (`info`).
    The first array's type chooses single or double precision.
    """
    for prefix in "sd":
        address = get_cython_function_address(f"scipy.linalg.cython_{library}", prefix + name)
        binding.add_symbol(f"pqsvm_{prefix}{name}", address)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = signature.args[0]
        real = next(kind.dtype for kind in kinds if isinstance(kind, types.Array))
        pointers = []
        for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer):
                narrow = context.cast(builder, value, kind, types.int32)
                pointer = last_integer = cgutils.alloca_once_value(builder, narrow)
            else:
                pointer = cgutils.alloca_once_value(
                    builder, context.cast(builder, value, kind, real)
                )
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        symbol = f"pqsvm_{'s' if real == types.float32 else 'd'}{name}"
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), pointers)
        return builder.load(last_integer)

    return intrinsic(lambda typing_context, arguments: (types.int32(arguments), emit))


gemm = _fortran("blas", "gemm")
gemv = _fortran("blas", "gemv")
syrk = _fortran("blas", "syrk")
trsv = _fortran("blas", "trsv")
potrf = _fortran("lapack", "potrf")


def _reinterpret(pairs: dict[Any, Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda typing_context, value: (pairs[value](value), emit))


bits_of = _reinterpret({types.float64: types.int64, types.float32: types.int32})
float_of = _reinterpret({types.int64: types.float64, types.int32: types.float32})


@inner
def fill(target: Any, value: Any) -> None:
    for i in range(len(target)):
        target[i] = value


@inner
def copy(source: Any, target: Any) -> None:
    """Copy without slice assignment, whose shape checks take seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@inner
def dot(a: Any, b: Any) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def add_multiple(factor: Any, source: Any, target: Any) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@inner
def cholesky_solve(factor: Any, size: int, stride: int, vector: Any) -> None:
    """Overwrite `vector` with the solution, given what `potrf` left in Fortran's lower half."""
    trsv((LOWER, PLAIN, PLAIN, size, factor, stride, vector, 1))
    trsv((LOWER, TRANSPOSED, PLAIN, size, factor, stride, vector, 1))
