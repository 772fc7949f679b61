"""What a task finds on our threads, and what they leave behind."""

import threading
from typing import get_args, get_origin

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import model_selection, svm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pqsvm.svm  # noqa: F401  (defines the compiled functions)
from pqsvm import SVC
from pqsvm.model_selection import cross_val_score
from pqsvm.runtime import blas_threads
from pqsvm.runtime.compiled import ENTRIES
from pqsvm.runtime.lazy import cached_property
from pqsvm.runtime.threads import WORTH_A_THREAD, WORTH_WATCHING, Workers


def on_each_thread(workers, function, work=WORTH_WATCHING):
    together = threading.Barrier(workers.count, timeout=60)

    def task(_):
        together.wait()
        return function()

    return workers.map(task, range(workers.count), work)


@pytest.mark.parametrize("work", [WORTH_A_THREAD, WORTH_WATCHING])
def test_the_callers_settings_reach_every_thread(work):
    def settings():
        return sklearn.get_config()["transform_output"], np.geterr()["divide"]

    with Workers(3) as workers:
        with sklearn.config_context(transform_output="pandas"), np.errstate(divide="raise"):
            assert on_each_thread(workers, settings, work) == [("pandas", "raise")] * 3
        assert on_each_thread(workers, settings, work) == [("default", "warn")] * 3


def test_a_pipeline_that_picks_columns_by_name_scores_as_in_scikit_learn():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1500, 3)), columns=["a", "b", "c"])
    y = X["a"] + X["b"] + random.normal(size=1500) > 0
    steps = StandardScaler(), make_column_transformer(("passthrough", ["a", "b"]))
    with sklearn.config_context(transform_output="pandas"):
        ours = cross_val_score(make_pipeline(*steps, SVC()), X, y, n_jobs=2, error_score="raise")
        theirs = model_selection.cross_val_score(make_pipeline(*steps, svm.SVC()), X, y)
    assert_allclose(ours, theirs, atol=0.004)  # one row of a fold


def test_a_failed_task_is_raised_and_the_threads_end():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError), Workers(3) as workers:
        workers.map(lambda k: 1 / (k - 5), range(50), WORTH_WATCHING)
    assert threading.active_count() == before


class Blas:
    """A library with four threads, as threadpoolctl presents one."""

    def __init__(self, internal_api, threading_layer, counts_by_thread):
        self.internal_api, self.threading_layer = internal_api, threading_layer
        self.state = threading.local() if counts_by_thread else self

    def get_num_threads(self):
        return getattr(self.state, "count", 4)

    def set_num_threads(self, count):
        self.state.count = count


@pytest.mark.parametrize(
    "kind", [("openblas", "pthreads", False), ("openblas", "openmp", True), ("mkl", "intel", True)]
)
def test_blas_has_one_thread_in_every_task_until_the_last_fit_ends(kind, monkeypatch):
    blas, seen = Blas(*kind), []
    monkeypatch.setattr(blas_threads, "_libraries", lambda: [blas])
    monkeypatch.setattr("pqsvm.runtime.threads.serial_blas", blas_threads._SerialBlas())

    def fit():
        with Workers(2) as workers:
            seen.extend([blas.get_num_threads(), *on_each_thread(workers, blas.get_num_threads)])

    with Workers(1):
        beside = threading.Thread(target=fit)
        beside.start()
        beside.join()
        assert blas.get_num_threads() == 1
    assert (seen, blas.get_num_threads()) == ([1, 1, 1], 4)


def test_a_lazy_attribute_waits_for_no_other_instance():
    meeting = threading.Barrier(2, timeout=10)

    class Lazy:
        @cached_property
        def place(self):
            return meeting.wait()

    first, second = Lazy(), Lazy()
    beside = threading.Thread(target=lambda: first.place)
    beside.start()
    assert second.place in (0, 1)
    beside.join()
    assert first.place + second.place == 1


def test_compiled_code_returns_nothing_whose_making_a_ctrl_c_could_crash():
    def is_plain(kind):
        if get_origin(kind) is tuple:
            return all(map(is_plain, get_args(kind)))
        return kind in (None, bool, int, float)

    ours = [own for own in ENTRIES if own.__module__.startswith("pqsvm.")]
    results = {own.__name__: own.py_func.__annotations__["return"] for own in ours}
    assert "solve_part" in results
    assert [name for name, kind in results.items() if not is_plain(kind)] == []
