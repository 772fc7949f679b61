"""The paragraph that states how a result was obtained."""

from collections.abc import Iterator

import pqsvm
from pqsvm.report.wording import FIGURES, setting_text
from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.comparison import Comparison
from pqsvm.study.evaluation import Evaluation
from pqsvm.study.findings import Findings
from pqsvm.study.folds import DEFAULT_FOLDS, ENOUGH_OF_A_CLASS, ENOUGH_TO_TUNE, LARGE
from pqsvm.study.protocol import Protocol
from pqsvm.study.space import Space
from pqsvm.study.tuning import MOST_TUNING_ROWS, plain_settings
from pqsvm.tables.text import counted, quoted

_RULES = {
    "any": "A group was called positive if any of its rows was",
    "majority": "A group was given the class of most of its rows",
}


def evaluation_method(evaluation: Evaluation, findings: Findings) -> str:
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
            f"One of {evaluation.n_settings} combinations of settings ({kernels} kernel; scaling: "
            f"{scalings}) was chosen {_tuning(protocol, space)}"
        )
    training = _training(protocol, space, "A support vector machine was")
    return " ".join([*training, choice + ".", *_decisions(space), *_assessment(findings)])


def comparison_method(comparison: Comparison, findings: Findings) -> str:
    """Describe a comparison of methods."""
    protocol, space = comparison.protocol, comparison.space
    test = "a sign test that weighs each difference by its size"
    if len(protocol.folds) > 1:
        test = f"the corrected resampled t-test and {test} (taking the larger p-value)"
    choice = (
        f"Where a method had several settings, one was chosen {_tuning(protocol, space)}. All "
        f"methods shared the same splits, and each one's {FIGURES[space.score]} was compared with "
        f"the best by {test}, with Tukey's adjustment for all pairs of methods."
    )
    subject = counted(len(comparison.rankings[0]), "method") + " were"
    return " ".join([*_training(protocol, space, subject), choice, *_assessment(findings)])


def validation_method(findings: Findings, name: str) -> str:
    """Describe the test of a saved model."""
    test, about = findings.protocol.judged, findings.model.about if findings.model else {}
    origin = f", which was trained on {about['file']}," if "file" in about else ""
    applied = (
        f"The support vector machine {name}{origin} was applied with pqsvm {pqsvm.__version__} "
        f"to {counted(len(test), 'row')} of {test.source}. Nothing was fitted or recalibrated."
    )
    aims = [
        f"Its threshold had been set for a {rate} of {100 * level:g}% on the training data."
        for rate, level in about.get("threshold_aim", {}).items()
    ]
    return " ".join([applied, *aims, *_assessment(findings)])


def _tuning(protocol: Protocol, space: Space) -> str:
    inner = f"{DEFAULT_FOLDS}-fold cross-validation"
    if len(protocol.examples) > LARGE:
        inner += (
            f" (above {LARGE:,} training rows, on one held-out fifth of at most about "
            f"{MOST_TUNING_ROWS:,} of them)"
        )
    elif len(protocol.examples) > ENOUGH_TO_TUNE:
        of_each = f" and {ENOUGH_OF_A_CLASS} of each class" * (not protocol.examples.is_regression)
        inner += f" (stopped once {ENOUGH_TO_TUNE:,} rows{of_each} had been scored)"
    return f"for {FIGURES[space.score]} by {inner} within each training set"


def _training(protocol: Protocol, space: Space, subject: str) -> Iterator[str]:
    examples = protocol.examples
    kind = f" ({len(examples.labels)} classes)" * (not examples.is_regression)
    yield (
        f"{subject} trained with pqsvm {pqsvm.__version__} to predict "
        f"{quoted(examples.roles.target)}{kind} from {counted(len(examples), 'row')} of "
        f"{examples.source}, and assessed with {protocol.folds.description} (seed {protocol.seed})."
    )
    yield (
        "Scaling, medians for missing numbers and indicators for categories were learnt from "
        "training rows only."
    )
    if examples.is_regression:
        yield "The target was standardised, and predictions were turned back into its units."
    if examples.groups is not None:
        yield f"Rows that were grouped by {examples.roles.group} were never divided."
    if list(space.others.get("class_weight", ())) == ["balanced"]:
        yield "Rows were weighted so that every class counted the same."
    if space.costs is not None:
        yield "Rows were weighted by the given costs of errors."


def _decisions(space: Space) -> Iterator[str]:
    if space.aim:
        yield (
            f"The threshold was set for a {space.aim.rate} of {100 * space.aim.level:g}% on "
            "cross-validated scores within each training set."
        )
    if space.probability:
        yield "Probabilities were calibrated on cross-validated scores within each training set."


def _assessment(findings: Findings) -> Iterator[str]:
    protocol, rows = findings.protocol, findings.verdicts[0]
    by_group = " by group" * (rows.groups is not None)
    if protocol.group_rule:
        truth = protocol.judged.roles.group_truth or "the same rule on its rows' labels"
        yield f"{_RULES[protocol.group_rule]}; its true class came from {truth}."
    if isinstance(rows, ClassVerdicts):
        yield from _class_intervals(rows, len(protocol.folds))
    else:
        yield f"The 95% intervals come from a jackknife{by_group} on a logarithmic scale."
    if test := findings.chance_test:
        repeated = "the same predictions" if findings.is_validation else "the whole procedure"
        yield (
            f"The p-value compares the {FIGURES[test.score]} with that of {repeated} on "
            f"{counted(test.n, 'permutation')} of the labels{by_group}."
        )
    if findings.importance:
        yield "A column's importance is the loss on test rows when its values are permuted."


def _class_intervals(rows: ClassVerdicts, n_folds: int) -> Iterator[str]:
    if n_folds > 1 and rows.ranking[1] is not None:
        yield "The AUC is the mean of the folds' own, weighted by their rows."
    elif n_folds > 1:
        yield "Some folds held one class only, so the AUC pools all folds' scores on one scale."
    shares = "Wilson's" + ", widened for the likeness within groups" * (rows.groups is not None)
    yield (
        f"The 95% intervals of shares are {shares}; that of the AUC comes from the empirical "
        "likelihood of DeLong's placement values."
    )
