"""Time a contender in a child process, so that a slow one can be stopped."""

import math
import multiprocessing
import os
import signal
import time
import tracemalloc
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

REPEATED_UNDER = 0.7  # seconds; a longer run gains little from warm caches
ENOUGH_TIME = 0.25  # seconds of runs, for the best of them to be steady


class Contender(NamedTuple):
    """`prepare()` returns the call to time. `judge` turns that call's result into figures."""

    name: str
    prepare: Callable[[], Callable[[], Any]]
    judge: Callable[[Any], dict[str, float]] = lambda result: {}


def _measure(contender, cap, trace, pipe):
    os.setsid()
    warnings.simplefilter("ignore")
    call = contender.prepare()
    pipe.send("ready")
    best, runs = math.inf, 0
    # The best of several runs for quick calls, whose first ones also warm the caches.
    while (
        runs < 1
        or (best < REPEATED_UNDER and runs < 2)
        or (runs * best < ENOUGH_TIME and runs < 30)
    ):
        began = time.perf_counter()
        result = call()
        best, runs = min(best, time.perf_counter() - began), runs + 1
    pipe.send("timed")
    figures = {"seconds": best} | contender.judge(result)
    # Tracing memory takes a run of its own, so the longest cases go without.
    if trace and best < REPEATED_UNDER:
        del result
        tracemalloc.start()
        call()
        figures["peak_mb"] = tracemalloc.get_traced_memory()[1] / 2**20
    pipe.send(figures)


def measure(contender, cap, trace=False):
    """A run that passes `cap` seconds counts as taking them, and is marked. None if it fails."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_measure, args=(contender, cap, trace, theirs))
    child.start()
    theirs.close()
    try:
        ours.recv()
        if not ours.poll(cap + min(cap, REPEATED_UNDER)):
            return {"seconds": cap, "capped": True}
        ours.recv()
        return ours.recv()
    except EOFError:
        return None
    finally:
        os.killpg(child.pid, signal.SIGKILL)
        child.join()
