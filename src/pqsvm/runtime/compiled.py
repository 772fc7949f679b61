"""The decorators that compile our loops.

With `NUMBA_DISABLE_JIT=1` they compile nothing, and the solvers run as plain Python.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import lower_builtin, type_callable

from pqsvm.runtime import code_cache
from pqsvm.runtime.fingerprints import fingerprint
from pqsvm.runtime.interrupts import interrupts_held
from pqsvm.runtime.linking import EntryCompiler, InnerCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz"}
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": _REORDERED,
    # Python allocates every array. Without reference counts, code compiles sooner and threads
    # do not contend for the arrays that they share.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

ENTRIES: list["Entry"] = []


class Entry(CPUDispatcher):
    """A compiled function whose machine code is kept on disk, one file for each signature."""

    def _compile_for_args(self, *arguments: Any) -> Any:
        # Loading and compiling take locks and fill registries that an exception would leave broken.
        with interrupts_held():
            return super()._compile_for_args(*arguments)

    @global_compiler_lock
    def compile(self, signature: tuple[types.Type, ...]) -> Any:
        if signature not in self.overloads:
            name = self.file_name(signature)
            if not self._load(name):
                with code_cache.exclusively(name):
                    if not self._load(name):
                        code_cache.announce()
                        super().compile(signature)
                        code_cache.save(name, self.overloads[signature])
        return self.overloads[signature].entry_point

    def file_name(self, signature: tuple[types.Type, ...]) -> str:
        return code_cache.file_name(self.__name__, fingerprint(self, signature))

    def _load(self, name: str) -> bool:
        code = code_cache.load(name)
        if code is not None:
            self.targetctx.insert_user_function(code.entry_point, code.fndesc, [code.library])
            self.add_overload(code)
        return code is not None


class Inner(CPUDispatcher):
    """A function that is compiled as part of its callers. Called from Python, it runs as Python."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return _interpreted(self.py_func)(*arguments, **named)

    def get_call_template(self, arguments: Any, named: Any) -> Any:
        # Numba would compile a copy for each constant that a caller passes.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), named)


def _interpreted(function: Function) -> Function:
    """Compiled code overflows and divides by zero in silence, and so must its source."""
    return np.errstate(all="ignore")(function)


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It may return only numbers and plain tuples of them.

    To return anything else Numba runs Python code, where a pending Ctrl-C crashes the process.
    """
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    ENTRIES.append(Entry(function, targetoptions=dict(_OPTIONS), pipeline_class=EntryCompiler))
    return ENTRIES[-1]


def _inner(function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    options = _OPTIONS | {"no_cpython_wrapper": True} | options
    return Inner(function, targetoptions=options, pipeline_class=InnerCompiler)


def inner(function: Function) -> Function:
    """Compile a function that compiled code calls."""
    return _inner(function)


def scanning(function: Function) -> Function:
    """As `inner`, for a loop that meets no NaN. Only then do its minima and maxima vectorise."""
    return _inner(function, fastmath=_REORDERED | {"nnan"})


def in_order(function: Function) -> Function:
    """As `inner`, for a sum over scattered places, which vector loads would slow down."""
    return _inner(function, fastmath={"contract"})


def inlined(function: Function) -> Function:
    """Paste a function into its callers, which is how compiled code may return a view."""
    return _inner(function, inline="always")


def lowered(
    result_type: Callable[..., types.Type], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Give a Python function a compiled form that is written in LLVM's instructions.

    `result_type` takes the arguments' types, under the function's own parameter names. `emit` is
    the code generator of a Numba intrinsic.
    """

    def register(function: Function) -> Function:
        type_callable(function)(lambda context: result_type)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        vars(function).update(result_type=result_type, emit=emit)  # for its fingerprint
        return function

    return register


def read_only(array: np.ndarray) -> np.ndarray:
    """The one form in which input is passed, since Numba would compile again for each other.

    It is a read-only view in C order; an array in any other order is copied.
    """
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
