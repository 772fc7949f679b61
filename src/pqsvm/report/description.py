"""What a model is: its facts, settings and weights, as plain data and as tables."""

from collections.abc import Iterator

import numpy as np
from sklearn.pipeline import Pipeline

from pqsvm.metrics import Estimate
from pqsvm.report.blocks import Block
from pqsvm.report.records import Record
from pqsvm.report.tables import MOST_COLUMNS
from pqsvm.report.wording import (
    FIGURES,
    SETTINGS,
    number,
    setting_text,
    setting_words,
    title,
    with_interval,
)
from pqsvm.study.saved import FromPython, Saved, as_table_model, columns_of, machine_of
from pqsvm.study.weights import Formula, Weight, formula_of, is_linear
from pqsvm.tables.table_model import TableModel
from pqsvm.tables.text import listed, quoted

_MOST_MACHINES = 6  # as many columns of weights as a terminal holds
_FOR_KERNELS = {"degree": ["poly"], "coef0": ["poly", "sigmoid"]}
_FOR_OUR_OWN_USE = ("fingerprint", "selected", "linear_folds")
_FACTS = {
    "target": "Predicts",
    "classes": "Classes",
    "positive": "Positive class",
    "columns": "Columns used",
    "steps": "Steps",
    "features": "Inputs, with one for each category",
    "probabilities": "Gives probabilities",
    "stored_rows": "Training rows held in this file",
    "file": "Learnt from",
    "rows": "Training rows",
    "estimate": "Tested by",
}


def describe_model(saved: Saved) -> Record:
    """Return the facts about any saved model."""
    model, machine = as_table_model(saved), machine_of(saved)
    facts: Record = {} if model.is_regression else {"classes": model.classes_.tolist()}
    if model is saved:
        facts = {"target": model.target, **facts, "scale": model.preprocessor.scale}
    elif isinstance(saved, Pipeline):
        facts["steps"] = [type(step).__name__ for _, step in saved.steps]
    if columns := columns_of(saved):
        facts["columns"] = columns
    settings = {"kernel": "linear"} | machine.get_params()
    kernel = settings["kernel"]
    for name in ("kernel", "C", "nu", "epsilon", "gamma", "degree", "coef0", "loss", "n_landmarks"):
        applies = kernel in _FOR_KERNELS.get(name, [kernel]) and (name, kernel) != (
            "gamma",
            "linear",
        )
        if applies and settings.get(name) is not None:
            facts[name] = settings[name] if np.isscalar(settings[name]) else "custom"
    if "multiclass" in settings:
        facts["multiclass"] = _code_name(settings["multiclass"], machine.model_.head.scheme.code)
    exponents = machine.model_.head.exponents
    facts |= {
        "norms": list(dict.fromkeys(f"p={p:g} q={q:g}" for q, p in exponents)),
        "features": machine.n_features_in_,
        "machines": len(exponents),
        "probabilities": hasattr(machine, "predict_proba"),
        "stored_rows": machine.model_.stored_rows,
    }
    if hasattr(machine, "support_"):
        facts["support_vectors"] = len(machine.support_)
    about = {name: value for name, value in model.about.items() if name not in _FOR_OUR_OWN_USE}
    return facts | about.pop("settings", {}) | about


def decision_record(model: TableModel) -> Record:
    """Return a model's threshold and a linear model's weights, as far as it has them."""
    record: Record = {"threshold": model.threshold} if model.threshold else {}
    if not is_linear(model):
        return record
    formula = formula_of(model)

    def by_machine(values: np.ndarray) -> float | dict[str, float]:
        return (
            values.item() if len(values) == 1 else dict(zip(formula.machines, values, strict=True))
        )

    record["constant"], record["weights"] = by_machine(formula.constant), []
    for weight in formula.weights:
        entry: Record = {"column": weight.column}
        entry |= {"weight": by_machine(weight.per_unit), "scaled": by_machine(weight.scaled)}
        if weight.value is not None:
            entry |= {"value": weight.value, "reference": weight.reference}
        if weight.if_missing is not None:
            entry["if_missing"] = by_machine(weight.if_missing)
        if n_folds := model.about.get("linear_folds"):
            entry["selected"] = model.about["selected"].get(weight.column, 0) / n_folds
        record["weights"].append(entry)
    return record


def model_blocks(saved: Saved, facts: Record) -> list[Block]:
    """Return what `describe_model` found."""
    model, rows = as_table_model(saved), []
    for name, words in _FACTS.items():
        value = facts.get(name)
        if value is not None and not (model.is_regression and name == "probabilities"):
            rows.append(
                [words, listed(value, 30) if isinstance(value, list) else setting_text(value)]
            )
    for name in FIGURES:
        if name in facts:
            low, high = facts[f"{name}_interval"]
            rows.append([title(name), with_interval(name, Estimate(facts[name], low, high, 1))])
    settings = {name: facts[name] for name in SETTINGS if name in facts}
    if len(model.labels) <= 2:
        settings.pop("multiclass", None)
    if settings["norms"] == ["p=2 q=2"]:
        settings["norms"] = "the ordinary one (p = 2)"
    return [
        Block("Model", [], rows, n_names=2),
        settings_block(model, settings, "Settings"),
        *weight_blocks(model, most=500),
    ]


def settings_block(model: TableModel, settings: Record, heading: str, n_tried: int = 1) -> Block:
    """Return a model's settings, and any threshold and costs."""
    if "epsilon" in settings and model.target_scale != 1:
        tube = number(settings["epsilon"] * model.target_scale)
        settings = settings | {"epsilon": f"{settings['epsilon']:g} deviations, which is {tube}"}
    rows = [[SETTINGS[name], setting_words(name, value)] for name, value in settings.items()]
    for rate, level in model.about.get("threshold_aim", {}).items():
        rows.append([f"Threshold for a {rate} of {100 * level:g}%", number(model.threshold)])
    if "costs" in model.about:
        rows.append(["Costs of errors", listed(list(_named_costs(model)))])
    footnote = (
        f"{n_tried:,} combinations of settings were tried, and this one did best on rows that were "
        "set aside within the training data."
    )
    return Block(heading, [], rows, footnote * (n_tried > 1), 2)


def weight_blocks(model: TableModel, most: int = MOST_COLUMNS) -> list[Block]:
    """Return the table of a linear model's largest weights, or none for another model."""
    if not is_linear(model):
        return []
    formula, n_folds = formula_of(model, most + 1), model.about.get("linear_folds", 0)
    is_single, rows = len(formula.machines) == 1, []
    header = ["Weight", "After scaling"] if is_single else formula.machines[:_MOST_MACHINES]
    for weight in formula.weights[:most]:
        values = [*weight.per_unit, *weight.scaled] if is_single else weight.per_unit
        rows.append([_weight_name(weight), *(number(value, 4) for value in values[: len(header)])])
        if n_folds:
            rows[-1].append(f"{model.about['selected'].get(weight.column, 0)} of {n_folds}")
    header = ["Column", *header] + ["Folds that used it"] * bool(n_folds)
    constant = ["(constant)", *(number(value, 4) for value in formula.constant[:_MOST_MACHINES])]
    rows.append(constant + [""] * (len(header) - len(constant)))
    footnote = _how_weights_read(model, formula)
    if len(formula.weights) > most or len(formula.machines) > _MOST_MACHINES:
        footnote += " This is only a part of the table: --json has more."
    return [Block("Weights of the linear model", header, rows, footnote)]


def _code_name(asked: object, code: np.ndarray) -> str:
    if not isinstance(asked, str):
        return "custom"
    return asked if asked != "auto" else "ovr" if code.all() and len(code) > 2 else "ovo"


def _named_costs(model: TableModel) -> Iterator[str]:
    for (true, called), cost in np.ndenumerate(model.about["costs"]):
        if true != called:
            yield f"{cost:g} for {model.labels[true]} called {model.labels[called]}"


def _weight_name(weight: Weight) -> str:
    name = weight.name if weight.reference is None else f"{weight.name}, not {weight.reference}"
    if weight.if_missing is not None and len(weight.if_missing) == 1:
        name += f" (if missing: {number(weight.if_missing.item(), 4)})"
    return name


def _how_weights_read(model: TableModel, formula: Formula) -> str:
    inner = model.estimator
    has_steps = isinstance(inner, FromPython) and inner.model is not machine_of(model)
    units = "after the pipeline's scaling" if has_steps else "in its own units"
    total = f"the constant plus each column, {units}, times its weight"
    if len(formula.machines) > 1:
        return f"Each contest's score is {total}; a positive one favours the class named first."
    reading = f"The prediction is {total}."
    if not model.is_regression:
        reading = f"The answer is {quoted(model.classes_[1])} where {total} is above 0."
    return f"{reading} The weights after scaling can be compared between columns."
