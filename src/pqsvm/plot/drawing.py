"""The colours, labels and kinds of chart that the pictures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pqsvm.runtime.extras import require
from pqsvm.tables.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = ("#2166ac", "#d6604d")
GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": ":"}
MOST_ANNOTATED = 15
_MOST_VECTOR_POINTS = 2_000  # more are drawn as pixels, or a page would grow to megabytes


def axes_or_new(ax: Axes | None) -> Axes:
    return ax or require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def label_text(value: object) -> str:
    """Shorten a label, and keep Matplotlib from reading dollar signs as mathematics."""
    text = printable(f"{value:g}" if isinstance(value, float) else str(value))
    return (text if len(text) <= 32 else text[:31] + "…").replace("$", r"\$")


def heat_map(
    ax: Axes,
    colours: np.ndarray,
    values: np.ndarray,
    form: str,
    rows: Sequence[object],
    columns: Sequence[object],
    limits: tuple[float | None, float | None],
    palette: str = "Blues",
) -> Axes:
    image = ax.imshow(colours, cmap=palette, vmin=limits[0], vmax=limits[1], aspect="auto")
    for set_ticks, names in ((ax.set_xticks, columns), (ax.set_yticks, rows)):
        step = 1 + len(names) // 40
        set_ticks(range(0, len(names), step), [label_text(name) for name in names[::step]])
    if sum(len(label_text(name)) for name in columns) > 36:
        for tick in ax.get_xticklabels():
            tick.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    if len(columns) > MOST_ANNOTATED or len(rows) > 2 * MOST_ANNOTATED:
        ax.figure.colorbar(image, ax=ax)
        return ax
    size = 11 if max(values.shape) <= 5 else 8
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            ink = "white" if sum(image.to_rgba(colours[row, column])[:3]) < 1.5 else "black"
            ax.text(column, row, form.format(value), ha="center", va="center", color=ink, size=size)
    return ax


def bars(ax: Axes, names: Sequence[str], values: np.ndarray, colours: Sequence[str]) -> Axes:
    ax.barh(range(len(names)), values, color=colours)
    ax.set_yticks(range(len(names)), [label_text(name) for name in names])
    ax.invert_yaxis()
    return ax


def scatter(ax: Axes, across: np.ndarray, up: np.ndarray) -> Axes:
    is_crowded = len(across) > _MOST_VECTOR_POINTS
    size, alpha = (4, 0.3) if is_crowded else (12, 0.55)
    ax.scatter(across, up, size, COLOURS[0], alpha=alpha, linewidths=0, rasterized=is_crowded)
    return ax
