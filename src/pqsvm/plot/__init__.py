"""Pictures of models and results. Each function draws on `ax`, or on a new figure, and returns it.

Needs the `plot` extra.
"""

from pqsvm.plot.models import boundary, tuning_heat_map, weights
from pqsvm.plot.results import (
    calibration,
    confusion_matrix,
    importance,
    predicted_values,
    residuals,
    roc_curve,
)

__all__ = [
    "boundary",
    "calibration",
    "confusion_matrix",
    "importance",
    "predicted_values",
    "residuals",
    "roc_curve",
    "tuning_heat_map",
    "weights",
]
