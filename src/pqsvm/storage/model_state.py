"""Taking each kind of model apart into JSON and arrays of numbers, and putting it back."""

from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from pqsvm.storage.estimator_state import estimator_from_state, estimator_to_state
from pqsvm.storage.plain import Arrays, Description, checked, expect
from pqsvm.svm import ESTIMATORS
from pqsvm.tables.preprocessing import Preprocessor
from pqsvm.tables.schema import NumberColumn, Schema, TextColumn
from pqsvm.tables.table_model import TableModel

_SCALERS = {
    "StandardScaler": (StandardScaler, ("mean_", "var_", "scale_")),
    "MinMaxScaler": (MinMaxScaler, ("min_", "scale_", "data_min_", "data_max_", "data_range_")),
}
_PREPROCESSOR_ARRAYS = ("fill_", "offset_", "factor_")
_TABLE_NUMBERS = ("threshold", "target_offset", "target_scale")


def model_to_state(model: Any) -> tuple[Description, Arrays]:
    """Return the description and the arrays of an estimator, a pipeline or a table model."""
    arrays: Arrays = {}
    description: Description = {"kind": "estimator"}
    estimator = model
    if isinstance(model, TableModel):
        description, estimator = _describe_table_model(model, arrays), model.estimator
    elif type(model) is Pipeline:
        *scalers, (last_name, estimator) = model.steps
        steps = [
            _describe_scaler(name, scaler, f"step{i}.", arrays)
            for i, (name, scaler) in enumerate(scalers)
        ]
        description = {"kind": "pipeline", "scalers": steps, "estimator_name": last_name}
    if type(estimator) not in ESTIMATORS:
        raise _unsupported(estimator)
    check_is_fitted(estimator)
    description["estimator"], own = estimator_to_state(estimator)
    return description, arrays | {f"estimator.{name}": array for name, array in own.items()}


def model_from_state(description: Description, arrays: Arrays) -> Any:
    """Undo `model_to_state`, checking that the parts fit together."""
    own = {
        name.removeprefix("estimator."): array
        for name, array in arrays.items()
        if name.startswith("estimator.")
    }
    estimator = estimator_from_state(description["estimator"], own)
    if description["kind"] == "table":
        return _build_table_model(description, arrays, estimator)
    if description["kind"] == "pipeline":
        steps = [
            (str(step["name"]), _build_scaler(step, f"step{i}.", arrays, estimator.n_features_in_))
            for i, step in enumerate(description["scalers"])
        ]
        return Pipeline([*steps, (str(description["estimator_name"]), estimator)])
    expect(description["kind"] == "estimator", "the kind of model is unknown")
    return estimator


def _describe_table_model(model: TableModel, arrays: Arrays) -> Description:
    for name in _PREPROCESSOR_ARRAYS:
        arrays[f"preprocessor.{name}"] = getattr(model.preprocessor, name)
    if model.ranges is not None:
        arrays["ranges"] = model.ranges
    return {name: float(getattr(model, name)) for name in _TABLE_NUMBERS} | {
        "kind": "table",
        "schema": asdict(model.schema),
        "scale": model.preprocessor.scale,
        "levels": [levels.tolist() for levels in model.preprocessor.levels_],
        "labels": model.labels,
        "target": model.target,
        "about": model.about,
    }


def _build_table_model(description: Description, arrays: Arrays, estimator: Any) -> TableModel:
    columns = description["schema"]
    schema = Schema(
        [NumberColumn(*_texts([column["name"], column["unit"]])) for column in columns["numbers"]],
        [TextColumn(str(text["name"]), _texts(text["categories"])) for text in columns["texts"]],
        int(columns["sparse_width"]),
    )
    preprocessor = Preprocessor(len(schema.texts), str(description["scale"]))
    for name in _PREPROCESSOR_ARRAYS:
        length = len(schema.numbers) + (schema.sparse_width if name == "factor_" else 0)
        setattr(preprocessor, name, _vector(arrays, f"preprocessor.{name}", length))
    preprocessor.levels_ = [np.array(codes, dtype=np.intp) for codes in description["levels"]]
    for column, levels in zip(schema.texts, preprocessor.levels_, strict=True):
        known = np.isin(levels, np.arange(-1, len(column.categories)))
        expect(levels.ndim == 1 and known.all(), "a category is unknown")
    expect(preprocessor.n_outputs == estimator.n_features_in_, "the columns do not fit the model")
    labels = _texts(description["labels"])
    if is_classifier(estimator):
        classes = estimator.classes_
        named = classes.dtype.kind == "i" and np.isin(classes, np.arange(len(labels))).all()
        expect(named, "a class has no label")
    else:
        expect(is_regressor(estimator) and not labels, "its labels do not fit the model")
    numbers = {name: float(description[name]) for name in _TABLE_NUMBERS}
    expect(np.isfinite(list(numbers.values())).all(), "its threshold or scale is not finite")
    ranges = None
    if "ranges" in arrays:
        ranges = checked(arrays, "ranges", np.float64, 2, len(schema.numbers), finite=False)
    target, about = str(description["target"]), dict(description["about"])
    return TableModel(
        schema, preprocessor, estimator, labels, target, about, ranges=ranges, **numbers
    )


def _describe_scaler(name: str, scaler: Any, prefix: str, arrays: Arrays) -> Description:
    kind = type(scaler).__name__
    if kind not in _SCALERS or type(scaler) is not _SCALERS[kind][0]:
        raise _unsupported(scaler)
    check_is_fitted(scaler)
    for attribute in _SCALERS[kind][1]:
        if getattr(scaler, attribute) is not None:
            arrays[prefix + attribute] = getattr(scaler, attribute)
    return {
        "name": name,
        "class": kind,
        "parameters": {key: np.asarray(v).tolist() for key, v in scaler.get_params().items()},
        "n_samples_seen": np.asarray(scaler.n_samples_seen_).tolist(),
        "feature_names": list(getattr(scaler, "feature_names_in_", [])),
    }


def _build_scaler(step: Description, prefix: str, arrays: Arrays, n_features: int) -> Any:
    scaler_class, attributes = _SCALERS[step["class"]]
    parameters = step["parameters"].items()
    scaler = scaler_class(**{key: tuple(v) if isinstance(v, list) else v for key, v in parameters})
    unused: tuple[str, ...] = ()
    if scaler_class is StandardScaler and not scaler.with_std:
        unused = ("var_", "scale_") if scaler.with_mean else attributes
    for name in attributes:
        value = None if name in unused else _vector(arrays, prefix + name, n_features)
        setattr(scaler, name, value)
    scaler.n_features_in_ = n_features
    scaler.n_samples_seen_ = np.asarray(step["n_samples_seen"])[()]
    if names := _texts(step["feature_names"]):
        expect(len(names) == n_features, "the column names do not fit the model")
        scaler.feature_names_in_ = np.array(names, dtype=object)
    return scaler


def _vector(arrays: Arrays, name: str, length: int) -> np.ndarray:
    """A scaler that was fitted on float32 keeps that type."""
    return checked(arrays, name, np.result_type(arrays[name], np.float32), length)


def _texts(values: Any) -> list[str]:
    expect(isinstance(values, list) and all(isinstance(v, str) for v in values), "text is missing")
    return values


def _unsupported(part: Any) -> ValueError:
    name = repr(part) if isinstance(part, str) else f"{type(part).__module__}.{type(part).__name__}"
    return ValueError(
        f"Cannot save {name}: a model file holds one of pqsvm's estimators, alone or in a Pipeline "
        "after StandardScaler or MinMaxScaler. For a search, save its best_estimator_."
    )
