"""Searches over a grid of settings, or over a random sample of them."""

import time
import warnings
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import clone
from sklearn.metrics import check_scoring

from pqsvm.estimators.glossary import COLUMNS
from pqsvm.estimators.parameters import wants_probabilities
from pqsvm.model_selection.answers import Answers, Search
from pqsvm.model_selection.engine import answer
from pqsvm.model_selection.glossary import FOLDS, RESULTS, SEARCH, SEVERAL_SCORES
from pqsvm.model_selection.handover import NotShareable, replayable, trying_shared_loop, users_step
from pqsvm.model_selection.plan import check_grid_size, final_step
from pqsvm.model_selection.scoring import (
    Measure,
    is_multimetric,
    measure_folds,
    methods_of,
    named_measures,
)
from pqsvm.runtime.docstrings import documented

Candidates = list[dict[str, Any]]


class _SharingSearch:
    """Runs one of scikit-learn's searches in our loop where it can, and else leaves it alone."""

    cv: Any
    error_score: float | str
    estimator: Any
    n_jobs: int | None
    refit: Any
    return_train_score: bool
    scoring: Any
    verbose: int

    @abstractmethod
    def _candidates(self) -> Candidates: ...

    @documented(FOLDS)
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every fold, and refit the best on all the rows.

        Parameters
        ----------
        params : dict
            `groups` for the splitter, and arguments for the estimator's `fit`.

        Returns
        -------
        self
            The fitted search.
        """
        given, fit_params = self.cv, dict(params)
        groups, is_shared = fit_params.pop("groups", None), False
        self.cv = replayable(given)
        try:
            with trying_shared_loop():
                self._search(self._candidates(), X, y, groups, fit_params)
                is_shared = True
            if not is_shared:
                return super().fit(X, y, **params)  # type: ignore[misc]
        finally:
            self.cv = given
        if self.refit:
            self._refit(X, y, groups, fit_params)
        return self

    def _search(
        self, candidates: Candidates, X: Any, y: Any, groups: Any, fit_params: dict[str, Any]
    ) -> None:
        measures, several = (
            named_measures(self.estimator, self.scoring),
            is_multimetric(self.scoring),
        )
        deciding = self.refit if several else "score"
        if deciding and not callable(deciding) and deciding not in measures:
            raise NotShareable
        if isinstance(self.error_score, str) and self.error_score != "raise":
            raise NotShareable
        wanted = methods_of(measures), self.return_train_score
        search = Search.of(self.estimator, candidates, X, y, groups, self.cv, fit_params, *wanted)
        answers = answer(search, self.n_jobs, self.verbose)
        weighted = fit_params.get("sample_weight") is not None
        results = _results(answers, candidates, measures, weighted)
        if callable(self.refit):
            with users_step():
                self.best_index_ = range(len(candidates)).index(self.refit(results))
        elif deciding:
            self.best_index_ = results[f"rank_test_{deciding}"].argmin()
            self.best_score_ = results[f"mean_test_{deciding}"][self.best_index_]
        if deciding:
            self.best_params_ = candidates[self.best_index_]
        if several:
            self.scorer_ = {name: check_scoring(self.estimator, m) for name, m in measures.items()}
        else:
            self.scorer_ = check_scoring(self.estimator, self.scoring)
        self.cv_results_, self.n_splits_, self.multimetric_ = results, search.splits.size, several

    def _refit(self, X: Any, y: Any, groups: Any, fit_params: dict[str, Any]) -> None:
        began = time.perf_counter()
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        prefix, last = final_step(best)
        if groups is not None and wants_probabilities(last):
            fit_params = fit_params | {f"{prefix}groups": groups}
        self.best_estimator_ = best.fit(X, y, **fit_params)
        self.refit_time_ = time.perf_counter() - began
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


@documented(FOLDS, SEVERAL_SCORES, SEARCH, set_by_fit=RESULTS + COLUMNS)
class GridSearchCV(_SharingSearch, model_selection.GridSearchCV):
    """Try every setting of a grid by cross-validation, and refit the best.

    It has the arguments and results of scikit-learn's `GridSearchCV`, and shares work between fits.

    Parameters
    ----------
    param_grid : dict or list of dicts
        The values to try for each parameter. A list stands for several grids.

    Examples
    --------
    >>> from pqsvm import SVC, datasets
    >>> from pqsvm.model_selection import GridSearchCV
    >>> X, y = datasets.load_iris(return_X_y=True)
    >>> GridSearchCV(SVC(), {"C": [0.01, 10]}).fit(X, y).best_params_
    {'C': 10}
    """

    def _candidates(self) -> Candidates:
        grid = model_selection.ParameterGrid(self.param_grid)
        check_grid_size(grid.__len__())
        return list(grid)


@documented(FOLDS, SEVERAL_SCORES, SEARCH, set_by_fit=RESULTS + COLUMNS)
class RandomizedSearchCV(_SharingSearch, model_selection.RandomizedSearchCV):
    """Try a random sample of settings by cross-validation, and refit the best.

    It has the arguments and results of scikit-learn's `RandomizedSearchCV`, draws the same
    settings, and shares work between fits.

    Parameters
    ----------
    param_distributions : dict or list of dicts
        For each parameter, a list of values or a distribution from `scipy.stats`.
    n_iter : int
        The number of settings to draw.
    random_state : int, RandomState or None
        The seed of the draws. With None they differ from run to run.
    """

    def _candidates(self) -> Candidates:
        check_grid_size(self.n_iter)
        with users_step():
            draws = self.param_distributions, self.n_iter
            return list(model_selection.ParameterSampler(*draws, random_state=self.random_state))


def _results(
    answers: Answers, candidates: Candidates, measures: dict[str, Measure], weighted: bool
) -> dict[str, Any]:
    """`cv_results_`, with scikit-learn's keys in its order."""
    began, splits = time.perf_counter(), answers.search.splits
    scores = {name: measure_folds(answers, measure, weighted) for name, measure in measures.items()}
    score_time = np.full_like(answers.seconds, (time.perf_counter() - began) / answers.seconds.size)
    results = _summary("fit_time", answers.seconds) | _summary("score_time", score_time)
    results |= _parameter_columns(candidates) | {"params": candidates}
    for name, values in scores.items():
        results |= _by_split(f"test_{name}", values[:, : splits.size])
        means = results[f"mean_test_{name}"]
        if not np.isfinite(means).all():
            message = f"One or more of the test scores are non-finite: {means}"
            warnings.warn(message, UserWarning, stacklevel=4)
        losses = np.where(np.isnan(means), np.inf, -means)
        results[f"rank_test_{name}"] = (np.sort(losses).searchsorted(losses) + 1).astype(np.int32)
        if splits.score_train:
            results |= _by_split(f"train_{name}", values[:, splits.size :])
    return results


def _summary(name: str, values: np.ndarray) -> dict[str, Any]:
    return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}


def _by_split(name: str, values: np.ndarray) -> dict[str, Any]:
    columns = {f"split{k}_{name}": column for k, column in enumerate(values.T)}
    return columns | _summary(name, values)


def _parameter_columns(candidates: Candidates) -> dict[str, Any]:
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
