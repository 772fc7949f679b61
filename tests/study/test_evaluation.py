import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pqsvm.study import evaluation, folds
from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.evaluation import evaluate, final_fit
from pqsvm.study.folds import inner_splits, outer_folds
from pqsvm.study.protocol import make_protocol
from pqsvm.study.space import Aim, Space
from pqsvm.study.tuning import tune


def overlapping(n=60):
    random = np.random.default_rng(0)
    y = np.arange(n) % 2
    return {"u": random.normal(y, 0.8), "v": 100 * random.normal(y, 1.5), "y": y}


@pytest.mark.parametrize("score", ["balanced_accuracy", "auc"])
def test_nested_predictions_are_those_of_a_scikit_learn_loop(examples_of, score):
    examples = examples_of(overlapping())
    protocol = make_protocol(examples, cv="3")
    ours = evaluate(
        protocol, Space(["rbf"], C=[0.05, 5.0], gamma=[0.1, 9.0], score=score)
    ).verdicts[0]
    for _, (train, test) in protocol.folds.splits():
        search = GridSearchCV(
            make_pipeline(StandardScaler(), sklearn.svm.SVC()),
            {"svc__C": [0.05, 5.0], "svc__gamma": [0.1, 9.0]},
            scoring=score.replace("auc", "roc_auc"),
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
    grouped = evaluate(make_protocol(examples_of(columns)), space).verdicts[0].figure("accuracy")
    leaky = evaluate(make_protocol(examples_of(columns, ignore=["subject"], group="none")), space)
    assert grouped.low < 0.5 < 0.9 < leaky.verdicts[0].value("accuracy")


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


@pytest.mark.parametrize(
    ("n_rows", "one_in", "n_splits"), [(900, 2, 5), (3000, 2, 2), (3000, 15, 3)]
)
def test_tuning_stops_once_enough_rows_of_each_class_are_scored(
    examples_of, n_rows, one_in, n_splits
):
    examples = examples_of(overlapping(n_rows) | {"y": np.arange(n_rows) % one_in == 0})
    assert len(folds.tuning_splits(examples, 0)) == n_splits


def test_a_class_of_one_row_is_never_predicted_for_that_row(examples_of):
    columns = overlapping()
    columns["y"][0] = 2
    space = Space(["linear"], others={"class_norms": [{2: 3.0}], "class_weight": ["balanced"]})
    verdicts = evaluate(make_protocol(examples_of(columns)), space).verdicts[0]
    assert verdicts.per_class[2]["sensitivity"][::3] == (0, 1)


def test_group_rules_on_a_hand_counted_case():
    truth, predicted = np.array([0, 0, 0, 0, 1, 0, 1, 1]), np.array([[0, 1, 0, 0, 1, 0, 1, 0]])
    groups = np.array([0, 0, 0, 1, 1, 1, 2, 2])
    sides = {"labels": ["normal", "abnormal"], "positive": 1}
    rows = ClassVerdicts(
        **sides, truth=truth, predicted=predicted, fold=groups[None], groups=groups
    )
    by_any, by_majority = rows.of_groups("any", None), rows.of_groups("majority", None)
    assert (by_any.truth.tolist(), by_any.predicted.tolist()) == ([0, 1, 1], [[1, 1, 1]])
    assert (by_majority.truth.tolist(), by_majority.predicted.tolist()) == ([0, 0, 1], [[0, 0, 1]])
    assert rows.of_groups("any", np.ones(8, dtype=int)).value("accuracy") == 1


@pytest.mark.parametrize("noise", [0.02, 1.0])
def test_the_narrow_tube_for_the_leaders_finds_the_best_of_the_whole_grid(examples_of, noise):
    random = np.random.default_rng(0)
    u, v = random.normal(size=(2, 200))
    y = np.sin(2 * u) + v + random.uniform(-noise, noise, 200)
    examples = examples_of({"u": u, "v": v, "y": y}, group="none")
    ours = tune(examples, Space(score="r2"))
    whole = tune(examples, Space(score="r2", others={"epsilon": [0.3, 0.05]}))
    assert ours.best == whole.best
    assert (len(ours.tried), len(whole.tried)) == (21 + 5, 42)


def test_regression_is_scikit_learns_on_a_standardised_target_in_any_units(examples_of):
    columns = overlapping()
    columns["y"] = 5e4 + 1e3 * np.sin(columns["u"])
    protocol = make_protocol(examples_of(columns), cv="3")
    space = Space(["rbf"], C=[3.0], gamma=[0.5], others={"epsilon": [0.1]}, score="r2")
    ours, (X, y) = evaluate(protocol, space).verdicts[0], (protocol.examples.X, columns["y"])
    machine = make_pipeline(StandardScaler(), sklearn.svm.SVR(C=3, gamma=0.5, epsilon=0.1))
    peer = TransformedTargetRegressor(machine, transformer=StandardScaler())
    splits = [split for _, split in protocol.folds.splits()]
    assert_allclose(ours.predicted[0], cross_val_predict(peer, X, y, cv=splits), atol=5)


@pytest.mark.parametrize("aim", [Aim("sensitivity", 0.9), Aim("specificity", 0.95)])
@pytest.mark.parametrize(("kernel", "C"), [("linear", 1e-4), ("rbf", 30.0)])
def test_a_threshold_gives_its_rate_on_new_rows(examples_of, aim, kernel, C):
    """A tiny C makes scores grow with the rows, and a large one parts the training rows."""
    examples = examples_of(overlapping(6000), group="none")
    train, new = examples.take(np.arange(1000)), examples.take(np.arange(1000, 6000))
    space = Space([kernel], C=[C], gamma=[5.0], aim=aim)
    evaluation = evaluate(make_protocol(train, test=new), space)
    assert evaluation.verdicts[0].value(aim.rate) == pytest.approx(aim.level, abs=0.025)
    model = final_fit(evaluation).model
    predicted = model.predict_features(model.preprocessor.transform(new.X))
    assert_array_equal(predicted, evaluation.verdicts[0].predicted[0])


def test_a_held_out_label_reaches_neither_threshold_nor_probabilities(examples_of):
    space = Space(["rbf"], C=[1.0], gamma=[1.0], aim=Aim("sensitivity", 0.8), probability=True)
    protocol = make_protocol(examples_of(overlapping()), cv="3")
    before, held_out = evaluate(protocol, space).verdicts[0], protocol.folds.of_row[0] == 0
    protocol.examples.y[held_out] ^= 1
    after = evaluate(protocol, space).verdicts[0]
    assert_array_equal(after.scores[0, held_out], before.scores[0, held_out])
    assert_array_equal(after.probabilities[0, held_out], before.probabilities[0, held_out])


def test_leaving_one_out_with_tuning_pools_scores_on_one_scale(examples_of):
    """Without class weights a tiny C gives every row about −1, and a large one does not."""
    columns = overlapping(45)
    columns["y"] = 1 * (np.arange(45) % 3 == 0)
    columns["u"] = np.random.default_rng(0).normal(1.5 * columns["y"])
    protocol = make_protocol(examples_of(columns), cv="loo")
    tuned = evaluate(protocol, Space(["linear"], C=[1e-4, 10.0], score="auc")).verdicts[0]
    raw = tuned.scores[0, :, 1]
    assert 5 < (np.abs(raw + 1) < 0.01).sum() < 43
    fixed = evaluate(protocol, Space(["linear"], C=[10.0])).verdicts[0]
    assert tuned.value("auc") == pytest.approx(fixed.value("auc"), abs=0.04)
