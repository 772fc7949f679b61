"""Exchanging one column's term in a wide table gives what predicting again would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pqsvm.study import swapping
from pqsvm.study.fitting import fit_setting
from pqsvm.study.space import Space

TARGETS = {"two classes": np.arange(48) % 2, "four": np.arange(48) % 4, "amount": np.arange(48) / 7}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "setting",
    [
        {"kernel": "linear"},
        {"kernel": "linear", "p": np.inf},
        {"kernel": "rbf", "gamma": 0.002},
        {"kernel": "rbf", "gamma": 0.002, "n_landmarks": 20},
    ],
    ids=str,
)
def test_exchanged_terms_give_the_outputs_of_predicting_again(
    examples_of, monkeypatch, target, setting
):
    random, y = np.random.default_rng(0), TARGETS[target]
    columns = {f"g{j}": 1e4 + random.normal(y * (j < 9)) for j in range(swapping.WIDE)}
    columns["allele"] = random.choice(["AA", "AB", "BB"], 48)
    examples = examples_of(columns | {"y": y}, group="none")
    named = {f"svm__{name}": value for name, value in setting.items()}
    model = fit_setting(examples, Space(), named | {"prepare__scale": "none"})
    model.threshold = 0.2 * (target == "two classes")
    features = model.preprocessor.transform(examples.X)
    with monkeypatch.context() as patch:
        patch.setattr(swapping, "outputs", None)
        exchanged = list(swapping.swapped_outputs(model, features[:10], features[10:20]))
    monkeypatch.setattr(swapping, "WIDE", np.inf)
    again = list(swapping.swapped_outputs(model, features[:10], features[10:20]))
    assert len(again) == len(columns) and np.ptp(again, axis=0).max() > 1e-3
    assert_allclose(exchanged, again, atol=1e-7)
