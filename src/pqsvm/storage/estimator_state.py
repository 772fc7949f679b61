"""A fitted estimator as plain data: a description that JSON can hold, and arrays of numbers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from pqsvm.estimators.linear_svc import LinearSVC
from pqsvm.estimators.svc import SVC
from pqsvm.kernels.expansion import Expansion
from pqsvm.kernels.formulas import KINDS, Formula
from pqsvm.kernels.tiles import Weights
from pqsvm.model.decoding import DECODINGS
from pqsvm.model.probability import Calibration
from pqsvm.model.scheme import Scheme

Arrays = dict[str, np.ndarray]
_ESTIMATORS = {"SVC": SVC, "LinearSVC": LinearSVC}
_SVC_ARRAYS = ("support", "n_support", "class_weight", "margins", "n_iter")


def _plain(value: Any) -> Any:
    """JSON has no infinity, and no keys but text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {"pairs": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, np.random.RandomState):
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"A model file holds no code or objects, so it cannot hold {value!r}. For a kernel "
        "function, use kernel='precomputed' or pickle the model."
    )


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return [_restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    return {_restored(key): _restored(item) for key, item in value["pairs"]}


def estimator_to_state(estimator: SVC | LinearSVC) -> tuple[dict[str, Any], Arrays]:
    estimator._require_fitted()
    scheme, names = estimator._scheme, getattr(estimator, "feature_names_in_", None)
    description = {
        "class": "SVC" if isinstance(estimator, SVC) else "LinearSVC",
        "parameters": {name: _plain(value) for name, value in estimator.get_params().items()},
        "classes": _plain(estimator.classes_),
        "class_dtype": estimator.classes_.dtype.str,
        "n_features": int(estimator.n_features_in_),
        "feature_names": _plain(names),
        "design": scheme.design,
        "decoding": scheme.decoding,
    }
    arrays = {
        "code": scheme.code,
        "exponents": scheme.exponents,
        "intercept": estimator.intercept_,
        "bias_shift": estimator._shift,
        "objective": estimator.objective_,
        "duality_gap": estimator.duality_gap_,
    }
    if isinstance(estimator, LinearSVC):
        coef = estimator.coef_
        arrays["coef"] = coef.toarray() if sparse.issparse(coef) else coef
        return description | {"n_iter": estimator.n_iter_}, arrays
    description |= {"n_rows": int(estimator.shape_fit_[0]), "fit_status": estimator.fit_status_}
    arrays |= {name: getattr(estimator, f"{name}_") for name in _SVC_ARRAYS}
    values, starts, outputs, _ = estimator._weights
    arrays |= {"dual_coef": values, "segment_starts": starts, "segment_machines": outputs}
    vectors = estimator.support_vectors_
    if sparse.issparse(vectors):
        arrays |= {
            f"vector_{part}": getattr(vectors, part) for part in ("data", "indices", "indptr")
        }
    else:
        arrays["support_vectors"] = vectors
    if estimator._expansion is None:
        arrays["coef"] = np.asarray(estimator.coef_)
    elif isinstance(formula := estimator._expansion.kernel, Formula):
        description["kernel"] = [list(KINDS)[formula.kind], *formula[1:]]
    else:
        description["kernel"] = _plain(formula) or ["precomputed"]
    if estimator._calibration is not None:
        arrays["probability_slopes"], arrays["probability_offsets"] = estimator._calibration
    return description, arrays


def _checked(arrays: Arrays, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
    """Compiled code trusts shapes and indices, so every array is checked on the way in."""
    array = arrays[name]
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype.kind != np.dtype(dtype).kind:
        raise ValueError(f"its array {name!r} has the wrong shape or type")
    if (
        name in ("coef", "intercept", "dual_coef", "support_vectors")
        and not np.isfinite(array).all()
    ):
        raise ValueError(f"its array {name!r} is not finite")
    return np.array(array, dtype, order="C")


def _require_within(values: np.ndarray, name: str, least: int, most: int) -> None:
    if values.size and not least <= values.min() <= values.max() <= most:
        raise ValueError(f"its array {name!r} has entries out of range")


def estimator_from_state(description: dict[str, Any], arrays: Arrays) -> SVC | LinearSVC:
    try:
        return _rebuild(description, arrays)
    except (KeyError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise ValueError(f"its estimator is incomplete or inconsistent ({error!r})") from None


def _rebuild(description: dict[str, Any], arrays: Arrays) -> SVC | LinearSVC:
    parameters = {name: _restored(value) for name, value in description["parameters"].items()}
    model: Any = _ESTIMATORS[description["class"]](**parameters)
    recipe, d = model.recipe(), int(description["n_features"])
    dtype = np.dtype(description["class_dtype"])
    model.classes_ = np.array(description["classes"], str if dtype.kind == "U" else dtype)
    model.n_features_in_ = d
    if description["feature_names"] is not None:
        model.feature_names_in_ = np.array(description["feature_names"], object).reshape(d)
    code = _checked(arrays, "code", np.int8, len(model.classes_), None)
    _require_within(code, "code", -1, 1)
    m, decoding = code.shape[1], description["decoding"]
    n_present = int(code.any(axis=1).sum())
    if n_present < 2 or not (decoding in DECODINGS or (decoding == "largest" and m == n_present)):
        raise ValueError("its code matrix does not match its decoding")
    exponents = _checked(arrays, "exponents", np.float64, m, 2)
    model._scheme = Scheme(code, exponents, str(description["design"]), decoding, recipe.break_ties)
    model._shift = _checked(arrays, "bias_shift", np.float64, m)
    for name in ("intercept", "objective", "duality_gap"):
        setattr(model, f"{name}_", _checked(arrays, name, np.float64, m))
    coef = None if "kernel" in description else _checked(arrays, "coef", np.float64, m, d)
    if isinstance(model, LinearSVC):
        model.coef_, model.n_iter_ = coef, int(description["n_iter"])
    else:
        model._coef = coef
        _rebuild_support(model, description, arrays)
    return model


def _rebuild_support(model: Any, description: dict[str, Any], arrays: Arrays) -> None:
    (n_classes, m), d = model._scheme.code.shape, model.n_features_in_
    model.shape_fit_ = int(description["n_rows"]), d
    model.fit_status_ = int(description["fit_status"])
    model.support_ = _checked(arrays, "support", np.int32, None)
    model.n_support_ = _checked(arrays, "n_support", np.int32, n_classes)
    model.n_iter_ = _checked(arrays, "n_iter", np.int32, m)
    model.class_weight_ = _checked(arrays, "class_weight", np.float64, n_classes)
    model.margins_ = _checked(arrays, "margins", np.float64, m, 2)
    size = len(model.support_)
    values = _checked(arrays, "dual_coef", np.float64, None, size)
    outputs = _checked(arrays, "segment_machines", np.int64, None, len(values))
    starts = _checked(arrays, "segment_starts", np.int64, len(outputs) + 1)
    _require_within(np.array(outputs.shape), "segment_machines", 1, max(m, n_classes))
    _require_within(outputs, "segment_machines", 0, m - 1)
    _require_within(starts, "segment_starts", 0, size)
    model._weights = Weights(values, starts, outputs, m)
    name, *constants = description.get("kernel", ["linear"])
    if name == "precomputed":
        _require_within(model.support_, "support", 0, d - 1)
        model.support_vectors_ = np.empty((0, 0))
    elif "support_vectors" in arrays:
        dtype = np.float32 if arrays["support_vectors"].dtype == np.float32 else np.float64
        model.support_vectors_ = _checked(arrays, "support_vectors", dtype, size, d)
    else:
        parts = (
            _checked(arrays, "vector_data", np.float64, None),
            _checked(arrays, "vector_indices", np.int64, None),
            _checked(arrays, "vector_indptr", np.int64, size + 1),
        )
        _require_within(np.diff(parts[2]), "vector_indptr", 0, d)
        model.support_vectors_ = sparse.csr_matrix(parts, shape=(size, d))
        model.support_vectors_.check_format()
    model._expansion = model._calibration = None
    if name == "precomputed":
        model._expansion = Expansion(
            None, model.support_.astype(np.int64), model._weights, model.tol
        )
    elif name != "linear":
        formula = Formula(KINDS[name], float(constants[0]), float(constants[1]), int(constants[2]))
        model._expansion = Expansion(formula, model.support_vectors_, model._weights, model.tol)
    if "probability_slopes" in arrays:
        model._calibration = Calibration(
            _checked(arrays, "probability_slopes", np.float64, min(m, 2)),
            _checked(arrays, "probability_offsets", np.float64, int(model._scheme.present.sum())),
        )
