"""Sort the candidates of a search into those that can share preprocessing, kernels and fits."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from pqsvm.estimators.parameters import recipe_of
from pqsvm.model_selection.handover import NotShareable, users_step
from pqsvm.svm import ESTIMATORS
from pqsvm.training.recipe import Recipe

MOST_CANDIDATES = 1_000_000
# The parameters that set what a fit is asked for, and not its features or its rows' weights.
_TASK_PARAMETERS = (
    *("p", "q", "class_norms", "penalty", "epsilon", "nu", "multiclass", "class_order"),
    *("decoding", "break_ties", "decision_function_shape"),
)


@dataclass
class Variant:
    """Candidates that differ only in C."""

    recipe: Recipe
    candidates: list[int] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)


@dataclass
class Family:
    """Variants on the same features and weights. They differ in their tasks."""

    steps: list[BaseEstimator]
    steps_key: Hashable
    recipe: Recipe
    variants: dict[Hashable, Variant] = field(default_factory=dict)
    candidates: list[int] = field(default_factory=list)


def _key(value: object) -> tuple[type, object] | int:
    """1 and 1.0 are equal, but to some transformers they mean different things."""
    value = value.item() if isinstance(value, np.generic) else value
    return (type(value), value) if isinstance(value, str | int | float | None) else id(value)


def final_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of the last step's parameters, and that step."""
    if type(estimator) is Pipeline and estimator.steps:
        return f"{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    return "", estimator


def _dismantle(estimator: Any, parameters: Mapping[str, Any]) -> tuple[list[Any], Any]:
    if parameters:
        with users_step():
            estimator = clone(estimator).set_params(**clone(dict(parameters), safe=False))
    _, last = final_step(estimator)
    if type(last) not in ESTIMATORS:
        raise NotShareable
    steps = [step for _, step in estimator.steps[:-1]] if last is not estimator else []
    return [step for step in steps if step not in (None, "passthrough")], last


def families_of(estimator: Any, candidates: Sequence[Mapping[str, Any]]) -> list[Family]:
    prefix, _ = final_step(estimator)
    dismantled: dict[Hashable, tuple[list[Any], Any]] = {}
    families: dict[Hashable, Family] = {}
    for index, parameters in enumerate(candidates):
        own = {k[len(prefix) :]: v for k, v in parameters.items() if k.startswith(prefix)}
        earlier = {k: v for k, v in parameters.items() if not k.startswith(prefix)}
        steps_key = tuple((name, _key(value)) for name, value in earlier.items())
        if steps_key not in dismantled:
            dismantled[steps_key] = _dismantle(estimator, earlier)
        steps, last = dismantled[steps_key]
        if any(name not in vars(last) or name.endswith("_") for name in own):
            raise NotShareable
        model = copy.copy(last)
        vars(model).update(own)
        get = vars(model).get
        if isinstance(get("random_state"), np.random.RandomState):
            model.random_state = copy.deepcopy(model.random_state)
        recipe = recipe_of(model)
        kernel = (
            () if recipe.is_linear else (recipe.kernel, recipe.gamma, recipe.degree, recipe.coef0)
        )
        features = *kernel, recipe.n_landmarks, recipe.seed, recipe.cache_size
        fit = recipe.zero_one, recipe.probability, get("class_weight"), get("cost_matrix")
        family_key = steps_key, recipe.settings, *map(_key, (*features, *fit))
        if (family := families.get(family_key)) is None:
            if callable(recipe.kernel):
                recipe.kernel = users_step()(recipe.kernel)
            family = families[family_key] = Family(steps, steps_key, recipe)
        task_key = tuple(_key(get(name)) for name in _TASK_PARAMETERS)
        variant = family.variants.setdefault(task_key, Variant(recipe))
        family.candidates.append(index)
        variant.candidates.append(index)
        variant.costs.append(recipe.C)
    # A search that swaps the last step may even mix classifiers with regressors.
    kinds = {type(family.recipe.task) for family in families.values()}
    if len(kinds) != 1 or type(final_step(estimator)[1]) not in ESTIMATORS:
        raise NotShareable
    return list(families.values())


def check_grid_size(n_candidates: int) -> None:
    if n_candidates > MOST_CANDIDATES:
        raise ValueError(
            f"The grid has {n_candidates:,} settings, and the limit is {MOST_CANDIDATES:,}. "
            "Search a smaller grid, or a random sample of it."
        )
