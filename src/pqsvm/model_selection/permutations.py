"""A test against chance: the same cross-validation on many shuffles of the targets."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, check_random_state

from pqsvm.model_selection.answers import Search
from pqsvm.model_selection.engine import answer
from pqsvm.model_selection.glossary import FOLDS
from pqsvm.model_selection.handover import NotShareable, replayable, trying_shared_loop, users_step
from pqsvm.model_selection.relabelling import Relabelling, in_row_space
from pqsvm.model_selection.scoring import (
    Measure,
    is_multimetric,
    measure_folds,
    methods_of,
    named_measures,
)
from pqsvm.model_selection.splits import Splits
from pqsvm.runtime.docstrings import documented
from pqsvm.runtime.progress import progress_bar
from pqsvm.runtime.threads import Workers


@documented(FOLDS)
def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, np.ndarray, float]:
    """Test a cross-validated score against chance, by repeating it on shuffled targets.

    Parameters
    ----------
    groups : array-like of shape (n_samples,)
        The subject of each row. As in scikit-learn, targets are shuffled within each group, which
        tests nothing where all of a subject's rows have one label.
    n_permutations : int
        The number of shuffles.
    random_state : int, RandomState or None
        The seed of the shuffles, which are the same as scikit-learn's.

    Returns
    -------
    score : float
        The mean score of the true targets.
    permutation_scores : ndarray of shape (n_permutations,)
        The mean score of each shuffle.
    pvalue : float
        (k + 1) / (n_permutations + 1), where k shuffles scored at least as well.
    """
    cv = replayable(cv)
    with trying_shared_loop():
        is_count = isinstance(n_permutations, int | np.integer) and n_permutations > 0
        if is_multimetric(scoring) or not is_count or y is None:
            raise NotShareable
        measures = named_measures(estimator, scoring)
        with users_step():
            splitter = check_cv(cv, y, classifier=is_classifier(estimator))
            random = check_random_state(random_state)
        search = Search.of(
            estimator, [{}], X, y, groups, splitter, params or {}, methods_of(measures)
        )
        search = in_row_space(search)
        score = measure_folds(answer(search, n_jobs, 0), measures["score"]).mean()
        orders = islice(_shuffles(search.splits.n_rows, groups, random), n_permutations)
        with progress_bar("Permuting", n_permutations, verbose > 0) as advance:
            found = []
            for batch in _scores(search, splitter, groups, measures["score"], orders, n_jobs):
                found.append(batch)
                advance(len(batch))
        scores = np.concatenate(found)
        # Equal scores may have been summed in another order.
        as_good = np.count_nonzero(scores >= score - 1e-12 * abs(score))
        return score, scores, (as_good + 1.0) / (n_permutations + 1)
    return model_selection.permutation_test_score(
        estimator,
        X,
        y,
        groups=groups,
        cv=cv,
        n_permutations=n_permutations,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
        scoring=scoring,
        params=params,
    )


def _shuffles(n_rows: int, groups: Any, random: np.random.RandomState) -> Iterator[np.ndarray]:
    """Row i takes the target of row `order[i]`."""
    parts = [np.arange(n_rows)]
    if groups is not None:
        codes = np.unique(groups, return_inverse=True)[1]
        parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    while True:
        order = np.empty(n_rows, np.int64)
        for rows in parts:
            order[rows] = random.permutation(rows)
        yield order


def _scores(
    search: Search,
    splitter: Any,
    groups: Any,
    measure: Measure,
    orders: Iterator[np.ndarray],
    n_jobs: int | None,
) -> Iterator[np.ndarray]:
    """Yield the shuffles' mean scores, a batch at a time."""

    def splits_for(order: np.ndarray) -> Splits:
        with users_step():
            return Splits(splitter, search.X, _safe_indexing(search.y, order), groups, False)

    def score_of(order: np.ndarray, splits: Splits) -> float:
        targets = search.targets._replace(values=search.targets.values[order])
        own = replace(search, y=_safe_indexing(search.y, order), targets=targets, splits=splits)
        return measure_folds(answer(own, n_jobs, 0), measure).mean()

    # scikit-learn takes longer to make these folds than we take to fit them.
    is_plain = type(splitter) in (KFold, StratifiedKFold) and not splitter.shuffle
    with Workers(search.n_jobs if n_jobs is None else n_jobs) as workers:
        relabelling = Relabelling.of(search, measure, workers)
        while batch := list(islice(orders, relabelling.batch_size if relabelling else 1)):
            shuffles, found = np.array(batch), None
            splits = [] if is_plain else list(map(splits_for, batch))
            if relabelling:
                folds = _plain_folds(search, splitter, shuffles) if is_plain else _folds_of(splits)
                found = None if folds is None else relabelling.scores(shuffles, folds)
            if found is None:
                found = np.array(list(map(score_of, batch, splits or map(splits_for, batch))))
            yield found


def _folds_of(all_splits: list[Splits]) -> np.ndarray | None:
    """(shuffle, row): the fold that tests a row, if it is in the training rows of all others."""
    n_rows, n_folds = all_splits[0].n_rows, all_splits[0].size
    folds = np.full((len(all_splits), n_rows), -1)
    for own, splits in zip(folds, all_splits, strict=True):
        own[splits.rows] = np.repeat(np.arange(splits.size), np.diff(splits.starts))
        if splits.size != n_folds or len(splits.rows) != n_rows or own.min() < 0:
            return None
        trains = (np.flatnonzero(own != fold) for fold in range(n_folds))
        if not all(map(np.array_equal, trains, map(splits.train, range(n_folds)))):
            return None
    return folds


def _plain_folds(search: Search, splitter: Any, orders: np.ndarray) -> np.ndarray | None:
    """As `_folds_of`, for `KFold` and `StratifiedKFold` without shuffling."""
    if type(splitter) is KFold:
        own = _folds_of([search.splits])
        return None if own is None else np.repeat(own, len(orders), axis=0)
    if len(search.targets.classes) == 0:
        return None
    # The rows are lined up by class, in the classes' order of appearance. That line is dealt to
    # the folds in turn, and then each class's folds are put in order along its rows.
    labels, (n_shuffles, n) = search.targets.values[orders], orders.shape
    shuffles = np.arange(n_shuffles)[:, None]
    first_rows = np.full((n_shuffles, len(search.targets.classes)), n)
    np.minimum.at(first_rows, (shuffles, labels), np.arange(n))
    ranks = first_rows[shuffles, labels]
    line = np.argsort(ranks, axis=1, kind="stable")
    dealt = ranks[shuffles, line] * splitter.n_splits + np.arange(n) % splitter.n_splits
    folds = np.empty_like(labels)
    folds[shuffles, line] = np.sort(dealt, axis=1) % splitter.n_splits
    return folds
