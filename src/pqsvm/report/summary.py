"""The sentences that open a report, and the warnings that stand beside an estimate."""

from pqsvm.report.wording import FIGURES, figure_text, with_interval
from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.findings import Findings
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.text import counted, listed, quoted

_INTERVAL = "95% interval "


def summary(findings: Findings, subject: str) -> str:
    """Say in two or three sentences what was done and found. `subject` names the method."""
    protocol, rows = findings.protocol, findings.verdicts[0]
    test = protocol.judged
    tested = counted(len(rows.truth), "row")
    if rows.groups is not None:
        tested += f" from {counted(len(set(rows.groups.tolist())), 'group')}"
    unseen = "" if findings.on_training_rows else ", each predicted by a model that had not seen it"
    done = (
        f"{subject} was used to predict {quoted(test.roles.target)} from "
        f"{counted(test.X.shape[1], 'column')}, and tested on {tested} of {test.source}{unseen}."
    )
    closing = [*warnings_of(findings), _main_columns(findings) or _against_chance(findings)]
    return " ".join([done, _found(rows), closing[0]]).strip()


def warnings_of(findings: Findings) -> list[str]:
    """Return what a reader must know before trusting the estimate, the gravest first."""
    warnings, rows = [], findings.verdicts[0]
    if findings.on_training_rows:
        warnings.append(
            "These are the very rows that the model learnt from, so the figures flatter it and "
            "must not be reported as a test."
        )
    if name := findings.lost_to_guessing:
        guess = figure_text(name, rows.by_guessing(name))
        warnings.append(
            f"As far as these rows can show, the model does no better than a constant guess: its "
            f"{_stated(rows, name)}, and always giving the same answer gets {guess}."
        )
    if findings.if_grouped is not None and (doubt := findings.protocol.examples.possible_groups):
        name = "r2" if findings.protocol.examples.is_regression else "balanced_accuracy"
        warnings.append(
            f"Some rows may come from the same subjects, which would inflate the estimate: with "
            f"rows kept together by {doubt.name}, the {_stated(findings.if_grouped, name)}."
        )
    return warnings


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
    found = f"It gave {text('accuracy')} of the rows the right class"
    if rows.positive is not None and rows.figure("auc").n:
        found = (
            f"It found {text('sensitivity')} of the {quoted(rows.labels[rows.positive])} rows "
            f"and cleared {text('specificity')} of the others"
        )
    if not rows.figure("auc").n:
        return found + "."
    return f"{found}, and its {_stated(rows, 'auc')}, where 1 is perfect and 0.5 is chance."


def _main_columns(findings: Findings) -> str:
    clear = [quoted(column) for column, loss in findings.importance[:3] if loss.low > 0]
    return f"It relied most on {listed(clear)}." if clear else ""


def _against_chance(findings: Findings) -> str:
    rows = findings.verdicts[0]
    name = "cost" if findings.score == "cost" else "balanced_accuracy"
    if not isinstance(rows, ClassVerdicts) or len(set(rows.truth.tolist())) < 2:
        return ""
    guess = figure_text(name, rows.by_guessing(name))
    return f"Its {_stated(rows, name)}, where always giving the same answer gets {guess}."
