import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import recall_score

from pqsvm import metrics

TRUTH = np.array(["ill"] * 4 + ["well"] * 6)
PREDICTED = np.array(["ill"] * 3 + ["well"] * 5 + ["ill"] * 2)


def test_rates_of_a_hand_counted_case():
    assert metrics.sensitivity(TRUTH, PREDICTED, positive="ill").value == 3 / 4
    assert metrics.specificity(TRUTH, PREDICTED, positive="ill").value == 4 / 6
    assert metrics.sensitivity(TRUTH, PREDICTED).value == 4 / 6
    assert metrics.accuracy(TRUTH, PREDICTED).value == 7 / 10


@pytest.mark.parametrize("right", [0, 1, 17, 40])
@pytest.mark.parametrize("confidence", [0.9, 0.95])
def test_interval_is_scipys_wilson_interval(right, confidence):
    estimate = metrics.accuracy(np.ones(40), np.arange(40) < right, confidence=confidence)
    expected = stats.binomtest(right, 40).proportion_ci(confidence, "wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


def test_each_class_agrees_with_scikit_learn():
    truth, predicted = np.random.default_rng(0).integers(4, size=(2, 200))
    for label, rates in metrics.per_class(truth, predicted).items():
        for inside, rate in ((True, rates.sensitivity), (False, rates.specificity)):
            recall = recall_score(truth == label, predicted == label, pos_label=inside)
            assert rate.value == pytest.approx(recall)


def test_repeats_and_copies_of_a_subject_do_not_narrow_the_interval():
    once = metrics.accuracy(TRUTH, PREDICTED)
    assert metrics.accuracy(TRUTH, [PREDICTED] * 20) == once
    copies = np.repeat(np.arange(10), 7)
    grouped = metrics.accuracy(TRUTH[copies], PREDICTED[copies], groups=copies)
    assert grouped.high - grouped.low == pytest.approx(once.high - once.low, rel=0.05)


def test_corrected_t_is_the_paired_t_with_a_larger_variance():
    a, b = np.random.default_rng(1).random((2, 10))
    result = metrics.corrected_t_test(a, b, n_train=90, n_test=10)
    expected = stats.ttest_rel(a, b).statistic / np.sqrt(1 + 10 / 9)
    assert result.statistic == pytest.approx(expected)
    assert result.pvalue == pytest.approx(2 * stats.t.sf(abs(expected), 9))
    assert metrics.corrected_t_test(a, a, n_train=9, n_test=1).pvalue == 1


def test_sign_test_is_an_exact_binomial_test_of_the_disagreements():
    result = metrics.sign_test([1] * 9 + [0] * 2 + [1] * 5, [0] * 9 + [1] * 7)
    assert result.pvalue == pytest.approx(stats.binomtest(9, 11).pvalue)
    assert metrics.sign_test([1, 0], [1, 0]).pvalue == 1


@pytest.mark.parametrize(
    ("truth", "predicted", "cause"),
    [([0, 1], [0], "shape"), ([0, 1], ["0", "1"], "text"), ([0, np.nan], [0, 1], "NaN")],
)
def test_labels_that_cannot_be_compared_are_refused(truth, predicted, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.accuracy(truth, predicted)
