"""Results as plain data, for --json."""

import json
from math import isinf, isnan
from typing import Any

import numpy as np

from pqsvm.metrics import Estimate
from pqsvm.study.comparison import Comparison, Standing
from pqsvm.study.prediction import columns_of, machine_of
from pqsvm.study.protocol import Protocol
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.table import cell_text
from pqsvm.tables.table_model import TableModel

Record = dict[str, Any]


def to_json(record: Record) -> str:
    """Return strict JSON, in which NaN is null and infinity is "inf"."""
    return json.dumps(_strict(record), allow_nan=False)


def estimate_record(protocol: Protocol, levels: list[Verdicts]) -> Record:
    """Return the figures for rows at the top level, and any for groups under "groups"."""
    record = _verdict_record(levels[0]) | {"estimate": protocol.folds.description}
    if protocol.group_rule:
        record["groups"] = _verdict_record(levels[1]) | {"rule": protocol.group_rule}
    return record | {"notes": protocol.examples.notes}


def comparison_record(comparison: Comparison) -> Record:
    """Return the best method's figures at the top level, and every method under "methods"."""
    rows, *groups = comparison.rankings
    methods = {
        id(s.entry): {"method": s.entry.name, "scale": s.entry.scale, **_standing_record(s)}
        for s in rows
    }
    for standing in groups[0] if groups else ():
        methods[id(standing.entry)]["groups"] = _standing_record(standing)
    failed = [{"method": e.name, "scale": e.scale, "error": e.failure} for e in comparison.failures]
    return estimate_record(comparison.protocol, rows[0].entry.verdicts) | {
        "best": {"method": rows[0].entry.name, "scale": rows[0].entry.scale},
        "methods": [*methods.values(), *failed],
    }


def describe_model(model: Any) -> Record:
    """Return the facts about any saved model."""
    machine = machine_of(model)
    facts: Record = {"classes": [cell_text(label) for label in model.classes_.tolist()]}
    if isinstance(model, TableModel):
        facts = {"target": model.target, **facts, "scale": model.preprocessor.scale}
    elif model is not machine:
        facts["steps"] = [type(step).__name__ for _, step in model.steps]
    if columns := columns_of(model):
        facts["columns"] = columns
    settings = {"kernel": "linear"} | machine.get_params()
    unused = {"degree": ["poly"], "coef0": ["poly", "sigmoid"]}
    for name in ("kernel", "C", "gamma", "degree", "coef0", "loss", "multiclass", "n_landmarks"):
        applies = settings["kernel"] in unused.get(name, [settings["kernel"]])
        if (
            applies
            and settings.get(name) is not None
            and (name, settings["kernel"]) != ("gamma", "linear")
        ):
            facts[name] = settings[name] if np.isscalar(settings[name]) else "custom"
    sides = dict.fromkeys(f"p={p:g} q={q:g}" for q, p in machine.exponents_)
    facts |= {
        "norms": list(sides),
        "features": machine.n_features_in_,
        "machines": len(machine.exponents_),
        "probabilities": hasattr(machine, "predict_proba"),
    }
    if hasattr(machine, "support_"):
        facts["support_vectors"] = len(machine.support_)
    if isinstance(model, TableModel):
        about = dict(model.about)
        facts |= about.pop("settings", {}) | about
    return facts


def _standing_record(standing: Standing) -> Record:
    tested = {"p_value": standing.pvalue, "significant": standing.significant}
    return _headline(standing.verdicts) | tested


def _headline(verdicts: Verdicts) -> Record:
    record = _estimate("accuracy", verdicts.accuracy) | {
        "balanced_accuracy": verdicts.balanced_accuracy,
        "sensitivity": verdicts.sensitivity,
        "specificity": verdicts.specificity,
    }
    if verdicts.positive is not None:
        record |= _class_record(verdicts, verdicts.positive)
    return record


def _verdict_record(verdicts: Verdicts) -> Record:
    return _headline(verdicts) | {
        "majority_rate": verdicts.majority_rate,
        "n": len(verdicts.truth),
        "classes": verdicts.labels,
        "positive": None if verdicts.positive is None else verdicts.labels[verdicts.positive],
        "confusion_matrix": verdicts.confusion.tolist(),
        "per_class": {name: _class_record(verdicts, i) for i, name in enumerate(verdicts.labels)},
    }


def _class_record(verdicts: Verdicts, code: int) -> Record:
    rates = verdicts.per_class[code]
    return _estimate("sensitivity", rates.sensitivity) | _estimate("specificity", rates.specificity)


def _estimate(name: str, estimate: Estimate) -> Record:
    return {name: estimate.value, f"{name}_interval": [estimate.low, estimate.high]}


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(entry) for entry in value]
    if isinstance(value, float):
        return None if isnan(value) else str(value) if isinf(value) else value
    return value.item() if isinstance(value, np.generic) else value
