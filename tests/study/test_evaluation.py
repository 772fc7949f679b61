import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pqsvm.study import evaluation, folds
from pqsvm.study.evaluation import evaluate
from pqsvm.study.folds import inner_splits, outer_folds
from pqsvm.study.protocol import make_protocol
from pqsvm.study.space import Space
from pqsvm.study.verdicts import Verdicts


def overlapping(n=60):
    random = np.random.default_rng(0)
    y = np.arange(n) % 2
    return {"u": random.normal(y, 0.8), "v": 100 * random.normal(y, 1.5), "y": y}


def test_nested_predictions_are_those_of_a_scikit_learn_loop(examples_of):
    examples = examples_of(overlapping())
    protocol = make_protocol(examples, cv="3")
    ours = evaluate(protocol, Space(["rbf"], C=[0.05, 5.0], gamma=[0.1, 9.0])).verdicts[0]
    for _, (train, test) in protocol.folds.splits():
        search = GridSearchCV(
            make_pipeline(StandardScaler(), sklearn.svm.SVC()),
            {"svc__C": [0.05, 5.0], "svc__gamma": [0.1, 9.0]},
            cv=inner_splits(examples.take(train), 0),
        ).fit(examples.X[train], examples.y[train])
        assert_allclose(
            ours.scores[0, test, 1], search.decision_function(examples.X[test]), atol=0.02
        )


def test_leave_one_out_is_scikit_learns(examples_of):
    examples = examples_of(overlapping(30))
    ours = evaluate(make_protocol(examples, cv="loo"), Space(["linear"], C=[1.0])).verdicts[0]
    peer = make_pipeline(StandardScaler(), sklearn.svm.SVC(kernel="linear"))
    assert_array_equal(
        ours.predicted[0], cross_val_predict(peer, examples.X, examples.y, cv=LeaveOneOut())
    )


def test_a_held_out_row_does_not_reach_its_folds_model(examples_of):
    columns = overlapping() | {"town": ["p", "q", "r"] * 20}
    protocol = make_protocol(examples_of(columns), cv="holdout")
    before = evaluate(protocol, Space(scale=["none"], kernel=["rbf"])).verdicts[0].scores
    row = np.flatnonzero(protocol.folds.of_row[0] == 0)[0]
    columns["u"][row], columns["town"][row] = 1e6, "elsewhere"
    changed = make_protocol(examples_of(columns), cv="holdout")
    after = evaluate(changed, Space(scale=["none"], kernel=["rbf"])).verdicts[0].scores
    assert_allclose(after[0, 1:], before[0, 1:])


def test_repeated_measures_of_noise_score_as_chance_by_default(examples_of):
    random = np.random.default_rng(1)
    subject = np.repeat(np.arange(40), 4)
    features = random.normal(size=(5, 40))[:, subject] + random.normal(0, 0.01, (5, 160))
    columns = dict(zip("abcde", features, strict=True)) | {"subject": subject, "y": subject % 2}
    space = Space(["rbf"], C=[10.0], gamma=[1.0])
    grouped = evaluate(make_protocol(examples_of(columns)), space).verdicts[0].accuracy
    leaky = evaluate(make_protocol(examples_of(columns, ignore=["subject"])), space)
    assert grouped.low < 0.5 < 0.9 < leaky.verdicts[0].accuracy.value


@pytest.mark.parametrize("cv", ["4", "3x2", "loo", "holdout"])
def test_no_fold_outer_or_inner_divides_a_group(examples_of, cv):
    examples = examples_of(overlapping() | {"g": np.arange(60) // 5}, group="g")
    for _, (train, test) in outer_folds(examples, cv, 0).splits():
        assert not set(examples.groups[train]) & set(examples.groups[test])
        inner = examples.take(train)
        for fit, check in inner_splits(inner, 0):
            assert not set(inner.groups[fit]) & set(inner.groups[check])


def test_folds_keep_the_shares_of_the_classes_whatever_their_order(examples_of):
    plain, flipped = (examples_of(overlapping(), positive=label) for label in "10")
    of_row = outer_folds(plain, "5", 0).of_row
    assert_array_equal(of_row, outer_folds(flipped, "5", 0).of_row)
    assert np.bincount(of_row[0], plain.y).tolist() == [6] * 5


def test_a_large_table_gets_one_split_and_one_tuning(examples_of, monkeypatch):
    monkeypatch.setattr(folds, "LARGE", 40)
    result = evaluate(make_protocol(examples_of(overlapping())), Space(["linear"]))
    assert len(result.verdicts[0].truth) == 12
    assert evaluation.final_fit(result).tuning is result.last_tuning


def test_a_class_of_one_row_is_never_predicted_for_that_row(examples_of):
    columns = overlapping()
    columns["y"][0] = 2
    space = Space(["linear"], others={"class_norms": [{2: 3.0}], "class_weight": ["balanced"]})
    verdicts = evaluate(make_protocol(examples_of(columns)), space).verdicts[0]
    assert verdicts.per_class[2].sensitivity[::3] == (0, 1)


def test_group_rules_on_a_hand_counted_case():
    truth, predicted = np.array([0, 0, 0, 0, 1, 0, 1, 1]), np.array([[0, 1, 0, 0, 1, 0, 1, 0]])
    groups = np.array([0, 0, 0, 1, 1, 1, 2, 2])
    rows = Verdicts(["normal", "abnormal"], 1, truth, predicted, groups[None], groups)
    by_any, by_majority = rows.of_groups("any", None), rows.of_groups("majority", None)
    assert (by_any.truth.tolist(), by_any.predicted.tolist()) == ([0, 1, 1], [[1, 1, 1]])
    assert (by_majority.truth.tolist(), by_majority.predicted.tolist()) == ([0, 0, 1], [[0, 0, 1]])
    assert rows.of_groups("any", np.ones(8, dtype=int)).accuracy.value == 1


def test_one_more_error_in_each_of_three_folds_is_not_significant():
    truth, fold = np.zeros(30, dtype=int), np.arange(30)[None] % 3
    a, b = (Verdicts(["a", "b"], 1, truth, (np.arange(30) < n)[None] * 1, fold) for n in (0, 3))
    assert a.pvalue_against(b) == pytest.approx(0.25)
