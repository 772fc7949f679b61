"""Threads over compiled loops, with BLAS held to one thread and Ctrl-C honoured."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, Self, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before we look for it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is estimated in nanoseconds. Below the first figure a thread costs more than it saves;
# above the second, the caller's thread stays free so that Ctrl-C reaches it.
WORTH_A_THREAD = 6e5
WORTH_WATCHING = 2e7


def even_slices(n: int, count: int) -> list[slice]:
    return [slice(k * n // count, (k + 1) * n // count) for k in range(count)]


@cache
def _cores() -> int:
    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every core, or this worker's share inside a joblib pool."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    # Process pools (joblib's, Dask's) tell each worker its share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit():
        return max(1, min(int(share), _cores()))
    if threading.current_thread() is not threading.main_thread():
        backend, _ = joblib.parallel.get_active_backend()
        if backend.nesting_level:
            return 1
    return _cores()


def _set_threads(library: Any, count: int) -> None:
    # Recent threadpoolctl ignores every thread but the first to call it. Fits start and end on any
    # thread, under our own lock, and an ignored call could leave the user's BLAS on one thread.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs, so results do not depend on thread counts.

    Its own threads would also spin for a while after each call, on the cores that ours need.
    """

    def __init__(self) -> None:
        self.libraries: list[Any] | None = None
        self.previous: list[int] = []
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0

    def __enter__(self) -> None:
        with self.lock:
            if self.libraries is None:
                self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if self.holders == 0:
                self.previous = [library.get_num_threads() for library in self.libraries]
                for library in self.libraries:
                    _set_threads(library, 1)
            self.holders += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                for library, count in zip(self.libraries or (), self.previous, strict=True):
                    _set_threads(library, count)


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)


class Workers:
    """The threads of one call. They start on demand and end with the `with` block.

    Compiled loops poll `stop`, which is raised when the caller is interrupted or a task fails.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs
        self.stop = np.zeros(1, np.uint8)
        self.advance: Callable[[float], None] = lambda steps: None
        self._pool: ThreadPoolExecutor | None = None
        self._owner = threading.get_ident()
        self._busy = False

    def __enter__(self) -> Self:
        serial_blas.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop[0] = 1
        try:
            if self._pool is not None:
                self._pool.shutdown(cancel_futures=True)
        finally:
            serial_blas.__exit__()

    @property
    def count(self) -> int:
        return thread_count(self.n_jobs)

    def check(self) -> None:
        """Leave a Python loop in a worker once the call has been abandoned."""
        if self.stop[0]:
            raise KeyboardInterrupt

    @property
    def are_busy(self) -> bool:
        """Whether the caller is one of several tasks that run side by side."""
        return self._busy

    def _threads_pay(self, work: float) -> bool:
        return work >= WORTH_A_THREAD and not self._busy and threading.get_ident() == self._owner

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], work: float
    ) -> list[Result]:
        """Apply `function` to the items, in threads if `work` nanoseconds justify them."""
        tasks = list(items)
        results: list[Any] = [None] * len(tasks)
        queue = iter(range(len(tasks)))

        def drain() -> None:
            for index in queue:
                self.check()
                results[index] = function(tasks[index])

        if not self._threads_pay(work):
            drain()
            return results
        count = self.count
        joins_in = work < WORTH_WATCHING
        helpers = min(count, len(tasks)) - joins_in
        if helpers > 0 and self._pool is None:
            self._pool = ThreadPoolExecutor(count, thread_name_prefix="pqsvm")
        self._busy = True
        try:
            pending = {self._pool.submit(drain) for _ in range(helpers)} if self._pool else set()
            if joins_in:
                drain()
            while pending:
                # A timeout, because on Windows an endless wait ignores Ctrl-C.
                done, pending = wait(pending, timeout=0.2, return_when="FIRST_EXCEPTION")
                for future in done:
                    future.result()
        finally:
            self._busy = False
        return results

    def spans(self, costs: Sequence[float] | np.ndarray, work: float) -> list[tuple[int, int]]:
        """Cut a sequence of jobs into runs of about equal cost, a few for each thread."""
        if len(costs) == 1 or not (self._threads_pay(work) or work > 10 * WORTH_WATCHING):
            return [(0, len(costs))]
        pieces = int(min(len(costs), max(2, min(work / WORTH_A_THREAD, 8 * self.count))))
        running = np.cumsum(costs, dtype=float)
        middles = running - np.asarray(costs) / 2
        cuts = np.searchsorted(middles, running[-1] * np.arange(pieces + 1) / pieces).tolist()
        cuts[-1] = len(costs)
        return [(cuts[k], cuts[k + 1]) for k in range(pieces) if cuts[k] < cuts[k + 1]]
