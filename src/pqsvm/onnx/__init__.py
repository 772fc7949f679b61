"""Export to ONNX. Importing this module also registers our estimators with skl2onnx."""

from pqsvm.runtime.extras import require

require("skl2onnx", "onnx")

from pqsvm.onnx.converters import register  # noqa: E402
from pqsvm.onnx.graph import to_onnx  # noqa: E402

__all__ = ["to_onnx"]

register()
