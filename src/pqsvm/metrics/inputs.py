"""Checking the arguments that the figures have in common."""

import numpy as np
from numpy.typing import ArrayLike

Label = str | int | float


def checked_labels(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the true labels, and the predicted ones as (repeats, rows)."""
    truth, predicted = np.asarray(y_true), np.atleast_2d(np.asarray(y_pred))
    if truth.ndim != 1 or predicted.shape[1:] != truth.shape:
        raise ValueError(f"y_true has shape {truth.shape}, but y_pred has {np.shape(y_pred)}.")
    if truth.size and isinstance(truth.flat[0], str) != isinstance(predicted.flat[0], str):
        raise ValueError("One of y_true and y_pred holds text, and the other numbers.")
    if (truth != truth).any() or (predicted != predicted).any():
        raise ValueError("y_true or y_pred contains NaN.")
    return truth, predicted


def checked_scores(
    y_true: ArrayLike, scores: ArrayLike, positive: Label | None, labels: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return which rows are in each class, (rows, classes), and (repeats, rows, classes) scores.

    Scores with no axis of classes are those of the positive class, which is then the only one.
    """
    truth, values = np.asarray(y_true), np.asarray(scores, dtype=float)
    if (truth != truth).any() or np.isnan(values).any():
        raise ValueError("The labels or the scores contain NaN.")
    classes = np.unique(truth) if labels is None else np.asarray(labels)
    by_class = values.shape[-2:] == (len(truth), len(classes))
    if truth.ndim != 1 or not (by_class or values.shape[-1:] == truth.shape):
        raise ValueError(f"y_true has shape {truth.shape}, but the scores have {values.shape}.")
    if by_class and positive is None and len(classes) > 2:
        return truth[:, None] == classes, values.reshape(-1, len(truth), len(classes))
    positive = positive_class(classes.tolist(), positive)
    if by_class:
        values = values[..., classes.tolist().index(positive)]
    return (truth == positive)[:, None], values.reshape(-1, len(truth), 1)


def positive_class(classes: list[Label], positive: Label | None) -> Label:
    """Return `positive`, or the later of two classes."""
    if positive is None and len(classes) == 2:
        return classes[1]
    if positive is None or positive not in classes:
        raise ValueError(f"positive must be one of {classes}, not {positive!r}.")
    return positive


def unit_codes(groups: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Number the independent units from 0: the groups, or else the rows themselves."""
    if groups is None:
        return np.arange(n_rows)
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"There are {n_rows} rows, but groups has shape {np.shape(groups)}.")
    return np.unique(np.asarray(groups), return_inverse=True)[1]
