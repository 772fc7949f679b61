"""Check X, y and weights.

scikit-learn's checks take longer than a small fit, so plain arrays, lists and frames skip them.
"""

import math
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OutlierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from pqsvm.errors import InputError
from pqsvm.model.fitted import Rows, row_count
from pqsvm.model.planes import Matrix
from pqsvm.training.tasks import Targets

LARGEST_VALUE = 1e140  # sums of squares must not overflow
MOST_COUNTED_LABEL = 2**12  # whole labels under this are counted, which is quicker than sorting


def _is_plain(X: Any) -> bool:
    values = X.data if type(X) in (sparse.csr_array, sparse.csr_matrix) else X
    return (
        type(values) is np.ndarray
        and X.ndim == 2
        and values.dtype in (np.float64, np.float32)
        and values.flags.c_contiguous
        and values.size > 0
        and float(np.vdot(values, values)) < LARGEST_VALUE
        and (values is X or X.has_canonical_format)
    )


def _check_size(values: np.ndarray, name: str = "X") -> None:
    if values.size and max(float(values.max()), -float(values.min())) > LARGEST_VALUE:
        raise InputError(
            f"{name} has values beyond ±{LARGEST_VALUE:g}, whose squares overflow. Scale it."
        )


def checked_block(X: Any) -> np.ndarray:
    """Some rows of a Dask collection, as a C-ordered float array."""
    X = check_array(X, dtype=[np.float64, np.float32], order="C", input_name="X")
    _check_size(X)
    return X


def _is_pandas(values: Any, kind: str) -> bool:
    # Whoever has not imported pandas has no frame.
    return type(values) is getattr(sys.modules.get("pandas"), kind, None)


def _unwrapped(X: Any) -> tuple[Any, list[str] | None]:
    """A list or a frame of plain numbers as an array, with its column names. Else X itself."""
    if type(X) is list:
        with suppress(ValueError):  # rows of unequal lengths
            if (table := np.array(X)).dtype.kind in "fiub":
                return table.astype(np.float64, copy=False), None
    elif _is_pandas(X, "DataFrame") and X.size:
        names, dtypes = X.columns.tolist(), set(X.dtypes.tolist())
        is_named = set(map(type, names)) == {str} and len(set(names)) == len(names)
        if is_named and all(isinstance(own, np.dtype) and own.kind in "fiub" for own in dtypes):
            dtype = np.float32 if np.result_type(*dtypes) == np.float32 else np.float64
            return np.ascontiguousarray(X.to_numpy(dtype)), names
    return X, None


def _as_vector(y: Any) -> Any:
    """A list, or a series of plain numbers or of text, as an array. Else y itself."""
    if _is_pandas(y, "Series") and (isinstance(y.dtype, np.dtype) or y.dtype.kind == "O"):
        return np.asarray(y)
    return np.array(y) if type(y) is list and set(map(type, y)) in ({int}, {float}, {str}) else y


def checked_features(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix:
    """A C-ordered float array or a canonical CSR matrix, copied only if it must be."""
    values, names = _unwrapped(X)
    if _is_plain(values):
        if reset:
            estimator.n_features_in_ = values.shape[1]
            vars(estimator).pop("feature_names_in_", None)
            if names is not None:
                estimator.feature_names_in_ = np.array(names, object)
        known = vars(estimator).get("feature_names_in_")
        is_known = names == (None if known is None else known.tolist())
        if is_known and estimator.n_features_in_ == values.shape[1]:
            return values
    # Small whole numbers are exact in float32, which halves the copy.
    small = getattr(X, "dtype", None) in (np.uint8, np.int8, np.int16, np.uint16, np.bool_)
    dtypes = [np.float32] if small and reset else [np.float64, np.float32]
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=dtypes, order="C")
    _check_size(X.data if sparse.issparse(X) else X)
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def function_input(estimator: BaseEstimator, X: Any, *, reset: bool) -> Rows:
    """X for a user's kernel function: as it was given, in a form whose rows can be picked."""
    if isinstance(X, list | tuple):
        X = list(X)
        with suppress(ValueError):
            table = np.asarray(X)
            X = table if table.ndim == 2 and table.dtype.kind in "fiub" else X
    elif sparse.issparse(X):
        X = X.tocsr()
    if getattr(X, "ndim", None) == 2:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    if row_count(X) == 0:
        raise InputError("X has no rows.")
    return X


def checked_targets(
    estimator: BaseEstimator, y: Any, sample_weight: Any, n_rows: int, groups: Any = None
) -> Targets:
    """Labels for a classifier, numbers for a regressor, and nothing for one class."""
    if isinstance(estimator, OutlierMixin):
        return Targets(np.zeros(n_rows), checked_weights(sample_weight, n_rows))
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    y = _as_vector(y)
    if isinstance(estimator, RegressorMixin):
        return Targets(_checked_numbers(y, n_rows), checked_weights(sample_weight, n_rows))
    classes, labels = _encoded_labels(y, n_rows)
    if groups is not None:
        if np.shape(groups) != (n_rows,):
            raise InputError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows.")
        try:
            groups = np.unique(groups, return_inverse=True)[1]
        except TypeError:
            raise InputError("groups mixes different types, or has missing values.") from None
    return Targets(labels, checked_weights(sample_weight, n_rows), classes, groups=groups)


def _check_length(y: np.ndarray, n_rows: int) -> None:
    if len(y) != n_rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")


def _checked_numbers(y: Any, n_rows: int) -> np.ndarray:
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"
    if not (is_plain and float(np.vdot(y, y)) < LARGEST_VALUE):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        _check_size(y, "y")
    _check_length(y, n_rows)
    return y.astype(np.float64)


def _encoded_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's index among them."""
    plain = type(y) is np.ndarray and y.ndim == 1 and len(y) > 0
    if not (plain and (y.dtype.kind in "iubU" or _holds_whole_floats(y) or _holds_text(y))):
        y = column_or_1d(y, warn=True)
        try:
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(y)
        except TypeError as error:
            raise InputError(
                f"y mixes labels of different types, or has missing ones: {error}"
            ) from None
    _check_length(y, n_rows)
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < MOST_COUNTED_LABEL:
        seen = np.bincount(y.astype(np.int64, copy=False)) > 0
        return np.flatnonzero(seen).astype(y.dtype), (seen.cumsum() - 1).take(y)
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def _holds_text(y: np.ndarray) -> bool:
    return y.dtype == object and set(map(type, y)) == {str}


def _holds_whole_floats(y: np.ndarray) -> bool:
    return y.dtype.kind == "f" and math.isfinite(np.vdot(y, y)) and bool((np.rint(y) == y).all())


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight", copy=True
    )
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    if not (weights > 0).any():
        raise InputError(
            "Invalid input - all samples have zero or negative weights. At least one sample "
            "weight must be a non-zero number above 0."
        )
    if (weights < 0).any():
        raise InputError(f"sample_weight is negative in row {int((weights < 0).argmax())}.")
    return weights
