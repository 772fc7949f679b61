"""Threads over compiled loops, with BLAS held to one thread and Ctrl-C honoured."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import joblib
import numpy as np
import sklearn

from pqsvm.runtime.blas_threads import serial_blas
from pqsvm.runtime.interrupts import interrupts_held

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


class _Pool:
    """Threads that run jobs as their owner would.

    `ThreadPoolExecutor` takes locks in Python code, where a Ctrl-C can leave one held for ever.
    """

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.threads: list[threading.Thread] = []

    def _serve(self) -> None:
        with serial_blas:
            while job := self.jobs.get():
                job()

    def start(self, job: Callable[[], None], copies: int) -> SimpleQueue[BaseException | None]:
        """Run `job` on several threads. Each puts None, or its exception, in the queue returned."""
        while len(self.threads) < copies:
            with interrupts_held():
                thread = threading.Thread(target=self._serve, name="pqsvm", daemon=True)
                thread.start()
                self.threads.append(thread)
        endings: SimpleQueue[BaseException | None] = SimpleQueue()
        # scikit-learn keeps its settings by thread, and NumPy keeps its own by context.
        settings = sklearn.get_config()

        def run() -> None:
            try:
                if sklearn.get_config() != settings:
                    sklearn.set_config(**settings)
                job()
            except BaseException as error:
                endings.put(error)
            else:
                endings.put(None)

        for _ in range(copies):
            self.jobs.put(partial(copy_context().run, run))
        return endings

    def close(self) -> None:
        for _ in self.threads:
            self.jobs.put(None)
        for thread in self.threads:
            thread.join()


def _wait_for_one(endings: SimpleQueue[BaseException | None]) -> None:
    while True:
        # A timeout, because on Windows an endless wait ignores Ctrl-C.
        with suppress(Empty):
            error = endings.get(timeout=0.2)
            break
    if error is not None:
        raise error


class Workers:
    """The threads of one call. They start on demand and end with the `with` block.

    Compiled loops poll `stop`, which is raised when the caller is interrupted or a task fails.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs
        self.stop = np.zeros(1, np.uint8)
        self.advance: Callable[[float], None] = lambda steps: None
        self._pool = _Pool()
        self._owner = threading.get_ident()
        self._busy, self._count = False, 0

    def __enter__(self) -> Self:
        serial_blas.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop[0] = 1
        try:
            self._pool.close()
        finally:
            serial_blas.__exit__()

    @property
    def count(self) -> int:
        self._count = self._count or thread_count(self.n_jobs)
        return self._count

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
        joins_in = work < WORTH_WATCHING
        helpers = min(self.count, len(tasks)) - joins_in
        self._busy = True
        try:
            endings = self._pool.start(drain, helpers)
            if joins_in:
                drain()
            for _ in range(helpers):
                _wait_for_one(endings)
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
