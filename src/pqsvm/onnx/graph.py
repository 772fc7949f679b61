"""A fitted model as standard ONNX operators, in float64 so that the labels are the same."""

from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from pqsvm.estimators.linear_svc import LinearSVC
from pqsvm.estimators.svc import SVC
from pqsvm.kernels.basis import centre_of
from pqsvm.kernels.formulas import LAPLACIAN, POLY, RBF, Formula
from pqsvm.model.scheme import Scheme
from pqsvm.tables.table_model import TableModel
from pqsvm.tables.text import category_codes

OPSETS = {"": 14, "ai.onnx.ml": 2}
MOST_NUMBERS = 200_000_000  # an ONNX file holds 2 GB
MOST_LAPLACIAN_FEATURES = 5000  # each takes nodes of its own


class Graph:
    """Collects nodes. Calling it adds one, and turns inputs that are not names into constants."""

    def __init__(self, prefix: str = "pqsvm") -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, np.ndarray] = {}
        self._names = (f"{prefix}_{number}" for number in count())

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                name = next(self._names)
                self.constants[name], value = np.asarray(value), name
            names.append(value)
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float64)


def _kernel_values(graph: Graph, x: str, formula: Formula, points: np.ndarray) -> str:
    if formula.kind == LAPLACIAN:
        if points.shape[1] > MOST_LAPLACIAN_FEATURES:
            raise ValueError(
                f"A laplacian kernel is exported for up to {MOST_LAPLACIAN_FEATURES:,} features."
            )
        total = None
        for j, column in enumerate(points.T):
            gap = graph("Abs", graph("Sub", graph("Gather", x, [j], axis=1), column))
            total = graph("Add", total, gap) if total else gap
        return graph("Exp", graph("Mul", total, -formula.gamma))
    if formula.kind == RBF:
        centre = centre_of(formula, points, np.arange(len(points)))
        x, points = graph("Sub", x, centre), points - centre
        lengths = graph("MatMul", graph("Mul", x, x), np.ones((points.shape[1], 1)))
        lengths = graph("Add", lengths, (points**2).sum(axis=1))
        distances = graph("Sub", lengths, graph("MatMul", x, 2 * points.T))
        return graph("Exp", graph("Mul", distances, -formula.gamma))
    inner = graph("Add", graph("MatMul", x, formula.gamma * points.T), formula.coef0)
    return (
        graph("Pow", inner, float(formula.degree)) if formula.kind == POLY else graph("Tanh", inner)
    )


def _machine_scores(graph: Graph, x: str, model: Any) -> str:
    expansion = getattr(model, "_expansion", None)
    if expansion is None:
        return graph("Add", graph("MatMul", x, _dense(model.coef_).T), model.intercept_)
    if not isinstance(expansion.kernel, Formula):
        name = getattr(model.kernel, "__name__", model.kernel)
        raise ValueError(f"The kernel {name!r} cannot be exported: only built-in formulas can.")
    values, starts, outputs, n_machines = expansion.weights
    size = values.shape[1] * (n_machines + model.n_features_in_)
    if size > MOST_NUMBERS:
        raise ValueError(f"The export would hold {size:,} numbers; the limit is {MOST_NUMBERS:,}.")
    # A row of zeros keeps the shapes sound for a model without support vectors.
    weights = np.zeros((values.shape[1] + 1, n_machines))
    for low, high, machines in zip(starts, starts[1:], outputs, strict=False):
        weights[low:high, machines] = values[:, low:high].T
    points = _dense(expansion.points)
    points = np.vstack([points, points[:1] if len(points) else np.zeros((1, points.shape[1]))])
    kernel_values = _kernel_values(graph, x, expansion.kernel, points)
    return graph("Add", graph("MatMul", kernel_values, weights), model.intercept_)


def _class_scores(graph: Graph, scores: str, scheme: Scheme) -> str:
    """The scores of `multiclass.decoding`, for the classes that have weight."""
    code = scheme.code[scheme.present].T.astype(np.float64)
    if len(code) == 1:
        return graph("MatMul", scores, code)
    if scheme.decoding == "largest":
        return scores
    plus, minus, counts = 1.0 * (code > 0), 1.0 * (code < 0), np.abs(code).sum(axis=0)
    total = graph("MatMul", scores, code)
    squashed = graph("Div", total, graph("Mul", graph("Add", graph("Abs", total), 1.0), 3.0))
    if scheme.decoding == "loss":
        shortfalls = (
            graph("MatMul", graph("Max", graph(how, 1.0, scores), 0.0), -side / counts)
            for how, side in (("Sub", plus), ("Add", minus))
        )
        return graph("Add", graph("Add", *shortfalls), graph("Mul", squashed, 1e-10))
    libsvm = scheme.decoding == "vote" and not scheme.break_ties
    won = graph(
        "Cast", graph("Greater" if libsvm else "GreaterOrEqual", scores, 0.0), to=TensorProto.DOUBLE
    )
    votes = graph("Add", graph("MatMul", won, code), minus.sum(axis=0))
    if scheme.decoding == "vote":
        return votes if libsvm else graph("Add", votes, squashed)
    share = graph("Sub", graph("Div", votes, counts), 1.0)
    return graph("Add", share, graph("Div", squashed, counts.max() ** 2))


def add_classifier(graph: Graph, x: str, model: Any, labels: np.ndarray) -> tuple[str, str]:
    """Return the names of the label and the class scores. `labels` has an entry for each class."""
    if type(model) not in (SVC, LinearSVC):
        raise ValueError(f"{type(model).__name__} cannot be exported by pqsvm.")
    model._require_fitted()
    scheme = model._current_scheme()
    scores = _class_scores(graph, _machine_scores(graph, x, model), scheme)
    labels = labels[scheme.present]
    if labels.dtype.kind in "Mm" or (labels.dtype.kind in "uf" and np.abs(labels).max() >= 2.0**63):
        raise ValueError(f"Labels of type {labels.dtype} cannot be exported: use text or int64.")
    labels = (
        labels.astype(str).astype(object) if labels.dtype.kind in "OUS" else labels.astype(np.int64)
    )
    return graph("Gather", labels, graph("ArgMax", scores, axis=1, keepdims=0)), scores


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


def _table_features(graph: Graph, model: TableModel) -> tuple[list[Any], str]:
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


def _tensor(name: str, kind: int, *shape: int | None) -> Any:
    return helper.make_tensor_value_info(name, kind, list(shape))


def to_onnx(model: Any) -> Any:
    """Return an `onnx.ModelProto` of anything that `pqsvm.save` takes, with its preprocessing.

    Its outputs are `label` and `scores`.
    """
    graph, is_table = Graph(), isinstance(model, TableModel)
    *steps, estimator = [step for _, step in model.steps] if type(model) is Pipeline else [model]
    estimator = model.estimator if is_table else estimator
    if not hasattr(estimator, "classes_"):
        raise ValueError(f"{type(estimator).__name__} is not a fitted classifier.")
    inputs, x = [_tensor("X", TensorProto.DOUBLE, None, estimator.n_features_in_)], "X"
    if is_table and model.schema.sparse_width:
        x = graph("Mul", x, model.preprocessor.factor_)
    elif is_table:
        inputs, x = _table_features(graph, model)
    for step in steps:
        x = _scaled(graph, x, step)
    labels = model.classes_ if is_table else estimator.classes_
    kind = TensorProto.STRING if labels.dtype.kind in "OUS" else TensorProto.INT64
    taken, outputs = {own.name for own in inputs}, []
    label, scores = add_classifier(graph, x, estimator, labels)
    for name, value, form in (
        ("label", label, (kind, None)),
        ("scores", scores, (TensorProto.DOUBLE, None, None)),
    ):
        while name in taken:
            name += "_"
        outputs.append(_tensor(graph("Identity", value, output=name), *form))
    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    return helper.make_model(
        helper.make_graph(graph.nodes, "pqsvm", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        ir_version=8,
        producer_name="pqsvm",
    )
