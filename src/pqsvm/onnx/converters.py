"""Our estimators and searches as skl2onnx's plug-ins, so that it converts any pipeline of them."""

from typing import Any

import numpy as np
import skl2onnx
from onnx import TensorProto, helper, numpy_helper
from skl2onnx._parse import parse_sklearn
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope, Variable
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from sklearn.base import ClassifierMixin

from pqsvm.model.heads import Classifier, Detector
from pqsvm.model_selection import GridSearchCV, RandomizedSearchCV
from pqsvm.onnx.builder import Graph
from pqsvm.onnx.machines import add_model, for_all_classes
from pqsvm.svm import ESTIMATORS

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "raw_scores": [True, False],
    "output_class_labels": [True, False],
}
NEVER = -1e30  # the score of a class without weight, which float32 can still hold


def _is_double(operator: Operator) -> bool:
    """A classifier's second output may feed a ZipMap, which takes only float32."""
    is_classifier = isinstance(operator.raw_operator.model_.head, Classifier)
    return isinstance(operator.inputs[0].type, DoubleTensorType) and not is_classifier


def _declare_outputs(operator: Operator) -> None:
    head, n = operator.raw_operator.model_.head, operator.inputs[0].get_first_dimension()
    numbers, width = DoubleTensorType if _is_double(operator) else FloatTensorType, 1
    if isinstance(head, Classifier):
        label = StringTensorType if head.classes.dtype.kind in "OUS" else Int64TensorType
        operator.outputs[0].type, width = label([n]), len(head.classes)
    elif isinstance(head, Detector):
        operator.outputs[0].type = Int64TensorType([n, 1])
    operator.outputs[-1].type = numbers([n, width])


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    graph, model = Graph(scope.get_unique_variable_name("pqsvm")), operator.raw_operator.model_
    x = graph("Cast", operator.inputs[0].full_name, to=TensorProto.DOUBLE)
    values, head = add_model(graph, x, model), model.head
    if isinstance(head, Classifier):
        options = container.get_options(operator.raw_operator, {"raw_scores": False})
        if options["raw_scores"] or head.calibration is None:
            numbers = for_all_classes(graph, values["scores"], head.scheme, NEVER)
        else:
            numbers = values["probabilities"]
    else:
        values = {name: graph("Reshape", value, [-1, 1]) for name, value in values.items()}
        numbers = values["scores" if "scores" in values else "prediction"]
    if "label" in values:
        graph("Identity", values["label"], output=operator.outputs[0].full_name)
    kind = TensorProto.DOUBLE if _is_double(operator) else TensorProto.FLOAT
    graph("Cast", numbers, output=operator.outputs[-1].full_name, to=kind)
    _copy_graph(graph, scope, container)


def _copy_graph(graph: Graph, scope: Scope, container: ModelComponentContainer) -> None:
    for name, array in graph.constants.items():
        if array.dtype == object:
            texts = [text.encode() for text in array]
            container.add_initializer(name, TensorProto.STRING, array.shape, texts)
        else:
            container.add_initializer(name, None, None, numpy_helper.from_array(array, name))
    for node in graph.nodes:
        inputs = list(node.input)
        attributes = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        if node.op_type == "ReduceMin" and container.target_opset >= 18:
            # From this version the axes are an input.
            inputs.append(scope.get_unique_variable_name("axes"))
            axes = np.array(attributes.pop("axes"))
            container.add_initializer(inputs[-1], TensorProto.INT64, axes.shape, axes)
        name = scope.get_unique_operator_name(node.op_type)
        container.add_node(node.op_type, inputs, list(node.output), name=name, **attributes)


def _parse_search(
    scope: Scope, search: Any, inputs: list[Variable], custom_parsers: Any = None
) -> list[Variable]:
    """A search is its best estimator, so it never becomes an operator of its own."""
    if options := scope.get_options(search):
        scope.add_options(id(search.best_estimator_), options)
    return parse_sklearn(scope, search.best_estimator_, inputs, custom_parsers=custom_parsers)


def register() -> None:
    for kind in (*ESTIMATORS, GridSearchCV, RandomizedSearchCV):
        is_search = kind not in ESTIMATORS
        skl2onnx.update_registered_converter(
            kind,
            f"Pqsvm{kind.__name__}",
            _declare_outputs,
            _convert,
            parser=_parse_search if is_search else None,
            options=_CLASSIFIER_OPTIONS if is_search or issubclass(kind, ClassifierMixin) else None,
        )
