import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import pqsvm
from pqsvm.runtime.outputs import atomic_write
from pqsvm.tables import limits

X, y = pqsvm.datasets.load_iris(return_X_y=True, as_frame=True)
FORMAT_1 = Path(__file__).with_name("iris-format-1.pqsvm")


def rewritten(folder, arrays=None, **changes):
    with np.load(FORMAT_1) as archive:
        entries = dict(archive) | (arrays or {})
    description = json.loads(entries["description"].tobytes()) | changes
    entries["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    np.savez(folder / "changed.npz", **entries)
    return folder / "changed.npz"


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [StandardScaler()],
        [StandardScaler(with_std=False), MinMaxScaler((-1, 1), clip=True)],
        [StandardScaler(with_mean=False, with_std=False)],
    ],
)
@pytest.mark.parametrize("kind", ["SVC", "LinearSVC"])
def test_a_loaded_model_gives_the_same_scores(tmp_path, steps, kind):
    machine = getattr(pqsvm, kind)()
    model = (make_pipeline(*steps, machine) if steps else machine).fit(X, y)
    pqsvm.save(model, tmp_path / "model")
    loaded = pqsvm.load(tmp_path / "model")
    assert_array_equal(loaded.decision_function(2 * X), model.decision_function(2 * X))
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_file_of_format_1_still_predicts_from_a_frame_in_any_column_order(tmp_path):
    model = pqsvm.load(FORMAT_1)
    shuffled = pd.concat([y, X.iloc[:, ::-1]], axis=1).rename(columns=str.upper)
    assert (model.predict(shuffled) == y).mean() > 0.95
    pqsvm.save(model, tmp_path / "again")
    assert_allclose(pqsvm.load(tmp_path / "again").predict_proba(X), model.predict_proba(X))


def test_other_objects_are_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="PCA"):
        pqsvm.save(make_pipeline(PCA(), pqsvm.SVC()).fit(X, y), tmp_path / "model")
    with pytest.raises(ValueError, match="not fitted"):
        pqsvm.save(pqsvm.SVC(), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "newer"),
        ({"labels": ["one"]}, "damaged.*no label"),
        ({"arrays": {"estimator.probability_slopes": np.array([np.nan, 1])}}, "not finite"),
        ({"arrays": {"estimator.probability_offsets": np.full(3, np.inf)}}, "not finite"),
        ({"kind": "other"}, "damaged"),
        ({"arrays": {"preprocessor.factor_": np.ones(3)}}, "damaged.*factor_"),
        ({"arrays": {"extra": np.array([print], dtype=object)}}, "damaged.*allow_pickle"),
    ],
)
def test_an_unsound_file_is_refused(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        pqsvm.load(rewritten(tmp_path, **changes))


def test_a_changed_byte_is_refused_or_harmless(tmp_path):
    data, expected = FORMAT_1.read_bytes(), pqsvm.load(FORMAT_1).decision_function(X)
    for place in np.random.default_rng(0).integers(len(data), size=150):
        (tmp_path / "m").write_bytes(data[:place] + bytes([data[place] ^ 5]) + data[place + 1 :])
        try:
            model = pqsvm.load(tmp_path / "m")
        except ValueError as error:
            assert str(tmp_path) in str(error)
        else:
            assert_array_equal(model.decision_function(X), expected)


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_BYTES", 1000)
    np.savez_compressed(tmp_path / "m.npz", zeros=np.zeros(2**18))
    with pytest.raises(ValueError, match="limit"):
        pqsvm.load(tmp_path / "m.npz")


def test_an_interrupted_write_leaves_the_old_file_and_a_finished_one_keeps_its_mode(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["model"])
    with atomic_write(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_linear_models_file_holds_no_training_row(tmp_path):
    rows = np.random.default_rng(0).standard_normal((40, 3))
    for kernel, holds_rows in (("linear", False), ("rbf", True)):
        model = pqsvm.SVC(kernel=kernel).fit(rows, np.arange(40) % 2)
        pqsvm.save(model, tmp_path / "model")
        found = sum(row.tobytes() in (tmp_path / "model").read_bytes() for row in rows)
        assert found == model.model_.stored_rows == holds_rows * len(model.support_)
