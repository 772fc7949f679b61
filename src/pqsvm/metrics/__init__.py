"""How good predictions are, each figure with an interval; and tests between models.

Predictions have one value for each row, or the shape (repeats, rows) from repeated
cross-validation. Repeats are averaged: they add no rows, so they do not narrow an interval.
`groups` names the subject of each row, and widens the intervals as far as a subject's rows agree.
"""

from pqsvm.metrics.intervals import Estimate
from pqsvm.metrics.probabilities import brier, calibration_slope, observed_expected
from pqsvm.metrics.ranking import auc
from pqsvm.metrics.rates import (
    ClassRates,
    accuracy,
    balanced_accuracy,
    npv,
    per_class,
    ppv,
    sensitivity,
    specificity,
)
from pqsvm.metrics.regression import mae, r2, rmse
from pqsvm.metrics.significance import Difference, against_best, corrected_t_test, sign_test

__all__ = [
    "ClassRates",
    "Difference",
    "Estimate",
    "accuracy",
    "against_best",
    "auc",
    "balanced_accuracy",
    "brier",
    "calibration_slope",
    "corrected_t_test",
    "mae",
    "npv",
    "observed_expected",
    "per_class",
    "ppv",
    "r2",
    "rmse",
    "sensitivity",
    "sign_test",
    "specificity",
]
