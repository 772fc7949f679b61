"""Sort the candidates of a search into those that can share preprocessing, kernels and fits."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from pqsvm.estimators.linear_svc import LinearSVC
from pqsvm.estimators.svc import SVC
from pqsvm.model.scheme import Scheme
from pqsvm.training.recipe import Recipe

MOST_CANDIDATES = 1_000_000


class NotShareable(Exception):
    """The job is one for scikit-learn's own loop."""


@dataclass
class Variant:
    """Candidates that differ only in C."""

    estimator: SVC | LinearSVC
    recipe: Recipe
    candidates: list[int] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    _schemes: dict[bytes, Scheme] = field(default_factory=dict)

    def scheme(self, classes: np.ndarray, present: np.ndarray) -> Scheme:
        key = present.tobytes()
        if key not in self._schemes:
            self._schemes[key] = self.recipe.scheme(classes, present)
        return self._schemes[key]


@dataclass
class Family:
    """Variants on the same features and weights. They differ in their code, norms or decoding."""

    steps: list[Any]
    steps_key: Hashable
    recipe: Recipe
    variants: dict[Hashable, Variant] = field(default_factory=dict)
    candidates: list[int] = field(default_factory=list)


def _key(value: Any) -> Any:
    """1 and 1.0 are equal, but to some transformers they mean different things."""
    return (type(value), value) if isinstance(value, str | int | float | None) else id(value)


def final_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of the last step's parameters, and that step."""
    if type(estimator) is Pipeline and estimator.steps:
        return f"{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    return "", estimator


def _dismantle(estimator: Any, parameters: Mapping[str, Any]) -> tuple[list[Any], Any]:
    if parameters:
        estimator = clone(estimator).set_params(**clone(dict(parameters), safe=False))
    _, last = final_step(estimator)
    if type(last) not in (SVC, LinearSVC):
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
        if isinstance(model.random_state, np.random.RandomState):
            model.random_state = copy.deepcopy(model.random_state)
        recipe = model.recipe()
        if recipe.settings.max_iter >= 0:
            # Where a fit that is cut short ends depends on where it began.
            raise NotShareable
        kernel = (
            () if recipe.is_linear else (recipe.kernel, recipe.gamma, recipe.degree, recipe.coef0)
        )
        features = *kernel, recipe.class_weight, recipe.n_landmarks, recipe.seed, recipe.cache_size
        family_key = steps_key, recipe.settings, recipe.zero_one, *map(_key, features)
        family = families.setdefault(family_key, Family(steps, steps_key, recipe))
        rest = recipe.p, recipe.q, recipe.class_norms, recipe.multiclass, recipe.class_order
        reading = recipe.decoding, recipe.break_ties, vars(model).get("decision_function_shape")
        variant = family.variants.setdefault((*map(_key, rest), *reading), Variant(model, recipe))
        family.candidates.append(index)
        variant.candidates.append(index)
        variant.costs.append(recipe.C)
    return list(families.values())


def check_grid_size(n_candidates: int) -> None:
    if n_candidates > MOST_CANDIDATES:
        raise ValueError(
            f"The grid has {n_candidates:,} settings, and the limit is {MOST_CANDIDATES:,}. "
            "Search a smaller grid, or a random sample of it."
        )
