"""Choosing settings by cross-validation on training rows alone, and fitting with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from pqsvm import model_selection
from pqsvm.study.examples import Examples
from pqsvm.study.folds import inner_splits, sample_rows
from pqsvm.study.space import Space

MOST_TUNING_ROWS = 20_000


@dataclass(frozen=True)
class Tuning:
    """The pipeline parameters that were tried, and their mean inner scores (NaN: not scored)."""

    tried: list[dict[str, Any]]
    scores: np.ndarray

    @property
    def best(self) -> dict[str, Any]:
        """The best parameters; of equals, the first and so the simplest."""
        return self.tried[int(np.nan_to_num(self.scores.round(12), nan=-np.inf).argmax())]


def tune(examples: Examples, space: Space, verbose: bool = False) -> Tuning:
    """Score every setting of `space` on inner folds of `examples`."""
    if len(examples) > MOST_TUNING_ROWS:
        examples = examples.take(sample_rows(examples, MOST_TUNING_ROWS, space.seed))
    grids = space.grids(examples)
    tried = list(ParameterGrid(grids))
    splits = inner_splits(examples, space.seed) if len(tried) > 1 else []
    if not splits:
        return Tuning(tried, np.full(len(tried), np.nan))
    search = model_selection.GridSearchCV(
        space.pipeline(examples),
        grids,
        scoring=space.score,
        cv=splits,
        refit=False,
        verbose=int(verbose),
    )
    try:
        results = search.fit(examples.X, examples.y).cv_results_
    except ValueError:
        # The search reports a page of tracebacks; one fit gives the cause in a line.
        fit_pipeline(examples.take(splits[0][0]), space, tried[0])
        raise
    scores = np.array([results[f"split{index}_test_score"] for index in range(len(splits))])
    # A score such as the ROC area does not exist for a fold that lacks a class.
    scored = scores[~np.isnan(scores).all(axis=1)]
    return Tuning(list(results["params"]), (scored if len(scored) else scores).mean(axis=0))


def fit_pipeline(examples: Examples, space: Space, parameters: dict[str, Any]) -> Pipeline:
    """Fit the preprocessing and the machine with one setting."""
    return space.pipeline(examples).set_params(**parameters).fit(examples.X, examples.y)


def plain_settings(parameters: dict[str, Any], labels: list[str]) -> dict[str, Any]:
    """Return pipeline parameters under their own names, with classes named by their labels."""
    settings = {}
    for name, value in parameters.items():
        if isinstance(value, dict):
            value = {labels[code]: number for code, number in value.items()}
        settings[name.rpartition("__")[2]] = value
    return {"kernel": settings.pop("kernel"), **settings}
