"""From the text of options to checked values."""

from collections.abc import Callable, Collection, Sequence
from math import inf, isfinite
from typing import Any

from pqsvm.cli.options import CODES, KERNELS, LOSSES, SCALINGS, SCORES, Settings, Texts
from pqsvm.study.labels import find_label
from pqsvm.study.space import Space
from pqsvm.tables.text import quoted

# What a number must be, in words and as a test.
Rule = tuple[str, Callable[[float], bool]]

_NORM: Rule = ("a number from 1 to inf", lambda x: x >= 1)
_COST: Rule = ("a number above 0, or inf", lambda x: x > 0)
_GAMMA: Rule = ("a number above 0, or scale", lambda x: 0 < x < inf)
_DEGREE: Rule = ("a whole number from 1 to 100", lambda x: x in range(1, 101))
_FINITE: Rule = ("a number", isfinite)
_WEIGHT: Rule = ("weights of 0 or more", lambda x: 0 <= x < inf)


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


def search_space(settings: Settings, labels: list[str], seed: int) -> Space:
    """Return what the user fixed or listed, with defaults for the rest."""
    if settings.class_norms and settings.q:
        raise ValueError("Give --q or --class-norms, not both.")
    others: dict[str, Sequence[Any]] = {
        "p": _numbers("--p", settings.p, _NORM),
        "q": _numbers("--q", settings.q, _NORM),
        "class_norms": [
            _by_class("--class-norms", text, labels, _NORM) for text in settings.class_norms or ()
        ],
        "loss": choices("--loss", settings.loss, LOSSES),
        "multiclass": choices("--code", settings.code, CODES),
        "class_weight": _class_weights(settings.class_weight, labels),
    }
    score = choice("--score", settings.score, SCORES)
    if score == "roc_auc" and len(labels) > 2:
        raise ValueError("--score roc_auc needs two classes.")
    return Space(
        kernel=choices("--kernel", settings.kernel, KERNELS) or _implied_kernels(settings),
        scale=choices("--scale", settings.scale, SCALINGS),
        C=_numbers("--C", settings.C, _COST),
        gamma=[
            text if text in ("scale", "auto") else _number("--gamma", text, _GAMMA)
            for text in items(settings.gamma)
        ],
        degree=[int(x) for x in _numbers("--degree", settings.degree, _DEGREE)] or Space.degree,
        coef0=_numbers("--coef0", settings.coef0, _FINITE) or Space.coef0,
        others={name: values for name, values in others.items() if values},
        landmarks=settings.landmarks,
        score=score,
        seed=seed,
    )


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
