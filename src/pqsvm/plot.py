"""Pictures of models and results. Each function draws on `ax`, or on a new figure, and returns it.

Needs the `plot` extra.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics

from pqsvm.runtime.extras import require
from pqsvm.tables.text import printable

_COLOURS = ("#2166ac", "#d6604d")
_MOST_ANNOTATED = 15


def confusion_matrix(counts: ArrayLike, labels: Sequence[Any], *, ax: Any = None) -> Any:
    """Draw counts with the true classes down. The colour is the share of the true class."""
    counts = np.asarray(counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = _heat_map(_axes(ax), shares, counts, "{:,}", labels, labels, (0, 1))
    ax.set(xlabel="predicted class", ylabel="true class")
    return ax


def roc_curve(
    y_true: ArrayLike, scores: ArrayLike, labels: Sequence[Any], *, ax: Any = None
) -> Any:
    """Draw each class against the rest, from `decision_function`'s scores and `classes_`.

    With one score for each row, only the curve of `labels[1]` is drawn.
    """
    ax, scores = _axes(ax), np.asarray(scores, dtype=float)
    columns = (
        zip(labels[1:], [scores], strict=True)
        if scores.ndim == 1
        else zip(labels, scores.T, strict=True)
    )
    for label, column in columns:
        inside = np.asarray(y_true) == label
        if inside.any() and not inside.all():
            ranks = np.unique(column, return_inverse=True)[1]
            false, true, _ = metrics.roc_curve(inside, ranks)
            ax.plot(false, true, label=f" {_text(label)} (area {metrics.auc(false, true):.3f})")
    if 0 < len(ax.lines) <= _MOST_ANNOTATED:
        ax.legend(loc="lower right", frameon=False)
    ax.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    ax.set(xlabel="1 − specificity", ylabel="sensitivity", aspect="equal")
    return ax


def tuning_heat_map(
    settings: Sequence[dict[str, Any]],
    scores: ArrayLike,
    *,
    x: str = "C",
    y: str = "gamma",
    ax: Any = None,
) -> Any:
    """Draw the best score for each pair of values of two parameters.

    `settings` and `scores` are a search's `cv_results_["params"]` and `["mean_test_score"]`.
    Settings that lack `y`, as the linear kernel lacks gamma, get a row of their own.
    """
    plain = [{name.rpartition("__")[2]: v for name, v in setting.items()} for setting in settings]
    pairs = [(setting.get(y, setting.get("kernel", "")), setting.get(x, "")) for setting in plain]
    rows, columns = (
        sorted(set(values), key=lambda v: (0, v) if np.isreal(v) and v is not None else (1, str(v)))
        for values in zip(*pairs, strict=True)
    )
    best = np.full((len(rows), len(columns)), np.nan)
    for (row, column), score in zip(pairs, np.asarray(scores), strict=True):
        cell = rows.index(row), columns.index(column)
        best[cell] = np.fmax(best[cell], score)
    ax = _heat_map(_axes(ax), best, best, "{:.3f}", rows, columns, (None, None))
    ax.set(xlabel=x, ylabel=y)
    return ax


def weights(
    model: Any, feature_names: Sequence[str] | None = None, *, most: int = 20, ax: Any = None
) -> Any:
    """Draw the `most` largest weights of a linear estimator, or of a model from `pqsvm fit`."""
    machine = getattr(model, "estimator", model)
    if not hasattr(machine, "coef_"):
        raise ValueError("Only a fitted linear model has weights.")
    coef, ax = np.asarray(machine.coef_), _axes(ax)
    if feature_names is None:
        numbered = [f"x{index}" for index in range(coef.shape[1])]
        names = getattr(model, "feature_names", getattr(model, "feature_names_in_", numbered))
    else:
        names = feature_names
    largest = np.argsort(-np.abs(coef).max(axis=0), kind="stable")[:most]
    shown = [names[index] for index in largest]
    if len(coef) == 1:
        values = coef[0, largest]
        ax.barh(range(len(shown)), values, color=[_COLOURS[int(value > 0)] for value in values])
        ax.set_yticks(range(len(shown)), [_text(name) for name in shown])
        ax.invert_yaxis()
        ax.set_xlabel(f"weight (positive favours {_text(model.classes_[1])})")
        return ax
    machines = [_machine_name(column, model.classes_) for column in machine.code_matrix_.T]
    values, limit = coef[:, largest].T, np.abs(coef).max() or 1.0
    _heat_map(ax, values, values, "{:.2f}", shown, machines, (-limit, limit), "RdBu_r")
    ax.set_xlabel("machine")
    return ax


def boundary(model: Any, X: ArrayLike, y: ArrayLike, *, ax: Any = None) -> Any:
    """Draw a two-class `SVC` on its two-column training data.

    Shows the boundary, both margins and the support vectors. For a linear model, each class's
    unit ball is drawn on the boundary, scaled to that class's margin, which it touches.
    """
    points, classes = np.asarray(X, dtype=float), np.asarray(y)
    if points.ndim != 2 or points.shape[1] != 2 or len(model.classes_) != 2:
        raise ValueError("A boundary can be drawn for two classes and two features only.")
    ax = _axes(ax)
    low, high = points.min(axis=0), points.max(axis=0)
    room = 0.12 * np.where(high > low, high - low, 1.0)
    low, high = low - room, high + room
    across, up = np.meshgrid(*np.linspace(low, high, 300).T)
    grid = np.column_stack([across.ravel(), up.ravel()])
    if hasattr(model, "feature_names_in_"):
        import pandas as pd

        grid = pd.DataFrame(grid, columns=model.feature_names_in_)
        ax.set(xlabel=_text(grid.columns[0]), ylabel=_text(grid.columns[1]))
    f = model.decision_function(grid).reshape(across.shape)
    shift = float(model.bias_shift_[0])
    ax.contourf(across, up, f, [-np.inf, 0, np.inf], colors=_COLOURS, alpha=0.07)
    ax.contour(
        across,
        up,
        f,
        [-1 - shift, 0, 1 - shift],
        colors=[_COLOURS[0], "black", _COLOURS[1]],
        linestyles=["--", "-", "--"],
        linewidths=1.2,
    )
    for label, colour, norm in zip(model.classes_, _COLOURS, model.exponents_[0], strict=True):
        name = f" {_text(label)} (ℓ{'∞' if np.isinf(norm) else format(norm, 'g')})"
        ax.scatter(*points[classes == label].T, s=18, color=colour, label=name)
    rings = {"s": 90, "facecolors": "none", "edgecolors": "black", "linewidths": 0.8}
    ax.scatter(*points[model.support_].T, label=" support vectors", **rings)
    if hasattr(model, "coef_") and np.isfinite(model.margins_).all():
        _draw_balls(ax, model, (low + high) / 2)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.legend(loc="upper left", fontsize="small")
    return ax


def _draw_balls(ax: Any, model: Any, middle: np.ndarray) -> None:
    """Draw each ball in full, and fill the half that lies on its own class's side."""
    w = model.coef_[0]
    centre = middle - w * (w @ middle + model.intercept_[0]) / (w @ w)
    for side, colour, norm, radius in zip(
        (-1, 1), _COLOURS, model.exponents_[0], model.margins_[0], strict=True
    ):
        angles = np.arctan2(*(side * w)[::-1]) + np.linspace(-np.pi / 2, 3 * np.pi / 2, 1441)
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
        # With the largest coordinate at 1, a large exponent cannot underflow.
        rays /= np.abs(rays).max(axis=1, keepdims=True)
        outline = centre + radius * rays / np.linalg.norm(rays, ord=norm, axis=1, keepdims=True)
        ax.plot(*outline.T, color=colour, linewidth=0.8)
        ax.fill(*outline[:721].T, color=colour, alpha=0.3, linewidth=0)
    ax.set_aspect("equal")


def _heat_map(
    ax: Any,
    colours: np.ndarray,
    values: np.ndarray,
    form: str,
    rows: Sequence[Any],
    columns: Sequence[Any],
    limits: tuple[float | None, float | None],
    palette: str = "Blues",
) -> Any:
    image = ax.imshow(colours, cmap=palette, vmin=limits[0], vmax=limits[1], aspect="auto")
    for set_ticks, names in ((ax.set_xticks, columns), (ax.set_yticks, rows)):
        step = 1 + len(names) // 40
        set_ticks(range(0, len(names), step), [_text(name) for name in names[::step]])
    if sum(len(_text(name)) for name in columns) > 36:
        for tick in ax.get_xticklabels():
            tick.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    if len(columns) > _MOST_ANNOTATED or len(rows) > 2 * _MOST_ANNOTATED:
        ax.figure.colorbar(image, ax=ax)
        return ax
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            ink = "white" if sum(image.to_rgba(colours[row, column])[:3]) < 1.5 else "black"
            ax.text(column, row, form.format(value), ha="center", va="center", color=ink, size=8)
    return ax


def _machine_name(code: np.ndarray, classes: np.ndarray) -> str:
    positive, negative = ("+".join(map(str, classes[code == sign])) for sign in (1, -1))
    return f"{positive} vs {'rest' if code.all() and (code < 0).sum() > 1 else negative}"


def _text(value: Any) -> str:
    """Shorten a label, and keep Matplotlib from reading dollar signs as mathematics."""
    text = printable(f"{value:g}" if isinstance(value, float) else str(value))
    return (text if len(text) <= 32 else text[:31] + "…").replace("$", r"\$")


def _axes(ax: Any) -> Any:
    return ax or require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
