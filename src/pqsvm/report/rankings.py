"""The tables that set methods side by side: a comparison, and the paper's experiment."""

from pqsvm.report.blocks import Block
from pqsvm.report.summary import warnings_of
from pqsvm.report.tables import scope, second_estimate_blocks
from pqsvm.report.wording import (
    FIGURES,
    figure_text,
    machine_words,
    pvalue_text,
    title,
    with_interval,
)
from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.comparison import SIGNIFICANCE, Comparison, Entry, Standing
from pqsvm.study.findings import Findings
from pqsvm.study.paper import Cell
from pqsvm.tables.text import counted, quoted

_SHORT = {"sensitivity": "Sens.", "specificity": "Spec.", "rmse": "RMSE", "mae": "MAE"}
_SVM = (
    "SVM is a support vector machine, whose shape is straight (linear), freely curved, or a "
    "polynomial of some degree."
)
_SCALINGS = {"standard": "z-score", "minmax": "0 to 1"}


def method_words(entry: Entry) -> str:
    """Name a method for a reader who does not know the options."""
    name, _, _, settings = entry.contender
    return machine_words(settings) if settings else name


def lead_of_best(comparison: Comparison) -> str:
    """Say how many of the other methods the best one is shown to beat."""
    _, *others = comparison.rankings[0]
    n_worse, score = sum(own.significant for own in others), FIGURES[comparison.space.score]
    if not others:
        return ""
    if not n_worse:
        return f"No other method's {score} was significantly worse, so its lead may be chance."
    rest = "; its lead over the rest may be chance" * (n_worse < len(others))
    beaten = f"{n_worse} of the {counted(len(others), 'other method')}"
    return f"Its {score} was significantly better than that of {beaten}{rest}."


def comparison_blocks(comparison: Comparison, best: Findings) -> list[Block]:
    """Return a ranking for rows, one for any groups, and the methods that failed."""
    blocks = [_ranking(best, ranking) for ranking in comparison.rankings]
    blocks[1:1] = second_estimate_blocks(best, " of the best method")
    if comparison.failures:
        rows = [[*_names(entry), entry.failure] for entry in comparison.failures]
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
    standard = {cell.dataset: cell.reproduced for cell in cells if cell.p == cell.q}
    gains = [cell.pvalue for cell in cells if cell.reproduced > standard[cell.dataset]]
    footnote = (
        "Linear kernel, one class against the rest, 20 × 3 folds, averaged over 13 values of C."
    )
    if gains:
        footnote += f" The least p-value of any gain over p = q = 2 is {min(gains):.2f}."
    return Block("Accuracy in per cent", header, list(rows.values()), footnote, 2)


def _names(entry: Entry) -> list[str]:
    return [method_words(entry), _SCALINGS.get(entry.contender.scale, entry.contender.scale)]


def _ranking(best: Findings, ranking: list[Standing]) -> Block:
    score, leader = best.score, ranking[0].verdicts
    beside = ["r2", "rmse", "mae"]
    key = "RMSE and MAE are the root mean squared error and the mean absolute error."
    if isinstance(leader, ClassVerdicts):
        beside = ["auc", "accuracy"]
        key = "AUC is the area under the ROC curve: 1 is perfect, and 0.5 is chance."
        if leader.positive is not None:
            beside = ["auc", "sensitivity", "specificity"]
            positive = quoted(leader.labels[leader.positive])
            key += f" Sens. and Spec. are the sensitivity and specificity for {positive}."
    beside = [name for name in beside if name != score]
    rows = [
        [
            *_names(standing.entry),
            with_interval(score, standing.verdicts.figure(score)),
            *(figure_text(name, standing.verdicts.value(name)) for name in beside),
            "best"
            if standing.pvalue is None
            else f"{'* ' * standing.significant}{pvalue_text(standing.pvalue)}",
        ]
        for standing in ranking
    ]
    footnote = (
        f"p tests each method's {FIGURES[score]} against the best one's, allowing for the number "
        f"of methods, and * marks p < {SIGNIFICANCE}. {_SVM} {key} In "
        "brackets: 95% confidence intervals. The top method was picked by these very figures, so "
        "they flatter it."
    )
    header = ["Method", "Scaling", title(score), *(_SHORT.get(n, title(n)) for n in beside), "p"]
    warnings = warnings_of(best) if leader.unit == "row" else []
    heading = f"Comparison on {scope(best.protocol, leader)}"
    return Block(heading, header, rows, footnote, 2, warnings)
