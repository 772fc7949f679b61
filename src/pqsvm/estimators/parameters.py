"""What each parameter may be, and the recipe that an estimator's parameters amount to."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin

from pqsvm.errors import InputError
from pqsvm.kernels.formulas import KINDS
from pqsvm.model.codes import DESIGNS
from pqsvm.model.decoding import DECODINGS
from pqsvm.solvers.batch import Settings
from pqsvm.training.classifying import Classifying
from pqsvm.training.recipe import Recipe
from pqsvm.training.tasks import Detecting, Regressing, Task

MOST_LANDMARKS = 20_000


class Rule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], Any]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wanted} or {other.wanted}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def _number(wanted: str, test: Callable[[Any], Any], kind: Any = (float, int, Real)) -> Rule:
    return Rule(wanted, lambda value: isinstance(value, kind) and test(value))


def _whole(least: int, most: float = math.inf) -> Rule:
    wanted = f"a whole number from {least}" + (f" to {most:,}" if most < math.inf else " up")
    return _number(wanted, lambda value: least <= value <= most, (int, Integral))


def _one_of(*options: str) -> Rule:
    wanted = "one of " + ", ".join(map(repr, options)) if len(options) > 1 else repr(options[0])
    return Rule(wanted, lambda value: isinstance(value, str) and value in options)


def _dictionary(values: Rule) -> Rule:
    return Rule(
        f"a dictionary that gives a class {values.wanted}",
        lambda value: isinstance(value, Mapping) and all(map(values.accepts, value.values())),
    )


_NONE = Rule("None", lambda value: value is None)
_FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
_POSITIVE = _number("a finite number above 0", lambda value: 0 < value < math.inf)
_NON_NEGATIVE = _number("a finite number from 0 up", lambda value: 0 <= value < math.inf)
_EXPONENT = _number("a number from 1 to inf", lambda value: value >= 1)
_SEQUENCE = Rule("a list", lambda value: not isinstance(value, str) and hasattr(value, "__len__"))

RULES = {
    "C": _number("a number above 0 (inf for a hard margin)", lambda value: value > 0),
    "tol": _POSITIVE,
    "max_iter": _whole(-1),
    "fit_intercept": _FLAG,
    "class_weight": _NONE | _one_of("balanced") | _dictionary(_NON_NEGATIVE),
    "verbose": _whole(0) | _FLAG,
    "n_jobs": _NONE | _number("a whole number other than 0", bool, Integral),
    "random_state": _NONE
    | _whole(0, 2**32 - 1)
    | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState)),
    "kernel": _one_of("linear", *KINDS, "precomputed") | Rule("a function", callable),
    "degree": _whole(0, 1000),
    "gamma": _one_of("scale", "auto") | _NON_NEGATIVE,
    "coef0": _number("a finite number", math.isfinite),
    "shrinking": _FLAG,
    # scikit-learn's own default is this word, so its `get_params()` can be passed on.
    "probability": _FLAG | _one_of("deprecated"),
    "cache_size": _POSITIVE,
    "decision_function_shape": _one_of("ovr", "ovo"),
    "break_ties": _FLAG,
    "p": _EXPONENT,
    "q": _NONE | _EXPONENT,
    "class_norms": _NONE | _dictionary(_EXPONENT),
    "multiclass": _one_of("auto", *DESIGNS) | _SEQUENCE._replace(wanted="a code matrix"),
    "class_order": _NONE | _SEQUENCE,
    "decoding": _NONE | _one_of(*DECODINGS),
    "warm_start": _FLAG,
    "n_landmarks": _NONE | _whole(1, MOST_LANDMARKS),
    "cost_matrix": _NONE | _SEQUENCE._replace(wanted="a square matrix"),
    "epsilon": _NON_NEGATIVE,
    "nu": _number("a number above 0, up to 1", lambda value: 0 < value <= 1),
    "penalty": _one_of("l1", "l2"),
    "dual": _one_of("auto") | _FLAG,
    "multi_class": _one_of("ovr")._replace(
        wanted="'ovr' (in place of 'crammer_singer', use it or SVC(kernel='linear', "
        "multiclass=...))"
    ),
    "intercept_scaling": _POSITIVE,
}
_KERNEL_CLASSIFIER_RULES = RULES | {"loss": _one_of("hinge", "squared_hinge", "zero_one")}
_LINEAR_CLASSIFIER_RULES = RULES | {"loss": _one_of("hinge", "squared_hinge")}
_REGRESSOR_RULES = RULES | {
    "loss": _one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    "C": _POSITIVE._replace(wanted="a finite number above 0 (a large one for a nearly hard tube)"),
}


def _check(estimator: BaseEstimator) -> None:
    values, rules = vars(estimator), _REGRESSOR_RULES
    if isinstance(estimator, ClassifierMixin):
        rules = _LINEAR_CLASSIFIER_RULES if "penalty" in values else _KERNEL_CLASSIFIER_RULES
    # Checking the defaults too would be a tenth of a tiny fit's time.
    defaults = type(estimator).__init__.__kwdefaults__ or {}
    for name, value in values.items():
        if name not in rules or (name in defaults and value is defaults[name]):
            continue
        if not rules[name].accepts(value):
            raise InputError(
                f"The '{name}' parameter of {type(estimator).__name__} must be "
                f"{rules[name].wanted}. Got {value!r} instead."
            )
    if values.get("class_norms") is not None and values["q"] is not None:
        raise InputError("Give either q or class_norms: with class_norms, no side takes q.")


def _seed_of(random_state: np.random.RandomState | int | None) -> int:
    """None means a fixed seed: the same data and settings always give the same model."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(random_state or 0)


def wants_probabilities(estimator: BaseEstimator) -> bool:
    return vars(estimator).get("probability") in (True, np.True_)


def _task_of(estimator: BaseEstimator, p: float, seed: int) -> Task:
    get = vars(estimator).get
    if isinstance(estimator, OutlierMixin):
        return Detecting(float(get("nu", 0.5)))
    if isinstance(estimator, RegressorMixin):
        return Regressing(float(p), float(get("epsilon", 0.0)), get("nu"))
    return Classifying(
        p=p,
        q=get("q"),
        class_norms=get("class_norms"),
        multiclass=get("multiclass", "ovr"),
        class_order=get("class_order"),
        decoding=get("decoding"),
        break_ties=bool(get("break_ties", True)),
        by_machine=get("decision_function_shape") == "ovo",
        class_weight=get("class_weight"),
        cost_matrix=get("cost_matrix"),
        nu=get("nu"),
        seed=seed,
    )


def recipe_of(estimator: BaseEstimator) -> Recipe:
    """Check the parameters of any of our estimators. One that it lacks takes its usual value."""
    _check(estimator)
    get = vars(estimator).get
    C, p, loss, unit = float(get("C", 1.0)), get("p", 2.0), get("loss", ""), 1.0
    if get("penalty") == "l1":
        # The solvers' ℓ1 penalty has a ½ that scikit-learn's lacks.
        C, p, unit = C / 2, np.inf, 2.0 if C < np.inf else 1.0
    seed = _seed_of(get("random_state"))
    return Recipe(
        task=_task_of(estimator, p, seed),
        C=C,
        settings=Settings(
            tol=float(estimator.tol),
            max_iter=int(estimator.max_iter),
            squared=bool(loss.startswith("squared") and C < np.inf),
            fit_intercept=bool(get("fit_intercept", True)),
        ),
        kernel=get("kernel", "linear"),
        gamma=get("gamma", "scale"),
        degree=int(get("degree", 3)),
        coef0=float(get("coef0", 0.0)),
        zero_one=loss == "zero_one",
        probability=wants_probabilities(estimator),
        cache_size=get("cache_size", 200.0),
        n_landmarks=get("n_landmarks"),
        seed=seed,
        keeps_support=get("penalty") is None,
        objective_unit=unit,
    )
