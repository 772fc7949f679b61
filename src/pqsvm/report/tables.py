"""The tables of an estimate: its figures, its confusions and the columns that matter."""

from collections.abc import Sequence

import numpy as np

from pqsvm.report.blocks import Block
from pqsvm.report.summary import warnings_of
from pqsvm.report.wording import FIGURES, count_text, figure_text, pvalue_text, title, with_interval
from pqsvm.study.class_verdicts import CLASS_RATES, ClassVerdicts
from pqsvm.study.findings import Findings
from pqsvm.study.importance import Importance
from pqsvm.study.permutation import ChanceTest
from pqsvm.study.protocol import Protocol
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.text import counted, quoted

MOST_COLUMNS = 30
_WIDEST_CONFUSION = 12
_MEANINGS = {
    "accuracy": "{unit}s that got the right class",
    "balanced_accuracy": "the same, with every class counting equally",
    "sensitivity": "{positive} {unit}s that were found",
    "specificity": "other {unit}s that were rightly ruled out",
    "ppv": "answers of {positive} that were right",
    "npv": "other answers that were right",
    "auc": "area under the ROC curve: 1 is perfect, 0.5 is chance",
    "cost": "the cost of the errors, per {unit}",
    "brier": "squared error of the probabilities: 0 is perfect",
    "calibration_slope": "1 is ideal; below 1, the probabilities are too sure",
    "observed_expected": "1 is ideal; above 1, the probabilities are too low",
    "r2": "share of the variance that is explained: 1 is perfect",
    "rmse": "in the target's units; large errors count more",
    "mae": "the average miss, in the target's units",
}
_MEANINGS_FOR_MANY = {
    "sensitivity": "{unit}s of a class that were found (mean of the classes)",
    "specificity": "other {unit}s that were rightly ruled out (mean)",
    "ppv": "answers of a class that were right (mean)",
    "npv": "other answers that were right (mean)",
}
_GROUP_RULES = {
    "any": "A group counts as positive if any of its rows does. ",
    "majority": "A group gets the class of most of its rows. ",
}


def finding_blocks(findings: Findings) -> list[Block]:
    """Return the figures and the confusions of rows, then of any groups; then the columns."""
    blocks, protocol = [], findings.protocol
    for verdicts in findings.verdicts:
        blocks.append(_overall(findings, verdicts))
        if verdicts.unit == "row":
            blocks += second_estimate_blocks(findings)
        if isinstance(verdicts, ClassVerdicts):
            if len(verdicts.labels) > 2:
                blocks.append(_by_class(verdicts))
            blocks.append(_confusion(verdicts))
    if findings.importance:
        blocks.append(_importance(findings.importance, protocol.judged.is_regression))
    return blocks


def second_estimate_blocks(findings: Findings, whose: str = "") -> list[Block]:
    """Return the estimate that keeps doubtful subjects whole, if there is one."""
    verdicts, doubt = findings.if_grouped, findings.protocol.examples.possible_groups
    if verdicts is None or doubt is None:
        return []
    rows = [[title(name), with_interval(name, verdicts.figure(name))] for name in verdicts.names]
    footnote = "If those rows do come from the same subjects, this is the estimate to report."
    heading = f"Second estimate{whose}, with rows kept together by {doubt.name}"
    return [Block(heading, [], rows, footnote, 2)]


def scope(protocol: Protocol, verdicts: Verdicts) -> str:
    """Say what was tested, and how."""
    rule = f" (rule: {protocol.group_rule})" * (verdicts.unit == "group")
    return f"{counted(len(verdicts.truth), verdicts.unit)}{rule}, {protocol.folds.description}"


def _overall(findings: Findings, verdicts: Verdicts) -> Block:
    protocol, of_rows = findings.protocol, verdicts.unit == "row"
    rows = [_figure_row(verdicts, name) for name in verdicts.names]
    if isinstance(verdicts, ClassVerdicts):
        shares = np.bincount(verdicts.truth) / len(verdicts.truth)
        commonest = f"the accuracy of always answering {quoted(verdicts.labels[shares.argmax()])}"
        rows.append(["Commonest class", figure_text("accuracy", shares.max()), commonest])
    if of_rows and findings.chance_test:
        rows.append(_chance_row(findings.chance_test))
    rule = "" if of_rows else _GROUP_RULES[protocol.group_rule or ""]
    footnote = rule + "In brackets: 95% confidence intervals."
    warnings = warnings_of(findings) if of_rows else []
    return Block(f"Estimate on {scope(protocol, verdicts)}", [], rows, footnote, 3, warnings)


def _figure_row(verdicts: Verdicts, name: str) -> list[str]:
    label, meaning, positive = title(name), _MEANINGS[name], ""
    if isinstance(verdicts, ClassVerdicts) and verdicts.positive is not None:
        positive = verdicts.labels[verdicts.positive]
        label += f" (positive: {positive})" * (name == "sensitivity")
    elif name in CLASS_RATES:
        meaning = _MEANINGS_FOR_MANY[name]
    meaning = meaning.format(unit=verdicts.unit, positive=quoted(positive))
    return [label, with_interval(name, verdicts.figure(name)), meaning]


def _chance_row(test: ChanceTest) -> list[str]:
    meaning = (
        f"{test.n_as_good:,} of {counted(test.n, 'run')} on shuffled labels did as well in "
        f"{FIGURES[test.score]}"
    )
    return ["p-value against chance", pvalue_text(test.pvalue), meaning]


def _by_class(verdicts: ClassVerdicts) -> Block:
    shown = ("sensitivity", "specificity", "ppv")
    rows = [
        [label, f"{rates['sensitivity'].n:,}", *(with_interval(n, rates[n]) for n in shown)]
        for label, rates in zip(verdicts.labels, verdicts.per_class, strict=True)
    ]
    header = ["Class", f"{verdicts.unit.title()}s", *map(title, shown)]
    return Block("Each class against the rest", header, rows)


def _confusion(verdicts: ClassVerdicts) -> Block:
    counts, labels, repeats = verdicts.confusion, verdicts.labels, len(verdicts.predicted)
    footnote = f"The mean of {repeats} repeats." * (repeats > 1)
    if len(labels) <= _WIDEST_CONFUSION:
        rows = [[name, *map(count_text, row)] for name, row in zip(labels, counts, strict=True)]
        heading = "Confusion matrix: true classes down, predicted classes across"
        return Block(heading, ["True class", *labels], rows, footnote)
    mistakes = [(counts[i, j], i, j) for i, j in zip(*counts.nonzero(), strict=True) if i != j]
    worst = sorted(mistakes, reverse=True)[:15]
    rows = [[labels[i], labels[j], count_text(n)] for n, i, j in worst]
    footnote += " The whole matrix is in the output of --json."
    return Block("Commonest confusions", ["True", "Predicted", "Count"], rows, footnote.strip(), 2)


def _importance(importance: Sequence[Importance], is_regression: bool) -> Block:
    name = "r2" if is_regression else "balanced_accuracy"
    rows = [
        [
            column,
            figure_text(name, loss.value),
            " to ".join(figure_text(name, x) for x in loss[1:3]),
        ]
        for column, loss in importance[:MOST_COLUMNS]
    ]
    footnote = (
        "What is lost on the test rows when one column's values are shuffled. Columns that say the "
        "same thing cover for each other, so each of them may seem to matter little."
    )
    if len(importance) > MOST_COLUMNS:
        footnote += f" --json lists all {len(importance):,}."
    header = ["Column", f"{title(name)} lost", "95% interval"]
    return Block("Which columns matter", header, rows, footnote)
