"""Choosing settings by cross-validation on training rows alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import make_scorer
from sklearn.model_selection import ParameterGrid

from pqsvm import model_selection
from pqsvm.metrics.ranking import placements
from pqsvm.study.examples import Examples
from pqsvm.study.fitting import Setting, estimator_target, fit_setting
from pqsvm.study.folds import Split, sample_rows, tuning_splits
from pqsvm.study.space import NARROW_TUBE, Space

MOST_TUNING_ROWS = 20_000
# Settings that lead with the wide tube. The best with the narrow one is nearly always among them.
TRIED_NARROW = 5
# R² ranks settings as the squared error does, which a fold of like values cannot upset.
_SCORERS = {
    "r2": "neg_mean_squared_error",
    "rmse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
}


@dataclass(frozen=True)
class Tuning:
    """The settings that were tried, and their mean inner scores (NaN: not scored)."""

    tried: list[Setting]
    scores: np.ndarray

    @property
    def best(self) -> Setting:
        """The best setting; of equals, the first and so the simplest."""
        return self.tried[int(np.nan_to_num(self.scores.round(12), nan=-np.inf).argmax())]


def tune(examples: Examples, space: Space, verbose: bool = False) -> Tuning:
    """Score every setting of `space` on inner folds of `examples`."""
    if len(examples) > MOST_TUNING_ROWS:
        examples = examples.take(sample_rows(examples, MOST_TUNING_ROWS, space.seed))
    tried = list(ParameterGrid(space.grids(examples)))
    splits = (
        tuning_splits(examples, space.seed)
        if len(tried) > 1 or space.narrows_tube(examples)
        else []
    )
    if not splits:
        return Tuning(tried, np.full(len(tried), np.nan))
    scores = _mean_scores(examples, space, tried, splits, verbose)
    if not space.narrows_tube(examples):
        return Tuning(tried, scores)
    # The narrow tube is slowest with settings that fit the noise, and those it cannot rescue.
    leaders = np.sort(np.argsort(-scores, kind="stable")[:TRIED_NARROW])
    narrow = [tried[place] | {"svm__epsilon": NARROW_TUBE} for place in leaders]
    more = _mean_scores(examples, space, narrow, splits, verbose)
    return Tuning(tried + narrow, np.append(scores, more))


def _mean_scores(
    examples: Examples, space: Space, settings: list[Setting], splits: list[Split], verbose: bool
) -> np.ndarray:
    search = model_selection.GridSearchCV(
        space.pipeline(examples),
        [{name: [value] for name, value in setting.items()} for setting in settings],
        scoring=_scorer(space),
        cv=splits,
        refit=False,
        verbose=int(verbose),
    )
    try:
        results = search.fit(examples.X, estimator_target(examples)).cv_results_
    except ValueError:
        # The search reports a page of tracebacks; one fit gives the cause in a line.
        fit_setting(examples.take(splits[0][0]), space, settings[0])
        raise
    scores = np.array([results[f"split{index}_test_score"] for index in range(len(splits))])
    # A score such as the ROC area does not exist for a fold that lacks a class.
    scored = scores[~np.isnan(scores).all(axis=1)]
    return (scored if len(scored) else scores).mean(axis=0)


def plain_settings(setting: Setting, labels: list[str]) -> dict[str, Any]:
    """Return a setting's parameters under their own names, with classes named by their labels."""
    settings = {}
    for name, value in setting.items():
        if isinstance(value, dict):
            value = {labels[code]: number for code, number in value.items()}
        settings[name.rpartition("__")[2]] = value
    return {"kernel": settings.pop("kernel"), **settings}


def _scorer(space: Space) -> str | Callable[..., float]:
    if space.score == "cost" and space.costs is not None:
        return make_scorer(partial(_mean_cost, space.costs), greater_is_better=False)
    if space.score == "auc":
        return make_scorer(_area, response_method="decision_function")
    return _SCORERS.get(space.score, space.score)


def _area(truth: np.ndarray, scores: np.ndarray) -> float:
    """scikit-learn's own scorer checks its input for longer than a small fit takes."""
    return placements(truth == 1, scores[None], None).area


def _mean_cost(costs: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(costs[truth, predicted].mean())
