"""A real cluster on loopback. The witness is the same fit in memory."""

import json
import os
import signal
from contextlib import suppress

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import blobs, noisy_plane, plane
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from pqsvm import SVC, SVR, LinearSVC, LinearSVR, NotSeparableError, NuSVR, model_selection
from pqsvm.cli import main
from pqsvm.runtime import cluster
from pqsvm.solvers.linear.remote_rows import RemoteRows

WORKER_MEGABYTES = 900
pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def running():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    memory = f"{WORKER_MEGABYTES}MB"
    with (
        LocalCluster(n_workers=3, threads_per_worker=1, memory_limit=memory, **settings) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running):
    with Client(running.scheduler.address) as own:
        yield own


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear", p=1.5, q=4, class_weight="balanced"),
        SVC(kernel="linear", p=1, fit_intercept=False),
        SVC(kernel="linear", C=1e-9),
        LinearSVC("l1"),
        SVC(n_landmarks=12, class_norms={"a": np.inf, "b": np.inf}),
    ],
    ids=str,
)
def test_blocks_give_the_fit_in_memory(model):
    X, y = blobs(3, 60, 1.5)
    y, weights = np.array(["a", "b", "c"])[y], np.arange(180) % 3
    expected = clone(model).fit(X + 9, y, weights)
    lazy = da.from_array(X + 9, chunks=((50, 0, 100, 30), (1, 1)))
    model.fit(lazy, da.from_array(y, chunks=70), weights)
    assert_allclose(model.objective_, expected.objective_, rtol=2e-6)
    assert model.duality_gap_.max() <= 1e-6
    assert_allclose(
        model.decision_function(lazy).compute(), expected.decision_function(X + 9), atol=0.03
    )
    if hasattr(model, "n_landmarks") and model.n_landmarks:
        assert_array_equal(model.support_, expected.support_)


def test_a_lazy_prediction_keeps_its_own_model():
    X, y = blobs(2, 20, 5)
    model = LinearSVC().fit(X, y)
    lazy = model.predict(da.from_array(X, chunks=15))
    model.fit(X, 1 - y)
    assert_array_equal(lazy.compute(), y)


def test_data_frames(client):
    X, y = noisy_plane(300, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(label=np.array(["no", "yes"])[y])
    lazy = dd.from_pandas(frame, npartitions=3)
    model = LinearSVC().fit(lazy[list("abc")], lazy["label"])
    expected = LinearSVC().fit(frame[list("abc")], frame["label"])
    assert_allclose(model.objective_, expected.objective_, rtol=2e-6)
    assert_array_equal(
        model.predict(lazy[list("abc")]).compute(), expected.predict(frame[list("abc")])
    )


@pytest.mark.parametrize("step", ["merge", "shuffle", "set_index", "sort_values"])
def test_rows_keep_their_labels_and_weights_through_a_shuffle(step):
    X, y = blobs(2, 200, 5)
    keys = np.random.default_rng(0).integers(9, size=400)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, key=keys, weight=1.0 + keys)
    lazy, other = dd.from_pandas(frame, 8), dd.from_pandas(pd.DataFrame({"key": range(9)}), 4)
    lazy = lazy.merge(other, on="key") if step == "merge" else getattr(lazy, step)("key")
    model = LinearSVC().fit(lazy[["a", "b"]], lazy["y"], lazy["weight"])
    expected = LinearSVC().fit(frame[["a", "b"]], y, frame["weight"])
    assert_allclose(model.objective_, expected.objective_, rtol=2e-6)
    assert model.score(lazy[["a", "b"]], lazy["y"]) == 1


@pytest.mark.parametrize(
    "model",
    [LinearSVR(), SVR(kernel="linear", p=3), SVR(n_landmarks=9), NuSVR(kernel="linear")],
    ids=str,
)
def test_regression_on_blocks_gives_the_fit_in_memory(model):
    X, y = plane(120)
    y, weights, lazy = (
        500 + 9 * y,
        np.arange(120) % 3 * (np.arange(120) >= 40),
        da.from_array(X, 40),
    )
    expected = clone(model).fit(X, y, weights)
    assert_allclose(model.fit(lazy, y, weights).objective_, expected.objective_, rtol=2e-6)
    assert model.score(lazy, y) == pytest.approx(expected.score(X, y), abs=2e-3)


@pytest.mark.parametrize("can_be_reached", [False, True])
def test_a_wild_target_spoils_no_regression_on_blocks(can_be_reached):
    X, y = plane(120)
    X = np.column_stack([X, 1e3 * can_be_reached * (np.arange(120) == 0)])
    y[0] = 1e3 if can_be_reached else 1e9
    expected, found = (LinearSVR().fit(given, y) for given in (X, da.from_array(X, 60)))
    assert_allclose(found.objective_, expected.objective_, rtol=1e-4)
    assert_allclose(found.predict(X[1:]), expected.predict(X[1:]), atol=0.05)


def test_what_needs_memory_and_bad_blocks_are_named():
    X, y = noisy_plane(50, 2)
    for model, given, message in (
        (SVC(), X, "n_landmarks"),
        (SVC(kernel="linear", probability=True), X, "probability"),
        (LinearSVC(), np.where(X > 2, np.nan, X), "NaN"),
        (LinearSVC(), X[1:], "y has shape"),
        (LinearSVC(), X[:, 0], "two dimensions"),
        (LinearSVC(), X * 1e200, "overflow"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(da.from_array(given, chunks=20), y)
    with pytest.raises(NotSeparableError):
        SVC(kernel="linear", C=np.inf).fit(da.from_array(X, chunks=30), y)


def test_data_larger_than_a_worker(client):
    # Every block repeats the same rows, so the witness is one block with weights.
    X, y = noisy_plane(1000, 250, noise=3)
    copies, n_blocks = 10, 46
    blocks = da.map_blocks(
        lambda: np.tile(X, (copies, 1)), chunks=((1000 * copies,) * n_blocks, (250,)), dtype=float
    )
    assert blocks.nbytes > WORKER_MEGABYTES * 1e6
    model = LinearSVC(C=1e-6).fit(blocks, np.tile(y, copies * n_blocks))
    assert_allclose(
        model.objective_, LinearSVC(C=1e-6 * copies * n_blocks).fit(X, y).objective_, rtol=2e-6
    )


def test_a_worker_may_die_during_a_fit(client, monkeypatch):
    X, y = noisy_plane(600, 3)
    calls, step, victims = iter(range(10**6)), RemoteRows.total, []

    def total_with_a_death(self, *arguments, **options):
        if next(calls) == 40:
            holder = next(iter(client.who_has(self.shares[0]).values()))[0]
            victims.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(victims[0], signal.SIGKILL)
        return step(self, *arguments, **options)

    monkeypatch.setattr(RemoteRows, "total", total_with_a_death)
    model = SVC(kernel="linear").fit(da.from_array(X, chunks=200), y)
    assert victims
    assert_allclose(model.objective_, SVC(kernel="linear").fit(X, y).objective_, rtol=2e-6)
    client.wait_for_workers(3)


def test_grids_and_code_columns_spread_through_joblib(client, monkeypatch):
    X, y = blobs(4, 30, 1.5)
    model, grid = SVC(multiclass="binary_complete", tol=1e-8), {"C": [0.1, 10], "gamma": [0.1, 1]}
    expected = model_selection.GridSearchCV(model, grid).fit(X, y)
    spreads, parallel = [], joblib.Parallel
    monkeypatch.setattr(
        cluster.joblib, "Parallel", lambda **options: spreads.append(1) or parallel(**options)
    )
    with joblib.parallel_config(backend="dask"):
        search = model_selection.GridSearchCV(model, grid).fit(X, y)
    assert len(spreads) == 2
    assert_array_equal(
        search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"]
    )
    assert_allclose(search.decision_function(X), expected.decision_function(X), atol=1e-7)


def test_the_command_line_takes_a_scheduler(running, capsys):
    results = []
    for more in ([], ["--scheduler", running.scheduler.address]):
        with suppress(SystemExit):
            main(["evaluate", "iris", "--kernel", "rbf", "--cv", "2", "--json", *more])
        results.append(json.loads(capsys.readouterr().out)["accuracy"])
    assert results[0] == results[1] > 0.9
