"""Compiled functions that a Python object can stand in for, so that one solver serves a cluster."""

from collections.abc import Callable
from typing import TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., object])


class _Overridable:
    def __init__(self, compiled: Callable[..., object]) -> None:
        self.__wrapped__, self.__name__ = compiled, compiled.__name__
        # Numba takes an object for whatever this says, so compiled callers see no difference.
        self._numba_type_ = getattr(compiled, "_numba_type_", None)

    def __call__(self, first: object, *others: object) -> object:
        method = getattr(first, self.__name__, None)
        return method(*others) if method else self.__wrapped__(first, *others)


def overridable(compiled: Function) -> Function:
    """Called from Python, `f(x, ...)` becomes `x.f(...)` if x has such a method."""
    return cast(Function, _Overridable(compiled))
