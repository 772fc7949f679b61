"""Input that skips scikit-learn's checks gives what those checks would have."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from pqsvm import SVC, SVR, InputError
from pqsvm.estimators import inputs

NUMBERS = np.random.default_rng(0).integers(0, 9, (12, 3))
FRAME = pd.DataFrame(NUMBERS / 7, columns=list("abc"))
LABELS = np.arange(12) % 2
PLAIN_X = {
    "list": NUMBERS.tolist(),
    "list of float32 rows": list(NUMBERS.astype(np.float32)),
    "frame": FRAME,
    "float32": FRAME.astype(np.float32),
    "mixed": FRAME.assign(a=NUMBERS[:, 0], b=NUMBERS[:, 1] > 4),
    "float32 and flags": FRAME.astype(np.float32).assign(b=NUMBERS[:, 1] > 4),
}
OTHER_X = {
    "unnamed": pd.DataFrame(NUMBERS),
    "nullable": FRAME.astype("Float64"),
    "sparse": FRAME.astype(pd.SparseDtype(float, 0)),
    "numbers as text": NUMBERS.astype(str).tolist(),
    "missing": FRAME.where(FRAME > 0),
    "ragged": [[1.0], [1.0, 2.0]],
    "repeated names": FRAME.set_axis(list("aab"), axis=1),
    "empty": FRAME[:0],
}
TARGETS = {
    "list": LABELS.tolist(),
    "series": pd.Series(LABELS),
    "floats": pd.Series(LABELS * 1.0),
    "text": pd.Series(np.where(LABELS, "yes", "no")),
    "objects": pd.Series(np.where(LABELS, "yes", "no"), dtype=object),
    "categories": pd.Series(np.where(LABELS, "yes", "no"), dtype="category"),
    "nullable": pd.Series(LABELS, dtype="Int64"),
    "missing text": pd.Series(["yes", "no", None] * 4),
    "fractions": pd.Series(LABELS / 3),
}


def outcome(function):
    try:
        return function()
    except (ValueError, TypeError) as error:
        return type(error)


def features(X):
    model = SVC()
    values = inputs.checked_features(model, X, reset=True)
    names = getattr(model, "feature_names_in_", np.array([]))
    table = values.toarray() if sparse.issparse(values) else values
    return type(values), values.dtype, table.tolist(), names.dtype, names.tolist()


@pytest.mark.parametrize("name", PLAIN_X | OTHER_X)
def test_features_are_those_of_the_full_check(monkeypatch, name):
    X = (PLAIN_X | OTHER_X)[name]
    with monkeypatch.context() as patch:
        if name in PLAIN_X:
            patch.setattr(inputs, "validate_data", None)
        quick = outcome(lambda: features(X))
    monkeypatch.setattr(inputs, "_is_plain", lambda X: False)
    assert quick == outcome(lambda: features(X))


@pytest.mark.parametrize("model", [SVC(), SVR()], ids=str)
@pytest.mark.parametrize("name", TARGETS)
def test_targets_are_those_of_the_full_check(monkeypatch, model, name):
    def targets():
        found = inputs.checked_targets(model, TARGETS[name], None, 12)
        return found.values.tolist(), found.classes.dtype, found.classes.tolist()

    quick = outcome(targets)
    monkeypatch.setattr(inputs, "_as_vector", lambda y: y)
    assert quick == outcome(targets)


def test_names_are_checked_and_forgotten(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "check_array", None)
        model = SVC().fit(FRAME, TARGETS["text"])
    assert_array_equal(model.feature_names_in_, list("abc"))
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[list("cba")])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(NUMBERS.tolist())
    assert not hasattr(model.fit(NUMBERS / 7, LABELS), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(FRAME)


def test_missing_labels_and_groups_are_named_as_the_cause():
    with pytest.raises(InputError, match="y mixes labels of different types, or has missing"):
        SVC().fit(FRAME, pd.Series(["a", "b", None] * 4, dtype="string"))
    with pytest.raises(InputError, match="groups mixes different types, or has missing"):
        SVC(probability=True).fit(FRAME, LABELS, groups=["a", "b", None] * 4)
