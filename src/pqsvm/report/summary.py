"""The sentences that open a report, and the warnings that stand beside an estimate."""

from collections.abc import Iterator

import numpy as np

from pqsvm.report.wording import FIGURES, figure_text, with_interval
from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.findings import Findings
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.text import counted, listed, quoted

_INTERVAL = "95% interval "
_FEWEST_TO_LEARN = 3  # rows of a class: with one of two held out, a single row would define it


def summary(findings: Findings, subject: str, closing: str = "") -> str:
    """Say in two or three sentences what was done and found. `subject` names the method.

    The last sentence is the gravest warning, or else `closing`, or else our own.
    """
    protocol, rows = findings.protocol, findings.verdicts[0]
    test = protocol.judged
    tested = counted(len(rows.truth), "row")
    if rows.groups is not None:
        tested += f" from {counted(len(set(rows.groups.tolist())), 'group')}"
    is_unseen = not (findings.n_seen or findings.is_validation)
    unseen = ", each predicted by a model that had not seen it" * is_unseen
    done = (
        f"{subject} was used to predict {quoted(test.roles.target)} from "
        f"{counted(test.X.shape[1], 'column')}, and tested on {tested} of {test.source}{unseen}."
    )
    last = [*warnings_of(findings), closing or _main_columns(findings) or _against_chance(findings)]
    return " ".join([done, _found(rows), last[0]]).strip()


def warnings_of(findings: Findings) -> list[str]:
    """Return what a reader must know before trusting the estimate, the gravest first."""
    warnings, rows = [], findings.verdicts[0]
    if n_seen := findings.n_seen:
        which = "These are" if n_seen == len(rows.truth) else f"{n_seen:,} of the test rows are"
        warnings.append(
            f"{which} rows that the model learnt from, so the figures flatter it and must not be "
            "reported as a test."
        )
    if name := findings.lost_to_guessing:
        guess = figure_text(name, rows.by_guessing(name))
        warnings.append(
            f"As far as these rows can show, the model does no better than a constant guess: its "
            f"{_stated(rows, name)}, and always giving the same answer gets {guess}."
        )
    elif name := findings.close_to_guessing:
        guess = figure_text(name, rows.by_guessing(name))
        warnings.append(
            f"The model may do no better than a constant guess, which gets {guess}: its "
            f"{_stated(rows, name)}, and so close to chance, cross-validation varies more than its "
            "intervals show." + " --permutations 200 tests it." * (not findings.chance_test)
        )
    if findings.if_grouped is not None and (doubt := findings.protocol.examples.possible_groups):
        name = "r2" if findings.protocol.examples.is_regression else "balanced_accuracy"
        warnings.append(
            f"Some rows may come from the same subjects, which would inflate the estimate: with "
            f"rows kept together by {doubt.name}, the {_stated(findings.if_grouped, name)}."
        )
    if isinstance(rows, ClassVerdicts):
        warnings += [
            *_missed_aim(findings, rows),
            *_untested_classes(rows),
            *_stray_classes(findings),
        ]
    return warnings


def _untested_classes(rows: ClassVerdicts) -> Iterator[str]:
    counts = np.bincount(rows.truth, minlength=len(rows.labels))
    if absent := [quoted(rows.labels[code]) for code in np.flatnonzero(counts == 0)]:
        which, them = ("class", "it") if len(absent) == 1 else ("classes", "them")
        yield (
            f"No test row has the {which} {listed(absent)}, so the figures do not show how well "
            f"the model finds {them}."
        )


def _stray_classes(findings: Findings) -> Iterator[str]:
    """A mistyped label makes a class of its own, which drags every mean over the classes down."""
    train = findings.protocol.examples
    stray = np.flatnonzero(np.bincount(train.y) < _FEWEST_TO_LEARN)
    if len(stray) and len(train.labels) > 2 and not findings.is_validation:
        yield (
            f"There are too few rows to learn {listed([quoted(train.labels[c]) for c in stray])}, "
            "yet every class counts fully in the balanced accuracy. Correct any mistyped label, or "
            "leave its rows out with --missing LABEL."
        )


def _missed_aim(findings: Findings, rows: ClassVerdicts) -> Iterator[str]:
    aims = findings.model.about.get("threshold_aim", {}) if findings.model else {}
    for rate, level in aims.items():
        # The aim refers to the model's own positive class, whichever class the figures refer to.
        reached = rows.per_class[1][rate]
        if reached.high < level:
            yield (
                f"The threshold was set for a {rate} of {100 * level:g}%, but on these rows it "
                f"gives only {with_interval(rate, reached, _INTERVAL)}."
            )


def _stated(verdicts: Verdicts, name: str) -> str:
    return f"{FIGURES[name]} is {with_interval(name, verdicts.figure(name), _INTERVAL)}"


def _found(rows: Verdicts) -> str:
    def text(name: str) -> str:
        return figure_text(name, rows.value(name))

    if not isinstance(rows, ClassVerdicts):
        return (
            f"Its predictions were off by {text('mae')} on average, and its {_stated(rows, 'r2')}, "
            "where 1 is perfect and 0 is what the mean would give."
        )
    found = f"It predicted the right class for {text('accuracy')} of the rows"
    if rows.positive is not None and rows.figure("auc").n:
        found = (
            f"It found {text('sensitivity')} of the {quoted(rows.labels[rows.positive])} rows "
            f"and rightly ruled out {text('specificity')} of the others"
        )
    if not rows.figure("auc").n:
        return found + "."
    return f"{found}, and its {_stated(rows, 'auc')}, where 1 is perfect and 0.5 is chance."


def _main_columns(findings: Findings) -> str:
    clear = [quoted(column) for column, loss in findings.importance[:3] if loss.low > 0]
    names = " and ".join(filter(None, [listed(clear[:-1]), *clear[-1:]]))
    return f"It relied most on {names}." if clear else ""


def _against_chance(findings: Findings) -> str:
    rows = findings.verdicts[0]
    name = "cost" if findings.score == "cost" else "balanced_accuracy"
    if not isinstance(rows, ClassVerdicts) or len(set(rows.truth.tolist())) < 2:
        return ""
    guess = figure_text(name, rows.by_guessing(name))
    return f"Its {_stated(rows, name)}, where always giving the same answer gets {guess}."
