"""Holding BLAS to one thread while any fit runs, so that results do not depend on thread counts.

Its own threads would also spin for a while after each call, on the cores that ours need.
"""

import os
import threading
from collections.abc import Callable
from functools import cache

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before we look for it)
from threadpoolctl import LibController, ThreadpoolController

from pqsvm.runtime.interrupts import interrupts_held


@cache
def _libraries() -> list[LibController]:
    # The search calls back into Python, where a Ctrl-C would be lost along with a library.
    with interrupts_held():
        return ThreadpoolController().select(user_api="blas").lib_controllers


def _counts_by_thread(library: LibController) -> bool:
    """MKL, and OpenBLAS on OpenMP, keep a thread count for each thread that calls them."""
    return library.internal_api == "mkl" or (
        library.internal_api == "openblas" and library.threading_layer == "openmp"
    )


def _setter(library: LibController) -> Callable[[int], object]:
    # The public method ignores every thread but the first to call it. Fits start and end on any
    # thread, and an ignored call could leave the user's BLAS on one thread.
    return getattr(library, "_real_set_num_threads", library.set_num_threads)


class _Hold:
    """The first holder lowers some libraries' thread counts, and the last one restores them."""

    def __init__(self, by_thread: bool) -> None:
        self.libraries = [each for each in _libraries() if _counts_by_thread(each) == by_thread]
        self.previous: list[tuple[LibController, int]] = []
        self.holders = 0

    def take(self) -> None:
        if self.holders == 0:
            counts = [(library, library.get_num_threads()) for library in self.libraries]
            self.previous = [(library, count) for library, count in counts if count != 1]
            for library, _ in self.previous:
                _setter(library)(1)
        self.holders += 1

    def release(self) -> None:
        self.holders -= 1
        if self.holders == 0:
            for library, count in self.previous:
                _setter(library)(count)


class _SerialBlas:
    """A context that every thread enters before it calls BLAS."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.shared: _Hold | None = None
        self.thread = threading.local()

    def __enter__(self) -> None:
        with self.lock:
            if not hasattr(self.thread, "holds"):
                self.shared = self.shared or _Hold(by_thread=False)
                self.thread.holds = self.shared, _Hold(by_thread=True)
            for hold in self.thread.holds:
                hold.take()

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            for hold in self.thread.holds:
                hold.release()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)
