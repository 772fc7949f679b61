"""What each parameter may be."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from pqsvm.kernels.formulas import KINDS
from pqsvm.model.codes import DESIGNS
from pqsvm.model.decoding import DECODINGS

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

COMMON = {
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
}
SVC_RULES = COMMON | {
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
    "loss": _one_of("hinge", "squared_hinge", "zero_one"),
    "multiclass": _one_of("auto", *DESIGNS) | _SEQUENCE._replace(wanted="a code matrix"),
    "class_order": _NONE | _SEQUENCE,
    "decoding": _NONE | _one_of(*DECODINGS),
    "warm_start": _FLAG,
    "n_landmarks": _NONE | _whole(1, MOST_LANDMARKS),
}
LINEAR_SVC_RULES = COMMON | {
    "penalty": _one_of("l1", "l2"),
    "loss": _one_of("hinge", "squared_hinge"),
    "dual": _one_of("auto") | _FLAG,
    "multi_class": _one_of("ovr")._replace(
        wanted="'ovr' (in place of 'crammer_singer', use it or SVC(kernel='linear', "
        "multiclass=...))"
    ),
    "intercept_scaling": _POSITIVE,
}


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    values = estimator.__dict__
    for name, (wanted, accepts) in rules.items():
        if not accepts(values[name]):
            raise ValueError(
                f"The '{name}' parameter of {type(estimator).__name__} must be {wanted}. "
                f"Got {values[name]!r} instead."
            )


def seed_of(random_state: Any) -> int:
    """None means a fixed seed: the same data and settings always give the same model."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(random_state or 0)
