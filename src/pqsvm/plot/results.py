"""Pictures of predictions beside the truth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_curve as roc_points

from pqsvm import metrics
from pqsvm.metrics.ranking import sides_by_fold
from pqsvm.plot.drawing import (
    COLOURS,
    GUIDE,
    MOST_ANNOTATED,
    axes_or_new,
    bars,
    heat_map,
    label_text,
    scatter,
)
from pqsvm.plot.glossary import AXES, PLOT
from pqsvm.runtime.docstrings import documented

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BINS, _ROWS_A_BIN = 10, 20  # fewer rows than that say nothing of a share


@documented(PLOT, returns=AXES)
def confusion_matrix(
    counts: ArrayLike, labels: Sequence[object], *, ax: Axes | None = None
) -> Axes:
    """Draw counts with the true classes down. The colour is the share of the true class.

    Parameters
    ----------
    counts : array-like of shape (n_classes, n_classes)
        How many rows of each true class got each prediction.
    """
    counts = np.asarray(counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = heat_map(axes_or_new(ax), shares, counts.round(1), "{:,.9g}", labels, labels, (0, 1))
    ax.set(xlabel="predicted class", ylabel="true class")
    return ax


@documented(PLOT, returns=AXES)
def roc_curve(
    y_true: ArrayLike,
    scores: ArrayLike,
    labels: Sequence[object],
    *,
    folds: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each class against the rest, from `decision_function`'s scores and `classes_`.

    With one score for each row, only the curve of `labels[1]` is drawn. With `folds`, each curve is
    the mean of the folds' own, as in `metrics.auc`.
    """
    ax = axes_or_new(ax)
    for label, inside, own in _by_class(y_true, scores, labels):
        curves, sizes = [], []
        for repeat, positives, negatives in sides_by_fold(inside, own.shape, folds):
            rows = np.concatenate([positives, negatives])
            ranks = np.unique(own[repeat, rows], return_inverse=True)[1]
            curves.append(roc_points(inside[rows], ranks)[:2])
            sizes.append(len(rows))
        if curves:
            false, true = _mean_curve(curves, sizes)
            ax.plot(
                false, true, label=f" {label_text(label)} (AUC {np.trapezoid(true, false):.3f})"
            )
    if 0 < len(ax.lines) <= MOST_ANNOTATED:
        ax.legend(loc="lower right", frameon=False)
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="false alarms (1 − specificity)", ylabel="found (sensitivity)", aspect="equal")
    return ax


@documented(PLOT, returns=AXES)
def calibration(
    y_true: ArrayLike,
    probabilities: ArrayLike,
    labels: Sequence[object],
    *,
    groups: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often a class occurred among rows of like probability.

    The probabilities are shaped like the scores of `roc_curve`. Many classes share one curve.
    """
    ax, classes = axes_or_new(ax), list(_by_class(y_true, probabilities, labels))
    inside = np.concatenate([own for _, own, _ in classes])
    chances = np.concatenate([own.mean(axis=0) for _, _, own in classes])
    n_rows = len(inside) // len(classes)
    units = np.tile(np.arange(n_rows) if groups is None else groups, len(classes))
    n_bins = int(np.clip(n_rows // _ROWS_A_BIN, 2, _MOST_BINS))
    # Bins of equal size would lump a rare class's few high probabilities together, and bins of
    # equal width its many low ones, so these are halfway between.
    place = (np.sort(chances).searchsorted(chances) / len(chances) + chances) / 2
    of_row, points = _merged_bins((place * n_bins).astype(np.intp)), []
    for rows in (of_row == own for own in np.unique(of_row)):
        share = metrics.accuracy(np.ones(rows.sum(), bool), inside[rows], groups=units[rows])
        points.append([chances[rows].mean(), *share[:3]])
    predicted, seen, low, high = np.transpose(points)
    ax.errorbar(predicted, seen, [seen - low, high - seen], fmt="o-", color=COLOURS[0], ms=4, lw=1)
    ax.plot([0, 1], [0, 1], **GUIDE)
    of_class = f" of {label_text(classes[0][0])}" * (len(classes) == 1)
    ax.set(xlabel=f"predicted probability{of_class}", ylabel="observed share", aspect="equal")
    return ax


@documented(PLOT, returns=AXES)
def predicted_values(
    y_true: ArrayLike, y_pred: ArrayLike, *, name: str = "value", ax: Axes | None = None
) -> Axes:
    """Draw a regression's predictions against the true values."""
    ax = scatter(axes_or_new(ax), np.asarray(y_true), np.asarray(y_pred))
    ends = [np.min([y_true, y_pred]), np.max([y_true, y_pred])]
    ax.plot(ends, ends, **GUIDE)
    ax.set(
        xlabel=f"true {label_text(name)}", ylabel=f"predicted {label_text(name)}", aspect="equal"
    )
    return ax


@documented(PLOT, returns=AXES)
def residuals(
    y_true: ArrayLike, y_pred: ArrayLike, *, name: str = "value", ax: Axes | None = None
) -> Axes:
    """Draw what a regression missed against what it predicted."""
    ax = scatter(axes_or_new(ax), np.asarray(y_pred), np.subtract(y_true, y_pred))
    ax.axhline(0, **GUIDE)
    ax.set(xlabel=f"predicted {label_text(name)}", ylabel="true − predicted")
    return ax


@documented(PLOT, returns=AXES)
def importance(
    losses: Mapping[str, metrics.Estimate],
    name: str = "loss",
    *,
    most: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw how much each column matters, as bars with intervals.

    Parameters
    ----------
    losses : dict of Estimate
        What the model loses without each named column, the most important first.
    """
    values, low, high, _ = np.transpose(list(losses.values())[:most])
    ax = bars(axes_or_new(ax), list(losses)[:most], values, [COLOURS[0]] * len(values))
    ax.hlines(range(len(values)), low, high, color="black", linewidth=1)
    ax.set_xlabel(f"{name}\nwhen the column is shuffled")
    return ax


def _by_class(
    y_true: ArrayLike, values: ArrayLike, labels: Sequence[object]
) -> Iterator[tuple[object, np.ndarray, np.ndarray]]:
    """Yield each class that has values, which rows are in it, and its (repeats, rows) values."""
    truth, array = np.asarray(y_true), np.asarray(values, dtype=float)
    has_classes = array.shape[-2:] == (len(truth), len(labels))
    named = labels if has_classes else labels[1:]
    columns = np.moveaxis(array.reshape(-1, len(truth), len(named)), 2, 0)
    for label, own in zip(named, columns, strict=True):
        yield label, truth == label, own


def _mean_curve(
    curves: Sequence[tuple[np.ndarray, np.ndarray]], sizes: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Average curves at each rate of false alarms, on both sides of every vertical step."""
    steps = np.unique(np.concatenate([false for false, _ in curves]))
    grid = (steps[:, None] + [-1e-12, 1e-12]).ravel()
    heights = [np.interp(grid, false, true) for false, true in curves]
    return grid.clip(0, 1), np.average(heights, axis=0, weights=sizes)


def _merged_bins(of_row: np.ndarray) -> np.ndarray:
    """Join each bin of too few rows to the next one up."""
    merged, held = [0], 0
    for count in np.bincount(of_row):
        held += count
        is_full = held >= _ROWS_A_BIN // 2
        merged.append(merged[-1] + is_full)
        held *= not is_full
    return np.minimum(merged[:-1], max(merged[-1] - 1, 0))[of_row]
