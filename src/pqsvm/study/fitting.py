"""Fitting a table model with one setting: preprocessing, estimator and any threshold."""

from dataclasses import replace
from typing import Any

import numpy as np

from pqsvm.study.examples import Examples
from pqsvm.study.folds import inner_splits
from pqsvm.study.space import Aim, Space
from pqsvm.tables.preprocessing import Preprocessor
from pqsvm.tables.table_model import TableModel

# Parameters of `Space.pipeline`, such as "svm__C".
Setting = dict[str, Any]

_ENOUGH_SCORES = 1_000  # of one class: they fix a rate to about one point
_BELOW_ROUNDING = 1e-9  # rows that tie with the threshold must fall on the side that was asked for


def target_units(examples: Examples) -> tuple[float, float]:
    """Return the mean and the deviation by which a regression's target is standardised."""
    return float(examples.y.mean()), float(examples.y.std()) or 1.0


def estimator_target(examples: Examples) -> np.ndarray:
    """Return the classes, or the standardised values, so that C and ε need no units."""
    if not examples.is_regression:
        return examples.y
    offset, scale = target_units(examples)
    return (examples.y - offset) / scale


def fit_setting(
    examples: Examples, space: Space, setting: Setting, probability: bool = False
) -> TableModel:
    """Fit the preprocessing and the estimator."""
    prepare = Preprocessor(len(examples.schema.texts), setting["prepare__scale"]).fit(examples.X)
    own = {name[5:]: value for name, value in setting.items() if name.startswith("svm__")}
    estimator = space.estimator(examples).set_params(**own)
    features, y = prepare.transform(examples.X), estimator_target(examples)
    if probability:
        estimator.set_params(probability=True).fit(features, y, groups=examples.groups)
    else:
        estimator.fit(features, y)
    model = TableModel(examples.schema, prepare, estimator, examples.labels, examples.roles.target)
    if examples.is_regression:
        model.target_offset, model.target_scale = target_units(examples)
    return model


def fit_model(examples: Examples, space: Space, setting: Setting) -> TableModel:
    """Fit one setting, with the probabilities and the threshold that `space` asks for."""
    model = fit_setting(examples, space, setting, space.probability)
    if space.aim is None:
        return model
    return replace(model, threshold=_threshold(examples, space, setting, space.aim))


def _threshold(examples: Examples, space: Space, setting: Setting, aim: Aim) -> float:
    """Return the threshold that a new row of the aim's class passes with the aim's chance.

    It comes from out-of-fold scores, since a model's own rows lie further from its boundary.
    """
    label, side = (1, 1.0) if aim.rate == "sensitivity" else (0, -1.0)
    scores: list[float] = []
    for train, test in inner_splits(examples, space.seed):
        rows = test[examples.y[test] == label]
        if len(rows) and len(scores) < _ENOUGH_SCORES:
            # The same C × rows keeps these scores on the scale of the model of all the rows.
            alike = setting | {"svm__C": setting["svm__C"] * len(examples) / len(train)}
            model = fit_setting(examples.take(train), space, alike)
            scores.extend(model.score_features(model.preprocessor.transform(examples.X[rows])))
    if not scores:
        raise ValueError(
            f"There are too few rows or groups of {examples.labels[label]!r} to choose a "
            f"threshold for --{aim.rate}."
        )
    # Weibull's rule: a new score falls below the k-th of n with the chance k / (n + 1).
    cut = np.quantile(side * np.array(scores), 1 - aim.level, method="weibull")
    return side * (float(cut) - _BELOW_ROUNDING)
