"""An exhaustive search over a grid of settings."""

import time
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import clone
from sklearn.metrics import check_scoring

from pqsvm.model_selection.engine import Answers
from pqsvm.model_selection.plan import NotShareable, check_grid_size
from pqsvm.model_selection.scoring import (
    is_multimetric,
    measure_folds,
    named_measures,
    needs_decisions,
)
from pqsvm.model_selection.validation import HANDED_OVER, replayable


class GridSearchCV(model_selection.GridSearchCV):
    """scikit-learn's `GridSearchCV`, with its arguments and results, sharing work between fits.

    `n_jobs` counts threads, and None leaves their number to the estimator. `verbose` shows a
    progress bar. Settings that share a fit share its time evenly in `cv_results_`.
    """

    cv: Any

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        grid, given = model_selection.ParameterGrid(self.param_grid), self.cv
        check_grid_size(grid.__len__())
        self.cv = replayable(given)
        try:
            fit_params = dict(params)
            groups, searched = fit_params.pop("groups", None), False
            with suppress(*HANDED_OVER):
                self._search(list(grid), X, y, groups, fit_params)
                searched = True
            if not searched:
                return super().fit(X, y, **params)
        finally:
            self.cv = given
        if self.refit:
            began = time.perf_counter()
            best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            self.best_estimator_ = best.fit(X, y, **fit_params)
            self.refit_time_ = time.perf_counter() - began
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_
        return self

    def _search(
        self, candidates: list[dict[str, Any]], X: Any, y: Any, groups: Any, fit_params: Any
    ) -> None:
        measures, several = named_measures(self.scoring), is_multimetric(self.scoring)
        deciding = self.refit if several else "score"
        if not candidates or (deciding and not callable(deciding) and deciding not in measures):
            raise NotShareable
        if isinstance(self.error_score, str) and self.error_score != "raise":
            raise NotShareable
        wanted = {
            "score_train": self.return_train_score,
            "keep_decisions": needs_decisions(measures),
        }
        answers = Answers(self.estimator, candidates, X, y, groups, self.cv, fit_params, **wanted)
        answers.compute(self.n_jobs, self.verbose)
        began, n_splits = time.perf_counter(), answers.splits.size
        weighted = fit_params.get("sample_weight") is not None
        scores = {name: measure_folds(answers, measures[name], weighted) for name in measures}
        if not all(np.isfinite(values).all() for values in scores.values()):
            raise NotShareable

        score_time = np.full_like(
            answers.seconds, (time.perf_counter() - began) / answers.seconds.size
        )
        results = _summary("fit_time", answers.seconds) | _summary("score_time", score_time)
        results |= _parameter_columns(candidates) | {"params": candidates}
        for name, values in scores.items():
            results |= _by_split(f"test_{name}", values[:, :n_splits])
            means = results[f"mean_test_{name}"]
            results[f"rank_test_{name}"] = (np.sort(-means).searchsorted(-means) + 1).astype(
                np.int32
            )
            if self.return_train_score:
                results |= _by_split(f"train_{name}", values[:, n_splits:])

        scorers = {name: check_scoring(self.estimator, measures[name]) for name in measures}
        self.scorer_ = scorers if several else scorers["score"]
        self.cv_results_, self.n_splits_, self.multimetric_ = results, n_splits, several
        if callable(self.refit):
            self.best_index_ = self.refit(results)
            if self.best_index_ not in range(len(candidates)):
                raise NotShareable
        elif deciding:
            self.best_index_ = results[f"rank_test_{deciding}"].argmin()
            self.best_score_ = results[f"mean_test_{deciding}"][self.best_index_]
        if deciding:
            self.best_params_ = candidates[self.best_index_]


def _summary(name: str, values: np.ndarray) -> dict[str, Any]:
    return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}


def _by_split(name: str, values: np.ndarray) -> dict[str, Any]:
    columns = {f"split{k}_{name}": column for k, column in enumerate(values.T)}
    return columns | _summary(name, values)


def _parameter_columns(candidates: list[dict[str, Any]]) -> dict[str, Any]:
    """A masked array for each parameter: masked where a candidate does not set it."""
    columns = {}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        given = {k: candidate[name] for k, candidate in enumerate(candidates) if name in candidate}
        numbers = all(isinstance(value, int | float | np.number) for value in given.values())
        values = np.zeros(
            len(candidates), np.array(list(given.values())).dtype if numbers else object
        )
        for k, value in given.items():
            values[k] = value
        columns[f"param_{name}"] = np.ma.MaskedArray(
            values, [k not in given for k in range(len(values))]
        )
    return columns
