"""A whole ONNX model: its inputs, any preprocessing, the machines and its outputs."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from pqsvm.model.heads import Classifier
from pqsvm.onnx.builder import Graph
from pqsvm.onnx.machines import add_model
from pqsvm.svm import ESTIMATORS
from pqsvm.tables.table_model import TableModel
from pqsvm.tables.text import category_codes

OPSETS = {"": 14, "ai.onnx.ml": 2}


def _scaled(graph: Graph, x: str, step: Any) -> str:
    if type(step) is StandardScaler:
        x = graph("Sub", x, step.mean_) if step.with_mean else x
        return graph("Div", x, step.scale_) if step.with_std else x
    if type(step) is not MinMaxScaler:
        raise ValueError(
            f"The step {type(step).__name__} cannot be exported by pqsvm. For such a pipeline, "
            "import pqsvm.onnx and call skl2onnx.to_onnx."
        )
    x = graph("Add", graph("Mul", x, np.float64(step.scale_)), np.float64(step.min_))
    low, high = map(float, step.feature_range)
    return graph("Min", graph("Max", x, low), high) if step.clip else x


def _table_features(graph: Graph, model: TableModel) -> tuple[list[ValueInfoProto], str]:
    """One input for each column, named after it."""
    schema, steps = model.schema, model.preprocessor
    inputs = [_tensor(column.name, TensorProto.DOUBLE, None) for column in schema.numbers]
    parts = []
    if inputs:
        x = graph("Concat", *(graph("Unsqueeze", own.name, [1]) for own in inputs), axis=1)
        filled = graph("Where", graph("Equal", x, x), x, steps.fill_)
        parts.append(graph("Mul", graph("Sub", filled, steps.offset_), steps.factor_))
    for column, levels in zip(schema.texts, steps.levels_, strict=True):
        inputs.append(_tensor(column.name, TensorProto.STRING, None))
        cases = (str, str.lower, str.upper, str.title, str.capitalize)
        spellings = sorted({case(text) for text in column.categories for case in cases} | {""})
        codes = graph(
            "LabelEncoder",
            column.name,
            domain="ai.onnx.ml",
            keys_strings=spellings,
            values_int64s=[int(code) for code in category_codes(spellings, column.categories)],
            default_int64=-2,
        )
        matches = graph("Equal", graph("Unsqueeze", codes, [1]), levels.astype(np.int64))
        parts.append(graph("Cast", matches, to=TensorProto.DOUBLE))
    return inputs, graph("Concat", *parts, axis=1)


def _tensor(name: str, kind: int, *shape: int | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, list(shape))


def to_onnx(model: Any) -> ModelProto:
    """Convert a fitted model, with its preprocessing, to an ONNX graph that works in float64.

    Parameters
    ----------
    model : estimator, Pipeline, TableModel or search
        Anything that `pqsvm.save` takes, or a fitted search, whose best model is converted. Its
        kernel must be a built-in one.

    Returns
    -------
    onnx.ModelProto
        A classifier's outputs are `label`, `scores` and, if it has them, `probabilities`. A
        regression has `prediction`, and one class has `label` and `scores`.
    """
    graph, model = Graph(), getattr(model, "best_estimator_", model)
    table = model if isinstance(model, TableModel) else None
    *steps, estimator = [step for _, step in model.steps] if type(model) is Pipeline else [model]
    estimator = table.estimator if table else estimator
    if type(estimator) not in ESTIMATORS:
        raise ValueError(f"{type(estimator).__name__} cannot be exported by pqsvm.")
    fitted = estimator.model_
    inputs = [_tensor("X", TensorProto.DOUBLE, None, getattr(estimator, "n_features_in_", None))]
    x = "X"
    if table and table.schema.sparse_width:
        x = graph("Mul", x, table.preprocessor.factor_)
    elif table:
        inputs, x = _table_features(graph, table)
    for step in steps:
        x = _scaled(graph, x, step)
    labels = None
    if isinstance(fitted.head, Classifier):
        labels = table.classes_ if table else fitted.head.classes
    values = add_model(graph, x, fitted, labels, table.threshold if table else 0.0)
    if table and table.is_regression:
        stretched = graph("Mul", values["prediction"], table.target_scale)
        values["prediction"] = graph("Add", stretched, table.target_offset)
    outputs = _outputs(graph, values, labels, {own.name for own in inputs})
    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    return helper.make_model(
        helper.make_graph(graph.nodes, "pqsvm", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        ir_version=8,
        producer_name="pqsvm",
    )


def _outputs(
    graph: Graph, values: dict[str, str], labels: np.ndarray | None, taken: set[str]
) -> list[ValueInfoProto]:
    """An output whose name a column has taken gets an underscore after it."""
    is_text, outputs = labels is not None and labels.dtype.kind in "OUS", []
    for name, value in values.items():
        kind, shape = TensorProto.DOUBLE, [None] if labels is None else [None, None]
        if name == "label":
            kind, shape = TensorProto.STRING if is_text else TensorProto.INT64, [None]
        while name in taken:
            name += "_"
        outputs.append(_tensor(graph("Identity", value, output=name), kind, *shape))
    return outputs
