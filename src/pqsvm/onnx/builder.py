"""Building an ONNX graph a node at a time."""

from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, helper


class Graph:
    """Collects nodes. Calling it adds one, and turns inputs that are not names into constants."""

    def __init__(self, prefix: str = "pqsvm") -> None:
        self.nodes: list[NodeProto] = []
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
