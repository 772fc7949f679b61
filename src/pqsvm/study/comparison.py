"""Judging many methods on the same folds, and testing each against the best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pqsvm.runtime.progress import progress_bar
from pqsvm.study.baselines import baseline_methods
from pqsvm.study.evaluation import Evaluation, evaluate_by_steps, possible_groups_protocol
from pqsvm.study.protocol import Advance, Method, Protocol
from pqsvm.study.space import Space
from pqsvm.study.tuning import plain_settings
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables import limits

SIGNIFICANCE = 0.05
# A method is made for each value of these; any other list of values is tuned within a method.
_COMPARED = ("multiclass", "p", "q", "class_norms")


class Contender(NamedTuple):
    """A method to judge. `settings` are those that tell a machine from the others."""

    name: str
    scale: str
    method: Space | Method
    settings: dict[str, Any] | None = None


@dataclass(frozen=True)
class Entry:
    """One method's verdicts on rows, then any on groups; or the reason that it has none."""

    contender: Contender
    verdicts: list[Verdicts] = field(default_factory=list)
    evaluation: Evaluation | None = None
    failure: str = ""


@dataclass(frozen=True)
class Standing:
    """A method's result at one level. `pvalue` is against the best, which itself has none."""

    entry: Entry
    verdicts: Verdicts
    pvalue: float | None

    @property
    def significant(self) -> bool:
        return self.pvalue is not None and self.pvalue < SIGNIFICANCE


@dataclass(frozen=True)
class Comparison:
    """`rankings` has one list for rows and, with a group rule, one for groups: best first.

    `if_grouped` is the best method's estimate with doubtful subjects kept whole.
    """

    protocol: Protocol
    space: Space
    rankings: list[list[Standing]]
    failures: list[Entry]
    if_grouped: Verdicts | None

    @property
    def best(self) -> Entry:
        return self.rankings[0][0].entry


def compare(
    protocol: Protocol,
    space: Space,
    baselines: Sequence[str],
    every_size: bool = False,
    verbose: bool = False,
) -> Comparison:
    """Run each machine that `space` spans, and the baselines with the first of its scalings."""
    scale = space.scalings(protocol.examples)[0]
    others = baseline_methods(baselines, protocol.examples, space, every_size)
    contenders = [*_machines(protocol, space)]
    contenders += [Contender(name, scale, method) for name, method in others.items()]
    with progress_bar("Comparing", len(contenders) * len(protocol.folds), verbose) as advance:
        entries = [_run(protocol, space, contender, advance) for contender in contenders]
    judged = [entry for entry in entries if not entry.failure]
    if not judged:
        raise ValueError(f"No method could be fitted. {contenders[0].name}: {entries[0].failure}")
    rankings = [rank(judged, space.score, level) for level in range(len(judged[0].verdicts))]
    if_grouped = None
    if grouped := possible_groups_protocol(protocol):
        again = _run(grouped, space, rankings[0][0].entry.contender, lambda steps: None)
        if_grouped = next(iter(again.verdicts), None)
    failures = [entry for entry in entries if entry.failure]
    return Comparison(protocol, space, rankings, failures, if_grouped)


def rank(entries: list[Entry], score: str, level: int = 0) -> list[Standing]:
    """Order the entries by a score, and test each against the first."""
    best, *rest = sorted(entries, key=lambda entry: -entry.verdicts[level].merit(score))
    leader = best.verdicts[level]
    standings = [Standing(best, leader, None)]
    for entry in rest:
        own = entry.verdicts[level]
        standings.append(Standing(entry, own, leader.pvalue_against(own, score, len(entries))))
    return standings


def _run(protocol: Protocol, space: Space, contender: Contender, advance: Advance) -> Entry:
    try:
        if isinstance(contender.method, Space):
            evaluation = evaluate_by_steps(protocol, contender.method, advance)
            return Entry(contender, evaluation.verdicts, evaluation)
        answers = protocol.run(contender.method, advance)
        return Entry(contender, protocol.verdicts(answers, space.costs))
    except (ValueError, ImportError, MemoryError) as error:
        advance(len(protocol.folds))
        return Entry(contender, failure=" ".join(str(error).split()) or "not enough memory")


def _machines(protocol: Protocol, space: Space) -> Iterator[Contender]:
    labels, others = protocol.examples.labels, dict(space.others)
    if len(labels) <= 2:
        others.pop("multiclass", None)
    compared = {name: others[name] for name in _COMPARED if name in others}
    kernels = [(k, d) for k in space.kernel for d in (space.degree if k == "poly" else [3])]
    axes = [space.scalings(protocol.examples), kernels, *compared.values()]
    limits.check(int(np.prod([len(axis) for axis in axes])), limits.SETTINGS, "methods to compare")
    for scale, (kernel, degree), *values in product(*axes):
        fixed = dict(zip(compared, values, strict=True))
        own = others | {name: [value] for name, value in fixed.items()}
        narrowed = replace(space, kernel=[kernel], degree=[degree], scale=[scale], others=own)
        shape = {"kernel": kernel, "degree": degree} if kernel == "poly" else {"kernel": kernel}
        settings = plain_settings(shape | fixed, labels)
        yield Contender(_short_name(settings), scale, narrowed, settings)


def _short_name(settings: dict[str, Any]) -> str:
    """Name a machine by the values of its options, as in "SVM poly 2 ovr p=1"."""
    words = ["SVM"]
    for name, value in settings.items():
        if isinstance(value, dict):
            words += [f"{label}={norm:g}" for label, norm in value.items()]
        else:
            words.append(f"{name}={value:g}" if name in ("p", "q") else str(value))
    return " ".join(words)
