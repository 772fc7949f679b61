"""Pictures of a model: its tuning, its weights and its boundary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pqsvm.plot.drawing import (
    COLOURS,
    axes_or_new,
    bars,
    heat_map,
    label_text,
)
from pqsvm.plot.glossary import AXES, PLOT
from pqsvm.runtime.docstrings import documented
from pqsvm.study.saved import Saved, as_table_model
from pqsvm.study.weights import formula_of, is_linear

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SETTINGS = {"C": "closeness of the fit (C)", "gamma": "sharpness of its bends (gamma)"}


@documented(PLOT, returns=AXES)
def tuning_heat_map(
    settings: Sequence[dict[str, Any]],
    scores: ArrayLike,
    *,
    x: str = "C",
    y: str = "gamma",
    lowest: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the best score for each pair of values of two parameters.

    Parameters
    ----------
    settings : sequence of dicts
        A search's `cv_results_["params"]`.
    scores : array-like
        The score of each setting, such as `cv_results_["mean_test_score"]`.
    x : str
        The parameter that runs across.
    y : str
        The parameter that runs down. Settings that lack it, as the linear kernel lacks gamma, get a
        row of their own.
    lowest : bool
        Whether the best score is the lowest.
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
        best[cell] = (np.fmin if lowest else np.fmax)(best[cell], score)
    colours, form = (-best, "{:.3g}") if lowest else (best, "{:.3f}")
    ax = heat_map(axes_or_new(ax), colours, best, form, rows, columns, (None, None))
    has_y = any(y in setting for setting in plain)
    ax.set(xlabel=_SETTINGS.get(x, x), ylabel=_SETTINGS.get(y, y) if has_y else "")
    return ax


@documented(PLOT, returns=AXES)
def weights(
    model: Saved,
    feature_names: Sequence[str] | None = None,
    *,
    most: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the largest weights of a linear model.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted linear estimator, or a linear model from `pqsvm fit`.
    feature_names : sequence of str or None
        The name of each feature. None takes the model's own.
    """
    table_model = as_table_model(model)
    if not is_linear(table_model):
        raise ValueError("Only a fitted linear model has weights.")
    machines, largest, _ = formula_of(table_model, most)
    ax, shown = axes_or_new(ax), [weight.name for weight in largest]
    if feature_names is not None:
        names = dict(zip(table_model.feature_names, feature_names, strict=True))
        shown = [names.get(name, name) for name in shown]
    elif table_model is not model and table_model.schema.sparse_width:
        shown = [f"x{index}" for index in shown]
    values = np.reshape([weight.scaled for weight in largest], (-1, len(machines)))
    if len(machines) == 1 or not shown:
        bars(ax, shown, values[:, 0], [COLOURS[int(value > 0)] for value in values[:, 0]])
        favoured = "a higher value" if table_model.is_regression else table_model.classes_[1]
        ax.set_xlabel(f"weight (positive favours {label_text(favoured)})")
        return ax
    limit = np.abs(values).max() or 1.0
    heat_map(ax, values, values, "{:.2f}", shown, machines, (-limit, limit), "RdBu_r")
    ax.set_xlabel("contest (red favours the class named first)")
    return ax


@documented(PLOT, returns=AXES)
def boundary(model: Any, X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a two-class `SVC` on its two-column training data.

    Shows the boundary, both margins and the support vectors. For a linear model, each class's
    unit ball is drawn on the boundary, scaled to that class's margin, which it touches.

    Parameters
    ----------
    model : SVC
        The fitted classifier.
    X : array-like of shape (n_samples, 2)
        Its training rows.
    y : array-like of shape (n_samples,)
        Their labels.
    """
    points, classes = np.asarray(X, dtype=float), np.asarray(y)
    if points.ndim != 2 or points.shape[1] != 2 or len(model.classes_) != 2:
        raise ValueError("A boundary can be drawn for two classes and two features only.")
    ax = axes_or_new(ax)
    low, high = points.min(axis=0), points.max(axis=0)
    room = 0.12 * np.where(high > low, high - low, 1.0)
    low, high = low - room, high + room
    across, up = np.meshgrid(*np.linspace(low, high, 300).T)
    grid = np.column_stack([across.ravel(), up.ravel()])
    if hasattr(model, "feature_names_in_"):
        import pandas as pd

        grid = pd.DataFrame(grid, columns=model.feature_names_in_)
        ax.set(xlabel=label_text(grid.columns[0]), ylabel=label_text(grid.columns[1]))
    f = model.decision_function(grid).reshape(across.shape)
    shift = float(model.bias_shift_[0])
    ax.contourf(across, up, f, [-np.inf, 0, np.inf], colors=COLOURS, alpha=0.07)
    ax.contour(
        across,
        up,
        f,
        [-1 - shift, 0, 1 - shift],
        colors=[COLOURS[0], "black", COLOURS[1]],
        linestyles=["--", "-", "--"],
        linewidths=1.2,
    )
    for label, colour, norm in zip(
        model.classes_, COLOURS, model.model_.head.exponents[0], strict=True
    ):
        name = f" {label_text(label)} (ℓ{'∞' if np.isinf(norm) else format(norm, 'g')})"
        across, up = points[classes == label].T
        ax.scatter(across, up, s=18, color=colour, label=name)
    rings: dict[str, Any] = {
        "s": 90,
        "facecolors": "none",
        "edgecolors": "black",
        "linewidths": 0.8,
    }
    ax.scatter(*points[model.support_].T, label=" support vectors", **rings)
    if hasattr(model, "coef_") and np.isfinite(model.margins_).all():
        _draw_balls(ax, model, (low + high) / 2)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.legend(loc="upper left", fontsize="small")
    return ax


def _draw_balls(ax: Axes, model: Any, middle: np.ndarray) -> None:
    """Draw each ball in full, and fill the half that lies on its own class's side."""
    w = model.model_.coef[0]
    centre = middle - w * (w @ middle + model.intercept_[0]) / (w @ w)
    for side, colour, norm, radius in zip(
        (-1, 1), COLOURS, model.model_.head.exponents[0], model.margins_[0], strict=True
    ):
        angles = np.arctan2(*(side * w)[::-1]) + np.linspace(-np.pi / 2, 3 * np.pi / 2, 1441)
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
        # With the largest coordinate at 1, a large exponent cannot underflow.
        rays /= np.abs(rays).max(axis=1, keepdims=True)
        outline = centre + radius * rays / np.linalg.norm(rays, ord=norm, axis=1, keepdims=True)
        ax.plot(*outline.T, color=colour, linewidth=0.8)
        ax.fill(*outline[:721].T, color=colour, alpha=0.3, linewidth=0)
    ax.set_aspect("equal")
