"""From the text of options to checked values."""

from collections.abc import Callable, Collection, Sequence
from math import inf, isfinite
from typing import Any

import numpy as np

from pqsvm.cli import options
from pqsvm.cli.options import Extras, Settings, Text, Texts
from pqsvm.study.examples import Examples
from pqsvm.study.labels import find_label
from pqsvm.study.space import Aim, Space
from pqsvm.tables.text import quoted

# What a number must be, in words and as a test.
Rule = tuple[str, Callable[[float], bool]]

_NORM: Rule = ("a number from 1 to inf", lambda x: x >= 1)
_COST: Rule = ("a number above 0, or inf", lambda x: x > 0)
_FINITE_COST: Rule = ("a finite number above 0 in regression", lambda x: 0 < x < inf)
_GAMMA: Rule = ("a number above 0, or scale", lambda x: 0 < x < inf)
_DEGREE: Rule = ("a whole number from 1 to 100", lambda x: x in range(1, 101))
_FINITE: Rule = ("a number", isfinite)
_WEIGHT: Rule = ("numbers of 0 or more", lambda x: 0 <= x < inf)
_PRICE: Rule = ("costs above 0", lambda x: 0 < x < inf)
_SHARE: Rule = ("a share between 0 and 1, such as 0.9", lambda x: 0 < x < 1)
_FOR_CLASSES = (
    *("q", "class_norms", "loss", "code", "class_weight", "costs"),
    *("probability", "sensitivity", "specificity"),
)


def items(values: Texts, whole: Collection[str] = ()) -> list[str]:
    """Split repeated options at their commas, except for values that are in `whole`."""
    parts = (part for v in values or () for part in ([v] if v in whole else v.split(",")))
    return list(dict.fromkeys(part.strip() for part in parts))


def choice(option: str, value: str, allowed: Sequence[str]) -> str:
    """Return the member of `allowed` that `value` names."""
    for name in allowed:
        if name.replace("-", "_") == value.lower().replace("-", "_"):
            return name
    raise ValueError(f"{option} takes {', '.join(allowed)}; not {quoted(value)}.")


def choices(option: str, values: Texts, allowed: Sequence[str]) -> list[str]:
    """Return the members of `allowed` that a list names."""
    return [choice(option, value, allowed) for value in items(values)]


def group_rule(given: Text) -> str | None:
    """Return the rule that --group-rule names, if any."""
    return given and choice("--group-rule", given, ("any", "majority"))


def baseline_families(given: Texts, is_regression: bool) -> list[str]:
    """Return the families of methods that --baselines names."""
    known = options.REGRESSION_BASELINES if is_regression else options.BASELINES
    named = choices("--baselines", given or ["all"], ("all", "none", *known))
    return [name for name in known if name in named or "all" in named]


def search_space(settings: Settings, examples: Examples, seed: int, extras: Extras) -> Space:
    """Return what the user fixed or listed, with defaults for the rest."""
    labels = examples.labels
    _check_pairings(vars(settings) | vars(extras), examples.is_regression)
    # Costs say all that there is to say about how much each class matters.
    usual_weight = None if examples.is_regression or settings.costs else ["balanced"]
    others: dict[str, Sequence[Any]] = {
        "p": _numbers("--p", settings.p, _NORM),
        "q": _numbers("--q", settings.q, _NORM),
        "class_norms": [
            _by_class("--class-norms", text, labels, _NORM) for text in settings.class_norms or ()
        ],
        "loss": choices("--loss", settings.loss, options.LOSSES),
        "multiclass": choices("--code", settings.code, options.CODES),
        "class_weight": _class_weights(settings.class_weight or usual_weight, labels),
        "epsilon": _numbers("--epsilon", settings.epsilon, _WEIGHT),
    }
    return Space(
        kernel=choices("--kernel", settings.kernel, options.KERNELS) or _implied_kernels(settings),
        scale=choices("--scale", settings.scale, options.SCALINGS),
        C=_numbers("--C", settings.C, _FINITE_COST if examples.is_regression else _COST),
        gamma=[
            text if text in ("scale", "auto") else _number("--gamma", text, _GAMMA)
            for text in items(settings.gamma)
        ],
        degree=[int(x) for x in _numbers("--degree", settings.degree, _DEGREE)] or Space.degree,
        coef0=_numbers("--coef0", settings.coef0, _FINITE) or Space.coef0,
        others={name: values for name, values in others.items() if values},
        landmarks=settings.landmarks,
        score=_score(settings, labels),
        seed=seed,
        costs=_costs(settings.costs, labels) if settings.costs else None,
        aim=_aim(extras, labels),
        probability=extras.probability,
    )


def _check_pairings(given: dict[str, object], is_regression: bool) -> None:
    for name in _FOR_CLASSES if is_regression else ():
        if given[name]:
            raise ValueError(
                f"--{name.replace('_', '-')} is for classes, but the target is taken as a number. "
                "If it holds classes, give --task classify."
            )
    if given["epsilon"] and not is_regression:
        raise ValueError("--epsilon is for regression, but the target is taken as classes.")
    for pair in (("q", "class_norms"), ("sensitivity", "specificity")):
        if all(given[name] for name in pair):
            raise ValueError(f"Give --{pair[0]} or --{pair[1].replace('_', '-')}, not both.")


def _score(settings: Settings, labels: list[str]) -> str:
    known = list(options.SCORES if labels else options.REGRESSION_SCORES)
    known = ["cost"] * bool(settings.costs) + known + ["auc"] * bool(labels)
    score = choice("--score", settings.score or known[0], known).removeprefix("roc_")
    if score == "auc" and len(labels) > 2:
        raise ValueError("--score roc_auc needs two classes.")
    return score


def _aim(extras: Extras, labels: list[str]) -> Aim | None:
    rate = "sensitivity" if extras.sensitivity else "specificity"
    if not (text := extras.sensitivity or extras.specificity):
        return None
    if len(labels) > 2:
        raise ValueError(f"--{rate} needs two classes. With more, --costs can favour one.")
    return Aim(rate, _number(f"--{rate}", text.replace("%", "e-2"), _SHARE))


def _costs(values: Texts, labels: list[str]) -> np.ndarray:
    """Return the cost of calling class i class j. A pair of classes overrules a single class."""
    costs = np.ones((len(labels), len(labels)))
    for entry in sorted(items(values), key=lambda entry: entry.rpartition("=")[0] not in labels):
        named, equals, number = entry.rpartition("=")
        if not equals:
            raise ValueError(
                f"--costs takes LABEL=COST for missing a class, or TRUE:PREDICTED=COST for one "
                f"kind of error, as in {labels[-1]}=5; not {quoted(entry)}."
            )
        sides = [named] if named in labels else named.split(":", 1)
        place = tuple(find_label(side.strip(), labels) for side in sides)
        if len(set(place)) < len(place):
            raise ValueError(f"--costs: a right answer costs nothing, so drop {quoted(entry)}.")
        costs[place] = _number("--costs", number, _PRICE)
    np.fill_diagonal(costs, 0.0)
    return costs


def _implied_kernels(settings: Settings) -> Sequence[str]:
    """A setting that was asked for must not go unused."""
    return ["poly"] if settings.degree or settings.coef0 else Space.kernel


def _number(option: str, text: str, rule: Rule) -> float:
    try:
        if rule[1](number := float(text.replace("∞", "inf"))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{option} takes {rule[0]}, not {quoted(text)}.")


def _numbers(option: str, values: Texts, rule: Rule) -> list[float]:
    return [_number(option, text, rule) for text in items(values)]


def _by_class(option: str, text: str, labels: list[str], rule: Rule) -> dict[int, float]:
    numbers = {}
    for pair in text.split(","):
        label, equals, number = pair.rpartition("=")
        if not equals:
            raise ValueError(f"{option} takes LABEL=NUMBER pairs, not {quoted(pair)}.")
        numbers[find_label(label.strip(), labels)] = _number(option, number, rule)
    return numbers


def _class_weights(values: Texts, labels: list[str]) -> list[Any]:
    weights: list[Any] = []
    for text in values or ():
        if "=" in text:
            weights.append(_by_class("--class-weight", text, labels, _WEIGHT))
        else:
            names = choices("--class-weight", [text], ("none", "balanced", "LABEL=NUMBER"))
            weights += [None if name == "none" else name for name in names]
    return weights
