"""A model's outputs for rows in which one column at a time gets other values.

Predicting again for each column costs rows × columns². In a linear or an RBF model, a column adds
its own term to w·x or to a squared distance, so in a wide table only that term is exchanged.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from pqsvm.kernels.expansion import Expansion
from pqsvm.kernels.formulas import RBF, Formula
from pqsvm.model.fitted import Model
from pqsvm.model.planes import Planes
from pqsvm.runtime.threads import Workers
from pqsvm.tables.table_model import TableModel

# Exchanging a term in NumPy costs about as much as the compiled prediction of this many features.
WIDE = 300
_MOST_DISTANCES = 2**24  # rows × support vectors that are held at once: 128 MB

# The machines' sums, given a column's features and their (features, rows) new values.
_Sums = Callable[[slice, np.ndarray], np.ndarray]


def outputs(model: TableModel, features: np.ndarray) -> np.ndarray:
    """Return a regression's predictions, or a classifier's scores."""
    return (model.predict_features if model.is_regression else model.score_features)(features)


def swapped_outputs(
    model: TableModel, features: np.ndarray, given: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the `outputs` with each original column in turn taken from `given`."""
    if not can_exchange_terms(model, len(features)):
        for span in _feature_spans(model):
            own, features[:, span] = features[:, span].copy(), given[:, span]
            yield outputs(model, features)
            features[:, span] = own
        return
    fitted: Model = model.estimator.model_
    sums = (_linear_sums if isinstance(fitted.features, Planes) else _rbf_sums)(fitted, features)
    by_feature = np.ascontiguousarray(given.T)
    for span in _feature_spans(model):
        scores = sums(span, by_feature[span]) + fitted.intercept
        if model.is_regression:
            yield model.target_offset + model.target_scale * fitted.head.outcomes(scores)
        else:
            yield fitted.head.decisions(scores) - model.threshold


def can_exchange_terms(model: TableModel, n_rows: int) -> bool:
    """Whether the table is wide and the model is a linear or an RBF one from `pqsvm fit`."""
    fitted = getattr(model.estimator, "model_", None)
    if fitted is None or model.preprocessor.n_outputs < WIDE:
        return False
    if isinstance(fitted.features, Planes):
        return True
    kernel, fits = fitted.features.kernel, n_rows * fitted.stored_rows <= _MOST_DISTANCES
    return isinstance(kernel, Formula) and kernel.kind == RBF and fits


def _linear_sums(fitted: Model, features: np.ndarray) -> _Sums:
    assert fitted.coef is not None
    coef, own = np.ascontiguousarray(fitted.coef.T), np.ascontiguousarray(features.T)
    before = features @ coef
    return lambda span, new: before + (new - own[span]).T @ coef[span]


def _rbf_sums(fitted: Model, features: np.ndarray) -> _Sums:
    expansion = fitted.features
    assert isinstance(expansion, Expansion) and isinstance(expansion.kernel, Formula)
    points = expansion.points.toarray() if sparse.issparse(expansion.points) else expansion.points
    gamma, own = expansion.kernel.gamma, np.ascontiguousarray(features.T)
    exponents = -gamma * cdist(features, points, "sqeuclidean")
    sources, rows = np.ascontiguousarray(points.T), np.arange(len(features))
    of_values = Expansion(None, np.arange(len(points)), expansion.weights, 0.0)

    def sums(span: slice, new: np.ndarray) -> np.ndarray:
        changed = exponents.copy()
        for old_values, new_values, source in zip(own[span], new, sources[span], strict=True):
            # (new − s)² − (old − s)², in a form that loses no digits to an offset.
            middle = (new_values + old_values)[:, None] / 2
            changed -= (2 * gamma * (new_values - old_values))[:, None] * (middle - source)
        return of_values.scores(np.exp(changed, out=changed), rows, Workers(1))

    return sums


def _feature_spans(model: TableModel) -> Iterator[slice]:
    """Yield the features of each original column: one for a number, several for categories."""
    prepare, start = model.preprocessor, 0
    for width in [1] * len(prepare.factor_) + [len(levels) for levels in prepare.levels_]:
        yield slice(start, start + width)
        start += width
