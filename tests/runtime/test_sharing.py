"""Loops that idle threads help with."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pqsvm.runtime.compiled import entry, inner
from pqsvm.runtime.sharing import _add, _read, map_with_help, new_board, shared
from pqsvm.runtime.threads import Workers

LONG_WAIT = 10**10  # polls; only a failing test waits them out


@shared
@inner
def count_visits(part, first, end, visits):
    for i in range(first, end):
        visits[i] += 1


@entry
def visit(board, visits, parts, times):
    for _ in range(times):
        count_visits(board, len(visits), parts, (visits,))


@shared
@inner
def meet(part, first, end, counts):
    """Both parts must be running at once for either to see the other arrive."""
    _add(counts, 0, 1)
    for _ in range(LONG_WAIT):
        if _read(counts, 0) == 2:
            counts[2 + part] = 1
            break


@entry
def hold_meeting(board, counts):
    meet(board, 2, 2, (counts,))


@pytest.mark.parametrize("n_jobs", [1, 4])
@pytest.mark.parametrize("parts", [1, 2, 32])
def test_every_index_is_visited_once_a_loop(n_jobs, parts):
    visits = np.zeros((2, 1001), np.int64)
    with Workers(n_jobs) as workers:
        map_with_help(workers, lambda k, board: visit(board, visits[k], parts, 300), [0, 1], 1e9)
    assert_array_equal(visits, 300)


def test_an_idle_thread_takes_a_part():
    counts = np.zeros(4, np.int64)
    with Workers(2) as workers:
        map_with_help(workers, lambda _, board: hold_meeting(board, counts), [0], 1e9)
    assert_array_equal(counts[2:], 1)


def test_a_loop_runs_as_python_too():
    visits = np.zeros(10, np.int64)
    count_visits(new_board(), 10, 4, (visits,))
    assert_array_equal(visits, 1)


def test_a_failing_task_ends_its_helpers():
    with pytest.raises(ZeroDivisionError), Workers(3) as workers:
        map_with_help(workers, lambda _, board: 1 / 0, [0], 1e9)
