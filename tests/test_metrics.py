import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as peer
from sklearn.linear_model import LogisticRegression

from pqsvm import metrics

TRUTH = np.array(["ill"] * 4 + ["well"] * 6)
PREDICTED = np.array(["ill"] * 3 + ["well"] * 5 + ["ill"] * 2)


def test_rates_of_a_hand_counted_case():
    assert metrics.sensitivity(TRUTH, PREDICTED, positive="ill").value == 3 / 4
    assert metrics.specificity(TRUTH, PREDICTED, positive="ill").value == 4 / 6
    assert metrics.sensitivity(TRUTH, PREDICTED).value == 4 / 6
    assert metrics.accuracy(TRUTH, PREDICTED).value == 7 / 10
    assert metrics.ppv(TRUTH, PREDICTED, positive="ill")[::3] == (3 / 5, 5)
    assert metrics.npv(TRUTH, PREDICTED, positive="ill")[::3] == (4 / 5, 5)
    assert metrics.balanced_accuracy(TRUTH, PREDICTED).value == pytest.approx((3 / 4 + 4 / 6) / 2)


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
            recall = peer.recall_score(truth == label, predicted == label, pos_label=inside)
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


def test_auc_and_brier_are_scikit_learns_for_two_classes_and_for_three():
    random = np.random.default_rng(0)
    truth = np.arange(90) % 3
    chances = special.softmax(random.normal(np.eye(3)[truth]).round(), axis=1)
    area = peer.roc_auc_score(truth, chances, multi_class="ovr")
    assert metrics.auc(truth, chances).value == pytest.approx(area)
    assert metrics.brier(truth, chances).value == pytest.approx(
        peer.brier_score_loss(truth, chances)
    )
    for ours, theirs in ((metrics.auc, peer.roc_auc_score), (metrics.brier, peer.brier_score_loss)):
        expected = pytest.approx(theirs(truth == 1, chances[:, 1]))
        assert ours(truth == 1, chances[:, 1]).value == expected
        assert ours(truth, chances, positive=1).value == expected


def test_auc_by_folds_ignores_each_folds_scale():
    truth, fold = np.arange(80) % 2, np.arange(80) // 20
    scores = np.random.default_rng(0).normal(truth)
    mean = np.mean([peer.roc_auc_score(truth[fold == k], scores[fold == k]) for k in range(4)])
    rescaled = metrics.auc(truth, scores * 10.0**fold - 7 * fold, folds=fold)
    assert rescaled.value == pytest.approx(mean)
    assert rescaled == metrics.auc(truth, scores, folds=fold)


def test_calibration_slope_is_a_logistic_regression_and_sees_overconfidence():
    random = np.random.default_rng(0)
    odds = random.normal(0, 1.5, 2000)
    truth = random.random(2000) < special.expit(odds)
    slope = metrics.calibration_slope(truth, special.expit(2 * odds))
    fitted = LogisticRegression(C=np.inf, tol=1e-9).fit(2 * odds[:, None], truth)
    assert slope.value == pytest.approx(fitted.coef_.item(), abs=1e-5)
    assert slope.low < 0.5 < slope.high < 0.6
    assert np.isnan(metrics.calibration_slope([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9]).value)


def test_regression_figures_are_scikit_learns():
    truth, noise = np.random.default_rng(0).normal(1e4, 3, (2, 50))
    predicted = truth + (noise - 1e4) / 2
    peers = peer.r2_score, peer.root_mean_squared_error, peer.mean_absolute_error
    for ours, theirs in zip((metrics.r2, metrics.rmse, metrics.mae), peers, strict=True):
        value, low, high, _ = ours(truth, predicted)
        assert value == pytest.approx(theirs(truth, predicted)) and low < value < high
    assert metrics.r2(truth, truth).value == 1 and metrics.rmse(truth, truth).value == 0


def coverage(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


@pytest.mark.parametrize("n_groups", [5, 10, 20])
@pytest.mark.parametrize(("a", "b"), [(8, 2), (2, 2), (0.9, 0.1)])
def test_accuracy_holds_its_level_with_few_groups(n_groups, a, b):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(n_groups), 50)
    hits = random.random((300, len(groups))) < random.beta(a, b, (300, n_groups))[:, groups]
    estimates = [metrics.accuracy(own | True, own, groups=groups) for own in hits]
    assert coverage(estimates, a / (a + b)) >= 0.93


def test_many_groups_of_unrelated_rows_get_nearly_the_interval_of_rows():
    hits = np.random.default_rng(0).random(2000) < 0.8
    by_rows = metrics.accuracy(hits | True, hits)
    by_groups = metrics.accuracy(hits | True, hits, groups=np.arange(2000) // 10)
    assert by_groups.high - by_groups.low < 1.2 * (by_rows.high - by_rows.low)


@pytest.mark.parametrize("sizes", [[50] * 10, [1, 2, 5, 20, 40, 132]])
def test_an_error_never_raises_a_limit(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    places = np.random.default_rng(0).permutation(len(groups))
    for order in (places, np.arange(len(groups))):
        wrong = range(0, len(groups), 1 + len(groups) // 250)
        limits = [metrics.accuracy(order >= 0, order >= n, groups=groups)[1:3] for n in wrong]
        assert np.diff(limits, axis=0).max() < 1e-9


@pytest.mark.parametrize("n_groups", [8, 30])
def test_the_other_figures_hold_their_level_with_subjects_that_differ(n_groups):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(n_groups), 10)
    ill, found = groups % 2 == 1, {}
    for _ in range(200):
        noise, value = (random.normal(size=(2, n_groups))[:, groups]) * 0.8
        noise += random.normal(0, 0.6, len(groups))
        score = ill - 0.5 + noise  # the true log odds, and 1 apart between the classes
        for name, predicted in (("auc", score), ("brier", special.expit(score))):
            found.setdefault(name, []).append(getattr(metrics, name)(ill, predicted, groups=groups))
        for name, truth, predicted in (
            ("calibration_slope", ill, special.expit(score)),
            ("observed_expected", ill, special.expit(score)),
            *((name, ill, score > 0) for name in ("balanced_accuracy", "ppv", "npv")),
            *((name, 2.5 * value, 2.5 * value + noise) for name in ("r2", "rmse", "mae")),
        ):
            found.setdefault(name, []).append(
                getattr(metrics, name)(truth, predicted, groups=groups)
            )
    truths = dict.fromkeys(["balanced_accuracy", "ppv", "npv"], special.ndtr(0.5)) | {
        "auc": special.ndtr(0.5**0.5),
        "brier": stats.norm(-0.5).expect(lambda score: special.expit(score) ** 2),
        "calibration_slope": 1,
        "observed_expected": 1,
        "r2": 0.75,
        "rmse": 1,
        "mae": np.sqrt(2 / np.pi),
    }
    for name, estimates in found.items():
        existing = [estimate for estimate in estimates if not np.isnan(estimate.low)]
        assert len(existing) > 190 and coverage(existing, truths[name]) >= 0.93, name


def test_a_weighted_sign_test_is_exact_for_equal_sizes_and_follows_the_mean():
    a, b = [3] * 9 + [0] * 2, [0] * 9 + [3] * 2
    exact = stats.binomtest(9, 11).pvalue
    assert metrics.sign_test(a, b, weighted=True).pvalue == pytest.approx(exact)
    many_small, few_large = [1] * 40 + [0] * 4, [0] * 40 + [10] * 4
    assert metrics.sign_test(many_small, few_large).pvalue < 1e-6
    assert metrics.sign_test(many_small, few_large, weighted=True).pvalue == 1
