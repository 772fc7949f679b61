"""A fitted estimator as plain data: a description that JSON can hold, and arrays of numbers."""

import numpy as np

from pqsvm.estimators.base import SupportVectorMachine, WithSupport
from pqsvm.estimators.parameters import recipe_of
from pqsvm.kernels.basis import Weights
from pqsvm.kernels.expansion import Expansion
from pqsvm.kernels.formulas import KINDS, Formula
from pqsvm.model.decoding import DECODINGS
from pqsvm.model.fitted import Features, Model, Support, Training, for_prediction
from pqsvm.model.heads import Classifier, Head
from pqsvm.model.planes import Planes
from pqsvm.model.probability import Calibration
from pqsvm.model.scheme import Scheme
from pqsvm.storage.plain import (
    Arrays,
    Description,
    checked,
    checked_matrix,
    expect,
    expect_within,
    matrix_arrays,
    plain,
    restored,
)
from pqsvm.svm import ESTIMATORS
from pqsvm.training.classifying import Classifying
from pqsvm.training.tasks import Targets, Task

_CLASSES = {kind.__name__: kind for kind in ESTIMATORS}


def estimator_to_state(estimator: SupportVectorMachine) -> tuple[Description, Arrays]:
    model, training = estimator.model_, estimator.model_.training
    description = {
        "class": type(estimator).__name__,
        "parameters": {name: plain(value) for name, value in estimator.get_params().items()},
        "n_features": int(estimator.n_features_in_),
        "feature_names": plain(getattr(estimator, "feature_names_in_", None)),
        "n_rows": int(training.n_rows),
        "fit_status": int(not training.converged),
    }
    arrays = {"intercept": model.intercept}
    arrays |= {name: v for name, v in training._asdict().items() if isinstance(v, np.ndarray)}
    if isinstance(head := model.head, Classifier):
        description |= {
            "classes": plain(head.classes),
            "class_dtype": head.classes.dtype.str,
            "design": head.scheme.design,
            "decoding": head.scheme.decoding,
        }
        arrays |= {"code": head.scheme.code, "exponents": head.exponents}
        if head.calibration is not None:
            arrays["probability_slopes"], arrays["probability_offsets"] = head.calibration
    if isinstance(features := model.features, Planes):
        arrays |= matrix_arrays(features.coef, "coef", "coef")
    elif isinstance(features.kernel, Formula):
        description["kernel"] = [list(KINDS)[features.kernel.kind], *features.kernel[1:]]
    else:
        description["kernel"] = plain(features.kernel) or ["precomputed"]
    if (support := model.support) is not None:
        values, starts, outputs, _ = support.weights
        arrays |= {"support": support.rows, "n_support": support.counts, "dual_coef": values}
        arrays |= {"segment_starts": starts, "segment_machines": outputs}
        # Training rows may be patients, so the file holds only those that prediction needs.
        arrays |= matrix_arrays(support.vectors[: model.stored_rows], "support_vectors", "vector")
    return description, arrays


def estimator_from_state(description: Description, arrays: Arrays) -> SupportVectorMachine:
    try:
        return _rebuild(description, arrays)
    except (KeyError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise ValueError(f"its estimator is incomplete or inconsistent ({error!r})") from None


def _rebuild(description: Description, arrays: Arrays) -> SupportVectorMachine:
    parameters = {name: restored(value) for name, value in description["parameters"].items()}
    estimator = _CLASSES[description["class"]](**parameters)
    recipe, d = recipe_of(estimator), int(description["n_features"])
    estimator.n_features_in_ = d
    if description["feature_names"] is not None:
        estimator.feature_names_in_ = np.array(description["feature_names"], object).reshape(d)
    head = _head(recipe.task, description, arrays)
    m, n_classes = head.n_machines, len(head.classes) if isinstance(head, Classifier) else 0
    support = None
    if isinstance(estimator, WithSupport):
        support = _support(description, arrays, m, max(n_classes, 1))
    features = for_prediction(_features(description, arrays, support, m), head, recipe.settings.tol)
    training = Training(
        n_rows=int(description["n_rows"]),
        objective=checked(arrays, "objective", np.float64, m, finite=False),
        duality_gap=checked(arrays, "duality_gap", np.float64, m, finite=False),
        n_iter=checked(arrays, "n_iter", np.int32, m),
        converged=not description["fit_status"],
        epsilon=checked(arrays, "epsilon", np.float64, m),
        bias_shift=checked(arrays, "bias_shift", np.float64, m),
        margins=checked(arrays, "margins", np.float64, m, 2, finite=False),
        class_weight=checked(arrays, "class_weight", np.float64, n_classes),
    )
    intercept = checked(arrays, "intercept", np.float64, m)
    estimator.model_ = Model(features, intercept, head, support, training)
    return estimator


def _head(task: Task, description: Description, arrays: Arrays) -> Head:
    if not isinstance(task, Classifying):
        return task.head(Targets(np.empty(0), np.empty(0)))
    dtype = np.dtype(description["class_dtype"])
    classes = np.array(description["classes"], str if dtype.kind == "U" else dtype)
    code = checked(arrays, "code", np.int8, len(classes), None)
    expect_within(code, "code", -1, 1)
    m, decoding, n_present = code.shape[1], description["decoding"], int(code.any(axis=1).sum())
    decodes = decoding in DECODINGS or (decoding == "largest" and m == n_present)
    expect(n_present >= 2 and decodes, "its code matrix does not match its decoding")
    exponents = checked(arrays, "exponents", np.float64, m, 2, finite=False)
    expect_within(exponents, "exponents", 1, np.inf)
    scheme = Scheme(code, exponents, str(description["design"]), decoding, task.break_ties)
    calibration = None
    if "probability_slopes" in arrays:
        calibration = Calibration(
            checked(arrays, "probability_slopes", np.float64, min(m, 2), n_present),
            checked(arrays, "probability_offsets", np.float64, n_present),
        )
        expect_within(calibration.slopes, "probability_slopes", 0, np.inf)
    return Classifier(classes, scheme, calibration, task.by_machine)


def _support(description: Description, arrays: Arrays, m: int, n_classes: int) -> Support:
    rows, d = checked(arrays, "support", np.int32, None), int(description["n_features"])
    values = checked(arrays, "dual_coef", np.float64, None, len(rows))
    outputs = checked(arrays, "segment_machines", np.int64, None, len(values))
    starts = checked(arrays, "segment_starts", np.int64, len(outputs) + 1)
    expect_within(np.array(outputs.shape), "segment_machines", 1, max(m, n_classes))
    expect_within(outputs, "segment_machines", 0, m - 1)
    expect_within(starts, "segment_starts", 0, len(rows))
    name = description.get("kernel", ["linear"])[0]
    if name == "precomputed":
        expect_within(rows, "support", 0, d - 1)
        vectors = np.empty((0, 0))
    else:
        size = None if name == "linear" else len(rows)
        vectors = checked_matrix(arrays, "support_vectors", "vector", size, d)
    counts = checked(arrays, "n_support", np.int32, n_classes)
    return Support(rows, counts, vectors, Weights(values, starts, outputs, m))


def _features(
    description: Description, arrays: Arrays, support: Support | None, m: int
) -> Features:
    if "kernel" not in description or support is None:
        coef = checked_matrix(arrays, "coef", "coef", m, int(description["n_features"]))
        return Planes(coef.astype(np.float64, copy=False))
    name, *constants = description["kernel"]
    if name == "precomputed":
        return Expansion(None, support.rows.astype(np.int64), support.weights, 0.0)
    gamma, coef0, degree = float(constants[0]), float(constants[1]), int(constants[2])
    expect(0 <= gamma < np.inf and np.isfinite(coef0) and degree >= 0, "its kernel is unsound")
    return Expansion(
        Formula(KINDS[name], gamma, coef0, degree), support.vectors, support.weights, 0.0
    )
