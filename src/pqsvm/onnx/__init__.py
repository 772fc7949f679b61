"""Export to ONNX. Importing this module also registers our estimators with skl2onnx."""

from typing import Any

from pqsvm.runtime.extras import require

skl2onnx = require("skl2onnx", "onnx")

from onnx import TensorProto, helper, numpy_helper  # noqa: E402
from skl2onnx.common.data_types import (  # noqa: E402
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)

from pqsvm.estimators.linear_svc import LinearSVC  # noqa: E402
from pqsvm.estimators.svc import SVC  # noqa: E402
from pqsvm.onnx.graph import Graph, add_classifier, to_onnx  # noqa: E402

__all__ = ["to_onnx"]


def _declare_outputs(operator: Any) -> None:
    model, given = operator.raw_operator, operator.inputs[0]
    label = StringTensorType if model.classes_.dtype.kind in "OUS" else Int64TensorType
    operator.outputs[0].type = label([given.get_first_dimension()])
    operator.outputs[1].type = FloatTensorType([given.get_first_dimension(), None])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    graph, model = Graph(scope.get_unique_variable_name("pqsvm")), operator.raw_operator
    x = graph("Cast", operator.inputs[0].full_name, to=TensorProto.DOUBLE)
    label, scores = add_classifier(graph, x, model, model.classes_)
    graph("Identity", label, output=operator.outputs[0].full_name)
    # skl2onnx may add a ZipMap, which takes only float32.
    graph("Cast", scores, output=operator.outputs[1].full_name, to=TensorProto.FLOAT)
    for name, array in graph.constants.items():
        container.add_initializer(name, None, None, numpy_helper.from_array(array, name))
    for node in graph.nodes:
        attributes = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        name = scope.get_unique_operator_name(node.op_type)
        container.add_node(
            node.op_type, list(node.input), list(node.output), name=name, **attributes
        )


for _estimator in (SVC, LinearSVC):
    skl2onnx.update_registered_converter(
        _estimator,
        f"Pqsvm{_estimator.__name__}",
        _declare_outputs,
        _convert,
        options={"zipmap": [True, False, "columns"], "nocl": [True, False]},
    )
