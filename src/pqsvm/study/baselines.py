"""The other methods that `pqsvm compare` sets beside support vector machines.

They get the machines' class weights. A method that has class probabilities multiplies them by the
weights, so that balanced weights give equal priors.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from pqsvm.study import classical
from pqsvm.study.examples import Examples
from pqsvm.study.folds import tuning_splits
from pqsvm.study.protocol import Answers, Method, judge
from pqsvm.study.space import Space
from pqsvm.tables import limits
from pqsvm.tables.preprocessing import Preprocessor

# Training rows, their features and new features in. Out come a regression's predictions, or a log
# probability, up to a constant, for each class that the training rows have.
Learner = Callable[[Examples, np.ndarray, np.ndarray], np.ndarray]
OfSizes = Callable[[Sequence[int], np.ndarray, np.ndarray], classical.BySize]

NEIGHBOURS, MAP_SIDES = tuple(range(1, 22, 2)), (10, 20, 30)
_RIDGE_PENALTIES = np.logspace(-3, 4, 15)
_TAKE_SPARSE_ROWS = ("logistic", "forest", "knn", "tree")
_NO_VOTES = 1e-9  # stands for a share of 0, whose logarithm no weight could move


def baseline_methods(
    families: Sequence[str], examples: Examples, space: Space, every_size: bool = False
) -> dict[str, Method]:
    """Return the named methods of each family, each with its own preprocessing in every fold."""
    catalogue = _regressors(space) if examples.is_regression else _classifiers(space)
    sized: dict[str, tuple[str, str, OfSizes, Sequence[int]]] = {
        "knn": ("Nearest neighbours", "{0}-NN", classical.nearest_neighbours, NEIGHBOURS),
        "som": (
            "Self-organising map",
            "SOM {0}×{0}",
            partial(classical.self_organising_maps, space.seed),
            MAP_SIDES,
        ),
    }
    for family, (name, pattern, method, sizes) in sized.items():
        variants = {pattern.format(n): [n] for n in sizes} if every_size else {name: sizes}
        catalogue[family] = {
            name: partial(_of_best_size, method, own, space) for name, own in variants.items()
        }
    scale = space.scalings(examples)[0]
    return {
        name: partial(_on_features, learner, scale, family in _TAKE_SPARSE_ROWS)
        for family in families
        for name, learner in catalogue[family].items()
    }


def class_weights(space: Space, train: Examples) -> np.ndarray:
    """Return the weight of each class of `train`: the first that was asked for, times any costs."""
    present, counts = np.unique(train.y, return_counts=True)
    given = space.others.get("class_weight", [None])[0]
    if given == "balanced":
        weights = counts.mean() / counts
    else:
        weights = np.array([(given or {}).get(code, 1.0) for code in present])
    if space.costs is not None:
        weights = weights * space.costs[np.ix_(present, present)].sum(axis=1) / (len(present) - 1)
    return weights


def _classifiers(space: Space) -> dict[str, dict[str, Learner]]:
    def with_priors(log_chances: Callable[..., np.ndarray]) -> Learner:
        return lambda train, X, new: _reweighted(space, train, log_chances(X, train.y, new))

    def of_logs(estimator: BaseEstimator) -> Learner:
        return with_priors(lambda X, y, new: clone(estimator).fit(X, y).predict_log_proba(new))

    def of_weighted_rows(estimator: BaseEstimator) -> Learner:
        def learner(train: Examples, X: np.ndarray, new: np.ndarray) -> np.ndarray:
            weights = class_weights(space, train)[np.unique(train.y, return_inverse=True)[1]]
            fitted = clone(estimator).fit(X, train.y, sample_weight=weights)
            return np.log(fitted.predict_proba(new) + _NO_VOTES)

        return learner

    def forest(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        grown = _grown(RandomForestClassifier(random_state=space.seed), X, y)
        return np.log(grown.predict_proba(new) + _NO_VOTES)

    def nearest_mean(train: Examples, X: np.ndarray, new: np.ndarray) -> np.ndarray:
        return classical.mahalanobis_discriminant(X, train.y, new)

    return {
        "logistic": {"Logistic regression": of_weighted_rows(LogisticRegression(max_iter=10_000))},
        "forest": {"Random forest": with_priors(forest)},
        "lda": {"Linear discriminant": of_logs(LinearDiscriminantAnalysis())},
        "qda": {"Quadratic discriminant": with_priors(classical.quadratic_discriminant)},
        "mahalanobis": {"Mahalanobis discriminant": nearest_mean},
        "bayes": {"Normal naive Bayes": of_logs(GaussianNB())},
        "kernel-bayes": {"Kernel naive Bayes": with_priors(classical.kernel_naive_bayes)},
        "tree": {"Tree": of_weighted_rows(DecisionTreeClassifier(random_state=space.seed))},
    }


def _regressors(space: Space) -> dict[str, dict[str, Learner]]:
    def ridge(train: Examples, X: np.ndarray, new: np.ndarray) -> np.ndarray:
        return RidgeCV(_RIDGE_PENALTIES).fit(X, train.y).predict(new)

    def forest(train: Examples, X: np.ndarray, new: np.ndarray) -> np.ndarray:
        return _grown(RandomForestRegressor(random_state=space.seed), X, train.y).predict(new)

    return {"ridge": {"Ridge regression": ridge}, "forest": {"Random forest": forest}}


def _grown(forest: BaseEstimator, X: np.ndarray, y: np.ndarray) -> BaseEstimator:
    """Grow on every core, but add up on one: the order of a sum could break a tie."""
    return forest.set_params(n_jobs=-1).fit(X, y).set_params(n_jobs=1)


def _of_best_size(
    method: OfSizes,
    sizes: Sequence[int],
    space: Space,
    train: Examples,
    X: np.ndarray,
    new: np.ndarray,
) -> np.ndarray:
    """Choose a size on the machines' inner folds, by the same score."""
    targets = train.y[:, None]
    if not train.is_regression:
        targets = 1.0 * (targets == np.unique(train.y))
    by_size = method(sizes, X, targets)

    def finished(values: np.ndarray) -> np.ndarray:
        if train.is_regression:
            return values[:, 0]
        return _reweighted(space, train, np.log(values + _NO_VOTES))

    best = 0
    if len(sizes) > 1 and (splits := tuning_splits(train, space.seed)):
        held_out = train.take(np.concatenate([test for _, test in splits]))
        values = np.concatenate([by_size(fit, X[test]) for fit, test in splits], axis=1)
        fold, merits = np.zeros((1, len(held_out)), dtype=np.intp), []
        for own in values:
            predicted, scores, *_ = _answers(finished(own), train, held_out)
            once = Answers(predicted[None], None if scores is None else scores[None])
            merits.append(judge(held_out, once, fold, space.costs).merit(space.score))
        best = int(np.argmax(merits))
    return finished(by_size(np.arange(len(train)), new)[best])


def _reweighted(space: Space, train: Examples, log_chances: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return log_chances + np.log(class_weights(space, train))


def _on_features(
    learner: Learner, scale: str, takes_sparse: bool, train: Examples, test: Examples
) -> Answers:
    prepare = Preprocessor(len(train.schema.texts), scale).fit(train.X)
    X, new = prepare.transform(train.X), prepare.transform(test.X)
    if sparse.issparse(X) and not takes_sparse:
        cells = (len(train) + len(test)) * X.shape[1]
        limits.check(cells, limits.CELLS, "cells for a method that needs dense rows")
        X, new = X.toarray(), new.toarray()
    return _answers(learner(train, X, new), train, test)


def _answers(values: np.ndarray, train: Examples, test: Examples) -> Answers:
    if train.is_regression:
        return Answers(values)
    if np.isnan(values).any():
        raise ValueError("it gave no number for some rows")
    scores = np.full((len(test), len(test.labels)), -np.inf)
    # Log odds keep their order where probabilities would round to 1.
    is_pair = values.shape[1] == 2
    odds = values - values[:, ::-1] if is_pair else special.log_softmax(values, axis=1)
    scores[:, np.unique(train.y)] = odds
    return Answers(scores.argmax(axis=1), scores)
