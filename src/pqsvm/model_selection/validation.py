"""Cross-validation of one estimator."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import model_selection

from pqsvm.model_selection.engine import Answers
from pqsvm.model_selection.plan import NotShareable
from pqsvm.model_selection.scoring import measure_folds, named_measures, needs_decisions

# After these, scikit-learn's own loop takes the job, and reports any failed fit in its usual way.
HANDED_OVER = (NotShareable, ValueError, TypeError)


def replayable(cv: Any) -> Any:
    """Folds given as an iterator can be read only once."""
    return list(cv) if isinstance(cv, Iterator) else cv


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
    """Score an estimator on each fold, as `sklearn.model_selection.cross_validate` does."""
    cv = replayable(cv)
    with suppress(*HANDED_OVER):
        if return_estimator:
            raise NotShareable
        measures = named_measures(scoring)
        wanted = {"score_train": return_train_score, "keep_decisions": needs_decisions(measures)}
        answers = Answers(estimator, [{}], X, y, groups, cv, params or {}, **wanted)
        answers.compute(n_jobs, verbose)
        began, splits = time.perf_counter(), answers.splits
        results: dict[str, Any] = {"fit_time": answers.seconds[0], "score_time": None}
        if return_indices:
            folds = range(splits.size)
            results["indices"] = {
                "train": tuple(map(splits.train, folds)),
                "test": tuple(map(splits.test, folds)),
            }
        for name, measure in measures.items():
            values = measure_folds(answers, measure, weighted=False)[0]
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
    """One score for each fold, as `sklearn.model_selection.cross_val_score` gives."""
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
    """Each row's answer from the fold that left it out, as in scikit-learn."""
    cv = replayable(cv)
    with suppress(*HANDED_OVER):
        if method not in ("predict", "decision_function"):
            raise NotShareable
        answers = Answers(
            estimator, [{}], X, y, groups, cv, params or {}, keep_decisions=method != "predict"
        )
        order = np.argsort(answers.splits.rows)
        if not np.array_equal(answers.splits.rows[order], np.arange(answers.splits.n_rows)):
            raise NotShareable
        answers.compute(n_jobs, verbose)
        if answers.decisions is None:
            return answers.classes[answers.labels[0, order]]
        return answers.decisions[0][order]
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
