"""Which pictures a result gets, and drawing them into SVG and PNG."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pqsvm import plot
from pqsvm.report.wording import FIGURES
from pqsvm.runtime.extras import require
from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.findings import Findings
from pqsvm.study.tuning import Tuning
from pqsvm.study.verdicts import LOWER_IS_BETTER, Verdicts
from pqsvm.study.weights import is_linear
from pqsvm.tables.table_model import TableModel

_INCHES = (5.4, 4.4)
_PRINT_DPI = 300  # what journals ask of a picture


class Picture(NamedTuple):
    """The stem of a file name, a caption, and a function that draws on the axes given as `ax`."""

    name: str
    caption: str
    draw: Callable[..., object]


def finding_pictures(findings: Findings) -> Iterator[Picture]:
    """Yield the pictures of held-out predictions, and then of the model."""
    for verdicts in findings.verdicts:
        if isinstance(verdicts, ClassVerdicts):
            yield from _class_pictures(verdicts)
        else:
            yield from _value_pictures(verdicts, findings.protocol.judged.roles.target)
    if findings.importance:
        lost = "R²" if findings.protocol.judged.is_regression else "balanced accuracy"
        draw = partial(plot.importance, dict(findings.importance), f"{lost} lost")
        yield Picture("importance", "Which columns matter, with 95% intervals", draw)
    if findings.model:
        yield from weight_pictures(findings.model)
    if findings.tuning and np.isfinite(findings.tuning.scores).any():
        yield _tuning_picture(findings.tuning, findings.score, findings.model)


def weight_pictures(model: TableModel) -> list[Picture]:
    """Return the picture of a model's weights, if it is linear."""
    caption = "The largest weights of the linear model, after scaling"
    return [Picture("weights", caption, partial(plot.weights, model))] * is_linear(model)


def render(picture: Picture, formats: Sequence[str]) -> dict[str, bytes]:
    """Return a picture in each format. SVG leaves text to its viewer, which has more fonts."""
    figure = require("matplotlib.figure", "plot").Figure(figsize=_INCHES, layout="constrained")
    style = {"svg.fonttype": "none", "svg.hashsalt": "pqsvm", "text.usetex": False}
    files = {}
    with require("matplotlib", "plot").rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        picture.draw(ax=figure.subplots())
        for form in formats:
            content = io.BytesIO()
            figure.savefig(content, format=form, dpi=_PRINT_DPI, metadata={"Date": None})
            files[form] = content.getvalue()
            # Finding the layout is half of the drawing, and once is enough.
            figure.set_layout_engine("none")
    return files


def _class_pictures(verdicts: ClassVerdicts) -> Iterator[Picture]:
    labels, positive, unit = verdicts.labels, verdicts.positive, verdicts.unit
    suffix, truth = "-groups" * (unit == "group"), np.array(labels)[verdicts.truth]
    shown = slice(None) if positive is None else positive
    named = labels if positive is None else [None, labels[positive]]
    yield Picture(
        f"confusion{suffix}",
        f"Confusion matrix: how many {unit}s of each true class got each answer",
        partial(plot.confusion_matrix, verdicts.confusion, labels),
    )
    if verdicts.figure("auc").n:
        scores, folds = verdicts.ranking
        yield Picture(
            f"roc{suffix}",
            f"ROC curve of {unit}s: finding more of a class costs more false alarms. "
            "The dotted line is chance",
            partial(plot.roc_curve, truth, scores[..., shown], named, folds=folds),
        )
    if verdicts.probabilities is not None:
        chances = verdicts.probabilities[..., shown]
        yield Picture(
            "calibration",
            "Calibration: how often what was predicted came true, with 95% intervals. "
            "The dotted line is ideal",
            partial(plot.calibration, truth, chances, named, groups=verdicts.groups),
        )


def _value_pictures(verdicts: Verdicts, target: str) -> Iterator[Picture]:
    values = verdicts.truth, verdicts.predicted[0]
    repeat = ", in the first repeat" * (len(verdicts.predicted) > 1)
    caption = f"Predicted against true values{repeat}. The dotted line is perfect"
    yield Picture("predicted", caption, partial(plot.predicted_values, *values, name=target))
    caption = f"Residuals: what each prediction missed{repeat}"
    yield Picture("residuals", caption, partial(plot.residuals, *values, name=target))


def _tuning_picture(tuning: Tuning, score: str, model: TableModel | None) -> Picture:
    # Errors and costs were scored with a minus sign, and of a standardised target.
    scale = model.target_scale if model else 1.0
    readings = {
        "r2": lambda: 1 + tuning.scores,
        "rmse": lambda: scale * np.sqrt(-tuning.scores),
        "mae": lambda: scale * -tuning.scores,
        "cost": lambda: -tuning.scores,
    }
    values = readings[score]() if score in readings else tuning.scores
    caption = (
        f"Choosing the settings: the {FIGURES[score]} of each one within the training rows. "
        "These figures are no estimate for new rows"
    )
    lowest = score in LOWER_IS_BETTER
    return Picture(
        "tuning", caption, partial(plot.tuning_heat_map, tuning.tried, values, lowest=lowest)
    )
