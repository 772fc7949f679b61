"""Results as plain data, for --json and --predictions."""

import json
from collections.abc import Iterator
from math import isinf, isnan
from typing import Any

import numpy as np

from pqsvm.metrics import Estimate
from pqsvm.report.summary import warnings_of
from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.comparison import Comparison, Entry, Standing
from pqsvm.study.findings import Findings
from pqsvm.study.verdicts import Verdicts

Record = dict[str, Any]


def to_json(record: Record) -> str:
    """Return strict JSON, in which NaN is null and infinity is "inf"."""
    return json.dumps(_strict(record), allow_nan=False)


def findings_record(findings: Findings) -> Record:
    """Return the figures for rows at the top level, and any for groups under "groups"."""
    protocol = findings.protocol
    record = _verdict_record(findings.verdicts[0]) | {"estimate": protocol.folds.description}
    if protocol.group_rule:
        record["groups"] = _verdict_record(findings.verdicts[1]) | {"rule": protocol.group_rule}
    if findings.if_grouped is not None and (doubt := protocol.examples.possible_groups):
        record["if_grouped"] = _verdict_record(findings.if_grouped) | {"by": doubt.name}
    if test := findings.chance_test:
        record |= {"permutations": test.n, "p_value": test.pvalue}
    if findings.importance:
        record["importance"] = [
            {"column": column, **_estimate("importance", loss)}
            for column, loss in findings.importance
        ]
    return record | {
        "score": findings.score,
        "warnings": warnings_of(findings),
        "notes": protocol.examples.notes,
    }


def comparison_record(comparison: Comparison) -> Record:
    """Return the best method's name, and every method's figures under "methods"."""
    (rows, *groups), score = comparison.rankings, comparison.space.score
    methods = {id(s.entry): _named(s.entry) | _standing_record(s, score) for s in rows}
    for standing in groups[0] if groups else ():
        methods[id(standing.entry)]["groups"] = _standing_record(standing, score)
    failed = [_named(entry) | {"error": entry.failure} for entry in comparison.failures]
    return {"best": _named(comparison.best), "methods": [*methods.values(), *failed]}


def prediction_columns(findings: Findings) -> Iterator[tuple[str, list[Any]]]:
    """Yield the columns of --predictions, which has a row for each repeat and each tested row."""
    verdicts, protocol = findings.verdicts[0], findings.protocol
    test, n_repeats = protocol.judged.take(protocol.tested), len(verdicts.predicted)
    yield "line", test.lines.tolist() * n_repeats
    if test.groups is not None:
        # Clumps of near copies have no names, so they are numbered.
        names = dict(enumerate(test.group_names or range(1, test.groups.max() + 2)))
        yield "group", [names.get(code, "") for code in test.groups.tolist()] * n_repeats
    if n_repeats > 1:
        yield "repeat", np.repeat(np.arange(n_repeats) + 1, len(test)).tolist()
    yield "fold", (verdicts.fold.ravel() + 1).tolist()
    for name, values in (("true", np.tile(test.y, n_repeats)), ("prediction", verdicts.predicted)):
        cells = values.ravel().tolist()
        yield name, cells if test.is_regression else [test.labels[code] for code in cells]
    if not isinstance(verdicts, ClassVerdicts):
        return
    for name, by_class in (("score", verdicts.scores), ("probability", verdicts.probabilities)):
        if by_class is not None and len(test.labels) == 2:
            yield name, by_class[..., verdicts.positive].ravel().tolist()
        elif by_class is not None:
            for code, label in enumerate(test.labels):
                yield f"{name}_{label}", by_class[..., code].ravel().tolist()


def _named(entry: Entry) -> Record:
    return {"method": entry.contender.name, "scale": entry.contender.scale}


def _standing_record(standing: Standing, score: str) -> Record:
    record = _figures(standing.verdicts) | {score: standing.verdicts.value(score)}
    return record | {"p_value": standing.pvalue, "significant": standing.significant}


def _figures(verdicts: Verdicts) -> Record:
    return _estimates({name: verdicts.figure(name) for name in verdicts.names})


def _verdict_record(verdicts: Verdicts) -> Record:
    record = _figures(verdicts) | {"n": len(verdicts.truth)}
    if not isinstance(verdicts, ClassVerdicts):
        return record
    labels = verdicts.labels
    return record | {
        "majority_rate": np.bincount(verdicts.truth).max() / len(verdicts.truth),
        "classes": labels,
        "positive": None if verdicts.positive is None else labels[verdicts.positive],
        "confusion_matrix": verdicts.confusion.tolist(),
        "per_class": dict(zip(labels, map(_estimates, verdicts.per_class), strict=True)),
    }


def _estimates(estimates: dict[str, Estimate]) -> Record:
    parts = (_estimate(name, estimate) for name, estimate in estimates.items())
    return {key: value for part in parts for key, value in part.items()}


def _estimate(name: str, estimate: Estimate) -> Record:
    return {name: estimate.value, f"{name}_interval": [estimate.low, estimate.high]}


def _strict(value: object) -> object:
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(entry) for entry in value]
    if isinstance(value, float):
        return None if isnan(value) else str(value) if isinf(value) else value
    return value.item() if isinstance(value, np.generic) else value
