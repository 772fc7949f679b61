"""Bring the contents of an older model file up to today's format."""

import numpy as np

from pqsvm.storage.plain import Arrays, Description


def from_format_1(description: Description, arrays: Arrays) -> None:
    """Format 1 held only `SVC` and `LinearSVC`, and less of how the latter was trained."""
    estimator = description["estimator"]
    n_classes, n_machines = arrays["estimator.code"].shape
    arrays["estimator.epsilon"] = np.zeros(n_machines)
    if estimator["class"] == "LinearSVC":
        estimator |= {"n_rows": 0, "fit_status": 0}
        arrays["estimator.n_iter"] = np.full(n_machines, int(estimator["n_iter"]))
        arrays["estimator.margins"] = np.full((n_machines, 2), np.nan)
        arrays["estimator.class_weight"] = np.ones(n_classes)
    if (slopes := arrays.get("estimator.probability_slopes")) is not None:
        # All classes shared their slopes.
        n_present = len(arrays["estimator.probability_offsets"])
        arrays["estimator.probability_slopes"] = np.repeat(slopes[:, None], n_present, axis=1)
    if description["kind"] == "table":
        description |= {"threshold": 0.0, "target_offset": 0.0, "target_scale": 1.0}
