"""A file of each kind that a release saved, with the answers that the same release gave."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import pqsvm
from pqsvm.storage.model_file import FORMAT_VERSION

ANSWERS = {
    file.with_name(f"{name}.pqsvm"): answers
    for file in sorted(Path(__file__).parent.glob("format*/answers.json"))
    for name, answers in json.loads(file.read_text()).items()
}
X = np.asarray(pqsvm.datasets.load_iris(return_X_y=True)[0], float)[::3]
THINNED = sparse.csr_matrix(X * (X > 1.5))
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(size=np.where(X[:, 0] > 5.8, "big", "small"))
INPUTS = {
    "sparse-rbf": THINNED,
    "sparse-linear": THINNED,
    "precomputed": X @ X.T,
    "table": TABLE,
    "table-regression": TABLE,
    "table-threshold": TABLE,
    "libsvm-table": sparse.hstack([THINNED[:, :1] * 0, THINNED]).tocsr(),
}


@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_it_opens_with_the_same_answers_and_can_be_saved_again(path, tmp_path):
    rows, answers = INPUTS.get(path.stem, X)[::10], ANSWERS[path]
    released = pqsvm.load(path)
    pqsvm.save(released, tmp_path / "again")
    for model in (released, pqsvm.load(tmp_path / "again")):
        if "values" in answers:
            assert_allclose(model.predict(rows), answers["values"], atol=1e-9)
            continue
        assert list(map(str, model.predict(rows))) == answers["labels"]
        assert_allclose(model.decision_function(rows), answers["scores"], atol=1e-9)
        if "probabilities" in answers:
            # In format 1, the release's calibration before it bent them to agree with its labels.
            assert_allclose(model.predict_proba(rows), answers["probabilities"], atol=1e-9)


def test_todays_format_has_its_files():
    assert any(path.parent.name == f"format{FORMAT_VERSION}" for path in ANSWERS)
