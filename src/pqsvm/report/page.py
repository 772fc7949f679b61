"""The self-contained HTML report."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pqsvm import plot
from pqsvm.report.blocks import Block
from pqsvm.runtime.extras import require
from pqsvm.runtime.outputs import atomic_write
from pqsvm.study.evaluation import FinalFit
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.text import printable

# A caption, and a function that draws on the axes given as `ax`.
Picture = tuple[str, Callable[..., Any]]


def check_extra() -> None:
    """Fail before the long work, not after it, if a page cannot be made."""
    require("matplotlib", "plot")
    require("jinja2", "plot")


def verdict_pictures(levels: Sequence[Verdicts], whose: str = "") -> list[Picture]:
    """Return the confusion matrices and the ROC curve of held-out predictions."""
    pictures: list[Picture] = []
    for verdicts in levels:
        labels = verdicts.labels
        draw = partial(plot.confusion_matrix, verdicts.confusion, labels)
        pictures.append((f"Confusion matrix of {verdicts.unit}s{whose}", draw))
        if verdicts.scores is not None:
            truth = np.array(labels)[np.tile(verdicts.truth, len(verdicts.scores))]
            scores = verdicts.scores.reshape(-1, len(labels))
            draw = partial(
                plot.roc_curve, truth, scores[:, 1] if len(labels) == 2 else scores, labels
            )
            pictures.append((f"ROC curve of the pooled held-out scores{whose}", draw))
    return pictures


def fit_pictures(fit: FinalFit, score: str, whose: str = "") -> list[Picture]:
    """Return the tuning heat map, if anything was tuned, and a linear model's weights."""
    pictures: list[Picture] = []
    if np.isfinite(fit.tuning.scores).any():
        caption = (
            f"Tuning heat map{whose}: the inner {score.replace('_', ' ')}, used only to choose"
        )
        pictures.append(
            (caption, partial(plot.tuning_heat_map, fit.tuning.tried, fit.tuning.scores))
        )
    return pictures + weight_pictures(fit.model, whose)


def weight_pictures(model: Any, whose: str = "") -> list[Picture]:
    """Return the picture of a model's weights, if it is linear."""
    if not hasattr(getattr(model, "estimator", model), "coef_"):
        return []
    return [(f"Weights of the features, after any scaling{whose}", partial(plot.weights, model))]


def write_page(
    path: Path,
    title: str,
    blocks: Sequence[Block],
    pictures: Sequence[Picture],
    method: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Write one page that needs no other file, and runs no script."""
    environment = require("jinja2", "plot").Environment(
        autoescape=True, finalize=lambda value: printable(str(value))
    )
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    images = [(caption, _image(draw)) for caption, draw in pictures]
    html = environment.from_string(template).render(
        title=title, blocks=blocks, images=images, method=method, notes=notes
    )
    with atomic_write(path) as file:
        file.write(html.encode())


def _image(draw: Callable[..., Any]) -> str:
    """Return SVG in base64. Its text is left to the browser, which has every script's fonts."""
    figure = require("matplotlib.figure", "plot").Figure(figsize=(5.4, 4.4), layout="constrained")
    svg = io.BytesIO()
    style = {"svg.fonttype": "none", "svg.hashsalt": "pqsvm", "text.usetex": False}
    with require("matplotlib", "plot").rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
