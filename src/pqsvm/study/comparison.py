"""Judging many methods on the same folds, and testing each against the best."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pqsvm.runtime.progress import progress_bar
from pqsvm.study.baselines import baseline_methods
from pqsvm.study.evaluation import Evaluation, evaluate_by_steps
from pqsvm.study.protocol import Method, Protocol
from pqsvm.study.space import Space
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables import limits

SIGNIFICANCE = 0.05
# A method is made for each value of these; any other list of values is tuned within a method.
_COMPARED = ("multiclass", "p", "q", "class_norms")


@dataclass(frozen=True)
class Entry:
    """One method's verdicts on rows, then any on groups; or the reason that it has none."""

    name: str
    scale: str
    verdicts: list[Verdicts]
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
    """`rankings` has one list for rows and, with a group rule, one for groups: best first."""

    protocol: Protocol
    space: Space
    rankings: list[list[Standing]]
    failures: list[Entry]


def compare(
    protocol: Protocol, space: Space, baselines: Sequence[str], verbose: bool = False
) -> Comparison:
    """Run each machine that `space` spans, and the baselines with the first of its scalings."""
    scale = space.scalings(protocol.examples)[0]
    jobs: list[tuple[str, str, Space | Method]] = [*_machines(protocol, space)]
    for name, method in baseline_methods(baselines, scale, space.seed).items():
        jobs.append((name, scale, method))
    with progress_bar("Comparing", len(jobs) * len(protocol.folds), verbose) as advance:
        entries = [_run(protocol, *job, advance) for job in jobs]
    judged = [entry for entry in entries if not entry.failure]
    if not judged:
        raise ValueError(f"No method could be fitted. {entries[0].name}: {entries[0].failure}")
    rankings = [_rank(judged, level) for level in range(len(judged[0].verdicts))]
    return Comparison(protocol, space, rankings, [entry for entry in entries if entry.failure])


def holm(pvalues: Sequence[float]) -> np.ndarray:
    """Adjust p-values so that the chance of any false finding stays at the chosen level."""
    order = np.argsort(pvalues)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(pvalues) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def _run(
    protocol: Protocol,
    name: str,
    scale: str,
    method: Space | Method,
    advance: Callable[[float], None],
) -> Entry:
    try:
        if isinstance(method, Space):
            evaluation = evaluate_by_steps(protocol, method, advance)
            return Entry(name, scale, evaluation.verdicts, evaluation)
        return Entry(name, scale, protocol.run(method, advance))
    except (ValueError, ImportError, MemoryError) as error:
        advance(len(protocol.folds))
        return Entry(name, scale, [], failure=" ".join(str(error).split()) or "not enough memory")


def _machines(protocol: Protocol, space: Space) -> Iterator[tuple[str, str, Space]]:
    labels, others = protocol.examples.labels, dict(space.others)
    if len(labels) == 2:
        others.pop("multiclass", None)
    compared = {name: others[name] for name in _COMPARED if name in others}
    kernels = [(k, d) for k in space.kernel for d in (space.degree if k == "poly" else [3])]
    axes = [space.scalings(protocol.examples), kernels, *compared.values()]
    limits.check(int(np.prod([len(axis) for axis in axes])), limits.SETTINGS, "methods to compare")
    for scale, (kernel, degree), *values in product(*axes):
        fixed = dict(zip(compared, values, strict=True))
        words = ["SVM", f"poly {degree}" if kernel == "poly" else kernel]
        for name, value in fixed.items():
            if isinstance(value, dict):
                words += [f"{labels[code]}={norm:g}" for code, norm in value.items()]
            else:
                words.append(value if name == "multiclass" else f"{name}={value:g}")
        own = others | {name: [value] for name, value in fixed.items()}
        narrowed = replace(space, kernel=[kernel], degree=[degree], scale=[scale], others=own)
        yield " ".join(words), scale, narrowed


def _rank(entries: list[Entry], level: int) -> list[Standing]:
    best, *rest = sorted(entries, key=lambda e: -round(e.verdicts[level].accuracy.value, 12))
    tests = [best.verdicts[level].pvalue_against(entry.verdicts[level]) for entry in rest]
    pvalues = [None, *holm(tests).tolist()]
    return [
        Standing(entry, entry.verdicts[level], pvalue)
        for entry, pvalue in zip([best, *rest], pvalues, strict=True)
    ]
