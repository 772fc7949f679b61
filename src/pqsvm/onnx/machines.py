"""A fitted model as standard ONNX operators, in float64 so that the labels are the same."""

import numpy as np
from onnx import TensorProto
from scipy import sparse

from pqsvm.kernels.basis import centre_of
from pqsvm.kernels.formulas import LAPLACIAN, POLY, RBF, Formula
from pqsvm.model.fitted import Model
from pqsvm.model.heads import Classifier, Detector
from pqsvm.model.planes import Planes
from pqsvm.model.scheme import Scheme
from pqsvm.onnx.builder import Graph

MOST_NUMBERS = 200_000_000  # an ONNX file holds 2 GB
MOST_LAPLACIAN_FEATURES = 5000  # each takes nodes of its own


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


def _check_size(size: int) -> None:
    if size > MOST_NUMBERS:
        raise ValueError(f"The export would hold {size:,} numbers; the limit is {MOST_NUMBERS:,}.")


def machine_scores(graph: Graph, x: str, model: Model) -> str:
    features = model.features
    if isinstance(features, Planes):
        _check_size(features.coef.shape[0] * features.coef.shape[1])
        return graph("Add", graph("MatMul", x, features.dense.T), model.intercept)
    if not isinstance(features.kernel, Formula):
        name = getattr(features.kernel, "__name__", "precomputed")
        raise ValueError(f"The kernel {name!r} cannot be exported: only built-in formulas can.")
    (values, starts, outputs, n_machines), points = features.weights, features.points
    _check_size(values.shape[1] * (n_machines + points.shape[1]))
    # A row of zeros keeps the shapes sound for a model without support vectors.
    weights = np.zeros((values.shape[1] + 1, n_machines))
    for low, high, machines in zip(starts, starts[1:], outputs, strict=False):
        weights[low:high, machines] = values[:, low:high].T
    points = np.asarray(points.toarray() if sparse.issparse(points) else points, np.float64)
    points = np.vstack([points, points[:1] if len(points) else np.zeros((1, points.shape[1]))])
    kernel_values = _kernel_values(graph, x, features.kernel, points)
    return graph("Add", graph("MatMul", kernel_values, weights), model.intercept)


def _class_scores(graph: Graph, scores: str, scheme: Scheme, decoding: str) -> str:
    """The scores of `model.decoding`, for the classes that have weight."""
    code = scheme.code[scheme.present].T.astype(np.float64)
    if len(code) == 1:
        return graph("MatMul", scores, code)
    if decoding == "largest":
        return scores
    plus, minus, counts = 1.0 * (code > 0), 1.0 * (code < 0), np.abs(code).sum(axis=0)
    total = graph("MatMul", scores, code)
    squashed = graph("Div", total, graph("Mul", graph("Add", graph("Abs", total), 1.0), 3.0))
    if decoding == "loss":
        shortfalls = (
            graph("MatMul", graph("Max", graph(how, 1.0, scores), 0.0), -side / counts)
            for how, side in (("Sub", plus), ("Add", minus))
        )
        return graph("Add", graph("Add", *shortfalls), graph("Mul", squashed, 1e-10))
    libsvm = decoding == "vote" and not scheme.break_ties
    won = graph(
        "Cast", graph("Greater" if libsvm else "GreaterOrEqual", scores, 0.0), to=TensorProto.DOUBLE
    )
    votes = graph("Add", graph("MatMul", won, code), minus.sum(axis=0))
    if decoding == "vote":
        return votes if libsvm else graph("Add", votes, squashed)
    share = graph("Sub", graph("Div", votes, counts), 1.0)
    return graph("Add", share, graph("Div", squashed, counts.max() ** 2))


def _worst_margins(graph: Graph, scores: str, scheme: Scheme) -> str:
    code = scheme.code[scheme.present]
    # Each class's machines, repeated to one length.
    longest = np.count_nonzero(code, axis=1).max()
    machines = np.array([np.resize(np.flatnonzero(word), longest) for word in code])
    signs = np.take_along_axis(code, machines, axis=1).astype(np.float64)
    margins = graph("Mul", graph("Gather", scores, machines, axis=1), signs)
    return graph("ReduceMin", margins, axes=[2], keepdims=0)


def _probabilities(graph: Graph, scores: str, head: Classifier) -> str:
    """Those of `model.probability`, with a column for every class."""
    assert head.calibration is not None
    scheme, (slopes, offsets) = head.scheme, head.calibration
    logits = graph("Add", graph("Mul", _worst_margins(graph, scores, scheme), slopes[0]), offsets)
    if len(slopes) > 1:
        losses = _class_scores(graph, scores, scheme, "loss")
        logits = graph("Add", logits, graph("Mul", losses, slopes[1]))
    return for_all_classes(graph, graph("Softmax", logits, axis=1), scheme, 0.0)


def for_all_classes(graph: Graph, values: str, scheme: Scheme, absent: float) -> str:
    """Give each class without weight a column too, of the value `absent`."""
    if scheme.present.all():
        return values
    spread = graph("MatMul", values, np.eye(len(scheme.code))[scheme.present])
    return graph("Add", spread, np.where(scheme.present, 0.0, absent))


def exported_labels(labels: np.ndarray) -> np.ndarray:
    """Labels as text or as int64."""
    if labels.dtype.kind in "Mm" or (labels.dtype.kind in "uf" and np.abs(labels).max() >= 2.0**63):
        raise ValueError(f"Labels of type {labels.dtype} cannot be exported: use text or int64.")
    return (
        labels.astype(str).astype(object) if labels.dtype.kind in "OUS" else labels.astype(np.int64)
    )


def add_model(
    graph: Graph, x: str, model: Model, labels: np.ndarray | None = None, threshold: float = 0.0
) -> dict[str, str]:
    """Return the names of the model's outputs.

    `labels` stands in for a classifier's own classes. `threshold` moves a two-class boundary.
    """
    head, scores = model.head, machine_scores(graph, x, model)
    if not isinstance(head, Classifier):
        values = graph("Reshape", scores, [-1])
        if not isinstance(head, Detector):
            return {"prediction": values}
        return {"label": graph("Where", graph("Less", values, 0.0), -1, 1), "scores": values}
    scheme, moved = head.scheme, graph("Sub", scores, threshold) if threshold else scores
    labels = exported_labels((head.classes if labels is None else labels)[scheme.present])
    class_scores = _class_scores(graph, moved, scheme, scheme.decoding)
    best = graph("ArgMax", class_scores, axis=1, keepdims=0)
    outputs = {"label": graph("Gather", labels, best), "scores": class_scores}
    if head.calibration is not None:
        outputs["probabilities"] = _probabilities(graph, scores, head)
    return outputs
