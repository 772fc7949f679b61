"""The paragraph that states how a result was obtained."""

import pqsvm
from pqsvm.report.blocks import setting_text
from pqsvm.study.comparison import Comparison
from pqsvm.study.evaluation import Evaluation
from pqsvm.study.folds import DEFAULT_FOLDS, LARGE
from pqsvm.study.protocol import Protocol
from pqsvm.study.space import Space
from pqsvm.study.tuning import MOST_TUNING_ROWS, plain_settings
from pqsvm.tables.text import counted

_RULES = {
    "any": "A group was called positive if any of its rows was",
    "majority": "A group was given the class of most of its rows",
}


def evaluation_method(evaluation: Evaluation) -> str:
    """Describe the estimate of one tuned machine."""
    protocol, space = evaluation.protocol, evaluation.space
    settings = plain_settings(evaluation.last_tuning.best, protocol.examples.labels)
    choice = "The settings were fixed beforehand: " + ", ".join(
        f"{name} {setting_text(value)}" for name, value in settings.items()
    )
    if evaluation.n_settings > 1:
        kernels = " or ".join(space.kernel)
        scalings = " or ".join(space.scalings(protocol.examples))
        choice = (
            f"One of {evaluation.n_settings} settings ({kernels} kernel; scaling: {scalings}) "
            f"was chosen {_tuning(protocol, space)}"
        )
    return _paragraph(protocol, "A support vector machine was", choice + ".")


def comparison_method(comparison: Comparison) -> str:
    """Describe a comparison of methods."""
    protocol = comparison.protocol
    test = "an exact sign test"
    if len(protocol.folds) > 1:
        test = f"the corrected resampled t-test and {test} (taking the larger p-value)"
    choice = (
        f"Where a support vector machine had several settings, one was chosen "
        f"{_tuning(protocol, comparison.space)}; other classifiers had fixed settings. "
        f"All methods shared the same splits, and each one's accuracy was compared with the "
        f"highest by {test}, with Holm's correction."
    )
    return _paragraph(
        protocol, counted(len(comparison.rankings[0]), "classifier") + " were", choice
    )


def _tuning(protocol: Protocol, space: Space) -> str:
    inner = f"{DEFAULT_FOLDS}-fold cross-validation"
    if len(protocol.examples) > LARGE:
        inner += (
            f" (above {LARGE:,} training rows, on one held-out fifth of at most about "
            f"{MOST_TUNING_ROWS:,} of them)"
        )
    return f"for {space.score.replace('_', ' ')} by {inner} within each training set"


def _paragraph(protocol: Protocol, subject: str, choice: str) -> str:
    examples = protocol.examples
    sentences = [
        f"{subject} trained with pqsvm {pqsvm.__version__} to predict {examples.roles.target} "
        f"({len(examples.labels)} classes) from {counted(len(examples), 'row')} of "
        f"{examples.source}, and assessed by {protocol.folds.description} (seed {protocol.seed}).",
        "Scaling, medians for missing numbers and indicators for categories were learnt from "
        "training rows only.",
        choice,
    ]
    intervals = "Intervals are 95% Wilson intervals of the pooled test predictions"
    if examples.groups is not None:
        sentences.append(f"Rows with the same {examples.roles.group} were never divided.")
        intervals += ", widened for the likeness of rows within a group"
    if protocol.group_rule:
        truth = examples.roles.group_truth or "the same rule on its rows' labels"
        sentences.append(f"{_RULES[protocol.group_rule]}; its true class came from {truth}.")
    return " ".join([*sentences, intervals + "."])
