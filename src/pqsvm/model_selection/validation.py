"""Cross-validation of one estimator."""

import time
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import model_selection

from pqsvm.model_selection.answers import PREDICT, PROBABILITIES, Search
from pqsvm.model_selection.engine import answer
from pqsvm.model_selection.glossary import FOLDS, SEVERAL_SCORES
from pqsvm.model_selection.handover import NotShareable, replayable, trying_shared_loop
from pqsvm.model_selection.scoring import is_multimetric, measure_folds, methods_of, named_measures
from pqsvm.runtime.docstrings import documented


@documented(FOLDS, SEVERAL_SCORES)
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: Any = np.nan,
) -> dict[str, Any]:
    """Score an estimator on each fold, by one measure or several.

    Parameters
    ----------
    return_estimator : bool
        Also return each fold's fitted estimator. The folds then share no work.
    return_indices : bool
        Also return each fold's training and test rows.

    Returns
    -------
    dict of arrays
        `fit_time`, `score_time` and `test_score`, each with a value for each fold. Several measures
        give a `test_NAME` each.
    """
    cv = replayable(cv)
    with trying_shared_loop():
        if return_estimator:
            raise NotShareable
        measures = named_measures(estimator, scoring)
        wanted = methods_of(measures), return_train_score
        search = Search.of(estimator, [{}], X, y, groups, cv, params or {}, *wanted)
        answers = answer(search, n_jobs, verbose)
        began, splits = time.perf_counter(), search.splits
        results: dict[str, Any] = {"fit_time": answers.seconds[0], "score_time": None}
        if return_indices:
            folds = range(splits.size)
            results["indices"] = {
                "train": tuple(map(splits.train, folds)),
                "test": tuple(map(splits.test, folds)),
            }
        for name, measure in measures.items():
            values = measure_folds(answers, measure)[0]
            results[f"test_{name}"] = values[: splits.size]
            if return_train_score:
                results[f"train_{name}"] = values[splits.size :]
        results["score_time"] = np.full(splits.size, (time.perf_counter() - began) / splits.size)
        return results
    return model_selection.cross_validate(
        estimator,
        X,
        y,
        groups=groups,
        scoring=scoring,
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        return_train_score=return_train_score,
        return_estimator=return_estimator,
        return_indices=return_indices,
        error_score=error_score,
    )


@documented(FOLDS)
def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: Any = np.nan,
) -> np.ndarray:
    """Score an estimator on each fold, by one measure.

    Returns
    -------
    ndarray of shape (n_folds,)
        The score of each fold's test rows.
    """
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            f"scoring must be one name or function; for {scoring!r} use cross_validate."
        )
    return cross_validate(
        estimator,
        X,
        y,
        groups=groups,
        scoring=scoring,
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        error_score=error_score,
    )["test_score"]


@documented(FOLDS)
def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> np.ndarray:
    """Predict each row with the model of the fold that left it out.

    Parameters
    ----------
    method : {"predict", "decision_function", "predict_proba", "predict_log_proba"}
        The method that gives the answers.

    Returns
    -------
    ndarray
        The answers, in the order of the rows of X.
    """
    cv = replayable(cv)
    with trying_shared_loop():
        asked = PROBABILITIES if method == "predict_log_proba" else method
        search = Search.of(estimator, [{}], X, y, groups, cv, params or {}, {asked})
        order = np.argsort(search.splits.rows)
        if not np.array_equal(search.splits.rows[order], np.arange(search.splits.n_rows)):
            raise NotShareable
        answers = answer(search, n_jobs, verbose)
        if method == PREDICT:
            return answers.predictions(0, order)
        responses = answers.responses[asked, 0][order]
        return responses if asked == method else np.log(responses)
    return model_selection.cross_val_predict(
        estimator,
        X,
        y,
        groups=groups,
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        method=method,
    )


@documented(FOLDS)
def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: ArrayLike,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: Any = np.nan,
    params: dict[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Cross-validate each of several values of one parameter.

    Parameters
    ----------
    param_name : str
        The parameter to vary, such as "C" or "svc__gamma".
    param_range : array-like of shape (n_values,)
        Its values.

    Returns
    -------
    train_scores : ndarray of shape (n_values, n_folds)
        The scores of the training rows.
    test_scores : ndarray of shape (n_values, n_folds)
        The scores of the test rows.
    """
    cv = replayable(cv)
    with trying_shared_loop():
        if is_multimetric(scoring) or not isinstance(param_range, Collection):
            raise NotShareable
        measures = named_measures(estimator, scoring)
        candidates = [{param_name: value} for value in param_range]
        wanted = methods_of(measures), True
        search = Search.of(estimator, candidates, X, y, groups, cv, params or {}, *wanted)
        scores = measure_folds(answer(search, n_jobs, verbose), measures["score"])
        return scores[:, search.splits.size :], scores[:, : search.splits.size]
    return model_selection.validation_curve(
        estimator,
        X,
        y,
        param_name=param_name,
        param_range=param_range,
        groups=groups,
        cv=cv,
        scoring=scoring,
        n_jobs=n_jobs,
        pre_dispatch=pre_dispatch,
        verbose=verbose,
        error_score=error_score,
        params=params,
    )
