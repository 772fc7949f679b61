"""The tables of each kind of result."""

from typing import Any

from pqsvm.report.blocks import Block, percent, setting_text, with_interval
from pqsvm.study.comparison import SIGNIFICANCE, Comparison, Standing
from pqsvm.study.paper import Cell
from pqsvm.study.protocol import Protocol
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.text import counted, listed

_WIDEST_CONFUSION = 12


def verdict_blocks(protocol: Protocol, levels: list[Verdicts]) -> list[Block]:
    """Return the rates and the confusion matrix of rows, then of any groups."""
    blocks = []
    for verdicts in levels:
        blocks.append(_overall(protocol, verdicts))
        if len(verdicts.labels) > 2:
            blocks.append(_by_class(verdicts))
        blocks.append(_confusion(verdicts))
    return blocks


def settings_block(settings: dict[str, Any], n_tried: int) -> Block:
    """Return the settings of the final model."""
    title = "Settings" + f", the best of {n_tried}" * (n_tried > 1)
    rows = [[name, setting_text(value)] for name, value in settings.items()]
    return Block(title, [], rows, n_names=2)


def comparison_blocks(comparison: Comparison) -> list[Block]:
    """Return a ranking for rows, one for any groups, and the methods that failed."""
    blocks = [_ranking(comparison.protocol, ranking) for ranking in comparison.rankings]
    if comparison.failures:
        rows = [[entry.name, entry.scale, entry.failure] for entry in comparison.failures]
        blocks.append(Block("Could not be fitted", ["Method", "Scaling", "Reason"], rows, "", 3))
    return blocks


def paper_block(cells: list[Cell]) -> Block:
    """Return the paper's Table 1, with our figure beside each of its own."""
    rows: dict[tuple[float, float], list[str]] = {}
    for cell in cells:
        row = rows.setdefault((cell.p, cell.q), [f"{cell.p:g}", f"{cell.q:g}"])
        row += [f"{cell.reproduced:.2f}", f"{cell.paper:.2f}"]
    names = dict.fromkeys(cell.dataset for cell in cells)
    header = ["p", "q", *(text for name in names for text in (f"{name} ours", "paper"))]
    gains = [cell.pvalue for cell in cells if cell.reproduced > _standard(cells, cell.dataset)]
    footnote = (
        "Linear kernel, one class against the rest, 20 × 3 folds, averaged over 13 values of C."
    )
    if gains:
        footnote += f" The least p-value of any gain over p = q = 2 is {min(gains):.2f}."
    return Block("Accuracy in per cent", header, list(rows.values()), footnote, 2)


def model_block(facts: dict[str, Any]) -> Block:
    """Return what `describe_model` found."""
    rows = []
    for name, value in facts.items():
        if name == "accuracy":
            text = percent(value)
        elif name == "accuracy_interval":
            text = " to ".join(map(percent, value))
        else:
            text = listed(value, 30) if isinstance(value, list) else setting_text(value)
        rows.append([name.replace("_", " "), text])
    return Block("Model", [], rows, n_names=2)


def _standard(cells: list[Cell], dataset: str) -> float:
    return next(c.reproduced for c in cells if c.dataset == dataset and c.p == c.q)


def _scope(protocol: Protocol, verdicts: Verdicts) -> str:
    rule = f" (rule: {protocol.group_rule})" * (verdicts.unit == "group")
    return f"{counted(len(verdicts.truth), verdicts.unit)}{rule}, {protocol.folds.description}"


def _overall(protocol: Protocol, verdicts: Verdicts) -> Block:
    rows = [["Accuracy", with_interval(verdicts.accuracy)]]
    if verdicts.positive is not None:
        rates, label = verdicts.per_class[verdicts.positive], verdicts.labels[verdicts.positive]
        rows.append([f"Sensitivity (positive: {label})", with_interval(rates.sensitivity)])
        rows.append(["Specificity", with_interval(rates.specificity)])
    rows.append(["Balanced accuracy", percent(verdicts.balanced_accuracy)])
    rows.append(["Majority-class rate", percent(verdicts.majority_rate)])
    title = f"Estimate on {_scope(protocol, verdicts)}"
    return Block(title, [], rows, "In brackets: 95% intervals.", 2)


def _by_class(verdicts: Verdicts) -> Block:
    rows = [
        [label, f"{rates.sensitivity.n:,}", *map(with_interval, rates[:2])]
        for label, rates in zip(verdicts.labels, verdicts.per_class, strict=True)
    ]
    header = ["Class", f"{verdicts.unit.title()}s", "Sensitivity", "Specificity"]
    return Block("Each class against the rest", header, rows)


def _confusion(verdicts: Verdicts) -> Block:
    counts, labels, repeats = verdicts.confusion, verdicts.labels, len(verdicts.predicted)
    footnote = f"Summed over {repeats} repeats." * (repeats > 1)
    if len(labels) <= _WIDEST_CONFUSION:
        rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(labels, counts, strict=True)]
        return Block("Confusion matrix", ["True \\ predicted", *labels], rows, footnote)
    mistakes = [(counts[i, j], i, j) for i, j in zip(*counts.nonzero(), strict=True) if i != j]
    rows = [[labels[i], labels[j], f"{n:,}"] for n, i, j in sorted(mistakes, reverse=True)[:15]]
    footnote += " The whole matrix is in the output of --json."
    return Block("Commonest confusions", ["True", "Predicted", "Count"], rows, footnote.strip(), 2)


def _ranking(protocol: Protocol, ranking: list[Standing]) -> Block:
    rows = [
        [
            standing.entry.name,
            standing.entry.scale,
            with_interval(standing.verdicts.accuracy),
            percent(standing.verdicts.sensitivity),
            percent(standing.verdicts.specificity),
            "best"
            if standing.pvalue is None
            else f"{'* ' * standing.significant}{standing.pvalue:.3f}",
        ]
        for standing in ranking
    ]
    best = ranking[0].verdicts
    rates = "means over the classes"
    if best.positive is not None:
        rates = f"for the class {best.labels[best.positive]}"
    footnote = (
        f"* Significantly less accurate than the best (p < {SIGNIFICANCE}, Holm-adjusted). "
        f"Sensitivity and specificity are {rates}. Majority-class rate: "
        f"{percent(best.majority_rate)}. The top figure was picked as the highest of "
        f"{len(ranking)}, so it flatters its method."
    )
    header = ["Method", "Scaling", "Accuracy (95%)", "Sens.", "Spec.", "p"]
    return Block(f"Comparison on {_scope(protocol, best)}", header, rows, footnote, 2)
