"""A digest of all that goes into a compiled function.

That is its bytecode and options, the values of the constants that it reads, and the same for each
function that it calls. File times, paths, comments and unrelated functions play no part.
"""

import hashlib
import sys
from collections.abc import Iterator
from enum import Enum
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.typing.templates import builtin_registry
from numba.extending import is_jitted

# Their functions count by name alone: compiled code uses Numba's own versions of them.
_LIBRARIES = {"llvmlite", "numba", "numpy", "scipy", "sklearn", *sys.stdlib_module_names}


def fingerprint(*values: object) -> str:
    digest = hashlib.sha256()
    pending: list[object] = [values]
    followed: set[object] = set()
    while pending:
        value = pending.pop()
        if isinstance(value, FunctionType | type):
            digest.update(f"{value.__module__}.{value.__qualname__}".encode())
            if value in followed or str(value.__module__).partition(".")[0] in _LIBRARIES:
                continue
            followed.add(value)
        text, parts = _describe(value)
        digest.update(f"{type(value).__name__} {text} {len(parts)};".encode())
        pending += parts
    return digest.hexdigest()


def _describe(value: Any) -> tuple[str, list[Any]]:
    """Return what a value says of itself, and the other values that it depends on."""
    match value:
        case Enum():
            return value.name, [value.value]
        case None | Number() | str() | bytes() | np.generic() | np.dtype():
            return repr(value), []
        case np.ndarray():
            return f"{value.dtype} {value.shape}", [value.tobytes()]
        case tuple() | list():
            return repr(getattr(value, "_fields", "")), list(value)
        case set() | frozenset():
            return "", sorted(value, key=repr)
        case dict():
            return "", list(value.items())
        case types.BaseTuple():
            return "", [getattr(value, "instance_class", None), *value.types]
        case types.Type():
            return value.name, []
        case CodeType():
            return value.co_code.hex(), [value.co_names, value.co_consts]
        case FunctionType():
            return "", [value.__code__, value.__defaults__, vars(value), *_reached_by(value)]
        case partial():
            return "", [value.func, value.args, value.keywords]
        case type() if issubclass(value, tuple):
            return "", [getattr(value, "_fields", None), getattr(value, "_field_defaults", None)]
        case type() if issubclass(value, Enum):
            return "", list(value)
        case type():
            return "", [part for part in vars(value).values() if isinstance(part, FunctionType)]
        case _ if is_jitted(value):
            return "", [value.targetoptions, value.py_func]
    # Intrinsics and functions behind `functools.cache` name the function that they wrap.
    return getattr(value, "__name__", ""), [getattr(value, "__wrapped__", None)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _reached_by(function: FunctionType) -> Iterator[object]:
    """The globals and enclosed variables that a function reads, and its Numba overloads."""
    names = list(dict.fromkeys(_names(function.__code__)))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for value in values + [cell.cell_contents for cell in function.__closure__ or ()]:
        yield value
        if isinstance(value, ModuleType) and value.__name__.startswith("pqsvm."):
            yield [vars(value)[name] for name in names if name in vars(value)]
    for overloaded, kind in builtin_registry.globals:
        if overloaded is function:
            for template in kind.templates:
                yield [getattr(template, part, None) for part in ("_overload_func", "_jit_options")]
