"""Values as JSON can hold them, and the checks on what a file gives back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

Arrays = dict[str, np.ndarray]
Description = dict[str, Any]


def plain(value: Any) -> Any:
    """JSON has no infinity, and no keys but text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {"pairs": [[plain(key), plain(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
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


def restored(value: Any) -> Any:
    if isinstance(value, list):
        return [restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    return {restored(key): restored(item) for key, item in value["pairs"]}


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def checked(
    arrays: Arrays, name: str, dtype: DTypeLike, *shape: int | None, finite: bool = True
) -> np.ndarray:
    """Compiled code trusts shapes and indices, so every array is checked on the way in."""
    array = arrays[name]
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    is_sound = fits and array.dtype.kind == np.dtype(dtype).kind
    expect(is_sound, f"its array {name!r} has the wrong shape or type")
    expect(not finite or np.isfinite(array).all(), f"its array {name!r} is not finite")
    return np.array(array, dtype, order="C")


def expect_within(values: np.ndarray, name: str, least: float, most: float) -> None:
    is_within = values.size == 0 or least <= values.min() <= values.max() <= most
    expect(is_within, f"its array {name!r} has entries out of range")


def matrix_arrays(matrix: Any, name: str, sparse_prefix: str) -> Arrays:
    if not sparse.issparse(matrix):
        return {name: matrix}
    parts = ("data", "indices", "indptr")
    return {f"{sparse_prefix}_{part}": getattr(matrix, part) for part in parts}


def checked_matrix(
    arrays: Arrays, name: str, sparse_prefix: str, n_rows: int | None, n_columns: int
) -> np.ndarray | sparse.csr_matrix:
    """Undo `matrix_arrays`. A dense matrix may be of float32."""
    if name in arrays:
        dtype = np.float32 if arrays[name].dtype == np.float32 else np.float64
        return checked(arrays, name, dtype, n_rows, n_columns)
    values = checked(arrays, f"{sparse_prefix}_data", np.float64, None)
    columns = checked(arrays, f"{sparse_prefix}_indices", np.int64, None)
    starts = checked(arrays, f"{sparse_prefix}_indptr", np.int64, None)
    expect(n_rows in (None, len(starts) - 1), f"its array {name!r} has the wrong shape")
    expect_within(np.diff(starts), f"{sparse_prefix}_indptr", 0, n_columns)
    matrix = sparse.csr_matrix((values, columns, starts), shape=(len(starts) - 1, n_columns))
    matrix.check_format()
    return matrix
