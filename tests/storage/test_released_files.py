"""A file of each kind that a release saved, with the answers that the same release gave."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import pqsvm

FOLDER = Path(__file__).with_name("format1")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
X = np.asarray(pqsvm.datasets.load_iris(return_X_y=True)[0], float)[::3]
THINNED = sparse.csr_matrix(X * (X > 1.5))
INPUTS = {
    "sparse-rbf": THINNED,
    "sparse-linear": THINNED,
    "precomputed": X @ X.T,
    "table": pd.DataFrame(X, columns=list("abcd")).assign(
        size=np.where(X[:, 0] > 5.8, "big", "small")
    ),
    "libsvm-table": sparse.hstack([THINNED[:, :1] * 0, THINNED]).tocsr(),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_it_opens_with_the_same_answers_and_can_be_saved_again(name, tmp_path):
    rows, released = INPUTS.get(name, X)[::10], pqsvm.load(FOLDER / f"{name}.pqsvm")
    pqsvm.save(released, tmp_path / "again")
    for model in (released, pqsvm.load(tmp_path / "again")):
        assert list(map(str, model.predict(rows))) == ANSWERS[name]["labels"]
        assert_allclose(model.decision_function(rows), ANSWERS[name]["scores"], atol=1e-9)
        if "probabilities" in ANSWERS[name]:
            # The release's own calibration, before it bent the values to agree with its labels.
            assert_allclose(model.predict_proba(rows), ANSWERS[name]["probabilities"], atol=1e-9)
