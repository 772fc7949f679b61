"""Tests between methods, and against chance, hold their level and still find real differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import f1_score, matthews_corrcoef

from pqsvm.report.summary import warnings_of
from pqsvm.study import permutation
from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.comparison import Contender, Entry, rank
from pqsvm.study.evaluation import evaluate
from pqsvm.study.findings import Findings
from pqsvm.study.permutation import permutation_test, shuffled_labels
from pqsvm.study.protocol import make_protocol
from pqsvm.study.space import Space


def judged(truth, score, n_folds=1):
    return ClassVerdicts(
        labels=["no", "yes"],
        positive=1,
        truth=truth,
        predicted=1 * (score[None] > 0),
        fold=np.arange(len(truth))[None] // 5 % n_folds,
        scores=np.stack([-score, score], axis=1)[None],
    )


def standings(verdicts, score):
    return rank([Entry(Contender("", "", Space()), [own]) for own in verdicts], score)


@pytest.mark.parametrize(
    ("score", "n_folds"), [("accuracy", 1), ("balanced_accuracy", 1), ("accuracy", 5)]
)
def test_the_best_of_many_equal_methods_seldom_earns_another_a_star(score, n_folds):
    random, truth, starred = np.random.default_rng(0), 1 * (np.arange(1000) % 5 == 0), 0
    for _ in range(200):
        ranking = [judged(truth, random.normal(2 * truth - 1), n_folds) for _ in range(25)]
        ranking.sort(key=lambda verdicts: -verdicts.merit(score))
        # A star needs a large lead, so the last few methods are enough to look at.
        starred += any(ranking[0].pvalue_against(own, score, 25) < 0.05 for own in ranking[-2:])
    assert starred <= 10


def test_methods_are_ranked_and_tested_by_the_score_asked_for():
    truth = 1 * (np.arange(2000) % 10 == 0)
    score = np.random.default_rng(0).normal(2 * truth - 1)
    even, timid = judged(truth, score), judged(truth, score - 1.5)
    for name, winner in (("accuracy", timid), ("balanced_accuracy", even)):
        first, second = standings([even, timid], name)
        assert first.verdicts is winner and second.significant
    assert standings([even, timid], "auc")[1].pvalue == 1


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("auc", None),
        ("f1_macro", lambda *labels: f1_score(*labels, average="macro")),
        ("matthews_corrcoef", matthews_corrcoef),
    ],
)
def test_the_rows_gains_add_up_to_the_lead(name, peer):
    random, truth = np.random.default_rng(0), 1 * (np.arange(500) % 4 == 0)
    a, b = (judged(truth, random.normal(size * (2 * truth - 1)), 5) for size in (1.0, 0.7))
    gains = a.gains_over(b, name)
    total = gains.mean() if name == "auc" else gains.sum()
    assert total == pytest.approx(a.value(name) - b.value(name), rel=0.02)
    assert peer is None or a.value(name) == pytest.approx(peer(truth, a.predicted[0]))


def test_one_more_error_in_each_of_three_folds_is_not_significant():
    truth, first_of_fold = np.zeros(15, dtype=int), np.arange(15) % 5 == 0
    a, b = judged(truth, truth - 1.0, 3), judged(truth, first_of_fold - 0.5, 3)
    assert a.pvalue_against(b, "accuracy") == pytest.approx(0.25)


def test_shuffling_keeps_the_likeness_of_labels_within_groups():
    groups = np.repeat(np.arange(9), [2, 2, 3, 4, 1, 5, 3, 3, 4])
    y = np.array([0, 0, 1, 1, 0, 0, 0, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0, 0, 1, 0, 1, 1, 0, 1, 0, 1])
    random, seen = np.random.default_rng(0), set()
    for _ in range(50):
        shares = np.bincount(groups, shuffled_labels(y, groups, random)) / np.bincount(groups)
        assert sorted(shares[:6]) == [0, 0, 0, 1, 1, 1]
        assert_array_equal(np.sort(shares[6:]), [1 / 3, 1 / 2, 2 / 3])
        seen.add(tuple(shares))
    assert len(seen) > 20


def test_the_p_value_of_subjects_with_random_labels_is_not_small(examples_of):
    """Shuffling single rows would make the many copies of a lucky subject look like evidence."""
    random, subject, pvalues = np.random.default_rng(0), np.repeat(np.arange(12), 8), []
    space = Space(["linear"], C=[1.0], others={"class_weight": ["balanced"]})
    for _ in range(20):
        u = random.normal(size=12)[subject] + random.normal(0, 0.01, 96)
        examples = examples_of({"u": u, "g": subject, "y": subject % 2}, group="g")
        evaluation = evaluate(make_protocol(examples, cv="2"), space)
        pvalues.append(permutation_test(evaluation, 19).pvalue)
    assert np.mean(pvalues) > 0.4 and np.sum(np.array(pvalues) <= 0.05) <= 2


def test_cross_validated_noise_seldom_passes_for_better_than_a_guess(examples_of):
    random, y = np.random.default_rng(0), 1 * (np.arange(120) % 3 == 0)
    first = examples_of(dict(zip("abcde", random.normal(size=(5, 120)), strict=True)) | {"y": y})
    space, passed = Space(["linear"], C=[1.0], others={"class_weight": ["balanced"]}), []
    for _ in range(200):
        protocol = make_protocol(replace(first, X=random.normal(size=(120, 5))))
        found = Findings(protocol, evaluate(protocol, space).verdicts, space.score)
        passed.append([not found.lost_to_guessing, not warnings_of(found)])
    by_interval_alone, without_a_word = np.mean(passed, axis=0)
    assert without_a_word <= 0.025 < by_interval_alone


def test_processes_change_no_p_value(examples_of, monkeypatch):
    random, y = np.random.default_rng(1), np.arange(40) % 2
    protocol = make_protocol(examples_of({"u": random.normal(0.3 * y), "y": y}), cv="2")
    evaluation = evaluate(protocol, Space(["linear"], C=[0.1, 1.0]))
    here, pools, parallel = permutation_test(evaluation, 30), [], permutation.Parallel
    monkeypatch.setattr(permutation, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(permutation, "Parallel", lambda n, **k: pools.append(n) or parallel(n, **k))
    assert permutation_test(evaluation, 30) == here and 0 < here.n_as_good < 30
    assert pools == [-1]
